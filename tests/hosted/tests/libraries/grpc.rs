//! tonic's own transport, at both ends.

use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic_health::ServingStatus::{NotServing, Serving};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus as Status};

use crate::common::TIME_LIMIT;

#[phaseloop::test]
async fn a_client_calls_a_server_and_follows_a_stream() -> Result<(), Box<dyn std::error::Error>> {
    let (reporter, service) = tonic_health::server::health_reporter();
    reporter.set_service_status("store", Serving).await;
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);
    let (stop, stopped) = tokio::sync::oneshot::channel();
    let server = Server::builder().timeout(TIME_LIMIT).add_service(service);
    let server = phaseloop::spawn(
        server.serve_with_incoming_shutdown(incoming, async { stopped.await.unwrap() }),
    );

    let mut client =
        HealthClient::new(Channel::from_shared(url)?.timeout(TIME_LIMIT).connect().await?);
    let request = |service: &str| HealthCheckRequest { service: service.into() };
    assert_eq!(client.check(request("store")).await?.get_ref().status(), Status::Serving);
    assert_eq!(client.check(request("other")).await.unwrap_err().code(), tonic::Code::NotFound);
    let mut changes = client.watch(request("store")).await?.into_inner();
    assert_eq!(changes.message().await?.unwrap().status(), Status::Serving);
    reporter.set_service_status("store", NotServing).await;
    assert_eq!(changes.message().await?.unwrap().status(), Status::NotServing);

    drop((changes, client, stop.send(())));
    Ok(server.await??)
}
