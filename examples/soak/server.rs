//! The process under test.
//!
//! A client sends a count, and the server echoes that many bytes, or up to the client's FIN. Then it
//! closes.

use std::cell::{Cell, RefCell};
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use phaseloop::io::copy_buf;
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::prelude::*;
use phaseloop::process::Command;
use phaseloop::signal::{SignalKind, signal};
use phaseloop::time::{sleep, timeout};
use phaseloop::{Server, spawn};
use rustix::process::{Resource, Signal, getpid, kill_process};

use crate::clients::{FLOOD, TIME_LIMIT};
use crate::{Options, require, vitals};

const TICK: Duration = Duration::from_millis(5);
const BETWEEN_SIGNALS: Duration = Duration::from_micros(200);

#[derive(Default)]
struct Figures {
    accepted: Cell<u64>,
    cut_off: Cell<u64>,
    took_the_last_descriptor: Cell<u64>,
    signals: Cell<u64>,
    /// How many timers were late by each whole number of milliseconds.
    lateness: RefCell<Vec<u64>>,
}

pub(crate) async fn run(options: Options) -> io::Result<()> {
    let (started, figures) = (Instant::now(), Rc::new(Figures::default()));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut clients = Command::new(env::current_exe()?)
        .args(env::args_os().skip(1))
        .args(["--clients-of", &listener.local_addr()?.port().to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut go_on = clients.stdin.take().expect("it is piped");
    let mut reports = clients.stdout.take().expect("it is piped").lines();

    let counting = spawn(count_signals(signal(SignalKind::user_defined1())?, figures.clone()));
    let storm = Storm::start();
    let clock = spawn(watch_the_clock(figures.clone()));
    let theirs = figures.clone();
    let server = Server::start(listener, async move |stream, _| serve(stream, &theirs).await);

    let at_rest = vitals::descriptors()?;
    vitals::limit(Resource::Nofile, at_rest + options.held + FLOOD / 2)?;
    vitals::limit(Resource::Data, options.memory_mib << 20)?;

    let mut first_resident = None;
    for round in 1..=options.rounds {
        let report = reports.next_line().await?.ok_or(io::Error::other("the clients failed"))?;
        settle_at(&server, options.held).await?;
        let (descriptors, resident) = (vitals::descriptors()?, vitals::resident_kib()?);
        let seconds = started.elapsed().as_secs_f64();
        println!(
            "round {round} at {seconds:.1} s: {report}; {descriptors} descriptors, {resident} KiB resident"
        );
        require(descriptors == at_rest + options.held, "the descriptors are not flat")?;
        let growth = resident.saturating_sub(*first_resident.get_or_insert(resident));
        require(growth <= options.growth_mib << 10, format_args!("memory grew by {growth} KiB"))?;
        go_on.write_all(b"\n").await?;
    }

    let totals = reports.next_line().await?.ok_or(io::Error::other("the clients failed"))?;
    settle_at(&server, 0).await?;
    require(clients.wait().await?.success(), "the clients failed")?;
    let sent = storm.sent.clone();
    drop(storm);
    counting.close().await?;
    clock.close().await?;
    server.close().await?;
    figures.judge(options, &totals, sent.load(Relaxed))
}

async fn serve(mut stream: TcpStream, figures: &Figures) -> io::Result<()> {
    figures.accepted.update(|count| count + 1);
    let is_last = vitals::is_out_of_descriptors();
    figures.took_the_last_descriptor.update(|count| count + u64::from(is_last));
    let echoed = async {
        let count = stream.read_u32().await?;
        let (reader, mut writer) = stream.split();
        copy_buf(&mut reader.take(count.into()), &mut writer).await?;
        writer.close().await
    };
    echoed.await.inspect_err(|_| figures.cut_off.update(|count| count + 1))
}

async fn settle_at(server: &Server, connections: u64) -> io::Result<()> {
    let settled = timeout(TIME_LIMIT, async {
        while server.connections() as u64 != connections {
            sleep(TICK).await;
        }
    });
    let is_settled = settled.await.is_ok();
    require(is_settled, format_args!("{} connections, not {connections}", server.connections()))
}

async fn count_signals(mut listener: phaseloop::signal::Signal, figures: Rc<Figures>) {
    while listener.recv().await.is_some() {
        figures.signals.update(|count| count + 1);
    }
}

/// A thread that signals this process until this is dropped.
struct Storm {
    thread: Option<(mpsc::Sender<()>, thread::JoinHandle<()>)>,
    sent: Arc<AtomicU64>,
}

impl Storm {
    fn start() -> Self {
        let (sent, (is_over, until_over)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
        let count = sent.clone();
        let thread = thread::spawn(move || {
            while until_over.recv_timeout(BETWEEN_SIGNALS) == Err(RecvTimeoutError::Timeout) {
                count.fetch_add(1, Relaxed);
                kill_process(getpid(), Signal::USR1).expect("a process may signal itself");
            }
        });
        Self { thread: Some((is_over, thread)), sent }
    }
}

/// It must end before its listener closes, or the next signal would kill the process.
impl Drop for Storm {
    fn drop(&mut self) {
        if let Some((is_over, thread)) = self.thread.take() {
            drop(is_over);
            drop(thread.join());
        }
    }
}

async fn watch_the_clock(figures: Rc<Figures>) {
    loop {
        let started = Instant::now();
        sleep(TICK).await;
        let late = started.elapsed().checked_sub(TICK).expect("a timer was early");
        let (mut lateness, millis) = (figures.lateness.borrow_mut(), late.as_millis() as usize);
        if lateness.len() <= millis {
            lateness.resize(millis + 1, 0);
        }
        lateness[millis] += 1;
    }
}

impl Figures {
    /// `totals` is how many connections the clients made, and how many of them they reset.
    fn judge(&self, options: Options, totals: &str, signals_sent: u64) -> io::Result<()> {
        let totals: Vec<u64> = totals.split(' ').flat_map(str::parse).collect();
        let [made, reset] = totals[..] else { return Err(io::Error::other("garbled totals")) };
        let (accepted, cut_off) = (self.accepted.get(), self.cut_off.get());
        let (at_the_limit, signals) = (self.took_the_last_descriptor.get(), self.signals.get());
        let lateness = self.lateness.borrow();
        let (timers, latest) = (lateness.iter().sum::<u64>(), lateness.len() as u64);
        let so_far = lateness.iter().scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        });
        let p99 = so_far.take_while(|sum| sum * 100 < timers * 99).count() + 1;

        println!("connections: {accepted} accepted of {made}, {cut_off} cut off by {reset} resets");
        println!("descriptor limit: met by {at_the_limit} connections");
        println!("signals: {signals} received of {signals_sent}, which the kernel may merge");
        println!("timers: {timers}, 99% under {p99} ms late and all under {latest} ms");
        require(accepted == made, "a connection was lost")?;
        require(cut_off == reset, "the connections that failed are not those that were reset")?;
        require(at_the_limit > 0, "the descriptor limit was never reached")?;
        require((1..=signals_sent).contains(&signals), "signals were lost or made up")?;
        require(latest <= options.late_ms, "a timer was too late")
    }
}
