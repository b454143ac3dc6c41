//! The `kv_server` example's own command loop, which makes a plain write for each reply.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::rc::Rc;

use super::portable::echo::serve;
use super::rt;
use crate::workloads::kv;

pub async fn server() -> io::Result<Infallible> {
    let store = Rc::new(kv::Store::default());
    serve(|stream| {
        let (mut stream, store) = (rt::buffer_reads(stream), store.clone());
        async move { kv::serve(&mut stream, &store, pending()).await }
    })
    .await
}
