//! The connections to databases.

pub mod login;
pub mod redis;
