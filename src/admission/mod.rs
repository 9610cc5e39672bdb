//! A review in, a patch out. Every answer allows the pod.

mod admitter;
mod member;
mod patch;
mod queue;
mod review;
mod verdict;

pub use admitter::Admitter;
pub use verdict::Verdict;
