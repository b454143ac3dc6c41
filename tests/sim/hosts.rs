//! Names, crashes and restarts, and the edge of the simulation.

use std::io::{self, ErrorKind};
use std::rc::Rc;

use phaseloop::net::{TcpListener, TcpStream, UdpSocket, lookup_host};
use phaseloop::prelude::*;
use phaseloop::time::{Timer, sleep, timeout};
use phaseloop::{Test, inspect, on_close, sim, spawn, spawn_blocking};

use crate::common::{Log, on_drop, panic_of};
use crate::{HOUR, SECOND, echo, serve};

#[phaseloop::test(seeds = 3)]
async fn each_host_has_a_name_an_address_and_ports_of_its_own() -> io::Result<()> {
    for name in ["a", "b"] {
        serve(name, async move |mut stream| {
            let line = format!("{name} {}", stream.peer_addr()?.ip());
            stream.write_all(line.as_bytes()).await
        })
        .await;
    }
    let main = lookup_host("main:0").await?.next().unwrap().ip();
    for name in ["a", "b"] {
        assert_eq!(
            crate::common::rest_of(TcpStream::connect((name, 80)).await?).await?,
            format!("{name} {main}")
        );
    }
    assert_eq!(
        TcpStream::connect("localhost:80").await.unwrap_err().kind(),
        ErrorKind::ConnectionRefused
    );
    assert_eq!(TcpListener::bind("a:81").await.unwrap_err().kind(), ErrorKind::AddrNotAvailable);
    Ok(())
}

#[phaseloop::test(seeds = 1)]
async fn what_would_reach_the_real_network_says_so() -> io::Result<()> {
    let real = std::net::TcpListener::bind("127.0.0.1:0")?;
    // That port is only the real machine's.
    assert_eq!(
        TcpStream::connect(real.local_addr()?).await.unwrap_err().kind(),
        ErrorKind::ConnectionRefused
    );
    let socket = UdpSocket::bind("0.0.0.0:0").await?;
    for error in [
        TcpStream::connect("192.0.2.1:80").await.unwrap_err(),
        lookup_host("nowhere.invalid:80").await.unwrap_err(),
        socket.send_to(b"", "192.0.2.1:53").await.unwrap_err(),
        socket.into_std().unwrap_err(),
        TcpListener::from_std(real).unwrap_err(),
        crate::pair().await.0.into_std().unwrap_err(),
    ] {
        assert!(error.to_string().contains("would escape the simulation"), "{error}");
    }
    Ok(())
}

#[test]
fn a_crash_runs_nothing_and_what_it_held_is_freed_at_the_end() {
    let (log, held) = (Log::default(), Rc::new(()));
    sim::run(1, async {
        let (its_log, held) = (log.clone(), held.clone());
        sim::host("db", async move || {
            let [ticks, body, destructor] = [(); 3].map(|()| its_log.clone());
            let _cleanup = on_close(held.clone(), async move |_| {
                let _: () = body.push("on_close");
                Ok(())
            });
            let _guard = on_drop(move || destructor.push("drop"));
            drop(spawn(async move {
                let timer = Timer::new();
                timer.set_repeat(SECOND);
                timer.start(SECOND);
                while timer.tick().await {
                    ticks.push("tick");
                }
            }));
            std::future::pending().await
        });
        sleep(5 * SECOND / 2).await;
        sim::crash("db");
        sleep(HOUR).await;
        assert_eq!(log.take(), ["tick", "tick"]);
        assert_eq!((inspect::handles().len(), inspect::tasks().len()), (0, 1));
    });
    assert_eq!((log.take(), Rc::strong_count(&held)), (vec!["drop".to_owned()], 1));
}

