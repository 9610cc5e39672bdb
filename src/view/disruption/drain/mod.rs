//! The plan behind `drain-plan`: which nodes can be drained together, and which cannot be drained now.
//!
//! In go the nodes to drain and a view of every namespace. `limits` lists the pods that would be evicted, the groups
//! of which only so many may be away at once, and the pods that are refused already. `waves` divides the other nodes
//! into waves that keep to those limits. Out comes a [`DrainPlan`].

mod limits;
mod result;
mod waves;

pub use self::result::{DrainPlan, Group, OnNode};
