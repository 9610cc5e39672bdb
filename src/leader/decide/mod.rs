//! Decides what the leader does in one namespace. Pure: no client, lock or clock.
//!
//! In go a view of the namespace, the [`Timers`] that earlier decisions left, and the time. Out comes a
//! [`NamespaceDecision`]: the writes to make, the Events to publish, and the counts for the metrics. The caller makes
//! each write, and passes what came of it to [`record_outcome`].
//!
//! Start at `namespace`, which runs these steps:
//!
//! | File | Step |
//! | --- | --- |
//! | `report` | Counts members and workloads, and reports bad settings |
//! | `labels` | Keeps our labels on running pods correct |
//! | `repair` | Reports crowded shards and piled primaries, and spreads them one step at a time |
//! | `pending` | Recreates Pending members whose rules are out of date |
//! | `waits` | Ends the wait of a Pending member for a zone or node that does not come |
//! | `missed` | Finds members that were created without a call to our webhook |
//! | `budgets` | Keeps a PodDisruptionBudget for each shard |
//!
//! The steps share a `decider`, which collects each `action`. Between two decisions the leader remembers only
//! `timers` and each write's `backoff`, which `outcome` updates.

mod action;
mod asking;
mod backoff;
mod budgets;
mod decider;
mod labels;
mod missed;
mod namespace;
mod outcome;
mod pending;
mod repair;
mod report;
mod timers;
mod waits;

pub use self::action::{Action, EvictionPurpose, PlannedFailover, Write, WriteKind, WriteOutcome};
pub use self::decider::{AskedDatabase, DecisionInputs, NamespaceDecision};
pub use self::namespace::decide;
pub use self::outcome::record_outcome;
pub use self::timers::Timers;
