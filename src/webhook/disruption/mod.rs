//! Answers the review of an eviction. The name of a pod goes in. Out comes an answer that allows the eviction, or
//! refuses it with a 429 so that the drain tries again.
//!
//! `view::disruption` decides whether a member may go. This folder gathers the facts for that decision, and acts on it.
//!
//! - `request.rs` reads the review.
//! - `evictor.rs` sets the deadline, words the answer and reports it. Start there.
//! - `guarded.rs` builds the view of a pod whose eviction we guard.
//! - `judge.rs` reads the shard afresh, asks for the ruling, and records the grant in a Lease.
//! - `holds.rs` remembers how long each pod has been refused.

mod evictor;
mod guarded;
mod holds;
mod judge;
mod request;

pub use evictor::Evictor;
pub use holds::HeldEvictions;
