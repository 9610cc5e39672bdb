//! What each command works out, as typed results.

mod skipped;
mod status;

pub use self::skipped::WhySkipped;
pub use self::status::{Cause, Probe, likely_namespace};
