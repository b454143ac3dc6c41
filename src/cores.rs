//! Past one core: a loop for each.

use std::net::SocketAddr;
use std::num::NonZero;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{io, panic};

use crate::net::{TcpListener, TcpSocket};
use crate::raw::StopTrigger;
use crate::{Loop, Stopping};

/// A loop on each of several threads, each with its own `SO_REUSEPORT` listener on one address.
///
/// Linux spreads the connections over the listeners. Each loop stays single-threaded. When one ends,
/// for whatever reason, all are asked to stop. Dropping this stops them and waits.
///
/// ```
/// use phaseloop::{Cores, Server, prelude::*};
///
/// # fn main() -> std::io::Result<()> {
/// let cores = Cores::start("127.0.0.1:0".parse().unwrap(), async |listener, stopping| {
///     let server = Server::start(listener, async |mut stream, _| stream.write_all(b"hello\n").await);
///     stopping.await;
///     server.close().await
/// })?;
///
/// let client = std::net::TcpStream::connect(cores.local_addr())?;
/// assert_eq!(std::io::read_to_string(client)?, "hello\n");
/// cores.shutdown()
/// # }
/// ```
#[derive(Debug)]
pub struct Cores {
    address: SocketAddr,
    trigger: StopTrigger,
    threads: Vec<JoinHandle<io::Result<()>>>,
}

impl Cores {
    /// Runs `main` on a loop for each core that this process may use, and returns once all listen.
    pub fn start<M>(address: SocketAddr, main: M) -> io::Result<Self>
    where
        M: AsyncFn(TcpListener, Stopping) -> io::Result<()> + Send + Sync + 'static,
    {
        Self::start_exactly(thread::available_parallelism()?, address, main)
    }

    /// [`start`](Self::start), with this many loops.
    pub fn start_exactly<M>(loops: NonZero<usize>, address: SocketAddr, main: M) -> io::Result<Self>
    where
        M: AsyncFn(TcpListener, Stopping) -> io::Result<()> + Send + Sync + 'static,
    {
        // Without SO_REUSEPORT, so that another server on the address is an error and not a partner.
        let address = bind(address, false)?.local_addr()?;
        let mut cores = Self { address, trigger: StopTrigger::default(), threads: Vec::new() };
        let main = Arc::new(main);
        for index in 0..loops.get() {
            let (socket, main, stop_all) =
                (bind(address, true)?, main.clone(), StopAll(cores.trigger.clone()));
            let (listening, is_listening) = mpsc::channel::<()>();
            let run = move || {
                let event_loop = Loop::new()?;
                let (listener, stop_all) = (socket.listen(u32::MAX)?, stop_all);
                let _ = listening.send(());
                event_loop.block_on(main(listener, stop_all.0.stopping()))
            };
            cores
                .threads
                .push(thread::Builder::new().name(format!("phaseloop-{index}")).spawn(run)?);
            if is_listening.recv().is_err() {
                return Err(cores.shutdown().expect_err("a loop failed to start"));
            }
        }
        Ok(cores)
    }

    /// The address that they listen on.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// A future that is ready once the loops have been asked to stop, as they are when one of them ends.
    pub fn stopping(&self) -> Stopping {
        self.trigger.stopping()
    }

    /// Makes every loop's [`Stopping`] ready.
    pub fn stop(&self) {
        self.trigger.fire();
    }

    /// Blocks until every loop has been torn down, and gives the first one's error, if any had one.
    ///
    /// # Panics
    ///
    /// If a `main` did.
    pub fn join(mut self) -> io::Result<()> {
        let ended: Vec<_> = self.threads.drain(..).map(JoinHandle::join).collect();
        ended
            .into_iter()
            .try_for_each(|ended| ended.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }

    /// [`stop`](Self::stop), then [`join`](Self::join).
    pub fn shutdown(self) -> io::Result<()> {
        self.stop();
        self.join()
    }
}

impl Drop for Cores {
    fn drop(&mut self) {
        self.stop();
        for ended in self.threads.drain(..).map(JoinHandle::join) {
            if let Ok(Err(error)) = ended {
                eprintln!("phaseloop: a loop on {} failed: {error}", self.address);
            }
        }
    }
}

fn bind(address: SocketAddr, shared: bool) -> io::Result<TcpSocket> {
    let socket = TcpSocket::for_address(address)?;
    socket.set_reuseaddr(true)?;
    socket.set_reuseport(shared)?;
    socket.bind(address)?;
    Ok(socket)
}

/// Stops the other loops when this one's `main` ends, even by a panic.
struct StopAll(StopTrigger);

impl Drop for StopAll {
    fn drop(&mut self) {
        self.0.fire();
    }
}
