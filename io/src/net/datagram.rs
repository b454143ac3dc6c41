//! The methods that UDP and Unix datagram sockets have in common.

/// For a type whose field `socket` is a `Socket`.
macro_rules! datagram_socket {
    ($type:ident, $std:ty, $address:ty) => {
        impl $type {
            /// Takes over a socket, and makes it non-blocking.
            #[track_caller]
            pub fn from_std(socket: $std) -> io::Result<Self> {
                Self::adopt(Location::caller(), socket)
            }

            #[track_caller]
            fn adopt(site: phaseloop_executor::raw::Site, socket: $std) -> io::Result<Self> {
                socket.set_nonblocking(true)?;
                Ok(Self { socket: Socket::datagram(stringify!($type), site, socket) })
            }

            /// Gives up the socket, which stays non-blocking.
            pub fn into_std(self) -> io::Result<$std> {
                self.socket.into_fd().map(Into::into)
            }

            /// Does one of std's operations, waiting as often as it would block.
            async fn io<T>(
                &self,
                direction: Direction,
                mut operation: impl FnMut(&$std) -> io::Result<T>,
            ) -> io::Result<T> {
                poll_fn(|cx| self.socket.poll_io(cx, direction, |fd| view(fd, &mut operation))).await
            }

            fn try_now<T>(
                &self,
                direction: Direction,
                mut operation: impl FnMut(&$std) -> io::Result<T>,
            ) -> io::Result<T> {
                self.socket.try_io(direction, |fd| view(fd, &mut operation))
            }

            /// Sends a datagram to the connected peer.
            ///
            /// # Cancelling
            ///
            /// If the future is dropped, nothing has been sent.
            pub async fn send(&self, bytes: &[u8]) -> io::Result<usize> {
                self.io(Direction::Write, |socket| socket.send(bytes)).await
            }

            /// Receives a datagram. What does not fit in `buf` is cut off.
            ///
            /// # Cancelling
            ///
            /// If the future is dropped, nothing has been received.
            pub async fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
                self.io(Direction::Read, |socket| socket.recv(buf)).await
            }

            /// [`recv`](Self::recv), with the sender's address. It is as safe to cancel.
            pub async fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, $address)> {
                self.io(Direction::Read, |socket| socket.recv_from(buf)).await
            }

            /// [`send`](Self::send) now, or `WouldBlock`.
            pub fn try_send(&self, bytes: &[u8]) -> io::Result<usize> {
                self.try_now(Direction::Write, |socket| socket.send(bytes))
            }

            /// [`recv`](Self::recv) now, or `WouldBlock`.
            pub fn try_recv(&self, buf: &mut [u8]) -> io::Result<usize> {
                self.try_now(Direction::Read, |socket| socket.recv(buf))
            }

            /// [`recv_from`](Self::recv_from) now, or `WouldBlock`.
            pub fn try_recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, $address)> {
                self.try_now(Direction::Read, |socket| socket.recv_from(buf))
            }

            /// [`send`](Self::send), for a future written by hand.
            pub fn poll_send(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
                std::pin::pin!(self.send(bytes)).poll(cx)
            }

            /// [`recv`](Self::recv), for a future written by hand.
            pub fn poll_recv(&self, cx: &mut Context<'_>, buf: &mut tokio::io::ReadBuf<'_>) -> Poll<io::Result<()>> {
                self.poll_recv_from(cx, buf).map_ok(drop)
            }

            /// [`recv_from`](Self::recv_from), for a future written by hand.
            pub fn poll_recv_from(&self, cx: &mut Context<'_>, buf: &mut tokio::io::ReadBuf<'_>) -> Poll<io::Result<$address>> {
                let received = std::pin::pin!(self.recv_from(buf.initialize_unfilled())).poll(cx);
                received.map_ok(|(count, sender)| {
                    buf.advance(count);
                    sender
                })
            }

            /// Waits until the socket is ready for some of `interest`.
            ///
            /// # Cancelling
            ///
            /// Loses nothing.
            pub async fn ready(&self, interest: $crate::Interest) -> io::Result<$crate::Ready> {
                poll_fn(|cx| self.socket.poll_ready(cx, interest)).await
            }

            /// [`ready`](Self::ready) for reading. It is as safe to cancel.
            pub async fn readable(&self) -> io::Result<()> {
                self.ready($crate::Interest::READABLE).await.map(drop)
            }

            /// [`ready`](Self::ready) for writing. It is as safe to cancel.
            pub async fn writable(&self) -> io::Result<()> {
                self.ready($crate::Interest::WRITABLE).await.map(drop)
            }

            forward! {
                socket as $std;
                /// The address that it is bound to.
                fn local_addr() -> $address;
                /// The address that it is connected to.
                fn peer_addr() -> $address;
                /// Takes the socket's pending error.
                fn take_error() -> Option<io::Error>;
            }
        }

        impl TryFrom<$std> for $type {
            type Error = io::Error;

            #[track_caller]
            fn try_from(socket: $std) -> io::Result<Self> {
                Self::from_std(socket)
            }
        }

        phaseloop_executor::raw::handle_methods! {
            /// Closes the socket. Nothing is ever queued, so there is nothing to wait for.
            impl $type => socket.handle, close: |this| this.socket.close()
        }

        $crate::stream::impl_descriptor!([] $type => socket);
    };
}

pub(super) use datagram_socket;
