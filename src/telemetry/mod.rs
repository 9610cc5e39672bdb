//! Logs, metrics and Events.

mod events;
mod logs;
mod metrics;

pub use events::{EventNote, Events, Reason};
pub use logs::{LogFormat, init_logs};
pub use metrics::{Findings, Metrics, MoveCause, Outcome};