#[phaseloop::test(seeds = 20)]
async fn a_peer_finds_out_only_by_sending_and_never_sees_a_clean_end() -> io::Result<()> {
    serve("db", echo).await;
    let mut stream = TcpStream::connect("db:80").await?;
    sleep(SECOND).await;
    sim::crash("db");
    assert!(timeout(HOUR, stream.read_u8()).await.is_err());
    assert_eq!(TcpStream::connect("db:80").await.unwrap_err().kind(), ErrorKind::ConnectionRefused);

    sim::restart("db");
    stream.write_u8(1).await?;
    assert_eq!(stream.read_u8().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    let mut stream = TcpStream::connect("db:80").await?;
    stream.write_u8(2).await?;
    assert_eq!(stream.read_u8().await?, 2);
    Ok(())
}

#[phaseloop::test(seeds = 200)]
async fn a_writer_finds_out_whenever_the_crash_comes() {
    serve("db", async |_stream| std::future::pending().await).await;
    let writing =
        spawn(async { TcpStream::connect("db:80").await?.write_all(&vec![0; 2 << 20]).await });
    let pause = || sleep(std::time::Duration::from_micros(sim::random(20_000)));
    pause().await;
    if sim::random(2) == 0 {
        sim::partition("main", "db");
        pause().await;
    }
    sim::crash("db");
    pause().await;
    sim::repair("main", "db");
    let error = writing.await.unwrap().unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused),
        "{error}"
    );
}

#[phaseloop::test(seeds = 20)]
async fn a_crash_frees_its_file_locks_and_starts_none_of_its_jobs() {
    let (file, log) = (tempfile::NamedTempFile::new().unwrap(), Log::default());
    let (path, its_log) = (file.path().to_owned(), log.clone());
    sim::host("db", async move || {
        let file = phaseloop::fs::File::open(&path).await?;
        rustix::fs::flock(&file, rustix::fs::FlockOperation::NonBlockingLockExclusive)?;
        its_log.push("locked");
        drop(spawn_blocking(|| std::process::abort()));
        sim::crash("db");
        std::future::pending().await
    });
    sleep(SECOND).await;
    sim::restart("db");
    sleep(SECOND).await;
    assert_eq!(log.take(), ["locked", "locked"]);
}

#[test]
fn a_host_that_fails_or_panics_ends_the_run_and_the_seed_is_named() {
    for panics in [false, true] {
        let message = panic_of(|| {
            sim::run(42, async {
                sim::host("db", async move || {
                    if panics { panic!("disk full") } else { Err(io::Error::other("disk full")) }
                });
                loop {
                    sleep(SECOND).await;
                }
            })
        });
        assert!(
            message.contains("disk full") && message.contains("PHASELOOP_SEED=42"),
            "{message}"
        );
    }
    let message = panic_of(|| Test::new().run_seeds(u64::MAX, async || Err::<(), _>("no")));
    assert!(
        message.contains("returned an error") && message.contains("PHASELOOP_SEED="),
        "{message}"
    );
}

#[test]
fn misuse_is_named() {
    assert!(panic_of(|| sim::crash("db")).contains("needs a simulation"));
    let misuses: [(fn(), _); 4] = [
        (|| sim::partition("main", "db"), "no simulated host is named \"db\""),
        (|| sim::host("MAIN", async || Ok(())), "already"),
        (|| sim::crash("main"), "cannot crash"),
        (phaseloop::time::resume, "cannot be resumed"),
    ];
    for (misuse, why) in misuses {
        assert!(panic_of(|| sim::run(0, async { misuse() })).contains(why), "{why}");
    }
}

#[test]
fn a_stuck_simulation_lists_who_waits_for_what() {
    let message = panic_of(|| {
        sim::run(0, async {
            serve("db", echo).await;
            TcpStream::connect("db:80").await.unwrap().read_u8().await
        })
    });
    for part in ["stuck", "waits for input from TcpStream #", "db: waits for the close of Server #"]
    {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_timeout_is_in_real_time() {
    let message = panic_of(|| {
        Test::new().seed(0).timeout(SECOND / 10).run(async {
            loop {
                sleep(SECOND).await;
            }
        })
    });
    assert!(
        message.contains("has not ended after 100ms") && message.contains("its sleep"),
        "{message}"
    );
}

#[cfg(feature = "tokio")]
#[phaseloop::test(seeds = 3)]
async fn tokios_timers_follow_the_virtual_clock() {
    let started = phaseloop::time::Instant::now();
    tokio::time::sleep(HOUR).await;
    assert!((HOUR..HOUR + SECOND).contains(&started.elapsed()));
}
