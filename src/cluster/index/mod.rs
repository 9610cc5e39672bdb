//! Files every record by namespace and workload, so that one workload can be looked up without a pass over the cluster.
//!
//! In go the `Object`s that `parse` made, one at a time. Out go the `ViewInputs` of a workload. Nothing here does I/O
//! or takes a lock: whoever feeds or reads an `Index` holds its lock.
//!
//! - `records` is the `Index` itself, and `namespace` is the part of it for one namespace.
//! - `update` adds, replaces and removes records.
//! - `last_good_shape` and `reservations` are the two rules by which an update keeps part of the old record.
//! - `intern` lets equal parts of records share memory.
//! - `callers` knows which addresses are pods', and `counts` helps it and `namespace` to count.
//! - `views` copies out what a view is made of.

mod callers;
mod counts;
mod intern;
mod last_good_shape;
mod namespace;
mod records;
mod reservations;
mod update;
mod views;

pub use records::{Index, PodSurroundings};
pub use views::{Focus, FreshFacts};
