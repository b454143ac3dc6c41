//! Cancelling a task without its `JoinHandle`.

use std::future::pending;

use phaseloop::{block_on, spawn, yield_now};

#[test]
fn an_abort_handle_cancels_its_task_and_no_later_one() {
    block_on(async {
        let task = spawn(pending::<()>());
        let abort = task.abort_handle();
        assert!(!abort.is_finished());
        abort.abort();
        assert!(task.await.unwrap_err().is_cancelled());

        let next_in_the_slot = spawn(yield_now());
        abort.abort();
        assert!(abort.is_finished() && next_in_the_slot.await.is_ok());
    });
}
