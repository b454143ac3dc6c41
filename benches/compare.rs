//! The entry point of `cargo bench -p phaseloop-benches`.

use std::process::ExitCode;

fn main() -> ExitCode {
    match phaseloop_benches::main(env!("CARGO_TARGET_TMPDIR").as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
