use std::collections::BTreeSet;

use crate::generator::scenario;
use crate::interpret;

#[test]
fn generated_scenarios_end_and_give_the_same_trace_twice() {
    let mut ticks = BTreeSet::new();
    for seed in 0..40 {
        let (trace, result) = interpret(scenario(seed));
        assert_eq!(result, Ok(()), "seed {seed}");
        assert!(trace == interpret(scenario(seed)).0, "seed {seed}");
        for line in str::from_utf8(&trace).unwrap().lines() {
            if let [_, phase, "tick", name, _] = line.split(' ').collect::<Vec<_>>()[..] {
                let kind = name.split(char::is_numeric).next().unwrap();
                ticks.insert(format!("{kind} in {phase}"));
            }
        }
    }
    for expected in [
        "timer in timers",
        "idle in idle",
        "prepare in prepare",
        "check in check",
        "async in poll",
        "poll in poll",
        "writer in pending",
        "writer in closing",
    ] {
        assert!(ticks.contains(expected), "no tick of {expected}");
    }
}
