//! Answers the API server's admission reviews. The body of an `AdmissionReview` goes in, and the body of the answer
//! comes out. HTTP and TLS are in `server`.
//!
//! - `create/` answers the creation of a pod. The pod is always allowed, and a member gets a JSON Patch.
//! - `disruption/` answers an eviction or a rollout's delete, which is allowed or told to try again.
//! - `review.rs` has the parts of an `AdmissionReview` that both of them read and write.
//! - `time_limit.rs` says how long the API server will wait.
//! - `queue/` is where a review of either kind waits for its turn.

mod create;
mod disruption;
mod queue;
mod review;
mod time_limit;

pub use create::{Admitter, Verdict};
pub use disruption::{Evictor, FailoverResult, HeldEvictions, Route};
pub use review::{Answer, NotAReview};
pub use time_limit::TimeLimit;
