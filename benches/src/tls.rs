//! TLS for both sides. A server leaves its certificate in the run's directory, for its client to trust.

use std::sync::Arc;
use std::{fs, io};

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::{self, ClientConfig, ClientConnection, RootCertStore, ServerConfig};

const CERTIFICATE: &str = "certificate";

#[allow(deprecated, reason = "rustls prefers aws-lc, which takes far longer to build")]
fn ring() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn acceptor() -> io::Result<TlsAcceptor> {
    let identity =
        rcgen::generate_simple_self_signed(["localhost".into()]).map_err(io::Error::other)?;
    fs::write(CERTIFICATE, identity.cert.der())?;
    let config = ServerConfig::builder_with_provider(ring()).with_safe_default_protocol_versions();
    let config = config.and_then(|config| {
        config
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.into()], identity.signing_key.into())
    });
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}

pub fn client() -> io::Result<ClientConnection> {
    let (certificate, mut roots) = (fs::read(CERTIFICATE)?, RootCertStore::empty());
    let connect = || {
        roots.add(certificate.into())?;
        let config =
            ClientConfig::builder_with_provider(ring()).with_safe_default_protocol_versions()?;
        let name = "localhost".try_into().expect("a valid name");
        ClientConnection::new(
            config.with_root_certificates(roots).with_no_client_auth().into(),
            name,
        )
    };
    connect().map_err(io::Error::other)
}
