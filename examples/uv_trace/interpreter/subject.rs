//! A scenario's handles, and the actions on them.

use std::cell::{Cell, RefCell};
use std::io::{self, PipeReader, PipeWriter, Read, Write};

use phaseloop::inspect::{self, HandleState};
use phaseloop::io::{AsyncFd, Interest};
use phaseloop::phase::{Check, Idle, Notify, Prepare};
use phaseloop::time::{Timer, turn_time};
use phaseloop::{Closed, HandleId};

use super::syntax::{Problem, Word, duration, problem};
use super::writer::{Completions, Writer, nonblocking_pipe};

/// Makes a handle of one kind.
#[derive(Clone, Copy)]
pub(super) struct Kind(fn() -> io::Result<Handle>);

enum Handle {
    Timer { timer: Timer, was_started: Cell<bool> },
    Idle(Idle),
    Prepare(Prepare),
    Check(Check),
    Async(Notify),
    Poll(AsyncFd<PipeReader>, PipeWriter),
    Writer(Writer),
}

/// Calls a method that every handle has.
macro_rules! on_any {
    ($handle:expr, $($call:tt)+) => {
        match $handle {
            Handle::Timer { timer, .. } => timer.$($call)+,
            Handle::Idle(idle) => idle.$($call)+,
            Handle::Prepare(prepare) => prepare.$($call)+,
            Handle::Check(check) => check.$($call)+,
            Handle::Async(notify) => notify.$($call)+,
            Handle::Poll(fd, _) => fd.$($call)+,
            Handle::Writer(writer) => writer.$($call)+,
        }
    };
}

impl Kind {
    pub(super) fn named(keyword: &[u8]) -> Option<Self> {
        Some(Self(match keyword {
            b"timer" => || Ok(Handle::Timer { timer: Timer::new(), was_started: Cell::new(false) }),
            b"idle" => || Ok(Handle::Idle(Idle::new())),
            b"prepare" => || Ok(Handle::Prepare(Prepare::new())),
            b"check" => || Ok(Handle::Check(Check::new())),
            b"async" => || Ok(Handle::Async(Notify::new())),
            b"poll" => || {
                let (reader, writer) = nonblocking_pipe()?;
                Ok(Handle::Poll(AsyncFd::new(reader)?, writer))
            },
            b"writer" => || Writer::new().map(Handle::Writer),
            _ => return None,
        }))
    }
}

/// A name, and the handle that it was given to.
pub(super) struct Subject {
    pub(super) name: Vec<u8>,
    pub(super) id: HandleId,
    /// Until it is closed, which takes it by value.
    handle: RefCell<Option<Handle>>,
    /// Only a writer can tick after that.
    completions: Option<Completions>,
    closed: Closed,
}

impl Subject {
    pub(super) fn open(Kind(open): Kind, name: &[u8]) -> io::Result<Self> {
        let handle = open()?;
        Ok(Self {
            name: name.to_vec(),
            id: on_any!(&handle, handle_id()),
            closed: on_any!(&handle, closed()),
            completions: match &handle {
                Handle::Writer(writer) => Some(writer.completions()),
                _ => None,
            },
            handle: RefCell::new(Some(handle)),
        })
    }

    /// True on a tick, and false once there will be no more.
    pub(super) async fn tick(&self) -> bool {
        if let Some(completions) = &self.completions {
            return completions.next().await;
        }
        let tick = match &*self.handle.borrow() {
            Some(Handle::Timer { timer, .. }) => timer.tick(),
            Some(Handle::Idle(idle)) => idle.tick(),
            Some(Handle::Prepare(prepare)) => prepare.tick(),
            Some(Handle::Check(check)) => check.tick(),
            Some(Handle::Async(notify)) => notify.tick(),
            Some(Handle::Poll(fd, _)) => fd.tick(),
            Some(Handle::Writer(_)) | None => return false,
        };
        let ticked = tick.await;
        if let Some(Handle::Poll(fd, _)) = &*self.handle.borrow() {
            while fd.get_ref().read(&mut [0; 256]).is_ok_and(|count| count > 0) {}
        }
        ticked
    }

    pub(super) fn closed(&self) -> Closed {
        self.closed.clone()
    }

    /// Gives the event to trace, if the action has one.
    pub(super) fn act(
        &self,
        verb: &[u8],
        [first, second]: [Word<'_>; 2],
    ) -> Result<Option<Vec<u8>>, Problem> {
        let event = |outcome: &[u8]| Ok(Some([outcome, verb, &self.name].join(&b' ')));
        if verb == b"query" {
            return Ok(Some([verb, &self.name, self.state().as_bytes()].join(&b' ')));
        }
        let mut slot = self.handle.borrow_mut();
        if let Some(handle) = slot.take_if(|_| verb == b"close") {
            // The close has started. The handle's task awaits its end.
            drop(on_any!(handle, close()));
            return Ok(None);
        }
        let Some(handle) = &*slot else { return event(b"skip") };
        match (verb, handle) {
            (b"ref" | b"unref", _) => on_any!(handle, set_ref(verb == b"ref")),

            (b"start", Handle::Timer { timer, was_started }) => {
                let timeout = duration(first)?;
                timer.set_repeat(duration(second.or(Some(b"0")))?);
                timer.start_at(turn_time() + timeout);
                was_started.set(true);
            }
            (b"again", Handle::Timer { was_started, .. }) if !was_started.get() => {
                return event(b"error");
            }
            (b"again", Handle::Timer { timer, .. }) => {
                if let Some(period) = timer.repeat() {
                    timer.start_at(turn_time() + period);
                }
            }
            (b"repeat", Handle::Timer { timer, .. }) => timer.set_repeat(duration(first)?),

            (b"start", Handle::Idle(idle)) => idle.start(),
            (b"start", Handle::Prepare(prepare)) => prepare.start(),
            (b"start", Handle::Check(check)) => check.start(),
            (b"start", Handle::Poll(fd, _)) => fd.start(Interest::READABLE)?,

            (b"stop", Handle::Timer { timer, .. }) => timer.stop(),
            (b"stop", Handle::Idle(idle)) => idle.stop(),
            (b"stop", Handle::Prepare(prepare)) => prepare.stop(),
            (b"stop", Handle::Check(check)) => check.stop(),
            (b"stop", Handle::Poll(fd, _)) => fd.stop(),

            (b"send", Handle::Async(notify)) => notify.sender().send(),
            (b"send", Handle::Poll(_, pipe)) => (&*pipe).write_all(b"x")?,
            (b"send", Handle::Writer(writer)) if writer.is_writing() => return event(b"skip"),
            (b"send", Handle::Writer(writer)) => writer.write()?,

            _ => return Err(problem("bad action", Some(&[verb, &self.name].join(&b' ')))),
        }
        Ok(None)
    }

    fn state(&self) -> &'static str {
        let listed = inspect::handles().into_iter().find(|handle| handle.id == self.id);
        match listed.map(|handle| handle.state) {
            Some(HandleState::Active) => "active=1 closing=0",
            Some(HandleState::Stopped) => "active=0 closing=0",
            Some(HandleState::Draining | HandleState::Closing) | None => "active=0 closing=1",
        }
    }
}
