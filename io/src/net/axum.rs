//! Our listeners in `axum::serve`. Only the crate that defines a type can implement a foreign trait for
//! it, which is why this is here.

use std::io;
use std::time::Duration;

use phaseloop_executor::LoopErrorKind;
use phaseloop_executor::raw::Reporter;
use phaseloop_timers::real_sleep;

use super::{Listener, TcpListener, UnixListener};

/// axum has no way to hear that a listener is broken, and tries again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(1);

macro_rules! axum_listener {
    ($($type:ident),*) => {$(
        impl axum::serve::Listener for $type {
            type Io = <Self as Listener>::Stream;
            type Addr = <Self as Listener>::Address;

            async fn accept(&mut self) -> (Self::Io, Self::Addr) {
                let site = self.endpoint.handle.link().site();
                loop {
                    match std::future::poll_fn(|cx| self.poll_accept_from(cx, site)).await {
                        Ok(accepted) => return accepted,
                        Err(error) => Reporter::new(LoopErrorKind::Handler, "listener", site).report(error),
                    }
                    real_sleep(RETRY_AFTER).await;
                }
            }

            fn local_addr(&self) -> io::Result<Self::Addr> {
                Self::local_addr(self)
            }
        }
    )*};
}

axum_listener!(TcpListener, UnixListener);
