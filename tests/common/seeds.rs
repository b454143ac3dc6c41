//! Running a property on many seeds.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::{env, thread};

use fastrand::Rng;

use super::TIME_LIMIT;

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, which is not a number")))
}

/// Each seed gets a thread, so that a hang names its seed too.
pub(crate) fn for_each_seed(by_default: u64, property: impl Fn(Rng) + Send + Sync + 'static) {
    let property = std::sync::Arc::new(property);
    let seeds = match number_in("PHASELOOP_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number_in("PHASELOOP_SEEDS").unwrap_or(by_default),
    };
    for seed in seeds {
        let ((running, ended), property) = (mpsc::channel::<()>(), property.clone());
        let run = thread::Builder::new().name(format!("seed {seed}")).spawn(move || {
            let _running = running;
            property(Rng::with_seed(seed));
        });
        let hangs = ended.recv_timeout(2 * TIME_LIMIT) == Err(RecvTimeoutError::Timeout);
        assert!(!hangs, "PHASELOOP_SEED={seed} hangs");
        assert!(run.unwrap().join().is_ok(), "PHASELOOP_SEED={seed} fails");
    }
}

/// A number below `2^bits`, as likely to be of one order of magnitude as of another.
pub(crate) fn any_magnitude(rng: &mut Rng, bits: u32) -> u64 {
    let bits = rng.u32(..=bits);
    rng.u64(..1 << bits)
}
