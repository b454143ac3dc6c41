//! A writer that is killed at a random moment has lost nothing that a write had accepted.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream as StdUnixStream;
use std::process::Stdio;
use std::{env, net};

use fastrand::Rng;
use phaseloop::io::{AsyncWrite, PipeWriter};
use phaseloop::net::{TcpStream, UnixStream};
use phaseloop::prelude::*;
use rustix::process::{Signal, getpid, kill_process};

use crate::common::seeds::{any_magnitude, for_each_seed};
use crate::common::{pattern, rerun};

const PLAN: &str = "PHASELOOP_TEST_PLAN";

/// The child's stdin is the thing that it writes to.
#[test]
fn every_accepted_byte_arrives() {
    let Some(command) = rerun() else { return phaseloop::block_on(write_and_die()).unwrap() };
    let command = std::sync::Mutex::new(command);
    for_each_seed(12, move |mut rng| {
        let (medium, length) = (rng.u8(..3), any_magnitude(&mut rng, 21) as usize);
        let (theirs, mut ours): (OwnedFd, Box<dyn Read>) = match medium {
            0 => {
                let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
                let ours = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
                (listener.accept().unwrap().0.into(), Box::new(ours))
            }
            1 => StdUnixStream::pair().map(|(a, b)| (a.into(), Box::new(b) as _)).unwrap(),
            _ => io::pipe().map(|(reader, writer)| (writer.into(), Box::new(reader) as _)).unwrap(),
        };
        let mut command = command.lock().unwrap();
        command.env(PLAN, format!("{medium} {length} {}", rng.u32(..))).stdout(Stdio::null());
        let mut child = command.stdin(theirs).spawn().unwrap();
        command.stdin(Stdio::null());
        let mut arrived = Vec::new();
        ours.read_to_end(&mut arrived).unwrap();
        assert_eq!(child.wait().unwrap().code(), None);
        assert!(arrived == pattern(length), "{} of {length} bytes", arrived.len());
    });
}

async fn write_and_die() -> io::Result<()> {
    let plan: Vec<usize> =
        env::var(PLAN).unwrap().split(' ').map(|it| it.parse().unwrap()).collect();
    let (mut rng, bytes) = (Rng::with_seed(plan[2] as u64), pattern(plan[1]));
    let fd = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned()?;
    let mut writer: Box<dyn AsyncWrite + Unpin> = match plan[0] {
        0 => Box::new(TcpStream::from_std(fd.into())?),
        1 => Box::new(UnixStream::from_std(fd.into())?),
        _ => Box::new(PipeWriter::from_std(fd)?),
    };
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let size = rest.len().min(1 + any_magnitude(&mut rng, 16) as usize);
        match rng.u8(..8) {
            0 => writer.flush().await?,
            1 => phaseloop::yield_now().await,
            _ => rest = &rest[writer.write(&rest[..size]).await?..],
        }
    }
    Ok(kill_process(getpid(), Signal::KILL)?)
}
