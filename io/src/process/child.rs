//! The handle to a child process.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::process::{self, ExitStatus, Output};
use std::rc::Rc;

use futures_util::future::join;
use phaseloop_executor::raw::{Abort, Cause, Drain, Handle, Kind, Site, Waiters, handle_methods};
use tokio::io::AsyncReadExt;

use super::reaper::Process;
use super::{ChildStderr, ChildStdin, ChildStdout};
use crate::signal::SignalKind;
use crate::{copy_buf, sink};

/// A child process. It is active until it has exited.
///
/// A `Child` that is dropped runs on, holds nothing up, and is reaped when it exits. With
/// [`kill_on_drop`](super::Command::kill_on_drop) it is killed, and its close waits for that.
pub struct Child {
    /// Its standard input, if that is piped.
    pub stdin: Option<ChildStdin>,
    /// Its standard output, if that is piped.
    pub stdout: Option<ChildStdout>,
    /// Its standard error, if that is piped.
    pub stderr: Option<ChildStderr>,
    handle: Handle<Supervised>,
}

struct Supervised {
    process: Rc<Process>,
    program: OsString,
    kill_on_drop: Cell<bool>,
    /// What `close()` found in the `Child`.
    pipes: Cell<Pipes>,
}

type Pipes = (Option<ChildStdin>, [Option<ChildStdout>; 2]);

impl Child {
    pub(super) fn adopt(
        site: Site,
        mut child: process::Child,
        program: &OsStr,
        kill_on_drop: bool,
    ) -> io::Result<Self> {
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let handle = Handle::open("Child", site, |link| Supervised {
            process: Process::watch(child, link),
            program: program.to_owned(),
            kill_on_drop: Cell::new(kill_on_drop),
            pipes: Cell::default(),
        });
        Ok(Self {
            stdin: stdin
                .map(|pipe| ChildStdin::adopt("ChildStdin", site, pipe.into()))
                .transpose()?,
            stdout: stdout
                .map(|pipe| ChildStdout::adopt("ChildStdout", site, pipe.into()))
                .transpose()?,
            stderr: stderr
                .map(|pipe| ChildStderr::adopt("ChildStderr", site, pipe.into()))
                .transpose()?,
            handle,
        })
    }

    /// Its process id, until it has been reaped.
    #[track_caller]
    pub fn id(&self) -> Option<u32> {
        let process = &self.handle.local().process;
        (!process.has_exited()).then_some(process.pid)
    }

    /// Closes its stdin, and waits for it to exit.
    ///
    /// # Cancelling
    ///
    /// Loses nothing, but stdin stays closed.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stdin = None;
        poll_fn(|cx| self.handle.get()?.process.poll_exit(cx)).await
    }

    /// Its status, if it has exited.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.handle.get()?.process.try_reap().transpose()
    }

    /// Closes its stdin, collects all of its piped output, and waits for it to exit.
    ///
    /// # Cancelling
    ///
    /// Dropping the future drops the child, and what has been collected.
    pub async fn wait_with_output(mut self) -> io::Result<Output> {
        self.stdin = None;
        // Both at once, since a child that has filled one pipe never finishes the other.
        let (stdout, stderr) = join(collect(self.stdout.take()), collect(self.stderr.take())).await;
        Ok(Output { status: self.wait().await?, stdout: stdout?, stderr: stderr? })
    }

    /// Sends it a signal. Once it has been reaped this does nothing, so no other process can be hit.
    pub fn signal(&self, kind: SignalKind) -> io::Result<()> {
        self.handle.get()?.process.signal(kind)
    }

    /// Sends it SIGKILL.
    pub fn start_kill(&mut self) -> io::Result<()> {
        self.signal(SignalKind::kill())
    }

    /// Sends it SIGKILL, and waits for it to exit.
    ///
    /// # Cancelling
    ///
    /// The signal is sent on the first poll.
    pub async fn kill(&mut self) -> io::Result<()> {
        self.start_kill()?;
        self.wait().await.map(drop)
    }
}

handle_methods! {
    /// Closes its stdin, discards its piped output, and waits until it has been reaped. The result
    /// says nothing of its exit status. [`within`](phaseloop_executor::Closing::within) kills it at
    /// the deadline.
    impl Child => handle, close: |this| {
        let pipes = (this.stdin, [this.stdout, this.stderr]);
        this.handle.on_loop(|child| child.pipes.set(pipes));
        this.handle.close()
    }
}

impl Kind for Supervised {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        if cause == Cause::Dropped {
            if !self.kill_on_drop.get() || self.process.has_exited() {
                return Drain::DONE;
            }
            if let Err(error) = self.process.signal(SignalKind::kill()) {
                return Drain::Now(Err(error));
            }
        }
        let (stdin, [stdout, stderr]) = self.pipes.take();
        drop(stdin);
        Drain::later(async move {
            // A grandchild may hold the pipes open, so only the exit is waited for.
            let mut discarding = pin!(join(discard(stdout), discard(stderr)));
            let mut has_output = true;
            let exited = poll_fn(|cx| {
                has_output = has_output && discarding.as_mut().poll(cx).is_pending();
                self.process.poll_exit(cx)
            });
            exited.await.map(drop)
        })
    }

    fn abort(&self) -> Abort {
        self.kill_on_drop.set(true);
        self.process.signal(SignalKind::kill()).map_or(Abort::CancelTasks, |()| Abort::AwaitTasks)
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        each("the exit of", &self.process.waiters);
    }

    fn details(&self) -> String {
        format!("{}, pid {}", self.program.display(), self.process.pid)
    }
}

impl Drop for Supervised {
    /// Teardown has given up on a `close()`, and this is the last chance.
    fn drop(&mut self) {
        if self.kill_on_drop.get() {
            drop(self.process.signal(SignalKind::kill()));
        }
    }
}

async fn collect(pipe: Option<ChildStdout>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(mut pipe) = pipe {
        pipe.read_to_end(&mut bytes).await?;
    }
    Ok(bytes)
}

async fn discard(pipe: Option<ChildStdout>) {
    if let Some(mut pipe) = pipe {
        drop(copy_buf(&mut pipe, &mut sink()).await);
    }
}
