//! Random programs on a few paths give the results, and leave the files, that they do on blocking std.

use std::fs as std_fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fastrand::Rng;
use phaseloop::io::AsyncSeekExt;
use phaseloop::prelude::*;
use phaseloop::{Loop, Test, fs};
use rustix::fs::{FlockOperation, flock};

use crate::common::pattern;
use crate::common::seeds::{any_magnitude, for_each_seed};

const NAMES: [&str; 3] = ["a", "b", "c"];
const HANDLES: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    ByPath(&'static str, PathStep),
    Open { into: usize, name: &'static str, create: bool, truncate: bool, append: bool },
    Clone { from: usize, into: usize },
    Drop(usize),
    Close(usize),
    OnHandle(usize, HandleStep),
}

#[derive(Clone, Debug)]
enum PathStep {
    Read,
    ReadOnAThread,
    Length,
    Write(usize),
    Remove,
    Rename(&'static str),
    Link(&'static str),
}

#[derive(Clone, Debug)]
enum HandleStep {
    Write(usize),
    WriteAt(usize, u64),
    Read(u64),
    Seek(SeekFrom),
    SetLength(u64),
    Length,
    Flush,
    Lock(FlockOperation),
}

fn any_step(rng: &mut Rng) -> Step {
    let [name, other] = [(); 2].map(|()| rng.choice(NAMES).unwrap());
    let [slot, from] = [(); 2].map(|()| rng.usize(..HANDLES));
    let bits = if rng.u8(..8) == 0 { 20 } else { 10 };
    let [size, offset] = [bits, 12].map(|bits| any_magnitude(rng, bits));
    let on_handle = |step| Step::OnHandle(slot, step);
    match rng.u8(..32) {
        0..5 => {
            let (create, append) = (rng.u8(..4) > 0, rng.bool());
            Step::Open { into: slot, name, create, truncate: !append && rng.bool(), append }
        }
        5 => Step::Clone { from, into: slot },
        6..8 => Step::Drop(slot),
        8 => Step::Close(slot),
        9 => Step::ByPath(name, PathStep::Read),
        10 => Step::ByPath(name, PathStep::ReadOnAThread),
        11 => Step::ByPath(name, PathStep::Length),
        12 => Step::ByPath(name, PathStep::Write(size as usize)),
        13 => Step::ByPath(name, PathStep::Remove),
        14 => Step::ByPath(name, PathStep::Rename(other)),
        15 => Step::ByPath(name, PathStep::Link(other)),
        16..23 => on_handle(HandleStep::Write(size as usize)),
        23 => on_handle(HandleStep::WriteAt(size as usize, offset)),
        24..26 => on_handle(HandleStep::Read(size)),
        26 => {
            let back = 100 - offset.cast_signed();
            let ways = [SeekFrom::Start(offset), SeekFrom::Current(back), SeekFrom::End(back)];
            on_handle(HandleStep::Seek(rng.choice(ways).unwrap()))
        }
        27 => on_handle(HandleStep::SetLength(offset)),
        28 => on_handle(HandleStep::Length),
        29 => on_handle(HandleStep::Flush),
        _ => {
            use FlockOperation::{NonBlockingLockExclusive, NonBlockingLockShared, Unlock};
            let ways = [NonBlockingLockExclusive, NonBlockingLockShared, Unlock];
            on_handle(HandleStep::Lock(rng.choice(ways).unwrap()))
        }
    }
}

/// What a step gave: a number and some bytes, or an error's kind.
type Seen = Result<(u64, Vec<u8>), io::ErrorKind>;

/// The one interpreter, for std's types with no `.await` and for ours with it.
macro_rules! interpreter {
    ($name:ident, $fs:ident, [$($wait:tt)*], $close:expr, $on_a_thread:expr) => {
        async fn $name(folder: &Path, program: &[Step]) -> Vec<Seen> {
            let mut handles: [Option<$fs::File>; HANDLES] = Default::default();
            let mut step = async |step: Step| -> io::Result<(u64, Vec<u8>)> {
                let (mut number, mut bytes) = (0, Vec::new());
                match step {
                    Step::ByPath(name, step) => {
                        let path = folder.join(name);
                        match step {
                            PathStep::Read => bytes = $fs::read(path)$($wait)*?,
                            PathStep::ReadOnAThread => bytes = $on_a_thread(|| std_fs::read(path)).await?,
                            PathStep::Length => number = $fs::metadata(path)$($wait)*?.len(),
                            PathStep::Write(size) => $fs::write(path, pattern(size))$($wait)*?,
                            PathStep::Remove => $fs::remove_file(path)$($wait)*?,
                            PathStep::Rename(to) => $fs::rename(path, folder.join(to))$($wait)*?,
                            PathStep::Link(to) => $fs::hard_link(path, folder.join(to))$($wait)*?,
                        }
                    }
                    Step::Open { into, name, create, truncate, append } => {
                        let mut options = $fs::File::options();
                        options.read(true).write(true).create(create).truncate(truncate).append(append);
                        handles[into] = Some(options.open(folder.join(name))$($wait)*?);
                    }
                    Step::Clone { from, into } => {
                        if let Some(file) = &handles[from] {
                            handles[into] = Some(file.try_clone()$($wait)*?);
                        }
                    }
                    Step::Drop(slot) => handles[slot] = None,
                    Step::Close(slot) => {
                        if let Some(file) = handles[slot].take() {
                            $close(file).await?;
                        }
                    }
                    Step::OnHandle(slot, step) => {
                        let Some(file) = &mut handles[slot] else { return Ok((0, bytes)) };
                        match step {
                            HandleStep::Write(size) => file.write_all(&pattern(size))$($wait)*?,
                            HandleStep::WriteAt(size, at) => file.write_all_at(&pattern(size), at)$($wait)*?,
                            HandleStep::Read(most) => _ = file.take(most).read_to_end(&mut bytes)$($wait)*?,
                            HandleStep::Seek(to) => number = file.seek(to)$($wait)*?,
                            HandleStep::SetLength(length) => file.set_len(length)$($wait)*?,
                            HandleStep::Length => number = file.metadata()$($wait)*?.len(),
                            HandleStep::Flush => file.flush()$($wait)*?,
                            HandleStep::Lock(operation) => flock(file.as_fd(), operation)?,
                        }
                    }
                }
                Ok((number, bytes))
            };
            let mut seen = Vec::new();
            for next in program {
                seen.push(step(next.clone()).await.map_err(|error| error.kind()));
            }
            seen
        }
    };
}

interpreter!(on_std, std_fs, [], async |_| io::Result::Ok(()), call);
interpreter!(on_phaseloop, fs, [.await], fs::File::close, call_on_the_pool);

async fn call<T>(work: impl FnOnce() -> T) -> T {
    work()
}

async fn call_on_the_pool<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    phaseloop::spawn_blocking(work).await.unwrap()
}

#[test]
fn file_programs_give_the_results_of_blocking_code() {
    // Another test's child would hold a copy of each locked file until its exec.
    crate::common::alone(|| {
        for_each_seed(60, |mut rng| {
            let program: Vec<_> = (0..rng.usize(10..120)).map(|_| any_step(&mut rng)).collect();
            let [theirs, ours] = [(); 2].map(|()| tempfile::tempdir().unwrap());
            let expected = phaseloop::block_on(on_std(theirs.path(), &program));
            let builder = Loop::builder().file_threads(rng.choice([1, 2, 64]).unwrap());
            let seen = Test::from(builder).run(on_phaseloop(ours.path(), &program));
            if let Some(at) =
                seen.iter().zip(&expected).position(|(seen, expected)| seen != expected)
            {
                panic!("the last step gave another result: {:#?}", &program[..=at]);
            }
            for name in NAMES {
                let [theirs, ours] =
                    [&theirs, &ours].map(|it| std_fs::read(it.path().join(name)).ok());
                assert!(ours == theirs, "{name} differs after {program:#?}");
            }
        });
    });
}
