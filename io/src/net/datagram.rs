//! The methods that UDP and Unix datagram sockets have in common.

use std::io;

use bytes::BufMut;
use tokio::io::ReadBuf;

/// Receives into the room that `buf` has, through `receive`, which needs that room initialised.
pub(super) fn append_to<A>(
    buf: &mut impl BufMut,
    receive: impl FnOnce(&mut [u8]) -> io::Result<(usize, A)>,
) -> io::Result<(usize, A)> {
    let mut room = vec![0; buf.chunk_mut().len()];
    receive(&mut room).inspect(|(count, _)| buf.put_slice(&room[..*count]))
}

/// Likewise for a `ReadBuf`, which keeps the count itself.
pub(super) fn fill<A>(
    buf: &mut ReadBuf<'_>,
    receive: impl FnOnce(&mut [u8]) -> io::Result<(usize, A)>,
) -> io::Result<A> {
    let (count, sender) = receive(buf.initialize_unfilled())?;
    buf.advance(count);
    Ok(sender)
}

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
                poll_fn(|cx| self.poll_io(cx, direction, &mut operation)).await
            }

            fn poll_io<T>(
                &self,
                cx: &Context<'_>,
                direction: Direction,
                mut operation: impl FnMut(&$std) -> io::Result<T>,
            ) -> Poll<io::Result<T>> {
                self.socket.poll_io(cx, direction, |fd| view(fd, &mut operation))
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
                self.poll_io(cx, Direction::Write, |socket| socket.send(bytes))
            }

            /// [`recv`](Self::recv), for a future written by hand.
            pub fn poll_recv(
                &self,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                self.poll_recv_from(cx, buf).map_ok(drop)
            }

            /// [`recv_from`](Self::recv_from), for a future written by hand.
            pub fn poll_recv_from(
                &self,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<$address>> {
                self.poll_io(cx, Direction::Read, |socket| fill(buf, |room| socket.recv_from(room)))
            }

            /// [`recv`](Self::recv), into the spare capacity of `buf`. It is as safe to cancel.
            pub async fn recv_buf<B: BufMut>(&self, buf: &mut B) -> io::Result<usize> {
                Ok(self.recv_buf_from(buf).await?.0)
            }

            /// [`recv_buf`](Self::recv_buf), with the sender's address. It is as safe to cancel.
            pub async fn recv_buf_from<B: BufMut>(
                &self,
                buf: &mut B,
            ) -> io::Result<(usize, $address)> {
                self.io(Direction::Read, |it| append_to(buf, |room| it.recv_from(room))).await
            }

            /// [`recv_buf`](Self::recv_buf) now, or `WouldBlock`.
            pub fn try_recv_buf<B: BufMut>(&self, buf: &mut B) -> io::Result<usize> {
                Ok(self.try_recv_buf_from(buf)?.0)
            }

            /// [`recv_buf_from`](Self::recv_buf_from) now, or `WouldBlock`.
            pub fn try_recv_buf_from<B: BufMut>(
                &self,
                buf: &mut B,
            ) -> io::Result<(usize, $address)> {
                append_to(buf, |room| self.try_recv_from(room))
            }

            /// Makes a system call of your own on the socket. If that gives `WouldBlock`, the socket
            /// no longer counts as ready for `interest`.
            pub fn try_io<R>(
                &self,
                interest: Interest,
                operation: impl FnOnce() -> io::Result<R>,
            ) -> io::Result<R> {
                self.socket.try_custom_io(interest, operation)
            }

            /// [`try_io`](Self::try_io), waiting as often as it would block. It is as safe to cancel
            /// as [`ready`](Self::ready).
            pub async fn async_io<R>(
                &self,
                interest: Interest,
                mut operation: impl FnMut() -> io::Result<R>,
            ) -> io::Result<R> {
                loop {
                    self.ready(interest).await?;
                    match self.try_io(interest, &mut operation) {
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                        result => return result,
                    }
                }
            }

            /// Waits until the socket is ready for some of `interest`.
            ///
            /// # Cancelling
            ///
            /// Loses nothing.
            pub async fn ready(&self, interest: Interest) -> io::Result<$crate::Ready> {
                poll_fn(|cx| self.socket.poll_ready(cx, interest)).await
            }

            /// [`ready`](Self::ready) for reading. It is as safe to cancel.
            pub async fn readable(&self) -> io::Result<()> {
                self.ready(Interest::READABLE).await.map(drop)
            }

            /// [`ready`](Self::ready) for writing. It is as safe to cancel.
            pub async fn writable(&self) -> io::Result<()> {
                self.ready(Interest::WRITABLE).await.map(drop)
            }

            /// [`readable`](Self::readable), for a future written by hand.
            pub fn poll_recv_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.socket.poll_ready(cx, Interest::READABLE).map_ok(drop)
            }

            /// [`writable`](Self::writable), for a future written by hand.
            pub fn poll_send_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.socket.poll_ready(cx, Interest::WRITABLE).map_ok(drop)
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
