//! Runs unchanged servers on a network in memory, with a virtual clock, so that a seed replays any run.
//!
//! ```
//! use phaseloop::net::{TcpListener, TcpStream};
//! use phaseloop::time::{Duration, sleep, timeout};
//! use phaseloop::{Server, prelude::*, sim};
//!
//! sim::run(7, async {
//!     sim::host("db", async || {
//!         let listener = TcpListener::bind("0.0.0.0:80").await?;
//!         let server = Server::start(listener, async |mut it, _| it.write_all(b"!").await);
//!         server.closed().await
//!     });
//!     sleep(Duration::from_secs(1)).await;
//!
//!     sim::partition("main", "db");
//!     assert!(timeout(Duration::from_secs(60), TcpStream::connect("db:80")).await.is_err());
//!     sim::repair("main", "db");
//!     assert_eq!(TcpStream::connect("db:80").await?.read_u8().await?, b'!');
//!     std::io::Result::Ok(())
//! })
//! .unwrap();
//! ```
//!
//! The seed decides every latency, where reads are cut short, the order of a pass's I/O events, and when
//! each job on the pool ends. Threads, the contents of files, Unix sockets, child processes, a hosted
//! tokio and the order of a `HashMap` stay outside. An address or a name that is no host's, and a
//! socket from or to std, give an error that says they would escape.
//!
//! # Panics
//!
//! Each function but [`run`] panics outside a simulation, and if it is given a name that is no host's.

use std::io;
use std::ops::RangeInclusive;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use phaseloop_executor::simulation::{is_running, with_rng};
use phaseloop_executor::spawn_at;
use phaseloop_io::sim::{self as network, Host};

use crate::raw::Reporter;
use crate::{LoopErrorKind, Test};

/// Runs `future` on the host "main" of a new simulation. When it ends, the other hosts are torn down.
///
/// # Panics
///
/// Where a [`Test`] would: also if any host panics or fails, or if nothing can ever run again.
#[track_caller]
pub fn run<F: Future>(seed: u64, future: F) -> F::Output {
    Test::new().seed(seed).run(future)
}

/// Adds a host, whose name then resolves, and starts `program` on it as a task. The tasks and handles that
/// this makes belong to the host too, and run on if it returns `Ok`. An error fails the simulation, unless
/// it only says that a peer left.
///
/// # Panics
///
/// If there is a host of this name already.
#[track_caller]
pub fn host(name: &str, program: impl AsyncFn() -> io::Result<()> + 'static) {
    expect_simulation();
    assert!(Host::named(name).is_none(), "there is a host named {name:?} already");
    let (site, shared) = (Location::caller(), Rc::new((name.to_owned(), program)));
    let start = move || {
        let (name, shared) = (shared.0.clone(), shared.clone());
        let run = async move {
            if let Err(error) = (shared.1)().await {
                let error = io::Error::new(error.kind(), format!("{}: {error}", shared.0));
                Reporter::new(LoopErrorKind::Host, "host", site).report(error);
            }
        };
        spawn_at(site, name, run);
    };
    Host::add(name, start).boot();
}

/// Cuts a host's power. Its tasks never run again, and no `on_close` body or destructor runs: what they
/// hold is dropped only when the simulation is over.
///
/// It sends nothing, so a peer that only reads goes on waiting. Whatever reaches it afterwards is
/// answered with a reset, as by a machine that has come back up without its program.
///
/// # Panics
///
/// If it is "main".
#[track_caller]
pub fn crash(name: &str) {
    assert!(find(name) != find("main"), "\"main\" runs the simulation, and so cannot crash");
    network::crash(find(name));
}

/// Starts a host's program afresh, after a [`crash`] if it is still up. It keeps its address.
#[track_caller]
pub fn restart(name: &str) {
    crash(name);
    find(name).boot();
}

/// Lets nothing pass between two hosts. Datagrams are lost. A connection stalls, however long that lasts,
/// and loses nothing; only a connect gives up, after 127 s.
#[track_caller]
pub fn partition(one: &str, other: &str) {
    partition_oneway(one, other);
    partition_oneway(other, one);
}

/// [`partition`], in one direction.
#[track_caller]
pub fn partition_oneway(from: &str, to: &str) {
    network::partition(find(from), find(to));
}

/// Ends a partition between two hosts, in both directions.
#[track_caller]
pub fn repair(one: &str, other: &str) {
    network::repair(find(one), find(other));
    network::repair(find(other), find(one));
}

/// A number below `limit` that the seed decides, for a program's own choices.
///
/// # Panics
///
/// If `limit` is 0.
#[track_caller]
pub fn random(limit: u64) -> u64 {
    expect_simulation();
    assert!(limit > 0, "there is no number below 0");
    with_rng(|rng| rng.u64(..limit))
}

/// The link between two hosts.
#[track_caller]
pub fn link(one: &str, other: &str) -> Link {
    Link(Some((find(one), find(other))))
}

/// Every link between two hosts, including those that are added later.
#[track_caller]
pub fn every_link() -> Link {
    expect_simulation();
    Link(None)
}

/// Changes a link's settings, in both directions, for what is sent from now on.
#[derive(Debug)]
pub struct Link(Option<(Host, Host)>);

impl Link {
    /// How long a packet takes. The default is from 0.1 to 5 ms.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[track_caller]
    pub fn latency(&self, range: RangeInclusive<Duration>) -> &Self {
        assert!(!range.is_empty(), "there is no latency in {range:?}");
        network::change_link(self.0, |link| link.latency = range.clone());
        self
    }

    /// How much it carries each way. By default there is no limit.
    ///
    /// # Panics
    ///
    /// If it is 0, which is a [`partition`].
    #[track_caller]
    pub fn bandwidth(&self, bytes_per_second: u64) -> &Self {
        assert!(bytes_per_second > 0, "a link with no bandwidth is a partition");
        network::change_link(self.0, |link| link.bandwidth = Some(bytes_per_second));
        self
    }

    /// The chance that it loses a datagram. The default is 0.
    ///
    /// # Panics
    ///
    /// If that is not from 0 to 1.
    #[track_caller]
    pub fn loss(&self, chance: f64) -> &Self {
        assert!((0.0..=1.0).contains(&chance), "{chance} is not a chance from 0 to 1");
        network::change_link(self.0, |link| link.loss = chance);
        self
    }
}

#[track_caller]
fn expect_simulation() {
    assert!(
        is_running(),
        "this needs a simulation: use `sim::run` or `#[phaseloop::test(seeds = 1)]`"
    );
}

#[track_caller]
fn find(name: &str) -> Host {
    expect_simulation();
    let Some(host) = Host::named(name) else { panic!("no simulated host is named {name:?}") };
    host
}
