//! The process-wide side: our signal handler, and how it shares a signal with other libraries'.
//!
//! Handlers form a stack, in which each calls the one that it replaced. We push one for a signal's
//! first listener, and pop it after the last if it is still on top. If it is not, it stays where it is
//! and only passes signals on. So one of ours can be in the stack more than once, and each *layer* is
//! a function of its own.
//!
//! # Invariants
//!
//! - The handler uses only atomics and calls that are async-signal-safe, and keeps `errno`.
//! - A [`Slot`] is never freed, and its descriptor is not closed while any handler runs.
//! - A layer's `below` is the default action, or a handler that the process had installed, and its
//!   flags say which signature that has. It is set before the layer is installed.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sigaction, siginfo_t};

use super::SignalKind;
use super::mask::unblock;
use crate::sys::check;

type Action = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const LAYERS: [Action; 8] =
    [run::<0>, run::<1>, run::<2>, run::<3>, run::<4>, run::<5>, run::<6>, run::<7>];
/// The first two cannot be caught, and a handler that returns from the others makes no progress.
const FORBIDDEN: [c_int; 5] =
    [libc::SIGKILL, libc::SIGSTOP, libc::SIGILL, libc::SIGFPE, libc::SIGSEGV];
const UNLIMITED: u8 = u8::MAX;

static SIGNALS: [OnceLock<Box<Caught>>; 129] = [const { OnceLock::new() }; 129];
static HOOKS: OnceLock<Hooks> = OnceLock::new();
static RUNNING: AtomicUsize = AtomicUsize::new(0);
static DEFAULT_ACTIONS: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Caught {
    /// The one layer that tells the listeners.
    active: AtomicUsize,
    below: [Below; LAYERS.len()],
    first_slot: Slot,
    stack: Mutex<Stack>,
}

#[derive(Default)]
struct Below {
    handler: AtomicUsize,
    flags: AtomicI32,
}

#[derive(Default)]
struct Stack {
    users: usize,
    /// What each layer that is in the stack replaced.
    replaced: [Option<sigaction>; LAYERS.len()],
}

/// A listener's place in the handler's list.
#[derive(Default)]
struct Slot {
    /// One more than the pipe's descriptor, so that 0 is vacant.
    pipe: AtomicI32,
    deliveries: AtomicU64,
    /// How many more deliveries it takes.
    room: AtomicU8,
    next: OnceLock<Box<Slot>>,
}

/// Keeps our handler in a signal's stack.
struct Installed {
    number: c_int,
    caught: &'static Caught,
}

/// What to do around a signal's default action. Both must be async-signal-safe.
pub(crate) struct Hooks {
    /// Before the process ends or stops.
    pub(crate) before: extern "C" fn(),
    pub(crate) continued: extern "C" fn(),
}

/// Until it is dropped, the hooks run for the signals that commonly end, stop and continue a process.
/// It takes no delivery, so each signal does what it would have done.
pub(crate) struct DefaultActionGuard {
    _signals: Vec<Installed>,
}

/// Until it is dropped, each delivery of a signal is counted, and writes a byte to a pipe.
pub(super) struct Listener {
    installed: Option<Installed>,
    slot: &'static Slot,
    _pipe: OwnedFd,
}

