//! tokio at its best for one thread: a `LocalRuntime` with every driver on.

#[path = "../workloads/portable/mod.rs"]
mod portable;
#[path = "../workloads/tokio_only.rs"]
pub mod tokio_only;
#[path = "../workloads/tokio_style/mod.rs"]
mod tokio_style;

pub use portable::*;
pub use tokio_style::*;

mod rt {
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    pub use hyper_util::rt::TokioIo as HyperIo;
    use hyper_util::rt::TokioTimer;
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
    use tokio::io::unix::AsyncFd;
    use tokio::io::{AsyncWriteExt, BufReader};
    use tokio::net::unix::pipe;
    pub use tokio::net::{TcpListener, TcpStream};
    pub use tokio::runtime::Handle as Remote;
    pub use tokio::task::{spawn_blocking, spawn_local as spawn, yield_now};
    pub use tokio::time::{sleep, timeout};
    pub use tokio::{fs, io, net, process};

    pub use crate::runtimes::common::{join, receive, send};

    pub fn detach(future: impl Future + 'static) {
        spawn(future);
    }

    pub fn buffer_reads<S: io::AsyncRead>(stream: S) -> BufReader<S> {
        BufReader::new(stream)
    }

    pub fn pipe() -> io::Result<(pipe::Receiver, pipe::Sender)> {
        pipe::pipe().map(|(writer, reader)| (reader, writer))
    }

    pub fn hyper_timer() -> TokioTimer {
        TokioTimer::new()
    }

    pub async fn close_file(mut file: fs::File) -> io::Result<()> {
        file.flush().await
    }

    /// tokio has no file watcher, so this is the least that one could be: inotify in an `AsyncFd`.
    pub struct Watcher(AsyncFd<OwnedFd>);

    impl Watcher {
        pub async fn start(directory: &Path) -> io::Result<Self> {
            let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
            inotify::add_watch(&inotify, directory, WatchFlags::MODIFY)?;
            // SAFETY: an `OwnedFd` keeps its descriptor open and unchanged, and nothing replaces it.
            Ok(Self(unsafe { AsyncFd::register(inotify) }?))
        }

        /// Waits for changes, and says how many it took.
        pub async fn changes(&mut self) -> io::Result<usize> {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let read = |inotify: &OwnedFd| {
                let mut events = inotify::Reader::new(inotify, &mut buffer);
                let mut count = 0;
                while count == 0 || !events.is_buffer_empty() {
                    std::hint::black_box(events.next()?.file_name().map(ToOwned::to_owned));
                    count += 1;
                }
                Ok(count)
            };
            self.0.async_io(io::Interest::READABLE, read).await
        }
    }
}

pub fn run<T: 'static>(
    workload: impl Future<Output = std::io::Result<T>> + 'static,
) -> std::io::Result<T> {
    tokio::runtime::LocalRuntime::new()?
        .block_on(async { rt::join(rt::spawn(history::before(workload))).await })
}
