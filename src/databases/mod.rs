//! One folder for each database engine: what its replies mean. Pure.

pub mod redis;
