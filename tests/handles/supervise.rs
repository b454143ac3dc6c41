//! The `supervise` example.

#[allow(dead_code)] // Its `main`.
#[path = "../../examples/supervise/main.rs"]
mod example;

use rustix::process::Pid;

use crate::common::{alone, exists};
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

#[cfg(target_os = "linux")]
#[test]
fn at_a_terminal_it_restarts_for_a_burst_of_changes_and_for_a_key() {
    use std::io::Write;

    let Some(mut command) = crate::common::rerun() else {
        log_in();
        let (tree, arguments) =
            (std::env::var_os("TREE").unwrap(), ["-c", "echo running; sleep 120"]);
        let arguments = arguments.map(Into::into);
        return phaseloop::block_on(example::supervise(&tree, "sh".as_ref(), &arguments)).unwrap();
    };
    let (scratch, (mut master, terminal), names) = (Scratch::new(), pty(), awkward_names());
    let tree = scratch.path(names[4]);
    std::fs::create_dir_all(tree.join("target")).unwrap();
    let share = || terminal.try_clone().unwrap();
    command.env("TREE", &tree).stdin(share()).stdout(share()).stderr(share());
    phaseloop::block_on(async {
        let mut child =
            phaseloop::process::Command::from(command).kill_on_drop(true).spawn().unwrap();
        let mut screen = phaseloop::io::Tty::new(&master).unwrap();
        read_past(&mut screen, "\nrunning\r").await;
        assert!(is_raw(&terminal));

        // One rename makes many events, which no delay of this test's can spread out.
        std::fs::write(tree.join("target/ignored"), "x").unwrap();
        let burst = scratch.path("burst");
        std::fs::create_dir(&burst).unwrap();
        names.iter().for_each(|name| std::fs::write(burst.join(name), "x").unwrap());
        std::fs::rename(burst, tree.join(names[0])).unwrap();
        let said = read_past(&mut screen, "\nrunning\r").await;
        assert!(said.contains(r#"caf\xE9\xFF/two  words" changed"#), "{said}");

        master.write_all(b"xr").unwrap();
        let said = read_past(&mut screen, "\nrunning\r").await;
        assert!(!said.contains("changed"), "{said}");

        master.write_all(b"q").unwrap();
        assert!(!read_past(&mut screen, "1 passed").await.contains("started"));
        assert!(child.wait().await.unwrap().success() && !is_raw(&terminal));
    });
}
