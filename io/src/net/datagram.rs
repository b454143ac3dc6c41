//! The methods that UDP and Unix datagram sockets have in common.

use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, spend};
use socket2::SockAddr;
use tokio::io::ReadBuf;

use super::batch::Batching;
use super::connect::RETRY_AFTER;
use super::endpoint::{Endpoint, EndpointHandle};
use crate::reactor::{Direction, Interest, Ready};
use crate::socket::Socket;

impl EndpointHandle {
    #[inline]
    pub(super) fn poll_recv_by<T>(
        &self,
        cx: &Context<'_>,
        mut recv: impl FnMut(&Batching, &Socket) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        let Endpoint { socket, batching, .. } = &*self.handle.get()?;
        if batching.taken_out() > 0 {
            socket.source.forget_readiness(Direction::Read);
        }
        socket.source.poll_io(cx, Direction::Read, || recv(batching, socket))
    }

    #[inline]
    pub(super) fn poll_recv_from(
        &self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
        peek: bool,
    ) -> Poll<io::Result<(usize, SockAddr)>> {
        self.poll_recv_by(cx, |batching, socket| batching.recv_one(socket, buf, peek))
    }

    #[inline]
    pub(super) fn try_recv_from(
        &self,
        buf: &mut ReadBuf<'_>,
        peek: bool,
    ) -> io::Result<(usize, SockAddr)> {
        let Endpoint { socket, batching, .. } = &*self.handle.get()?;
        socket.source.try_io(Direction::Read, || batching.recv_one(socket, buf, peek))
    }

    /// The kernel calls a socket writable only while it is mostly empty, so until a send would block
    /// we go by that instead.
    pub(super) fn poll_ready(
        &self,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        let endpoint = self.handle.get()?;
        let source = &endpoint.socket.source;
        if interest.is_readable() && endpoint.batching.taken_out() > 0 {
            return spend(cx, Cost::Check).map(|()| Ok(Ready::READABLE));
        }
        if interest.is_writable() && endpoint.backoff.poll(cx).is_pending() {
            let rest = interest.remove(Interest::WRITABLE);
            return rest.map_or(Poll::Pending, |rest| source.poll_ready(cx, rest));
        }
        if interest.is_writable() && source.may_be_ready(Direction::Write) {
            return spend(cx, Cost::Check).map(|()| Ok(Ready::WRITABLE));
        }
        source.poll_ready(cx, interest)
    }

    #[inline]
    pub(super) fn try_send(&self, bytes: &[u8], peer: Option<&SockAddr>) -> io::Result<usize> {
        self.try_send_by(peer, |_, socket| send(socket, bytes, peer))
    }

    #[inline]
    pub(super) fn try_send_by(
        &self,
        peer: Option<&SockAddr>,
        send: impl Fn(&Batching, &Socket) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let Endpoint { socket, backoff, batching, .. } = &*self.handle.get()?;
        let sent = socket.source.try_io(Direction::Write, || send(batching, socket));
        // Our being writable says nothing of whether that receiver has room.
        let gets_no_event = peer.map_or(!cfg!(target_os = "linux"), SockAddr::is_unix);
        if gets_no_event && !socket.source.may_be_ready(Direction::Write) {
            socket.source.forget_readiness(Direction::Write);
            backoff.start(RETRY_AFTER);
        }
        sent
    }

    #[inline]
    pub(super) fn poll_send(
        &self,
        cx: &Context<'_>,
        bytes: &[u8],
        peer: Option<&SockAddr>,
    ) -> Poll<io::Result<usize>> {
        self.poll_until_sent(cx, || self.try_send(bytes, peer))
    }

    #[inline]
    pub(super) fn poll_until_sent(
        &self,
        cx: &Context<'_>,
        try_send: impl Fn() -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.poll_ready(cx, Interest::WRITABLE))?;
            ready!(spend(cx, Cost::Syscall));
            match try_send() {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                sent => return Poll::Ready(sent),
            }
        }
    }
}

