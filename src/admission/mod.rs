//! A review in, a patch out. Every answer allows the pod.

mod admitter;
mod patch;
mod queue;
mod review;
#[cfg(test)]
mod tests;
mod verdict;

pub use admitter::Admitter;
pub use verdict::Verdict;
