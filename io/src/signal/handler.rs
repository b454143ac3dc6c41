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
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{io, mem, ptr};

use libc::{SIG_DFL, SIG_IGN, c_int, c_void, sigaction, siginfo_t};

use super::SignalKind;
use crate::sys::check;

type Action = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const LAYERS: [Action; 8] =
    [run::<0>, run::<1>, run::<2>, run::<3>, run::<4>, run::<5>, run::<6>, run::<7>];
/// The first two cannot be caught, and a handler that returns from the others makes no progress.
const FORBIDDEN: [c_int; 5] =
    [libc::SIGKILL, libc::SIGSTOP, libc::SIGILL, libc::SIGFPE, libc::SIGSEGV];
const UNLIMITED: u8 = u8::MAX;

static SIGNALS: [OnceLock<Box<Caught>>; 129] = [const { OnceLock::new() }; 129];
static RUNNING: AtomicUsize = AtomicUsize::new(0);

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
    listeners: usize,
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

/// Until it is dropped, each delivery of a signal is counted, and writes a byte to a pipe.
pub(super) struct Listener {
    number: c_int,
    caught: &'static Caught,
    slot: &'static Slot,
    _pipe: OwnedFd,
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
        let mut stack = caught.stack.lock().unwrap_or_else(PoisonError::into_inner);
        let mut slot = &caught.first_slot;
        while slot.pipe.load(SeqCst) != 0 {
            slot = slot.next.get_or_init(Box::default);
        }
        slot.deliveries.store(0, SeqCst);
        slot.room.store(UNLIMITED, SeqCst);
        slot.pipe.store(pipe.as_raw_fd() + 1, SeqCst);
        stack.listeners += 1;
        let pushed = stack.push(number, caught);
        drop(stack);
        let listener = Self { number, caught, slot, _pipe: pipe };
        pushed.and_then(|()| unblock(number)).map(|()| listener)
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
        let mut stack = self.caught.stack.lock().unwrap_or_else(PoisonError::into_inner);
        stack.listeners -= 1;
        if stack.listeners == 0 {
            stack.pop(self.number);
        }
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
        if self.listeners == 1 {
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
    match below.handler.load(SeqCst) {
        SIG_DFL if !is_taken && on_top(number).is_ok_and(|top| layer_of(&top) == Some(LAYER)) => {
            // Nobody handles it. It is blocked in here, and so takes effect on the return.
            if ends_the_process(number) && install(number, &no_handler()).is_ok() {
                // SAFETY: this takes no pointer.
                unsafe { libc::raise(number) };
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

/// By default, the others are ignored or stop the process.
fn ends_the_process(number: c_int) -> bool {
    use libc::{SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    ![SIGCHLD, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH].contains(&number)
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
    on_top(libc::SIGPIPE).is_ok_and(|top| top.sa_sigaction == SIG_IGN)
}

/// Changes this thread's mask, and gives the one before.
fn change_mask(how: c_int, signals: &[c_int]) -> io::Result<libc::sigset_t> {
    let (mut set, mut before) = (no_handler().sa_mask, no_handler().sa_mask);
    // SAFETY: these read and write only the two sets.
    let code = unsafe {
        signals.iter().for_each(|number| _ = libc::sigaddset(&raw mut set, *number));
        libc::pthread_sigmask(how, &raw const set, &raw mut before)
    };
    if code == 0 { Ok(before) } else { Err(io::Error::from_raw_os_error(code)) }
}

/// A launcher's mask is inherited, and would keep the signal from every thread.
fn unblock(number: c_int) -> io::Result<()> {
    change_mask(libc::SIG_UNBLOCK, &[number]).map(drop)
}

/// Has the child start with no signal blocked. True if that took a step, which slows the start.
pub(crate) fn unblock_all_in_child(command: &mut std::process::Command) -> io::Result<bool> {
    let mask = change_mask(libc::SIG_BLOCK, &[])?;
    // SAFETY: this only reads the set.
    let any_blocked =
        (1..65).any(|number| unsafe { libc::sigismember(&raw const mask, number) } == 1);
    if any_blocked {
        let unblock_all = || change_mask(libc::SIG_SETMASK, &[]).map(drop);
        // SAFETY: the closure is async-signal-safe.
        unsafe { std::os::unix::process::CommandExt::pre_exec(command, unblock_all) };
    }
    Ok(any_blocked)
}
