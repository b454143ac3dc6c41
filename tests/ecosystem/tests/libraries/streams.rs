//! The handles that are a `Stream`.

use std::io::ErrorKind;

use futures_util::{StreamExt, TryStreamExt};
use phaseloop::Phase;
use phaseloop::fs::{self, FsPoll};
use phaseloop::net::{TcpStream, UnixListener, UnixStream};
use phaseloop::phase::{Check, Idle, Prepare};
use phaseloop::prelude::*;
use phaseloop::signal::{SignalKind, signal};
use phaseloop::time::{Instant, interval};

use crate::common::{alone, ms};
use crate::support::listen;

#[phaseloop::test]
async fn a_tcp_listener_gives_its_connections() {
    let (listener, address) = listen().await;
    for byte in 0..3 {
        TcpStream::connect(address).await.unwrap().write_u8(byte).await.unwrap();
    }
    let bytes = listener.take(3).and_then(|mut stream| async move { stream.read_u8().await });
    assert_eq!(bytes.try_collect::<Vec<_>>().await.unwrap(), [0, 1, 2]);
}

#[phaseloop::test]
async fn a_unix_listener_gives_its_connections() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let mut listener = UnixListener::bind(&path).unwrap();
    UnixStream::connect(&path).await.unwrap().write_u8(7).await.unwrap();
    assert_eq!(listener.next().await.unwrap().unwrap().read_u8().await.unwrap(), 7);
}

#[phaseloop::test(start_paused)]
async fn an_interval_gives_its_deadlines() {
    let start = Instant::now();
    let ticks: Vec<_> = interval(ms(10)).take(3).map(|tick| tick - start).collect().await;
    assert_eq!(ticks, [ms(0), ms(10), ms(20)]);
}

#[phaseloop::test]
async fn watchers_merge_in_the_order_of_the_phases() {
    let (idle, prepare, check) = (Idle::new(), Prepare::new(), Check::new());
    idle.start();
    prepare.start();
    check.start();
    let ticks = futures_util::stream::select_all([check.boxed(), prepare.boxed(), idle.boxed()]);
    let phases: Vec<_> = ticks.take(6).map(|()| Phase::current().unwrap()).collect().await;
    assert_eq!(phases, [Phase::Idle, Phase::Prepare, Phase::Check].repeat(2));
}

#[test]
fn a_signal_gives_its_deliveries() {
    alone(|| {
        phaseloop::block_on(async {
            let mut hangups = signal(SignalKind::hangup()).unwrap();
            let mut raise = phaseloop::process::Command::new("sh");
            assert!(raise.args(["-c", "kill -HUP $PPID"]).status().await.unwrap().success());
            assert_eq!(hangups.next().await, Some(()));
        });
    });
}

#[phaseloop::test]
async fn fs_poll_goes_on_after_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("later");
    let mut changes = FsPoll::start(&path, ms(1)).await.unwrap();
    assert_eq!(changes.next().await.unwrap().unwrap_err().kind(), ErrorKind::NotFound);
    fs::create_dir(&path).await.unwrap();
    assert!(changes.next().await.unwrap().unwrap().current.is_dir());
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn fs_events_ends_when_its_file_has_gone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let events = fs::FsEvents::start(file.path()).await.unwrap();
    drop(file);
    let kinds: Vec<_> = events.map_ok(|event| event.kind).try_collect().await.unwrap();
    assert_eq!(kinds.last(), Some(&fs::FsEventKind::Removed));
}

#[phaseloop::test]
async fn read_dir_gives_its_entries() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("only"), "").await.unwrap();
    let names = fs::read_dir(directory.path()).await.unwrap().map_ok(|entry| entry.file_name());
    assert_eq!(names.try_collect::<Vec<_>>().await.unwrap(), ["only"]);
}