#[inline]
pub(super) fn send(socket: &Socket, bytes: &[u8], peer: Option<&SockAddr>) -> io::Result<usize> {
    let sent = match peer {
        Some(peer) => socket.send_to(bytes, peer),
        None => socket.send(&[IoSlice::new(bytes)], false),
    };
    sent.map_err(|error| as_on_linux(error, cfg!(target_os = "linux")))
}

/// macOS says ENOBUFS for a receiver that is full.
fn as_on_linux(error: io::Error, is_linux: bool) -> io::Error {
    match error.raw_os_error() {
        Some(libc::ENOBUFS) if !is_linux => io::ErrorKind::WouldBlock.into(),
        _ => error,
    }
}

#[test]
fn elsewhere_a_full_receiver_makes_a_send_wait() {
    let kind = |is_linux| as_on_linux(rustix::io::Errno::NOBUFS.into(), is_linux).kind();
    assert!(kind(false) == io::ErrorKind::WouldBlock && kind(true) != io::ErrorKind::WouldBlock);
}

/// For a type with a field `endpoint`.
macro_rules! datagram_socket {
    ($type:ident, $std:ty, $convert:path => $address:ty) => {
        impl $type {
            /// Takes over a socket, and makes it non-blocking.
            #[track_caller]
            pub fn from_std(socket: $std) -> io::Result<Self> {
                let adopted = Self::open(Location::caller(), Socket::adopt(socket)?);
                // A duplicate may be in use.
                adopted.endpoint.share_input().map(|_| adopted)
            }

            #[track_caller]
            pub(super) fn open(site: phaseloop_executor::raw::Site, socket: Socket) -> Self {
                Self { endpoint: EndpointHandle::datagram(stringify!($type), site, socket) }
            }

            /// Gives up the socket, which stays non-blocking.
            pub fn into_std(self) -> io::Result<$std> {
                let unread = self.endpoint.share_input()?;
                $crate::StillBuffered::check(self, unread, 0)?.endpoint.release().map(Into::into)
            }

            /// Sends a datagram to the connected peer.
            ///
            /// # Cancelling
            ///
            /// If the future is dropped, nothing has been sent.
            pub async fn send(&self, bytes: &[u8]) -> io::Result<usize> {
                poll_fn(|cx| self.poll_send(cx, bytes)).await
            }

            /// Receives a datagram. What does not fit in `buf` is cut off.
            ///
            /// # Cancelling
            ///
            /// If the future is dropped, nothing has been received.
            pub async fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
                self.recv_buf(&mut &mut *buf).await
            }

            /// [`recv`](Self::recv), with the sender's address. It is as safe to cancel.
            pub async fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, $address)> {
                self.recv_buf_from(&mut &mut *buf).await
            }

            /// [`send`](Self::send) now, or `WouldBlock`.
            pub fn try_send(&self, bytes: &[u8]) -> io::Result<usize> {
                self.endpoint.try_send(bytes, None)
            }

            /// [`recv`](Self::recv) now, or `WouldBlock`.
            pub fn try_recv(&self, buf: &mut [u8]) -> io::Result<usize> {
                self.try_recv_buf(&mut &mut *buf)
            }

            /// [`recv_from`](Self::recv_from) now, or `WouldBlock`.
            pub fn try_recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, $address)> {
                self.try_recv_buf_from(&mut &mut *buf)
            }

            /// [`send`](Self::send), for a future written by hand.
            pub fn poll_send(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
                self.endpoint.poll_send(cx, bytes, None)
            }

            /// [`recv`](Self::recv), for a future written by hand.
            pub fn poll_recv(
                &self,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                self.endpoint.poll_recv_from(cx, buf, false).map_ok(drop)
            }

            /// [`recv_from`](Self::recv_from), for a future written by hand.
            pub fn poll_recv_from(
                &self,
                cx: &mut Context<'_>,
                buf: &mut ReadBuf<'_>,
            ) -> Poll<io::Result<$address>> {
                self.endpoint.poll_recv_from(cx, buf, false)?.map(|(_, sender)| $convert(sender))
            }

            /// [`recv`](Self::recv), into the spare capacity of `buf`. It is as safe to cancel.
            pub async fn recv_buf<B: BufMut>(&self, buf: &mut B) -> io::Result<usize> {
                let receive = |cx: &mut Context<'_>| append(buf, |room| self.endpoint.poll_recv_from(cx, room, false));
                Ok(poll_fn(receive).await?.0)
            }

            /// [`recv_buf`](Self::recv_buf), with the sender's address. It is as safe to cancel.
            pub async fn recv_buf_from<B: BufMut>(
                &self,
                buf: &mut B,
            ) -> io::Result<(usize, $address)> {
                let (count, sender) =
                    poll_fn(|cx| append(buf, |room| self.endpoint.poll_recv_from(cx, room, false)))
                        .await?;
                Ok((count, $convert(sender)?))
            }

            /// [`recv_buf`](Self::recv_buf) now, or `WouldBlock`.
            pub fn try_recv_buf<B: BufMut>(&self, buf: &mut B) -> io::Result<usize> {
                Ok(append(buf, |room| self.endpoint.try_recv_from(room, false))?.0)
            }

            /// [`recv_buf_from`](Self::recv_buf_from) now, or `WouldBlock`.
            pub fn try_recv_buf_from<B: BufMut>(
                &self,
                buf: &mut B,
            ) -> io::Result<(usize, $address)> {
                let (count, sender) = append(buf, |room| self.endpoint.try_recv_from(room, false))?;
                Ok((count, $convert(sender)?))
            }

            /// Makes a system call of your own on the socket. If that gives `WouldBlock`, the socket
            /// no longer counts as ready for `interest`.
            pub fn try_io<R>(
                &self,
                interest: Interest,
                operation: impl FnOnce() -> io::Result<R>,
            ) -> io::Result<R> {
                if interest.is_readable() && self.endpoint.share_input()? > 0 {
                    return Err(io::Error::other("the socket has buffered input, which must be read first"));
                }
                self.endpoint.socket()?.source.try_custom_io(interest, operation)
            }

            /// [`try_io`](Self::try_io), waiting as often as it would block. It is as safe to cancel
            /// as [`ready`](Self::ready).
            pub async fn async_io<R>(
                &self,
                interest: Interest,
                mut operation: impl FnMut() -> io::Result<R>,
            ) -> io::Result<R> {
                loop {
                    poll_fn(|cx| self.endpoint.poll_ready(cx, interest)).await?;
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
                let ready = poll_fn(|cx| self.endpoint.poll_ready(cx, interest)).await?;
                Ok(self.endpoint.socket()?.source.in_detail(ready, interest))
            }

            /// [`ready`](Self::ready) for reading. It is as safe to cancel.
            pub async fn readable(&self) -> io::Result<()> {
                poll_fn(|cx| self.poll_recv_ready(cx)).await
            }

            /// [`ready`](Self::ready) for writing. It is as safe to cancel.
            pub async fn writable(&self) -> io::Result<()> {
                poll_fn(|cx| self.poll_send_ready(cx)).await
            }

            /// [`readable`](Self::readable), for a future written by hand.
            pub fn poll_recv_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.endpoint.poll_ready(cx, Interest::READABLE).map_ok(drop)
            }

            /// [`writable`](Self::writable), for a future written by hand.
            pub fn poll_send_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.endpoint.poll_ready(cx, Interest::WRITABLE).map_ok(drop)
            }

            /// The address that it is bound to.
            pub fn local_addr(&self) -> io::Result<$address> {
                $convert(self.endpoint.socket()?.local_addr()?)
            }

            /// The address that it is connected to.
            pub fn peer_addr(&self) -> io::Result<$address> {
                $convert(self.endpoint.socket()?.peer_addr()?)
            }

            /// Takes the socket's pending error.
            pub fn take_error(&self) -> io::Result<Option<io::Error>> {
                self.endpoint.socket()?.take_error()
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
            impl $type => endpoint.handle, close: |this| this.endpoint.close()
        }

        $crate::reactor::impl_as_fd!([] $type => endpoint);
    };
}

pub(super) use datagram_socket;
