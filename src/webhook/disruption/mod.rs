//! Answers the review of an eviction, or of a rollout's delete. The name of a pod goes in. Out comes an answer that
//! allows the request, or refuses it with a 429 so that the caller tries again.
//!
//! `view::disruption` decides whether a member may go. This folder gathers the facts for that decision, and acts on it.
//!
//! - `request.rs` reads the review of an eviction, and `delete.rs` that of a delete.
//! - `evictor.rs` sets the deadline and words the answer. Start there.
//! - `guarded.rs` builds the view of a pod whose eviction we guard.
//! - `judge.rs` reads the shard afresh, asks for the ruling, and records the grant in a Lease.
//! - `report.rs` has the metrics and Events, and `holds.rs` remembers how long each pod has been refused.
//! - `follow_up.rs` is called by the leader: it hands a primary's role over, and finds the rollouts to wake.
//! - `failover.rs` makes a failover that repair has decided on. Both take the shard's grant through `claim.rs`.

mod claim;
mod delete;
mod evictor;
mod failover;
mod follow_up;
mod guarded;
mod holds;
mod judge;
mod report;
mod request;

pub use self::failover::FailoverResult;
pub use evictor::{Evictor, Route};
pub use holds::HeldEvictions;
