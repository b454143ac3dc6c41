//! What a server can accept from.

use tokio::io::{AsyncRead, AsyncWrite};

use super::endpoint::EndpointHandle;
use crate::stream::{Protocol, StreamHandle};

/// What a [`Server`](super::Server) can accept from: a [`TcpListener`](super::TcpListener) or a
/// [`UnixListener`](super::UnixListener).
pub trait Listener: Sized {
    /// Its connections.
    type Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static;
    /// The address of a connection's end.
    type Address: Clone + Send + Sync + 'static;

    /// The address of a connection's other end.
    fn peer_addr(stream: &Self::Stream) -> std::io::Result<Self::Address>;

    #[doc(hidden)]
    fn into_parts(self) -> ListenerParts<Self::Stream>;

    #[doc(hidden)]
    fn from_endpoint(endpoint: ListenerEndpoint) -> Result<Self, ListenerEndpoint>;
}

/// Only this crate can make one, which seals the trait.
#[allow(missing_debug_implementations, unreachable_pub)]
pub struct ListenerParts<S> {
    pub(super) endpoint: ListenerEndpoint,
    pub(super) wrap: fn(StreamHandle) -> S,
}

/// A listener of either kind.
#[allow(missing_debug_implementations, unreachable_pub)]
pub struct ListenerEndpoint(pub(super) EndpointHandle, pub(super) Protocol);

/// For a type with a field `endpoint`.
macro_rules! listener {
    ($(#[$close:meta])* $type:ident, $std:ty, $stream:ident, $protocol:expr, $to_address:path => $address:ty) => {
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
                std::future::poll_fn(move |cx| self.poll_accept_from(cx, site))
            }

            /// [`accept`](Self::accept), for a future written by hand.
            #[track_caller]
            pub fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<($stream, $address)>> {
                self.poll_accept_from(cx, Location::caller())
            }

            pub(super) fn poll_accept_from(
                &self,
                cx: &Context<'_>,
                site: phaseloop_executor::raw::Site,
            ) -> Poll<io::Result<($stream, $address)>> {
                let accepted = self.endpoint.handle.get()?.poll_accept(cx, site, $protocol)?;
                accepted.map(|(stream, peer)| Ok(($stream::wrap(stream), $to_address(peer)?)))
            }

            #[doc = concat!("Applies [`", stringify!($stream), "::set_queueing`] to the streams")]
            /// that it accepts from now on.
            #[track_caller]
            pub fn set_queueing(&self, on: bool) {
                self.endpoint.handle.local().accepting.queueing.set(on);
            }

            /// Gives up the socket, which stays non-blocking.
            pub fn into_std(self) -> io::Result<$std> {
                self.endpoint.release().map(Into::into)
            }

            /// The address that it listens on.
            pub fn local_addr(&self) -> io::Result<$address> {
                $to_address(self.endpoint.socket()?.local_addr()?)
            }

            /// Takes the socket's pending error.
            pub fn take_error(&self) -> io::Result<Option<io::Error>> {
                self.endpoint.socket()?.take_error()
            }
        }

        use super::listener::ListenerEndpoint;

        impl super::Listener for $type {
            type Stream = $stream;
            type Address = $address;

            fn peer_addr(stream: &$stream) -> io::Result<$address> {
                stream.peer_addr()
            }

            fn into_parts(self) -> super::listener::ListenerParts<$stream> {
                let endpoint = ListenerEndpoint(self.endpoint, $protocol);
                super::listener::ListenerParts { endpoint, wrap: $stream::wrap }
            }

            fn from_endpoint(it: ListenerEndpoint) -> Result<Self, ListenerEndpoint> {
                if it.1 == $protocol { Ok(Self { endpoint: it.0 }) } else { Err(it) }
            }
        }

        impl futures_core::Stream for $type {
            type Item = io::Result<$stream>;

            fn poll_next(self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
                let site = self.endpoint.handle.get()?.link.site();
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
            impl $type => endpoint.handle, close: |this| this.endpoint.close()
        }

        $crate::reactor::impl_as_fd!([] $type => endpoint);
    };
}

pub(super) use listener;
