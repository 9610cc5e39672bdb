//! The durations that a promise depends on.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Timings {
    /// `--repair-after`.
    pub repair_after: Duration,
}

impl Timings {
    /// The timings that `serve` runs with.
    pub fn new(repair_after: Duration) -> Self {
        Self { repair_after }
    }
}
