//! Generated scripts for two peers, run on the kernel and on the simulation.

use std::io::{self, ErrorKind};

use fastrand::Rng;
use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::time::{Duration, sleep};
use phaseloop::{Loop, Test};

use crate::common::ms;
use crate::common::seeds::for_each_seed;
use crate::pair;

#[derive(Clone, Copy, Debug)]
enum Step {
    Write(usize),
    /// Up to this many bytes, as far as they are there.
    Read(usize),
    End,
    Close,
    Reset,
    Panic,
    AskForPeer,
}

fn generate(rng: &mut Rng) -> Vec<(usize, Step)> {
    let step = |rng: &mut Rng| match rng.u8(..20) {
        0..7 => Step::Write(*rng.choice(&[1, 5, 3000]).unwrap()),
        7..13 => Step::Read(*rng.choice(&[1, 5, 100_000]).unwrap()),
        13..15 => Step::End,
        15..17 => Step::Close,
        17 => *rng.choice(&[Step::Reset, Step::Panic]).unwrap(),
        _ => Step::AskForPeer,
    };
    let mut script: Vec<_> = (0..rng.usize(2..14)).map(|_| (rng.usize(..2), step(rng))).collect();
    script.extend([
        (0, Step::Read(100_000)),
        (1, Step::Read(100_000)),
        (0, Step::Close),
        (1, Step::Close),
    ]);
    script
}

async fn take(step: Step, slot: &mut Option<TcpStream>) -> io::Result<String> {
    let Some(stream) = slot else { return Ok("gone".into()) };
    match step {
        Step::Write(count) => stream.write_all(&vec![0; count]).await?,
        Step::Read(most) => {
            let mut count = 0;
            while count < most {
                match stream.try_read(&mut vec![0; most - count]).map_err(|error| error.kind()) {
                    Ok(0) => return Ok(format!("{count}, and the end")),
                    Ok(more) => count += more,
                    Err(ErrorKind::WouldBlock) => break,
                    Err(kind) => return Ok(format!("{count}, and {kind:?}")),
                }
            }
            return Ok(count.to_string());
        }
        Step::End => stream.end().await?,
        Step::Close => slot.take().unwrap().close().await?,
        Step::Reset => slot.take().unwrap().reset().await?,
        Step::Panic => {
            let (closed, held) = (stream.closed(), slot.take());
            let fail = move || std::panic::resume_unwind(Box::new(held.is_some()));
            drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(fail)));
            closed.await?;
        }
        Step::AskForPeer => drop(stream.peer_addr()?),
    }
    Ok("done".into())
}

/// What each step gives. After each, the network gets `pause` to come to rest.
fn run(script: &[(usize, Step)], seed: Option<u64>, pause: Duration) -> Vec<String> {
    let test = Test::from(Loop::builder().linger_quiet(ms(5)));
    seed.into_iter().fold(test, Test::seed).run(async {
        let (mut peers, mut seen) = (<[_; 2]>::from(pair().await).map(Some), Vec::new());
        for (peer, step) in script {
            let outcome = take(*step, &mut peers[*peer]).await.map_err(|error| error.kind());
            seen.push(format!("{peer} {step:?}: {outcome:?}"));
            sleep(pause).await;
        }
        seen
    })
}

#[test]
fn each_peer_sees_what_it_would_on_linux() {
    for_each_seed(100, |mut rng| {
        let script = generate(&mut rng);
        let simulated = run(&script, Some(rng.u64(..)), ms(100));
        // The kernel may put off an acknowledgement, for up to 200 ms.
        if [0, 50].iter().all(|pause| run(&script, None, ms(*pause)) != simulated) {
            let real = run(&script, None, ms(250));
            assert!(real == simulated, "on Linux: {real:#?}\nsimulated: {simulated:#?}");
        }
    });
}
