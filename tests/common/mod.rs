//! What the tests share.
#![allow(dead_code, unreachable_pub, unexpected_cfgs)]

pub mod seeds;

use std::cell::RefCell;
use std::io::Read;
use std::net;
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use phaseloop::io::{AsyncRead, AsyncReadExt};
use phaseloop::net::TcpStream;
use phaseloop::time::real_sleep;
use phaseloop::{Builder, Loop, Phase};
use rustix::time::{ClockId, clock_gettime};

/// Far longer than anything takes on a busy machine, so that only a hang reaches it.
pub const TIME_LIMIT: Duration = Duration::from_secs(30);

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// What happened, in order.
#[derive(Clone, Debug, Default)]
pub struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub fn push(&self, event: impl ToString) {
        self.0.borrow_mut().push(event.to_string());
    }

    /// Logs `"PHASE event"`.
    pub fn push_with_phase(&self, event: impl std::fmt::Display) {
        self.push(format_args!("{} {event}", Phase::current().map_or("-", Phase::name)));
    }

    pub fn take(&self) -> Vec<String> {
        self.0.take()
    }

    /// A builder whose error hook writes to this log.
    pub fn hooked(&self) -> Builder {
        let log = self.clone();
        Loop::builder().on_error(move |error| log.push(error))
    }
}

/// For a test of what hosting tokio changes.
pub fn without_tokio() -> Builder {
    #[cfg(feature = "tokio")]
    return Loop::builder().host_tokio(false);
    #[cfg(not(feature = "tokio"))]
    Loop::builder()
}

/// Calls its closure when it is dropped.
pub struct OnDrop<F: FnOnce()>(Option<F>);

pub fn on_drop<F: FnOnce()>(action: F) -> OnDrop<F> {
    OnDrop(Some(action))
}

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().expect("dropped once")();
    }
}

/// A connection over loopback: our end, and a blocking peer.
pub fn connection() -> (TcpStream, net::TcpStream) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    peer.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    peer.set_write_timeout(Some(TIME_LIMIT)).unwrap();
    (TcpStream::from_std(listener.accept().unwrap().0).unwrap(), peer)
}

pub fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

pub async fn rest_of(mut reader: impl AsyncRead + Unpin) -> std::io::Result<String> {
    let mut text = String::new();
    reader.read_to_string(&mut text).await.map(|_| text)
}

pub async fn until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < TIME_LIMIT, "the condition never came true");
        real_sleep(ms(1)).await;
    }
}

/// This thread's, which a busy machine does not add to.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// Sleeps, and fails if the loop was busy meanwhile.
pub async fn assert_no_spin() {
    let (first_turn, cpu_before) = (phaseloop::turn(), cpu_time());
    real_sleep(ms(200)).await;
    let (turns, cpu) = (phaseloop::turn() - first_turn, cpu_time() - cpu_before);
    assert!(turns < 100 && cpu < ms(50), "{turns} turns and {cpu:?} of CPU time in one sleep");
}

pub fn pid_of(child: &phaseloop::process::Child) -> rustix::process::Pid {
    rustix::process::Pid::from_raw(child.id().unwrap().cast_signed()).unwrap()
}

pub fn exists(pid: rustix::process::Pid) -> bool {
    rustix::process::test_kill_process(pid).is_ok()
}

/// Bytes in which any loss, repeat or reordering shows.
pub fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// Only meaningful in a test that runs [`alone`].
pub fn open_descriptors() -> usize {
    std::fs::read_dir("/dev/fd").unwrap().count()
}

const CHILD: &str = "PHASELOOP_TEST_CHILD";

/// In the test's own process: a command that runs this one test again. In that child: `None`.
pub fn rerun() -> Option<Command> {
    std::env::var_os(CHILD).is_none().then(|| {
        let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([&test, "--exact", "--nocapture", "--include-ignored"]).env(CHILD, "1");
        command.stdin(Stdio::null());
        command
    })
}

/// Runs `test` in a process of its own, for a test that counts or changes what a process shares.
pub fn alone(test: impl FnOnce()) {
    let Some(mut command) = rerun() else { return test() };
    let output = command.output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{}\n{stdout}{stderr}",
        output.status
    );
}

/// Has this thread, and those that it starts, meet `action` on a system call. With `argument`, only
/// when that is its second.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn seccomp(call: libc::c_long, argument: Option<u32>, action: u32) {
    let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let unless = |value, skip| step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, 0, skip);
    let answer = |action| step(libc::BPF_RET | libc::BPF_K, action, 0, 0);
    let mut steps = [
        load(0),
        unless(call as u32, 3),
        load(24),
        unless(argument.unwrap_or(0), argument.is_some().into()),
        answer(action),
        answer(libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which is valid for the call.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program), 0);
    }
}

/// The message of the panic that `code` must end in.
#[track_caller]
pub fn panic_of<R>(code: impl FnOnce() -> R) -> String {
    let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(code)).err();
    let payload = payload.expect("it should have panicked");
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref().copied()).expect("a message").to_owned()
}
