//! The loop gives the traces that real libuv gave.

#[path = "../../examples/uv_scenarios/generator.rs"]
mod generator;
#[path = "../../examples/uv_trace/interpreter/mod.rs"]
mod interpreter;

mod generated;
mod malformed;
mod recorded;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

/// The trace of `scenario`, and its error if it has one. A loop that blocks where libuv does not
/// fails the test, where it would otherwise hang it.
fn interpret(scenario: impl Into<Vec<u8>>) -> (Vec<u8>, Result<(), String>) {
    let (scenario, (sender, receiver)) = (scenario.into(), mpsc::channel());
    let text = String::from_utf8_lossy(&scenario).into_owned();
    thread::spawn(move || {
        let trace = Rc::new(RefCell::new(Vec::new()));
        let lines = trace.clone();
        let result = interpreter::interpret(&scenario[..], move |line| {
            lines.borrow_mut().extend_from_slice(line);
            Ok(())
        });
        sender.send((trace.take(), result.map_err(|error| error.to_string())))
    });
    let outcome = receiver.recv_timeout(Duration::from_secs(30));
    outcome.unwrap_or_else(|error| panic!("{error}:\n{text}"))
}
