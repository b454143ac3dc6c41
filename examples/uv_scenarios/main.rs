//! Writes random scenarios for `uv_trace`, one file for each seed. `tests/oracle/compare.sh` runs
//! them here and on real libuv.
//!
//! ```text
//! cargo run --example uv_scenarios -- DIRECTORY COUNT FIRST_SEED
//! ```

mod generator;

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let [directory, count, first_seed] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: uv_scenarios DIRECTORY COUNT FIRST_SEED".into());
    };
    fs::create_dir_all(directory)?;
    for seed in (first_seed.parse()?..=u64::MAX).take(count.parse()?) {
        fs::write(
            Path::new(directory).join(format!("seed-{seed}.scn")),
            generator::scenario(seed),
        )?;
    }
    Ok(())
}
