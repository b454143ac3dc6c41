//! quinn, at both ends.

use quinn::rustls::RootCertStore;
use quinn::{ClientConfig, Endpoint, ServerConfig};

use crate::common::pattern;

#[phaseloop::test]
async fn a_stream_is_echoed() -> Result<(), Box<dyn std::error::Error>> {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    let config =
        ServerConfig::with_single_cert(vec![identity.cert.into()], identity.signing_key.into())?;
    let server = Endpoint::server(config, "127.0.0.1:0".parse()?)?;
    let client = Endpoint::client("127.0.0.1:0".parse()?)?;
    let config = ClientConfig::with_root_certificates(roots.into())?;
    let connecting = client.connect_with(config, server.local_addr()?, "localhost")?;

    let serving = phaseloop::spawn(async move {
        let connection = server.accept().await.unwrap().await.unwrap();
        let (mut sender, mut receiver) = connection.accept_bi().await.unwrap();
        phaseloop::io::copy(&mut receiver, &mut sender).await.unwrap();
        sender.finish().unwrap();
        connection.closed().await
    });
    let connection = connecting.await?;
    let ((mut sender, mut receiver), sent) = (connection.open_bi().await?, pattern(4 << 20));
    let send = async { sender.write_all(&sent).await.map(|()| sender.finish()) };
    let (finished, received) = tokio::join!(send, receiver.read_to_end(sent.len()));
    assert!(finished.is_ok() && received? == sent);
    connection.close(0u8.into(), b"done");
    assert!(matches!(serving.await?, quinn::ConnectionError::ApplicationClosed(_)));
    Ok(())
}
