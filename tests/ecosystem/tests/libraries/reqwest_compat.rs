//! reqwest, which needs tokio's runtime and gets async-compat's.

use std::net::SocketAddr;

use async_compat::CompatExt;
use futures_util::future::try_join_all;
use hyper::service::service_fn;
use phaseloop::hyper::serve;
use phaseloop::{Loop, RunMode};

use crate::common::{Log, ms, pattern};
use crate::support::{echo, listen};

fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}

async fn post(client: &reqwest::Client, to: SocketAddr, body: Vec<u8>) -> reqwest::Result<Vec<u8>> {
    Ok(client.post(format!("http://{to}/")).body(body).send().await?.bytes().await?.into())
}

#[phaseloop::test]
async fn requests_reach_a_server_on_the_same_loop() {
    let (listener, address) = listen().await;
    let server = serve(listener, service_fn(echo));
    let (client, bodies) = (client().build().unwrap(), [0, 10, 1000, 1 << 20].map(pattern));
    let requests = bodies.clone().map(|body| post(&client, address, body).compat());
    assert!(try_join_all(requests).await.unwrap() == bodies);
    server.close().await.unwrap();
}

#[phaseloop::test]
async fn its_own_timeout_fires() {
    let (_never_accepts, address) = listen().await;
    let client = client().timeout(ms(20)).build().unwrap();
    assert!(post(&client, address, Vec::new()).compat().await.unwrap_err().is_timeout());
}

#[test]
fn a_task_that_waits_only_on_tokio_keeps_the_loop_alive() {
    let never_accepts = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let (address, tasks_log) = (never_accepts.local_addr().unwrap(), log.clone());
    phaseloop::spawn(async move {
        let client = client().timeout(ms(50)).build().unwrap();
        tasks_log.push(post(&client, address, Vec::new()).compat().await.unwrap_err().is_timeout());
    });
    event_loop.run(RunMode::Default);
    assert_eq!(log.take(), ["true"]);
}

#[phaseloop::test]
#[should_panic(expected = "Tokio 1.x runtime")]
async fn without_compat_it_panics() {
    let (_listener, address) = listen().await;
    post(&client().build().unwrap(), address, Vec::new()).await.unwrap();
}
