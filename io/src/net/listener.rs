//! What TCP and Unix listeners have in common.

use std::os::fd::OwnedFd;

use phaseloop_executor::raw::Site;
use tokio::io::{AsyncRead, AsyncWrite};

use super::socket::Socket;

/// What a [`Server`](super::Server) can accept from: a [`TcpListener`](super::TcpListener) or a
/// [`UnixListener`](super::UnixListener).
pub trait Listener: Sized {
    /// Its connections.
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;

    #[doc(hidden)]
    fn into_parts(self) -> ListenerParts<Self::Stream>;
}

/// Only this crate can make one, which seals the trait.
#[allow(missing_debug_implementations, unreachable_pub)]
pub struct ListenerParts<S> {
    pub(super) socket: Socket,
    pub(super) open: fn(Site, OwnedFd) -> S,
}

/// For a type with a field `socket` and a method `poll_accept_from`.
macro_rules! listener {
    ($(#[$close:meta])* $type:ident, $std:ty, $stream:ident, $address:ty) => {
        impl $type {
            /// The next connection, and its peer's address.
            ///
            /// When descriptors run out, this closes sockets that only linger, and failing that,
            /// waits and tries again. A connection that failed while it was waiting is skipped.
            ///
            /// # Cancelling
            ///
            /// Loses no connection.
            #[track_caller]
            pub fn accept(&self) -> impl Future<Output = io::Result<($stream, $address)>> {
                let site = Location::caller();
                poll_fn(move |cx| self.poll_accept_from(cx, site))
            }

            /// [`accept`](Self::accept), for a future written by hand.
            #[track_caller]
            pub fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<($stream, $address)>> {
                self.poll_accept_from(cx, Location::caller())
            }

            /// Gives up the socket, which stays non-blocking.
            pub fn into_std(self) -> io::Result<$std> {
                self.socket.into_fd().map(Into::into)
            }

            forward! {
                socket as $std;
                /// The address that it listens on.
                fn local_addr() -> $address;
                /// Takes the socket's pending error.
                fn take_error() -> Option<io::Error>;
            }
        }

        impl super::Listener for $type {
            type Stream = $stream;

            fn into_parts(self) -> super::listener::ListenerParts<$stream> {
                super::listener::ListenerParts { socket: self.socket, open: $stream::open }
            }
        }

        impl futures_core::Stream for $type {
            type Item = io::Result<$stream>;

            fn poll_next(self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
                let site = self.socket.handle.get()?.link.site();
                self.poll_accept_from(cx, site).map_ok(|(stream, _)| stream).map(Some)
            }
        }

        impl TryFrom<$std> for $type {
            type Error = io::Error;

            #[track_caller]
            fn try_from(listener: $std) -> io::Result<Self> {
                Self::from_std(listener)
            }
        }

        phaseloop_executor::raw::handle_methods! {
            $(#[$close])*
            impl $type => socket.handle, close: |this| this.socket.close()
        }

        $crate::stream::impl_descriptor!([] $type => socket);
    };
}

pub(super) use listener;
