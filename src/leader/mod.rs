//! The work that only the elected shardspread pod does: it keeps labels correct, keeps PodDisruptionBudgets, ends the
//! waits of Pending members, and moves the members that it may.
//!
//! In goes the cache of the cluster. Out come writes to the API server, Events and metrics.
//!
//! - `decide` is pure: a view of one namespace and the time go in, and actions come out.
//! - `run` chooses when to decide, and carries the actions out. It also has databases asked for their shards.
//! - `recorded` is only for tests.
//!
//! An election by Lease cannot stop an old leader's last writes, so every write is safe for two leaders to make.

mod decide;
mod recorded;
mod run;

pub use self::decide::{Action, DecisionInputs, Timers, Write, WriteKind, WriteOutcome, decide, record_outcome};
pub use self::recorded::Request;
pub use self::run::{Leader, WriteTarget, call_api};
