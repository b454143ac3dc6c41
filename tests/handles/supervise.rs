//! The `supervise` example.

#[allow(dead_code)] // Its `main`.
#[path = "../../examples/supervise.rs"]
mod example;

use rustix::process::Pid;

use crate::common::alone;
use crate::common::exists;
use crate::support::*;

/// Starts a child of its own, and notes both ids. Its first run changes the watched file, and
/// its second presses Ctrl-C.
const SCRIPT: &str = r#"
    sleep 120 &
    echo $$ $! >> "$0.ids"
    if [ -s "$0" ]; then kill -INT $PPID; else echo changed >> "$0"; fi
    wait
"#;

#[test]
fn a_change_restarts_the_command_and_ctrl_c_leaves_no_process_or_handle() {
    alone(|| {
        phaseloop::Test::new().run(async {
            let scratch = Scratch::new();
            let watched = scratch.file("watched file", "").into_os_string();
            let arguments = ["-c".into(), SCRIPT.into(), watched.clone()];
            example::supervise(&watched, "sh".as_ref(), &arguments).await.unwrap();

            let ids = std::fs::read_to_string(scratch.path("watched file.ids")).unwrap();
            let pids = ids.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().unwrap()));
            assert_eq!(Vec::from_iter(pids.map(exists)), [false; 4]);
            assert_eq!(handle_kinds(), [""; 0]);
        });
    });
}
