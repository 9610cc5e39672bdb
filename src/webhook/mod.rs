//! Reviews in, answers out. A pod is always allowed; an eviction may be told to try again.

mod admitter;
mod batch;
mod evictor;
mod member;
mod patch;
mod queue;
mod review;
mod verdict;

pub use admitter::Admitter;
pub use evictor::Evictor;
pub use review::NotAReview;
pub use verdict::Verdict;
