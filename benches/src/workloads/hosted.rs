//! Programs on tokio's own types, to run hosted and on plain tokio.

use std::convert::Infallible;
use std::io;

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;

use super::GREETING;
use crate::sample::Sample;
use crate::{ensure, listen, slice};

async fn serve(listener: TcpListener) -> io::Result<Infallible> {
    axum::serve(listener, Router::new().route("/", get(async || GREETING))).await?;
    std::future::pending().await
}

pub async fn axum_server() -> io::Result<Infallible> {
    serve(TcpListener::from_std(listen::tcp()?)?).await
}

/// Requests to an axum server in the same process, `at_once` at a time.
pub async fn reqwest_client(at_once: usize) -> io::Result<Sample> {
    let listener = TcpListener::bind(listen::ANY_LOOPBACK_PORT).await?;
    let url = format!("http://{}/", listener.local_addr()?);
    tokio::spawn(serve(listener));
    let client = reqwest::Client::builder().no_proxy().build().map_err(io::Error::other)?;
    let request = async |_| client.get(&url).send().await?.text().await;
    slice::repeat(at_once, async || {
        let replies = futures_util::future::try_join_all((0..at_once).map(&request)).await;
        ensure(replies.map_err(io::Error::other)?.iter().all(|it| it == GREETING), "wrong reply")
    })
    .await
}
