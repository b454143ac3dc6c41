//! One seed, one run.

#[allow(dead_code)] // Its `main`.
#[path = "../../examples/find_the_race.rs"]
mod example;

use std::collections::BTreeSet;
use std::io;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use phaseloop::net::{TcpStream, UdpSocket};
use phaseloop::prelude::*;
use phaseloop::time::{Instant, sleep, timeout};
use phaseloop::{fs, sim, spawn, spawn_blocking, turn};

use crate::common::{Log, ms, pattern, rerun};
use crate::{SECOND, echo, serve};

/// All that a program with a bit of everything can observe.
fn trace(seed: u64) -> Vec<String> {
    let (log, folder) = (Log::default(), tempfile::tempdir().unwrap());
    sim::run(seed, async {
        let note = |what: &dyn std::fmt::Debug| {
            log.push_with_phase(format!("{} {:?} {what:?}", turn(), Instant::now()))
        };
        serve("a", echo).await;
        serve("b", echo).await;
        let client = async |number: usize| {
            let mut stream = TcpStream::connect((["a", "b"][number % 2], 80)).await?;
            let mut file = fs::File::create(folder.path().join(number.to_string())).await?;
            note(&(stream.local_addr(), stream.handle_id().to_string()));
            for round in 0..4 {
                stream.write_all(&pattern(300)).await?;
                file.write_all(b"one").await.and(file.write_all(b"two").await)?;
                note(&timeout(ms(20), stream.read(&mut [0; 300])).await);
                note(&spawn_blocking(move || round).await?);
            }
            note(&(file.close().await, fs::metadata(folder.path()).await?.is_dir()));
            stream.close().await
        };
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let receivers: FuturesUnordered<_> =
            (0..4).map(async |it| note(&(it, socket.recv(&mut [0; 9]).await))).collect();
        for size in 0..4 {
            socket.send_to(&pattern(size), socket.local_addr().unwrap()).await.unwrap();
        }
        receivers.count().await;
        drop(spawn(async {
            sleep(ms(sim::random(40))).await;
            sim::restart("b");
            sim::partition("main", "a");
            sleep(SECOND).await;
            sim::repair("main", "a");
        }));
        let results: Vec<io::Result<()>> =
            (0..6).map(client).collect::<FuturesUnordered<_>>().collect().await;
        note(&results);
    });
    log.take()
}

#[test]
fn one_seed_gives_one_trace_in_a_hundred_runs() {
    let first = trace(7);
    assert!(first.len() > 30);
    (1..100).for_each(|_| assert_eq!(trace(7), first));
}

#[test]
fn and_in_another_process() {
    let traces = format!("{:?}", (0..10).map(trace).collect::<Vec<_>>());
    let Some(mut command) = rerun() else { return println!("{traces}") };
    assert!(String::from_utf8(command.output().unwrap().stdout).unwrap().contains(&traces));
}

#[test]
fn other_seeds_give_other_traces_and_other_orders_of_jobs() {
    assert_eq!((0..10).map(trace).collect::<BTreeSet<_>>().len(), 10);
    let order = |seed| {
        sim::run(seed, async {
            let (sender, order) = std::sync::mpsc::channel();
            let jobs = [1, 2, 3]
                .map(|number| (number, sender.clone()))
                .map(|(n, it)| spawn_blocking(move || it.send(n)));
            futures_util::future::join_all(jobs).await;
            order.try_iter().collect::<Vec<_>>()
        })
    };
    assert_eq!((0..60).map(order).collect::<BTreeSet<_>>().len(), 6);
}

/// It takes real seconds, so `PHASELOOP_SEEDS` must not multiply it.
#[test]
fn a_job_that_waits_for_the_loop_is_left_to_run() {
    sim::run(0, async {
        let (sender, receiver) = std::sync::mpsc::channel();
        let job = spawn_blocking(move || receiver.recv());
        sleep(SECOND).await;
        sender.send(7).unwrap();
        assert_eq!(job.await.unwrap(), Ok(7));
    });
}

#[test]
fn the_example_finds_its_race_and_replays_it() {
    let (seed, first) = example::search(false).expect("some seed shows the bug");
    assert!(seed > 0, "most runs hide it");
    assert_eq!(example::try_seed(seed, false), first);
    assert_eq!(example::search(true), None);
}
