//! Destructors that try to make a `JoinHandle` point at another task, and so read another type.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::rc::Rc;
use std::task::Poll;

use phaseloop::{JoinHandle, Loop, spawn, yield_now};

use crate::common::{Log, on_drop};

#[test]
fn a_slot_freed_by_a_destructor_stays_with_its_next_task() {
    Log::default().hooked().block_on(async {
        let own_handle = Rc::new(RefCell::new(None::<JoinHandle<_>>));
        let successor = Rc::new(RefCell::new(None));
        let (handle, spawned) = (own_handle.clone(), successor.clone());
        let mut output = Some(Box::new(on_drop(move || {
            drop(handle.take());
            spawned.replace(Some(spawn(async { 1_u64 })));
        })) as Box<dyn std::any::Any>);
        // The panic has the loop drop the output, which frees the slot and fills it again.
        let bomb = on_drop(|| resume_unwind(Box::new("planned")));
        own_handle.replace(Some(spawn(poll_fn(move |_| {
            let _held = &bomb;
            Poll::Ready(output.take())
        }))));
        yield_now().await;

        let intruder = spawn(async { 2_u64 });
        assert_eq!(successor.take().unwrap().await.unwrap(), 1);
        assert_eq!(intruder.await.unwrap(), 2);
    });
}

#[test]
fn a_destructor_cannot_start_a_loop_while_the_last_is_being_cleared() {
    let was_refused = Rc::new(Cell::new(false));
    let refused = was_refused.clone();
    let in_the_hook = on_drop(move || refused.set(Loop::new().is_err()));
    let builder = Loop::builder().on_error(move |_| {
        let _held = &in_the_hook;
    });
    builder.block_on(async {});
    assert!(was_refused.get());
}
