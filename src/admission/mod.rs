//! A review in, a patch out. Every answer allows the pod.

mod admitter;
mod offline;
mod patch;
mod queue;
mod review;
mod verdict;

pub use admitter::Admitter;
pub use offline::Offline;
pub use verdict::Verdict;