impl DefaultActionGuard {
    /// A process has one set of hooks.
    pub(crate) fn new(hooks: Hooks) -> io::Result<Self> {
        use libc::{SIGABRT, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
        HOOKS.get_or_init(|| hooks);
        let signals = [SIGABRT, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP].into_iter();
        let signals = signals.filter(|number| !is_ignored(*number));
        let install =
            |number| Installed::new(number, SIGNALS[number as usize].get_or_init(Box::default));
        Ok(Self { _signals: signals.map(install).collect::<io::Result<_>>()? })
    }

    /// Whether some thread has run `before`, and has yet to stop the process and be continued.
    pub(crate) fn is_action_under_way() -> bool {
        DEFAULT_ACTIONS.load(SeqCst) > 0
    }
}

impl Installed {
    fn new(number: c_int, caught: &'static Caught) -> io::Result<Self> {
        let installed = Self { number, caught };
        let mut stack = caught.lock();
        stack.users += 1;
        let pushed = stack.push(number, caught);
        drop(stack);
        pushed.map(|()| installed)
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        let mut stack = self.caught.lock();
        stack.users -= 1;
        if stack.users == 0 {
            stack.pop(self.number);
        }
    }
}

impl Caught {
    fn lock(&self) -> MutexGuard<'_, Stack> {
        self.stack.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_slot(&self, pipe: &OwnedFd) -> &Slot {
        let (_one_at_a_time, mut slot) = (self.lock(), &self.first_slot);
        while slot.pipe.load(SeqCst) != 0 {
            slot = slot.next.get_or_init(Box::default);
        }
        slot.deliveries.store(0, SeqCst);
        slot.room.store(UNLIMITED, SeqCst);
        slot.pipe.store(pipe.as_raw_fd() + 1, SeqCst);
        slot
    }
}

impl Listener {
    /// `pipe` must be non-blocking.
    pub(super) fn new(kind: SignalKind, pipe: OwnedFd) -> io::Result<Self> {
        let number = kind.as_raw_value();
        let refuse = |why| {
            io::Error::new(io::ErrorKind::InvalidInput, format!("cannot listen for {kind}: {why}"))
        };
        if FORBIDDEN.contains(&number) {
            return Err(refuse("it cannot be caught"));
        }
        let caught = SIGNALS.get(number as usize).filter(|_| on_top(number).is_ok());
        let caught = caught.ok_or_else(|| refuse("there is no such signal"))?;
        let caught = caught.get_or_init(Box::default);
        let mut listener = Self { installed: None, slot: caught.take_slot(&pipe), _pipe: pipe };
        listener.installed = Some(Installed::new(number, caught)?);
        // A launcher's mask is inherited, and would keep the signal from every thread.
        unblock(number).map(|()| listener)
    }

    pub(super) fn deliveries(&self) -> u64 {
        self.slot.deliveries.load(SeqCst)
    }

