//! The end of a simulated host.

use super::{Life, table};
use crate::simulation::Boot;

impl Boot {
    /// Stops its tasks for good, and takes its handles from it as a kernel would. No code of its own runs.
    pub fn crash(self) {
        self.stop_tasks();
        let mut links = table::all();
        links.retain(|link| link.boot() == self && link.life() < Life::Queued);
        self.enter(|| {
            for link in links {
                link.fail_quietly();
                link.abort();
                link.close();
            }
        });
    }
}
