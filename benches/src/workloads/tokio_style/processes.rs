//! Child processes and signals.

use std::io;

use rustix::process::{Signal, getpid, kill_process};

use super::portable::tasks;
use super::rt::{self, process::Command};
use crate::{ensure, fixtures, slice};

/// Runs `true` and awaits its status.
pub async fn children(at_once: usize) -> io::Result<f64> {
    let child = |_| async {
        let status = Command::new("true").status().await;
        status.is_ok_and(|status| status.success())
    };
    slice::repeat(at_once, async || tasks::run_all(at_once, child).await).await
}

/// Collects `length` bytes of output from `cat`.
pub async fn output(length: usize) -> io::Result<f64> {
    let (path, expected) = (fixtures::file_of(length)?, fixtures::pattern(length));
    slice::repeat(1, async || {
        let output = Command::new("cat").arg(&path).output().await?;
        ensure(output.status.success() && output.stdout == expected, "wrong output")
    })
    .await
}

/// Signals this process, and waits until each of `count` listeners has heard.
pub async fn signals(count: usize) -> io::Result<f64> {
    let listeners = (0..count).map(|_| rt::signal(rt::SignalKind::user_defined1()));
    let mut listeners = listeners.collect::<io::Result<Vec<_>>>()?;
    let this_process = getpid();
    slice::repeat(1, async || {
        kill_process(this_process, Signal::USR1)?;
        for listener in &mut listeners {
            ensure(listener.recv().await.is_some(), "a listener ended")?;
        }
        Ok(())
    })
    .await
}