    /// With a limit, it takes only that many more, and the next is as if it were not listening.
    pub(super) fn set_limit(&self, limit: Option<u8>) {
        self.slot.room.store(limit.unwrap_or(UNLIMITED), SeqCst);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.installed = None;
        self.slot.pipe.store(0, SeqCst);
        while RUNNING.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

impl Stack {
    fn push(&mut self, number: c_int, caught: &Caught) -> io::Result<()> {
        let top = on_top(number)?;
        if let Some(layer) = layer_of(&top) {
            caught.active.store(layer, SeqCst);
            return Ok(());
        }
        // Whoever is on top may not call those below, so even a second listener needs a layer there.
        // One that calls nothing has left none of ours in the stack.
        if matches!(top.sa_sigaction, SIG_DFL | SIG_IGN) {
            self.replaced = Default::default();
        }
        let Some(layer) = self.replaced.iter().position(Option::is_none) else {
            return Ok(());
        };
        caught.below[layer].handler.store(top.sa_sigaction, SeqCst);
        caught.below[layer].flags.store(top.sa_flags, SeqCst);
        let flags = libc::SA_SIGINFO | libc::SA_RESTART | top.sa_flags & libc::SA_ONSTACK;
        let ours =
            sigaction { sa_sigaction: LAYERS[layer] as usize, sa_flags: flags, ..no_handler() };
        // With no other listener there is no active layer, and the new one must tell from the start.
        if self.users == 1 {
            caught.active.store(layer, SeqCst);
        }
        install(number, &ours)?;
        caught.active.store(layer, SeqCst);
        self.replaced[layer] = Some(top);
        Ok(())
    }

    fn pop(&mut self, number: c_int) {
        let layer = on_top(number).ok().as_ref().and_then(layer_of);
        if let Some(below) = layer.and_then(|layer| self.replaced[layer].take()) {
            // Rust's own ignoring of SIGPIPE comes back, but not what was inherited, as under `nohup`.
            let was_inherited = below.sa_sigaction == SIG_IGN && number != libc::SIGPIPE;
            // It cannot fail for a signal that has had a handler.
            drop(install(number, &if was_inherited { no_handler() } else { below }));
        }
    }
}

extern "C" fn run<const LAYER: usize>(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(caught) = SIGNALS[number as usize].get() else { return };
    let (errno, below) = (errno::errno(), &caught.below[LAYER]);
    let is_taken = caught.active.load(SeqCst) == LAYER && tell_listeners(caught);
    if let Some(hooks) = HOOKS.get().filter(|_| number == libc::SIGCONT) {
        (hooks.continued)();
    }
    match below.handler.load(SeqCst) {
        SIG_DFL if !is_taken => {
            if let Some(ours) = on_top(number).ok().filter(|top| layer_of(top) == Some(LAYER)) {
                do_default_action(number, &ours);
            }
        }
        SIG_DFL | SIG_IGN => {}
        // SAFETY: by the invariants, it is a handler of this signature.
        handler if below.flags.load(SeqCst) & libc::SA_SIGINFO != 0 => unsafe {
            mem::transmute::<usize, Action>(handler)(number, info, context);
        },
        // SAFETY: likewise.
        handler => unsafe { mem::transmute::<usize, extern "C" fn(c_int)>(handler)(number) },
    }
    errno::set_errno(errno);
}

/// True if any took the delivery.
fn tell_listeners(caught: &Caught) -> bool {
    RUNNING.fetch_add(1, SeqCst);
    let take_one = |room: u8| if room == UNLIMITED { Some(room) } else { room.checked_sub(1) };
    let mut is_taken = false;
    for slot in std::iter::successors(Some(&caught.first_slot), |it| it.next.get().map(Box::as_ref))
    {
        let pipe = slot.pipe.load(SeqCst) - 1;
        if pipe >= 0 && slot.room.fetch_update(SeqCst, SeqCst, take_one).is_ok() {
            is_taken = true;
            slot.deliveries.fetch_add(1, SeqCst);
            // SAFETY: the pipe is open while we run. If it is full, its reader has been told already.
            unsafe { libc::write(pipe, [0u8].as_ptr().cast(), 1) };
        }
    }
    RUNNING.fetch_sub(1, SeqCst);
    is_taken
}

/// Nobody handles the signal that `ours` is running for.
fn do_default_action(number: c_int, ours: &sigaction) {
    use libc::{SIGCHLD, SIGCONT, SIGURG, SIGWINCH};
    if [SIGCHLD, SIGCONT, SIGURG, SIGWINCH].contains(&number) {
        return;
    }
    DEFAULT_ACTIONS.fetch_add(1, SeqCst);
    HOOKS.get().inspect(|hooks| (hooks.before)());
    if install(number, &no_handler()).and_then(|()| unblock(number)).is_ok() {
        // SAFETY: this takes no pointer.
        unsafe { libc::raise(number) };
    }
    // It only stopped the process, or not even that, as in an orphaned group.
    drop(install(number, ours));
    DEFAULT_ACTIONS.fetch_sub(1, SeqCst);
    HOOKS.get().inspect(|hooks| (hooks.continued)());
}

fn layer_of(action: &sigaction) -> Option<usize> {
    LAYERS.iter().position(|layer| *layer as usize == action.sa_sigaction)
}

fn no_handler() -> sigaction {
    // SAFETY: all zeroes is SIG_DFL, with no flags and an empty mask.
    unsafe { mem::zeroed() }
}

fn on_top(number: c_int) -> io::Result<sigaction> {
    let mut current = no_handler();
    // SAFETY: this only writes one `sigaction`.
    check(unsafe { libc::sigaction(number, ptr::null(), &raw mut current) }).map(|_| current)
}

fn install(number: c_int, action: &sigaction) -> io::Result<()> {
    // SAFETY: it is the default action, one of ours, or one that this process had installed before.
    check(unsafe { libc::sigaction(number, action, ptr::null_mut()) }).map(drop)
}

pub(crate) fn is_sigpipe_ignored() -> bool {
    is_ignored(libc::SIGPIPE)
}

fn is_ignored(number: c_int) -> bool {
    on_top(number).is_ok_and(|top| top.sa_sigaction == SIG_IGN)
}
