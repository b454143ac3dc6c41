//! A server that answers each byte by opening a cached file and sending it.

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::rc::Rc;

use tokio::io::AsyncReadExt;

use super::portable::echo::serve;
use super::rt;
use crate::fixtures;

pub async fn server(
    size: usize,
    send: impl AsyncFn(&Path, &mut rt::TcpStream) -> io::Result<()> + Copy + 'static,
) -> io::Result<Infallible> {
    let path: Rc<Path> = fixtures::file_of(size)?.into();
    serve(|mut stream| {
        let path = path.clone();
        async move {
            while stream.read(&mut [0; 16]).await? > 0 {
                send(&path, &mut stream).await?;
            }
            io::Result::Ok(())
        }
    })
    .await
}

pub async fn by_copy(size: usize) -> io::Result<Infallible> {
    server(size, async |path, stream| {
        rt::io::copy(&mut rt::fs::File::open(path).await?, stream).await.map(drop)
    })
    .await
}
