//! Libraries that need tokio's runtime, with no wrapper. `.ci/ecosystem` starts the servers that the
//! ignored tests need.

#[path = "../../../common/mod.rs"]
mod common;

mod databases;
#[cfg(feature = "slow")]
mod grpc;
#[cfg(feature = "slow")]
mod quic;
mod service;
mod web;

fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy()
}
