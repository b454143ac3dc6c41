//! A program with three mistakes, and the loop naming each by file and line: it leaks a timer and a
//! socket, and it blocks the loop once.
//!
//! `cargo run --example why_alive`

use std::time::Duration;
use std::{io, mem, thread};

use phaseloop::net::TcpListener;
use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, RunMode, inspect};

async fn application() -> io::Result<()> {
    let heartbeat = Timer::new();
    heartbeat.set_repeat(Duration::from_secs(30));
    heartbeat.start(Duration::from_secs(30));
    mem::forget(heartbeat);

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    phaseloop::spawn_named("admin", async move { while listener.accept().await.is_ok() {} });

    let report = phaseloop::spawn_named("report", async {
        sleep(Duration::from_millis(10)).await;
        thread::sleep(Duration::from_millis(120));
    });
    report.await?;

    Ok(())
}

fn main() -> io::Result<()> {
    let event_loop = Loop::new()?;
    inspect::set_timing(true);
    inspect::on_slow_poll(Duration::from_millis(100), |slow| println!("{slow}\n"));
    event_loop.block_on(application())?;

    if event_loop.run(RunMode::NoWait) {
        println!("The work is done, but a default run would never return:\n");
        println!("{}\n", inspect::snapshot());
    }
    println!("{}", inspect::metrics());
    // Dropping the loop closes what was leaked.
    Ok(())
}
