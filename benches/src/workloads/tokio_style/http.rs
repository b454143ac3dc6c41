//! hyper's "hello" server, over HTTP/1 with the header timeout on.

use std::convert::Infallible;
use std::io;

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};

use super::portable::echo::serve;
use super::rt;

pub async fn hello() -> io::Result<Infallible> {
    let mut http = http1::Builder::new();
    http.timer(rt::hyper_timer());
    serve(|stream| http.serve_connection(rt::HyperIo::new(stream), service_fn(greet))).await
}

async fn greet(_: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(Full::from("Hello, world!\n")))
}
