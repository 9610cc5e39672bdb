//! Logs, metrics and Events. The other folders report here what they did, and nothing here changes what they decide.
//!
//! - `logs.rs` sets up the logs.
//! - `metrics.rs` has every Prometheus metric, and renders them for a scrape.
//! - `label_values.rs` has the outcomes and causes that the counters are split by.
//! - `totals.rs` has the totals that the leader works out for the gauges.
//! - `events.rs` queues Kubernetes Events, drops the repeats, and writes the rest.
//! - `event_note.rs` says what an Event can be about.

mod event_note;
mod events;
mod label_values;
mod logs;
mod metrics;
mod totals;
mod workloads;

pub use event_note::{EventNote, EventReason};
pub use events::Events;
pub use label_values::{AdmissionOutcome, EvictionOutcome, HandoverOutcome, MoveCause};
pub use logs::{LogFormat, init_logs};
pub use metrics::{Metrics, WatchProgress};
pub use totals::LeaderTotals;
pub use workloads::WorkloadFindings;
