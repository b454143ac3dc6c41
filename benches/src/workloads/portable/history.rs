//! Gives a loop a past, since one that is new flatters every allocator.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{rt, tasks, timers};
use crate::listen::ANY_LOOPBACK_PORT;
use crate::wake_slot::WakeSlot;
use crate::worker::WANTS_A_HISTORY;

pub async fn before<T>(workload: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    if WANTS_A_HISTORY.load(Ordering::Relaxed) {
        live_through_bursts().await?;
    }
    workload.await
}

/// Of tasks of two sizes, of timers and of connections.
async fn live_through_bursts() -> io::Result<()> {
    tasks::park_and_release::<100>(&WakeSlot::many(20_000)).await?;
    tasks::park_and_release::<900>(&WakeSlot::many(2000)).await?;
    timers::sleepers(5000, Duration::from_millis(2)).await?;

    let listener = TcpListener::bind(ANY_LOOPBACK_PORT)?;
    let clients = (0..100).map(|_| TcpStream::connect(listener.local_addr()?));
    let mut clients = clients.collect::<io::Result<Vec<_>>>()?;
    listener.set_nonblocking(true)?;
    let (listener, mut readers) = (rt::TcpListener::from_std(listener)?, Vec::new());
    for _ in &clients {
        let (mut stream, _) = listener.accept().await?;
        readers.push(rt::spawn(async move { rt::receive(&mut stream, vec![0; 64]).await }));
    }
    rt::sleep(Duration::from_millis(1)).await;
    clients.iter_mut().try_for_each(|client| client.write_all(b"!"))?;
    for reader in readers {
        rt::join(reader).await?;
    }
    Ok(())
}
