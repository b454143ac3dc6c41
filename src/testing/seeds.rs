//! Running a test in a simulation, once for each of many seeds.

use std::process::{ExitCode, Termination};
use std::{env, panic};

use super::Test;

impl Test {
    /// Runs the test in a [simulation](crate::sim) with this seed. A failure names it.
    pub fn seed(mut self, seed: u64) -> Self {
        self.builder.seed = Some(seed);
        self
    }

    /// Runs `test` in a [simulation](crate::sim) for each seed below `count`, which is what the attribute's
    /// `seeds` does. The environment variable `PHASELOOP_SEED` has it run for that one alone, and
    /// `PHASELOOP_SEEDS` replaces `count`.
    ///
    /// # Panics
    ///
    /// For the first seed with which the test fails, or returns an error.
    #[track_caller]
    pub fn run_seeds<T: Termination>(self, count: u64, test: impl AsyncFn() -> T) {
        let seeds =
            match (number_in("PHASELOOP_SEED"), number_in("PHASELOOP_SEEDS").unwrap_or(count)) {
                (Some(only), _) => only..=only,
                (None, 0) => panic!("a test needs at least one seed"),
                (None, count) => 0..=count - 1,
            };
        for seed in seeds {
            let checked = async {
                assert!(test().await.report() == ExitCode::SUCCESS, "the test returned an error")
            };
            self.clone().seed(seed).run(checked);
        }
    }
}

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var_os(variable).filter(|text| !text.is_empty())?;
    let number = text.to_str().and_then(|text| text.parse().ok());
    Some(number.unwrap_or_else(|| panic!("{variable} is {text:?}, which is not a number")))
}

/// Adds the seed to the error of `run`, or to the message of its panic.
pub(super) fn naming<R>(seed: u64, run: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
    let replay = format!("it failed with seed {seed}: PHASELOOP_SEED={seed} replays that");
    let with_seed = |message: &str| format!("{message}\n{replay}");
    let result = panic::catch_unwind(panic::AssertUnwindSafe(run)).unwrap_or_else(|payload| {
        eprintln!("{replay}");
        let message = payload
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(payload.downcast_ref().copied());
        panic::resume_unwind(message.map(with_seed).map_or(payload, |it| Box::new(it)))
    });
    result.map_err(|faults| with_seed(&faults))
}
