//! phaseloop, with its default settings unless a case says otherwise.

#[path = "../workloads/phaseloop_only/mod.rs"]
mod phaseloop_only;
#[path = "../workloads/portable/mod.rs"]
mod portable;
#[path = "../workloads/tokio_style/mod.rs"]
mod tokio_style;

use std::io;

use phaseloop::{Builder, Loop};
pub use phaseloop_only::*;
pub use portable::*;
pub use tokio_style::*;

mod rt {
    use std::path::Path;

    pub use phaseloop::hyper::Io as HyperIo;
    pub use phaseloop::io::pipe;
    pub use phaseloop::net::{self, TcpListener, TcpStream};
    pub use phaseloop::time::{sleep, timeout};
    pub use phaseloop::{Remote, fs, io, process, spawn, spawn_blocking, yield_now};

    pub use crate::runtimes::common::{join, receive, send};

    pub fn detach(future: impl Future + 'static) {
        spawn(future);
    }

    /// The stream buffers its own reads.
    pub fn buffer_reads<S>(stream: S) -> S {
        stream
    }

    pub fn hyper_timer() -> phaseloop::hyper::Timer {
        phaseloop::hyper::Timer
    }

    pub async fn close_file(file: fs::File) -> io::Result<()> {
        file.close().await
    }

    pub struct Watcher(fs::FsEvents);

    impl Watcher {
        pub async fn start(directory: &Path) -> io::Result<Self> {
            fs::FsEvents::start(directory).await.map(Self)
        }

        /// Waits for changes, and says how many it took.
        pub async fn changes(&mut self) -> io::Result<usize> {
            self.0.changed().await.map(|_| 1)
        }
    }
}

pub fn builder() -> Builder {
    #[cfg(feature = "hosting")]
    return Loop::builder().host_tokio(false);
    #[cfg(not(feature = "hosting"))]
    Loop::builder()
}

pub fn run<T: 'static>(workload: impl Future<Output = io::Result<T>> + 'static) -> io::Result<T> {
    run_with(builder(), workload)
}

pub fn run_with<T: 'static>(
    builder: Builder,
    workload: impl Future<Output = io::Result<T>> + 'static,
) -> io::Result<T> {
    builder.build()?.block_on(async { rt::join(rt::spawn(history::before(workload))).await })
}
