//! Descriptors that travel with a Unix stream's bytes, as `SCM_RIGHTS`.
//!
//! A read that is not ready for them would destroy them, so every read is, and they wait here until
//! they are taken. Reading ahead stops short of the bytes that they came with. So those that wait
//! always belong to the next unread byte or an earlier one, and need no position.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::mem;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::task::{Context, Poll, ready};

use tokio::io::ReadBuf;

use super::{Stream, StreamHandle};
use crate::input::Input;
use crate::socket::{MOST_RIGHTS, Socket};
use crate::sys;

/// With this many waiting, the next are closed.
const MOST_WAITING: usize = 2 * MOST_RIGHTS;

#[derive(Default)]
pub(super) struct Rights(RefCell<Option<Box<Waiting>>>);

#[derive(Default)]
struct Waiting {
    descriptors: Vec<OwnedFd>,
    /// Whether any were closed after those.
    has_lost_some: bool,
}

impl Rights {
    #[inline]
    pub(super) fn recv(&self, socket: &Socket, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
        let (count, mut arrived, is_cut_short) = socket.recv_with_rights(buf)?;
        if !arrived.is_empty() || is_cut_short {
            let mut waiting = self.0.borrow_mut();
            let Waiting { descriptors, has_lost_some } = &mut **waiting.get_or_insert_default();
            let room = if *has_lost_some { 0 } else { MOST_WAITING - descriptors.len() };
            *has_lost_some |= is_cut_short || arrived.len() > room;
            descriptors.extend(arrived.drain(..room.min(arrived.len())));
        }
        Ok(count)
    }

    /// [`recv`](Self::recv), but not of bytes that come with descriptors unless they are the first.
    pub(super) fn recv_ahead(&self, socket: &Socket, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
        let (mut count, has_rights) =
            sys::limited(buf, usize::MAX, |room| socket.peek_for_rights(room), false)?;
        if has_rights && count > 1 {
            // A peek stops after the send that has them. If that is the first, this fails.
            let earlier = |room: &mut ReadBuf<'_>| socket.peek_whole_sends(room);
            count = sys::limited(buf, count - 1, earlier, false).unwrap_or(count);
        }
        sys::limited(buf, count.max(1), |room| self.recv(socket, room), true)
    }

    pub(super) fn count(&self) -> usize {
        self.0
            .borrow()
            .as_ref()
            .map_or(0, |it| it.descriptors.len() + usize::from(it.has_lost_some))
    }

    /// A loss is reported in its place: once those that came before it have been taken.
    fn take(&self) -> io::Result<Vec<OwnedFd>> {
        let Some(mut waiting) = self.0.take() else { return Ok(Vec::new()) };
        let descriptors = mem::take(&mut waiting.descriptors);
        if descriptors.is_empty() {
            return Err(io::Error::other(format!(
                "descriptors that the peer sent have been lost: this process had no room for them, \
                 or {MOST_WAITING} had not been taken"
            )));
        }
        self.0.replace(waiting.has_lost_some.then_some(waiting));
        Ok(descriptors)
    }

    /// The stream is closing.
    pub(super) fn close(&self) -> io::Result<()> {
        match self.0.take() {
            None => Ok(()),
            Some(_) => Err(io::Error::other("the peer sent descriptors that were never taken")),
        }
    }
}

impl StreamHandle {
    pub(crate) async fn send_with_fds(
        &self,
        bytes: &[u8],
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<usize> {
        let refuse = |why: String| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        if bytes.is_empty() && !fds.is_empty() {
            return refuse("descriptors must be sent with at least one byte".into());
        } else if fds.len() > MOST_RIGHTS {
            return refuse(format!("at most {MOST_RIGHTS} descriptors can be sent at once"));
        }
        let send = |socket: &Socket| socket.send_with_rights(bytes, fds);
        poll_fn(|cx| self.handle.get()?.poll_send_with(cx, send)).await
    }

    pub(crate) fn poll_recv_with_fds(
        &self,
        input: &mut Input,
        cx: &Context<'_>,
        buf: &mut [u8],
    ) -> Poll<io::Result<(usize, Vec<OwnedFd>)>> {
        let (stream, mut buf): (std::rc::Rc<Stream>, _) = (self.handle.get()?, ReadBuf::new(buf));
        let mut fds = stream.rights.take()?;
        // Those whose bytes have been read already must not wait for more.
        if fds.is_empty() || input.len() > 0 {
            ready!(input.poll_read(&self.handle, cx, &mut buf))?;
        }
        // If these are lost, the bytes must not be too, so the next call says so.
        if fds.is_empty()
            && stream.rights.0.borrow().as_ref().is_some_and(|it| !it.descriptors.is_empty())
        {
            fds = stream.rights.take()?;
        }
        Poll::Ready(Ok((buf.filled().len(), fds)))
    }
}
