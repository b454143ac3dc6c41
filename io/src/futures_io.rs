//! `futures-io`'s traits, in terms of tokio's.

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
                $crate::futures_io::bridge!(@$trait);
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

pub(crate) use bridge;
