//! Whether any other thread might yet wake a loop that has nothing else to wait for.
//!
//! Nothing says which thread has the other end of a channel. But one that is blocked for good wakes
//! nobody, and Linux says which are. Wherever there is doubt, it is not a deadlock.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{fs, thread};

pub(super) const WATCHDOG: &str = "phaseloop-watch";

/// The threads of every test that is at a standstill.
static STANDING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

/// One wait of a loop's thread.
pub(super) struct Standstill {
    thread: Option<u32>,
    is_reachable: bool,
}

#[derive(PartialEq)]
struct Thread {
    id: u32,
    name: String,
    started: u64,
    /// The system call that it is blocked in, and that call's arguments.
    call: Vec<u64>,
    /// How long and how often it has run.
    activity: String,
}

impl Standstill {
    pub(super) fn begin(is_reachable: bool) -> Self {
        let thread = fs::read_link("/proc/thread-self")
            .ok()
            .and_then(|path| path.file_name()?.to_str()?.parse().ok());
        STANDING.lock().unwrap_or_else(PoisonError::into_inner).extend(thread);
        Self { thread, is_reachable }
    }

    /// Looks twice, `pause` apart, since one thread can wake another and block while we look.
    pub(super) fn is_a_deadlock(&self, pause: Duration) -> bool {
        let before = self.blocked_threads();
        thread::sleep(pause);
        if self.thread.is_none() {
            return !self.is_reachable;
        }
        before.is_some() && before == self.blocked_threads()
    }

    /// This thread and those that could reach it, if all are blocked for good.
    fn blocked_threads(&self) -> Option<Vec<Thread>> {
        let standing = STANDING.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let ids = fs::read_dir("/proc/self/task")
            .ok()?
            .map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut all = ids.map(|id| Thread::read(id?)).collect::<Option<Vec<_>>>()?;
        let tests: Vec<_> = all.extract_if(.., |thread| standing.contains(&thread.id)).collect();
        let ours = tests.iter().find(|test| Some(test.id) == self.thread)?;
        // With no other way in, a thread of the test's own could still drop a handle.
        all.retain(|thread| {
            thread.name != WATCHDOG && (self.is_reachable || thread.may_be_a_child_of(ours))
        });

        // These wait with a timeout, but only for work, or to give up on a test.
        let is_a_bystander = |thread: &Thread| {
            thread.name.starts_with("phaseloop-")
                || thread.id == std::process::id()
                || tests.iter().any(|test| test.may_be_a_child_of(thread))
        };
        let is_blocked = |thread: &Thread| match thread.call[..] {
            [call, _, _, _, timeout, ..] if is_futex(call) => {
                timeout == 0 || is_a_bystander(thread)
            }
            _ => false,
        };
        (all.iter().all(is_blocked)
            && !(self.is_reachable && ours.waits_for_tokios_descriptors()?))
        .then_some(())?;
        all.extend(tests.into_iter().filter(|test| Some(test.id) == self.thread));
        Some(all)
    }
}

impl Drop for Standstill {
    fn drop(&mut self) {
        let mut standing = STANDING.lock().unwrap_or_else(PoisonError::into_inner);
        standing
            .iter()
            .position(|id| Some(*id) == self.thread)
            .map(|index| standing.swap_remove(index));
    }
}

impl Thread {
    fn read(id: u32) -> Option<Self> {
        let read = |file| {
            fs::read(format!("/proc/self/task/{id}/{file}"))
                .ok()
                .map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let stat = read("stat")?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let number = |text: &str| {
            text.strip_prefix("0x")
                .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
                .ok()
        };
        Some(Self {
            id,
            name: name.into(),
            started: fields.split(' ').nth(19)?.parse().ok()?,
            call: read("syscall")
                .unwrap_or_default()
                .split_whitespace()
                .map_while(number)
                .collect(),
            activity: read("schedstat").unwrap_or_default(),
        })
    }

    /// A thread that is given no name has that of the one that started it.
    fn may_be_a_child_of(&self, other: &Self) -> bool {
        self.name == other.name && (self.started, self.id) > (other.started, other.id)
    }

    /// A hosted tokio does the waiting, on an epoll instance that has our poller under a token of its
    /// own, and its waker and its signals under 0 and 1. `None` if this is not in such a wait at all.
    fn waits_for_tokios_descriptors(&self) -> Option<bool> {
        let instance = self.call.get(1)?;
        if !cfg!(feature = "tokio") {
            return Some(false);
        }
        let listing = fs::read_to_string(format!("/proc/self/fdinfo/{instance}")).ok()?;
        let is_from_outside = |line: &&str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["tfd:", _, _, _, _, "0" | "1", ..] => false,
            ["tfd:", fd, ..] => !fs::read_link(format!("/proc/self/fd/{fd}")).is_ok_and(|target| {
                ["[eventpoll]", "[eventfd]", "[timerfd]"]
                    .iter()
                    .any(|it| target.to_string_lossy().ends_with(it))
            }),
            _ => false,
        };
        Some(listing.lines().any(|line| is_from_outside(&line)))
    }
}

fn is_futex(_call: u64) -> bool {
    #[cfg(target_os = "linux")]
    return _call == libc::SYS_futex as u64;
    #[cfg(not(target_os = "linux"))]
    false
}
