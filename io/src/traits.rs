//! The I/O traits, for the types that only pass them on.

/// `AsyncRead` and `AsyncBufRead`, for a type with a field `input`. Name the field with its handle.
macro_rules! impl_read {
    ([$($generics:tt)*] $type:ty => $field:ident) => {
        impl<$($generics)*> tokio::io::AsyncRead for $type {
            #[inline]
            fn poll_read(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &mut tokio::io::ReadBuf<'_>,
            ) -> Poll<io::Result<()>> {
                let this = self.get_mut();
                this.input.poll_read(&this.$field.handle, cx, buf)
            }
        }

        impl<$($generics)*> tokio::io::AsyncBufRead for $type {
            #[inline]
            fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
                let this = self.get_mut();
                this.input.poll_fill_buf(&this.$field.handle, cx)
            }

            #[inline]
            fn consume(self: Pin<&mut Self>, count: usize) {
                let this = self.get_mut();
                this.input.consume(&this.$field.handle, count);
            }
        }

        $crate::traits::bridge!(AsyncRead for [$($generics)*] $type);
        $crate::traits::bridge!(AsyncBufRead for [$($generics)*] $type);
    };
}

/// `AsyncWrite`, for the type and for a shared reference to it. Name the field with its handle. With
/// `@one`, it is only for the type that is named.
macro_rules! impl_write {
    ([$($generics:tt)*] $type:ty => $field:ident) => {
        $crate::traits::impl_write!(@one [$($generics)*] $type => $field);
        $crate::traits::impl_write!(@one [$($generics)*] &$type => $field);
    };
    (@one [$($generics:tt)*] $type:ty => $field:ident) => {
        impl<$($generics)*> tokio::io::AsyncWrite for $type {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.$field.handle.get()?.poll_write(cx, &[io::IoSlice::new(bytes)])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                slices: &[io::IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                self.$field.handle.get()?.poll_write(cx, slices)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            #[inline]
            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.$field.handle.get()?.poll_flush(cx)
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                self.$field.handle.get()?.poll_shutdown(cx)
            }
        }

        $crate::traits::bridge!(AsyncWrite for [$($generics)*] $type);
    };
}

/// Implements one of `futures-io`'s traits for a type that has tokio's trait of the same name.
macro_rules! bridge {
    ($trait:ident for [$($generics:tt)*] $type:ty) => {
        #[cfg(feature = "futures-io")]
        const _: () = {
            use std::io::Result;
            use std::pin::Pin;
            use std::task::{Context, Poll};

            #[cfg_attr(docsrs, doc(cfg(feature = "futures-io")))]
            impl<$($generics)*> ::futures_io::$trait for $type {
                $crate::traits::bridge!(@$trait);
            }
        };
    };
    (@AsyncRead) => {
        fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
            let mut buf = tokio::io::ReadBuf::new(buf);
            tokio::io::AsyncRead::poll_read(self, cx, &mut buf).map_ok(|()| buf.filled().len())
        }
    };
    (@AsyncBufRead) => {
        fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<&[u8]>> {
            tokio::io::AsyncBufRead::poll_fill_buf(self, cx)
        }

        fn consume(self: Pin<&mut Self>, count: usize) {
            tokio::io::AsyncBufRead::consume(self, count);
        }
    };
    (@AsyncWrite) => {
        fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
            tokio::io::AsyncWrite::poll_write(self, cx, bytes)
        }

        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            slices: &[std::io::IoSlice<'_>],
        ) -> Poll<Result<usize>> {
            tokio::io::AsyncWrite::poll_write_vectored(self, cx, slices)
        }

        fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
            tokio::io::AsyncWrite::poll_flush(self, cx)
        }

        fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
            tokio::io::AsyncWrite::poll_shutdown(self, cx)
        }
    };
    (@AsyncSeek) => {
        fn poll_seek(self: Pin<&mut Self>, cx: &mut Context<'_>, to: std::io::SeekFrom) -> Poll<Result<u64>> {
            self.get_mut().poll_seek_to(cx, to)
        }
    };
}

pub(crate) use {bridge, impl_read, impl_write};
