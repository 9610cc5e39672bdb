//! Logs, metrics and Events.

mod events;
mod holds;
mod logs;
mod metrics;

pub use events::{EventNote, Events, Reason};
pub use logs::{LogFormat, init_logs};
pub use metrics::{EvictionOutcome, Findings, Metrics, MoveCause, Outcome, WatchProgress};
