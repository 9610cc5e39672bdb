//! Gives every slot a node.
//!
//! In goes a `Problem`. Out comes a [`Plan`] that keeps the caps, fits the nodes' free room, and is as even as possible:
//! over nodes first, then over zones, and then for the members at each position, since the members at position 0 are
//! often the primaries.
//!
//! The shardspread pods share no lock, and each plans afresh for every new pod. So the plan must be stable under its
//! own execution: placing some members as planned must leave the rest of the plan unchanged. The plan is therefore
//! defined as the *first* layout, in a fixed order of slots and nodes, among the most even layouts. Placing a member as
//! planned rules out other layouts, but never that first layout.
//!
//! Every algorithm here counts its steps, so that a plan has a bounded cost and is the same on every machine.
//!
//! The data:
//! - `result` is the finished plan, and `task` is a slot that needs a node.
//! - `draft` is a plan in the making, which says whether one more member fits. `domain_counts` says how even it is.
//! - `relaxation` lists the preferences that may be given up, in order.
//! - `setup` makes the first draft and the tasks, and `starts` says which node each task tries first.
//!
//! The algorithms:
//! - `solve` calls the others in turn. Start reading there.
//! - `search` finds the first layout that is within an `evenness`. Perfect evenness is tried first, and usually exists.
//! - `augment` finds how even a layout can be where perfect evenness does not exist. `search` then runs again.
//! - `positions` evens out the members at each position, where the search could not.

mod augment;
mod domain_counts;
mod draft;
mod evenness;
mod positions;
mod relaxation;
mod result;
mod search;
mod setup;
mod solve;
mod starts;
mod task;

pub use result::Plan;
