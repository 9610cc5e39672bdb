//! The plan behind `drain-plan`: which nodes can be drained together, and which cannot be drained now.
//!
//! In go the nodes to drain and a view of every namespace. `limits` lists the pods that would be evicted, the groups
//! of which only so many may be away at once, and the pods that are refused already. `waves` divides the other nodes
//! into waves that keep to those limits. `primaries` says how each primary's role will move, and `unknown` finds the
//! stateful sets that no limit protects. Out comes a [`DrainPlan`].

mod limits;
mod primaries;
mod result;
mod unknown;
mod waves;

pub use self::result::{DrainPlan, Group, OnNode, Switchover, UnknownWorkload};
