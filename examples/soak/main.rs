//! A soak test: an echo server holds 10,000 connections while a million more come and go, among
//! slow readers, resets, floods that use up its descriptors and a storm of signals, under a memory cap.
//!
//! ```text
//! cargo run --release --example soak -- --held 500 --churn 50000
//! ```
//!
//! It prints its figures, and fails for a wrong or missing byte, for descriptors or memory that grow,
//! and for a timer that is early or too late. It needs Linux, for `/proc` and all of 127.0.0.0/8.
//!
//! The clients are a child process, so that the server's descriptors and memory are its own. They work
//! in rounds. After each they print a line and wait for one, while the server is measured.

mod clients;
mod options;
mod server;
mod vitals;

use std::process::ExitCode;

use options::Options;

fn main() -> ExitCode {
    let options = match Options::parse(std::env::args().skip(1)) {
        Ok(options) => options,
        Err(problem) => {
            eprintln!("soak: {problem}\n{}", options::USAGE);
            return ExitCode::from(2);
        }
    };
    // A `Test` also fails for the panic of a detached task, and for a close error that nobody saw.
    let result = phaseloop::Test::new().run(async {
        match options.clients_of {
            Some(port) => clients::run(options, port).await,
            None => server::run(options).await,
        }
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(violation) => {
            eprintln!("soak: {violation}");
            ExitCode::FAILURE
        }
    }
}

/// An error unless `holds`.
fn require(holds: bool, violation: impl std::fmt::Display) -> std::io::Result<()> {
    if holds { Ok(()) } else { Err(std::io::Error::other(violation.to_string())) }
}
