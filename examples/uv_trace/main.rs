//! Runs a scenario (stdin) and prints what happened, in order (stdout). Real libuv prints the same
//! bytes. `tests/oracle/README.md` describes the language.
//!
//! ```text
//! cargo run --release --example uv_trace < tests/oracle/cases/turn-order.scn
//! ```

mod interpreter;

use std::io::{self, Write};
use std::time::Duration;
use std::{process, thread};

/// A scenario can wait for ever, and the C interpreter gives up after as long.
const TIME_LIMIT: Duration = Duration::from_secs(30);

fn main() {
    thread::spawn(|| {
        thread::sleep(TIME_LIMIT);
        eprintln!("uv_trace: the scenario has not ended after {TIME_LIMIT:?}");
        process::exit(1);
    });
    // Each line is flushed, so that a scenario that hangs still shows its trace.
    let print = |line: &[u8]| io::stdout().write_all(line).and_then(|()| io::stdout().flush());
    if let Err(error) = interpreter::interpret(io::stdin().lock(), print) {
        eprintln!("uv_trace: {error}");
        process::exit(2);
    }
}
