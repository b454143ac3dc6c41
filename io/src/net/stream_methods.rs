//! The methods that TCP and Unix streams, and their halves, have in common. Each macro is for a
//! type whose field `end` is a socket's `StreamEnd`.

macro_rules! reading_methods {
    () => {
        /// Reads what is there, or gives `WouldBlock`.
        pub fn try_read(&self, buf: &mut [u8]) -> std::io::Result<usize> {
            self.end.try_read(buf)
        }

        /// [`try_read`](Self::try_read), into the first of `bufs` that has room.
        pub fn try_read_vectored(
            &self,
            bufs: &mut [std::io::IoSliceMut<'_>],
        ) -> std::io::Result<usize> {
            bufs.iter_mut().find(|buf| !buf.is_empty()).map_or(Ok(0), |buf| self.try_read(buf))
        }

        /// [`try_read`](Self::try_read), appending to `buf`.
        pub fn try_read_buf<B: bytes::BufMut>(&self, buf: &mut B) -> std::io::Result<usize> {
            let read = |room: &mut [u8]| self.try_read(room).map(|count| (count, ()));
            Ok(super::datagram::append_to(buf, read)?.0)
        }

        /// Waits for input, and copies some without taking it.
        ///
        /// # Cancelling
        ///
        /// Loses nothing.
        pub async fn peek(&self, buf: &mut [u8]) -> std::io::Result<usize> {
            let mut buf = tokio::io::ReadBuf::new(buf);
            std::future::poll_fn(|cx| self.poll_peek(cx, &mut buf)).await
        }

        /// [`peek`](Self::peek), for a future written by hand.
        pub fn poll_peek(
            &self,
            cx: &mut std::task::Context<'_>,
            buf: &mut tokio::io::ReadBuf<'_>,
        ) -> std::task::Poll<std::io::Result<usize>> {
            self.end.poll_peek(cx, buf)
        }

        /// Waits until [`try_read`](Self::try_read) has something to give.
        ///
        /// # Cancelling
        ///
        /// Loses nothing.
        pub async fn readable(&self) -> std::io::Result<()> {
            std::future::poll_fn(|cx| self.poll_read_ready(cx)).await
        }

        /// [`readable`](Self::readable), for a future written by hand.
        pub fn poll_read_ready(
            &self,
            cx: &mut std::task::Context<'_>,
        ) -> std::task::Poll<std::io::Result<()>> {
            self.end.poll_ready(cx, $crate::Interest::READABLE).map_ok(drop)
        }
    };
}

macro_rules! writing_methods {
    () => {
        /// Accepts all of `bytes`, or gives `WouldBlock` if 64 KiB are queued already and the kernel
        /// will take no more. It never accepts part of a message.
        pub fn try_write(&self, bytes: &[u8]) -> std::io::Result<usize> {
            self.end.try_write(bytes)
        }

        /// [`try_write`](Self::try_write), of all the slices as one message.
        pub fn try_write_vectored(
            &self,
            slices: &[std::io::IoSlice<'_>],
        ) -> std::io::Result<usize> {
            self.try_write(&slices.iter().map(|slice| &**slice).collect::<Vec<_>>().concat())
        }

        /// Waits until [`try_write`](Self::try_write) would not give `WouldBlock`.
        ///
        /// # Cancelling
        ///
        /// Loses nothing.
        pub async fn writable(&self) -> std::io::Result<()> {
            std::future::poll_fn(|cx| self.poll_write_ready(cx)).await
        }

        /// [`writable`](Self::writable), for a future written by hand.
        pub fn poll_write_ready(
            &self,
            cx: &mut std::task::Context<'_>,
        ) -> std::task::Poll<std::io::Result<()>> {
            self.end.poll_ready(cx, $crate::Interest::WRITABLE).map_ok(drop)
        }

        /// How many bytes have been accepted that the kernel has yet to take.
        #[track_caller]
        pub fn queued_bytes(&self) -> usize {
            self.end.queued()
        }

        /// With `false`, each write goes to the kernel at once, not when the pass ends. What is
        /// queued is sent now.
        #[track_caller]
        pub fn set_batching(&self, on: bool) {
            self.end.set_batching(on);
        }

        /// Starts a half-close, now: what is queued is sent, and then the FIN. Reading goes on.
        ///
        /// # Cancelling
        ///
        /// Dropping the future stops nothing.
        pub fn end(&self) -> $crate::Ending {
            self.end.end()
        }
    };
}

/// `close` and its abrupt forms, with the other methods of a handle.
macro_rules! closing_methods {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> $type {
            /// Closes the whole socket abruptly, now, discarding what is queued. If that is anything,
            /// a TCP peer is reset, so that it cannot take what it got for the whole.
            ///
            /// # Cancelling
            ///
            /// Dropping the future stops nothing.
            pub fn destroy(&self) -> phaseloop_executor::Closing {
                self.end.destroy(false)
            }

            /// [`destroy`](Self::destroy), but a TCP peer is always reset.
            pub fn reset(&self) -> phaseloop_executor::Closing {
                self.end.destroy(true)
            }
        }

        phaseloop_executor::raw::handle_methods! {
            /// Closes the whole socket: sends what is queued and then the FIN, discarding input
            /// meanwhile, and on TCP lingers until closing cannot destroy the reply. It gives up after 60 s
            /// without progress. The result is the stream's first error, if it had one.
            impl [$($generics)*] $type => end.handle, close: |mut this| this.end.close()
        }

        $crate::stream::impl_descriptor!([$($generics)*] $type => end);
    };
}

/// All that a whole stream has.
macro_rules! socket_stream {
    ($type:ident, $std:ty, $address:ty) => {
        use super::{OwnedReadHalf, OwnedWriteHalf, ReuniteError};

        impl $type {
            /// Splits it into halves that different tasks can own.
            #[track_caller]
            pub fn split(self) -> (OwnedReadHalf<Self>, OwnedWriteHalf<Self>) {
                super::halves::split(self.end)
            }

            /// [`split`](Self::split), by tokio's name for it.
            #[track_caller]
            pub fn into_split(self) -> (OwnedReadHalf<Self>, OwnedWriteHalf<Self>) {
                self.split()
            }

            /// Sends what is queued, and gives up the socket, which stays non-blocking.
            ///
            /// If the kernel cannot take it all, or input is buffered, the error is a
            /// [`StillBuffered`](crate::StillBuffered) that holds this stream.
            pub fn into_std(self) -> std::io::Result<$std> {
                self.end.into_fd(|end| Self { end }).map(Into::into)
            }

            /// Waits until the stream is ready for some of `interest`.
            ///
            /// # Cancelling
            ///
            /// Loses nothing.
            pub async fn ready(&self, interest: $crate::Interest) -> std::io::Result<$crate::Ready> {
                std::future::poll_fn(|cx| self.end.poll_ready(cx, interest)).await
            }

            /// Makes a system call of your own on the socket. It cannot overtake queued writes, which
            /// give `WouldBlock`, or buffered input, which is an error.
            pub fn try_io<R>(
                &self,
                interest: $crate::Interest,
                operation: impl FnOnce() -> std::io::Result<R>,
            ) -> std::io::Result<R> {
                self.end.try_custom_io(interest, operation)
            }

            /// [`try_io`](Self::try_io), waiting as often as it gives `WouldBlock`.
            ///
            /// # Cancelling
            ///
            /// Loses nothing.
            pub async fn async_io<R>(
                &self,
                interest: $crate::Interest,
                mut operation: impl FnMut() -> std::io::Result<R>,
            ) -> std::io::Result<R> {
                loop {
                    $crate::reactor::pay_for_a_syscall().await;
                    match self.try_io(interest, &mut operation) {
                        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                        result => return result,
                    }
                    std::future::poll_fn(|cx| self.end.poll_kernel_ready(cx, interest)).await?;
                }
            }

            super::stream_methods::reading_methods!();
            super::stream_methods::writing_methods!();
            super::socket::forward! {
                end as $std;
                /// Takes the socket's pending error.
                fn take_error() -> Option<std::io::Error>;
            }
        }

        impl OwnedReadHalf<$type> {
            /// Puts the halves of one stream back together.
            #[allow(clippy::result_large_err)]
            pub fn reunite(self, other: OwnedWriteHalf<$type>) -> Result<$type, ReuniteError<$type>> {
                if self.handle_id() != other.handle_id() {
                    return Err(ReuniteError(self, other));
                }
                other.forget();
                Ok($type { end: self.end })
            }
        }

        impl OwnedWriteHalf<$type> {
            /// Puts the halves of one stream back together.
            #[allow(clippy::result_large_err)]
            pub fn reunite(self, other: OwnedReadHalf<$type>) -> Result<$type, ReuniteError<$type>> {
                other.reunite(self)
            }
        }

        impl TryFrom<$std> for $type {
            type Error = std::io::Error;

            #[track_caller]
            fn try_from(stream: $std) -> std::io::Result<Self> {
                Self::from_std(stream)
            }
        }

        socket_stream!(@addresses $std, $address, $type, OwnedReadHalf<$type>, OwnedWriteHalf<$type>);
        super::stream_methods::closing_methods!([] $type);
        $crate::stream::impl_read!([] $type);
        $crate::stream::impl_write!([] $type);
    };
    (@addresses $std:ty, $address:ty, $($type:ty),*) => {$(
        impl $type {
            super::socket::forward! {
                end as $std;
                /// The address of this end.
                fn local_addr() -> $address;
                /// The address of the other end.
                fn peer_addr() -> $address;
            }
        }
    )*};
}

pub(super) use {closing_methods, reading_methods, socket_stream, writing_methods};
