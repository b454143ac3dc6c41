//! Child processes.

use std::io;

use super::portable::tasks;
use super::rt::process::Command;
use crate::sample::Sample;
use crate::{ensure, fixtures, slice};

/// Runs `true` and awaits its status.
pub async fn children(at_once: usize) -> io::Result<Sample> {
    let child = |_| async {
        let status = Command::new("true").status().await;
        status.is_ok_and(|status| status.success())
    };
    slice::repeat(at_once, async || tasks::run_all(at_once, child).await).await
}

/// Collects `length` bytes of output from `cat`.
pub async fn output(length: usize) -> io::Result<Sample> {
    let (path, expected) = (fixtures::file_of(length)?, fixtures::pattern(length));
    slice::repeat(1, async || {
        let output = Command::new("cat").arg(&path).output().await?;
        ensure(output.status.success() && output.stdout == expected, "wrong output")
    })
    .await
}
