//! The I/O traits, for a type whose field `end` is a `StreamEnd`.

/// `AsyncRead` and `AsyncBufRead`.
macro_rules! impl_read {
    ([$($generics:tt)*] $type:ty) => {
        const _: () = {
            use std::io::Result;
            use std::pin::Pin;
            use std::task::{Context, Poll};

            impl<$($generics)*> tokio::io::AsyncRead for $type {
                #[inline]
                fn poll_read(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    buf: &mut tokio::io::ReadBuf<'_>,
                ) -> Poll<Result<()>> {
                    self.get_mut().end.poll_read(cx, buf)
                }
            }

            impl<$($generics)*> tokio::io::AsyncBufRead for $type {
                #[inline]
                fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<&[u8]>> {
                    self.get_mut().end.poll_fill_buf(cx)
                }

                #[inline]
                fn consume(self: Pin<&mut Self>, count: usize) {
                    self.get_mut().end.consume(count);
                }
            }
        };
        $crate::futures_io::bridge!(AsyncRead for [$($generics)*] $type);
        $crate::futures_io::bridge!(AsyncBufRead for [$($generics)*] $type);
    };
}

/// `AsyncWrite`, for the type and for a shared reference to it.
macro_rules! impl_write {
    ([$($generics:tt)*] $type:ty) => {
        $crate::stream::impl_write!(@one [$($generics)*] $type);
        $crate::stream::impl_write!(@one [$($generics)*] &$type);
    };
    (@one [$($generics:tt)*] $type:ty) => {
        const _: () = {
            use std::io::{IoSlice, Result};
            use std::pin::Pin;
            use std::task::{Context, Poll};

            impl<$($generics)*> tokio::io::AsyncWrite for $type {
                #[inline]
                fn poll_write(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    bytes: &[u8],
                ) -> Poll<Result<usize>> {
                    self.end.poll_write(cx, &[IoSlice::new(bytes)])
                }

                fn poll_write_vectored(
                    self: Pin<&mut Self>,
                    cx: &mut Context<'_>,
                    slices: &[IoSlice<'_>],
                ) -> Poll<Result<usize>> {
                    self.end.poll_write(cx, slices)
                }

                fn is_write_vectored(&self) -> bool {
                    true
                }

                fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
                    self.end.poll_flush(cx)
                }

                fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
                    self.end.poll_shutdown(cx)
                }
            }
        };
        $crate::futures_io::bridge!(AsyncWrite for [$($generics)*] $type);
    };
}

/// `AsFd` and `AsRawFd`, through the `lend_fd` of a field.
macro_rules! impl_descriptor {
    ([$($generics:tt)*] $type:ty => $field:ident) => {
        /// The descriptor stays valid while it is borrowed. A stream's queued writes are sent first,
        /// as far as the kernel takes them.
        impl<$($generics)*> std::os::fd::AsFd for $type {
            #[track_caller]
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.$field.lend_fd()
            }
        }

        impl<$($generics)*> std::os::fd::AsRawFd for $type {
            #[track_caller]
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsRawFd::as_raw_fd(&self.$field.lend_fd())
            }
        }
    };
}

pub(crate) use {impl_descriptor, impl_read, impl_write};
