//! Answers the review of a pod's creation. The pod goes in. Out comes an answer that always allows it, with a JSON
//! Patch that gives a member its labels and scheduling rules.
//!
//! - `request.rs` reads the review.
//! - `admitter.rs` takes the review from state to state under one deadline, and does all the waiting. Start there.
//! - `incoming.rs` does the steps that need no waiting: it recognises the pod, builds its view and tries a quick plan.
//! - `batch.rs` queues a costly plan, and shares it between the pods that wait for it.
//! - `verdict.rs` turns a view and a plan into the pod's labels, rules and warnings.
//! - `patch.rs` writes those as a JSON Patch.

mod admitter;
mod batch;
mod incoming;
mod patch;
mod request;
mod verdict;

pub use admitter::Admitter;
pub use verdict::Verdict;
