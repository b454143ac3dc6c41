//! Task-local values, and the budget's own functions.

use std::future::pending;

use futures_util::FutureExt;
use phaseloop::task::coop::{consume_budget, has_budget_remaining, unconstrained};
use phaseloop::{spawn, turn, yield_now};

use crate::common::{Log, on_drop};

phaseloop::task_local! {
    static REQUEST: u32;
}

#[phaseloop::test]
async fn each_future_sees_its_own_value_and_scopes_nest() {
    let tasks = [1, 2].map(|number| {
        spawn(REQUEST.scope(number, async {
            yield_now().await;
            (REQUEST.sync_scope(9, || REQUEST.get()), REQUEST.get())
        }))
    });
    let [first, second] = tasks;
    assert_eq!([first.await.unwrap(), second.await.unwrap()], [(9, 1), (9, 2)]);
    assert!(REQUEST.try_get().is_err());
}

#[test]
fn a_cancelled_future_sees_it_as_it_is_dropped() {
    let log = Log::default();
    let guard = on_drop(|| log.push(REQUEST.get()));
    assert!(
        REQUEST.scope(3, async move { (pending::<()>().await, guard) }).now_or_never().is_none()
    );
    assert_eq!(log.take(), ["3"]);
}

#[phaseloop::test]
async fn consuming_the_budget_yields_unless_it_is_unconstrained() {
    let spend_much = async || {
        let first = turn();
        for _ in 0..1000 {
            consume_budget().await;
        }
        turn() - first
    };
    assert_eq!(unconstrained(spend_much()).await, 0);
    assert!(has_budget_remaining());
    assert_eq!(spend_much().await, 1000 / 128);
}
