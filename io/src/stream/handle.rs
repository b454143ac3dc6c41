//! The half of a stream that its user holds.

use std::cell::Cell;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, Handle, Site, is_failing, spend};
use phaseloop_executor::{Closing, consume_budget};
use tokio::io::ReadBuf;

use super::close::CloseFlags;
use super::{Ending, Origin, Protocol, Stream};
use crate::input::Input;
use crate::reactor::{Interest, Loan, Ready};
use crate::socket::Socket;

pub(crate) struct StreamHandle {
    loan: Loan,
    pub(crate) handle: Handle<Stream>,
    /// Whether this is the half, or the whole, that would have finished the output.
    pub(crate) is_the_writer: bool,
}

impl StreamHandle {
    #[track_caller]
    pub(crate) fn open(site: Site, socket: Socket, protocol: Protocol, origin: Origin) -> Self {
        let name = if protocol == Protocol::Tcp { "TcpStream" } else { "UnixStream" };
        let handle = Handle::open(name, site, |link| {
            socket.source.activate_while_reading(&link);
            Stream {
                link,
                socket,
                protocol,
                origin,
                failure: Default::default(),
                output: Default::default(),
                rights: Default::default(),
                flags: Cell::default(),
                saw_eof: Cell::new(false),
                has_unread: Cell::new(false),
                has_read_since_write: Cell::new(false),
            }
        });
        let stream = handle.local();
        stream.socket.source.set_handler(&stream);
        Self { loan: Loan::default(), handle, is_the_writer: true }
    }

    /// A second owner, which takes over the writing.
    #[track_caller]
    pub(crate) fn split_off_writer(&mut self) -> Self {
        self.is_the_writer = false;
        Self { loan: Loan::default(), handle: self.handle.share(), is_the_writer: true }
    }

    pub(crate) fn socket(&self) -> io::Result<Socket> {
        Ok(self.handle.get()?.socket.clone())
    }

    pub(crate) fn poll_peek(
        &self,
        input: &Input,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let stream = self.handle.get()?;
        if input.len() == 0 {
            return stream.poll_peek(cx, buf);
        }
        ready!(spend(cx, Cost::Check));
        let buffered = input.peek(buf);
        // An error stays with the stream, for the read that gets that far.
        let beyond = if buf.remaining() > 0 { stream.poll_peek(cx, buf) } else { Poll::Pending };
        Poll::Ready(Ok(buffered + if let Poll::Ready(Ok(more)) = beyond { more } else { 0 }))
    }

    /// Ready when `try_read` or `try_write` is worth a try. A half that only writes has no `input`.
    pub(crate) fn poll_ready(
        &self,
        input: Option<&Input>,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        let stream = self.handle.get()?;
        let needs_no_kernel = input.is_some_and(|it| it.len() > 0) || !stream.link.is_open();
        let ready = Ready::new(needs_no_kernel, stream.is_writable()) & interest.answers();
        let source = &stream.socket.source;
        if ready.is_empty() {
            // Room in the kernel goes to the queue first, which wakes us if it leaves any.
            if interest.is_writable() {
                source.park(cx, Interest::WRITABLE)?;
            }
            let rest = interest.remove(Interest::WRITABLE);
            return rest.map_or(Poll::Pending, |rest| source.poll_ready(cx, rest));
        }
        ready!(spend(cx, Cost::Check));
        Poll::Ready(Ok(ready))
    }

    /// [`poll_ready`](Self::poll_ready), with all that the kernel knows.
    pub(crate) async fn ready(&self, input: Option<&Input>, wanted: Interest) -> io::Result<Ready> {
        let ready = std::future::poll_fn(|cx| self.poll_ready(input, cx, wanted)).await?;
        Ok(self.handle.get()?.socket.source.in_detail(ready, wanted))
    }

    /// A user's own system call, made in its place among the stream's reads and writes.
    pub(crate) fn try_io<T>(
        &self,
        input: &Input,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let stream = self.handle.get()?;
        stream.send_everything();
        if interest.is_readable() {
            input.require_empty()?;
        }
        let result = match interest.is_writable() && stream.queued() > 0 {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => stream.socket.source.try_custom_io(interest, operation),
        };
        match result.as_ref().map_err(io::Error::kind) {
            Ok(_) if interest.is_writable() => stream.note_custom_write(),
            Err(io::ErrorKind::WouldBlock) if interest.is_writable() => {
                stream.note_custom_refusal()
            }
            _ => {}
        }
        result
    }

    pub(crate) async fn async_io<T>(
        &self,
        input: &Input,
        interest: Interest,
        mut operation: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            consume_budget().await;
            match self.try_io(input, interest, &mut operation) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            std::future::poll_fn(|cx| self.socket()?.source.poll_ready(cx, interest)).await?;
        }
    }

    pub(crate) fn end(&self) -> Ending {
        self.handle.get().map_or_else(|cause| Ending::ready(Err(cause.into())), |it| it.end())
    }

    #[track_caller]
    pub(crate) fn lend(&self) -> BorrowedFd<'_> {
        if let Ok(stream) = self.handle.get() {
            stream.send_everything();
        }
        self.loan.get(|| self.handle.local().socket.source.clone())
    }

    /// Sends what can be sent, and gives how much is left.
    pub(crate) fn unsent(&self) -> io::Result<usize> {
        let stream = self.handle.get()?;
        stream.send_everything();
        stream.check().map(|()| stream.queued())
    }

    /// How many descriptors have arrived that nobody has taken.
    pub(crate) fn untaken_fds(&self) -> io::Result<usize> {
        Ok(self.handle.get()?.rights.count())
    }

    pub(crate) fn release(&mut self) -> io::Result<OwnedFd> {
        self.loan.end();
        self.socket()?.release()
    }

    pub(crate) fn close(&mut self) -> Closing {
        self.is_the_writer = false;
        self.loan.end();
        self.handle.close()
    }

    pub(crate) fn destroy(&self, always_reset: bool) -> Closing {
        self.handle.on_loop(move |stream| stream.destroy(always_reset));
        self.handle.close()
    }
}

impl Drop for StreamHandle {
    fn drop(&mut self) {
        if self.is_the_writer && is_failing() {
            self.loan.end();
            self.handle.on_loop(|stream| {
                if stream.is_write_side_open() && stream.link.is_open() {
                    stream.flags.set(CloseFlags::FAILED);
                    stream.link.close();
                }
            });
        }
    }
}
