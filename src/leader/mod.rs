//! The leader's work: it keeps labels true, keeps budgets, ends waits, and moves the members that it may.
//!
//! [`decide`] turns a view of a namespace into actions, and is pure. `run` carries them out. Leases do
//! not fence, so every write is safe for two leaders to make.

mod decide;
mod poll;
mod request;
mod run;
mod send;
mod sweep;
mod turn;

pub use decide::{Action, Options, Timers, WriteOutcome, decide};
pub use request::{Request, Verb};
pub use run::Leader;
