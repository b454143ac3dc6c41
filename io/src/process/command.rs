//! Describing and starting a process.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::Location;
use std::path::Path;
use std::process::{self, ExitStatus, Output, Stdio};

use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::{expect_loop, flush_now};

use super::Child;
use super::extra_fds::ExtraFds;
use crate::eviction::making_room;
use crate::fs::Barrier;
use crate::signal::unblock_all_in_child;

/// [`std::process::Command`], for a child that the loop waits for.
#[derive(Debug)]
pub struct Command {
    std: process::Command,
    extra_fds: ExtraFds,
    kill_on_drop: bool,
    unblocks_signals: bool,
}

macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $($argument: $type),*) -> &mut Self {
            self.std.$name($($argument),*);
            self
        }
    )*};
}

impl Command {
    /// A command that runs `program`, with this process's environment and standard streams.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        process::Command::new(program).into()
    }

    setters! {
        /// Adds an argument.
        fn arg(argument: impl AsRef<OsStr>);
        /// Adds arguments.
        fn args(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>);
        /// Sets what the program sees as its own name.
        fn arg0(name: impl AsRef<OsStr>);
        /// Sets an environment variable.
        fn env(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>);
        /// Sets environment variables.
        fn envs(variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>);
        /// Removes an environment variable.
        fn env_remove(name: impl AsRef<OsStr>);
        /// Removes every environment variable.
        fn env_clear();
        /// Sets the working directory.
        fn current_dir(directory: impl AsRef<Path>);
        /// Sets standard input.
        fn stdin(stdio: impl Into<Stdio>);
        /// Sets standard output.
        fn stdout(stdio: impl Into<Stdio>);
        /// Sets standard error.
        fn stderr(stdio: impl Into<Stdio>);
        /// Sets the user.
        fn uid(id: u32);
        /// Sets the group.
        fn gid(id: u32);
        /// Sets the process group. With 0 the child leads a new one.
        fn process_group(id: i32);
    }

    /// Gives the child `fd` as its descriptor `number`. As with the standard streams, this process
    /// keeps it open until the command is dropped.
    pub fn fd(&mut self, number: RawFd, fd: impl Into<OwnedFd>) -> &mut Self {
        self.extra_fds.add(&mut self.std, number, fd.into());
        self
    }

    /// Adds a closure that the child runs just before `exec`.
    ///
    /// # Safety
    ///
    /// As for [`CommandExt::pre_exec`]: it runs after a `fork`, so it must be async-signal-safe. It
    /// must not use the loop or any handle.
    #[allow(unsafe_code)]
    pub unsafe fn pre_exec(
        &mut self,
        prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        // SAFETY: the caller has promised what std asks for.
        unsafe { self.std.pre_exec(prepare) };
        self
    }

    /// Whether dropping the [`Child`] kills it. By default it runs on.
    pub fn kill_on_drop(&mut self, kill: bool) -> &mut Self {
        self.kill_on_drop = kill;
        self
    }

    /// What [`kill_on_drop`](Self::kill_on_drop) was given.
    pub fn get_kill_on_drop(&self) -> bool {
        self.kill_on_drop
    }

    /// The command inside.
    pub fn as_std(&self) -> &process::Command {
        &self.std
    }

    /// The command inside, for whatever has no method here.
    pub fn as_std_mut(&mut self) -> &mut process::Command {
        &mut self.std
    }

    /// The command inside.
    pub fn into_std(self) -> process::Command {
        self.std
    }

    /// Starts the process, once the writes so far have reached their sockets and files. It starts with
    /// no signal blocked.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.spawn_with(process::Command::spawn)
    }

    /// [`spawn`](Self::spawn), by a call of your own, which may be made again if descriptors are short.
    #[track_caller]
    pub fn spawn_with(
        &mut self,
        mut spawn: impl FnMut(&mut process::Command) -> io::Result<process::Child>,
    ) -> io::Result<Child> {
        expect_loop();
        flush_now();
        Barrier::now().inspect(Barrier::wait);
        self.unblocks_signals = self.unblocks_signals || unblock_all_in_child(&mut self.std)?;
        let child = making_room(|| {
            self.extra_fds.reserve_numbers().and_then(|_held| spawn(&mut self.std))
        })?;
        Child::adopt(Location::caller(), child, self.std.get_program(), self.kill_on_drop)
    }

    /// Starts the process now, and waits for it to exit. Its piped streams, if any, are closed.
    ///
    /// # Cancelling
    ///
    /// Dropping the future drops the [`Child`].
    #[track_caller]
    pub fn status(&mut self) -> impl Future<Output = io::Result<ExitStatus>> + use<> {
        let child = self.spawn();
        async {
            consume_budget().await;
            let mut child = child?;
            (child.stdout, child.stderr) = (None, None);
            child.wait().await
        }
    }

    /// Starts the process now with its output piped, and collects all of that, however much it is.
    ///
    /// # Cancelling
    ///
    /// Dropping the future drops the [`Child`], and what has been collected.
    #[track_caller]
    pub fn output(&mut self) -> impl Future<Output = io::Result<Output>> + use<> {
        let child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        async {
            consume_budget().await;
            child?.wait_with_output().await
        }
    }
}

impl From<process::Command> for Command {
    fn from(std: process::Command) -> Self {
        Self { std, extra_fds: ExtraFds::default(), kill_on_drop: false, unblocks_signals: false }
    }
}
