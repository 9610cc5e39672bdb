//! Where members go. Synchronous and pure: no client, runtime or clock.
//!
//! A [`Fleet`] of nodes, seen through one pod's [`NodeFilter`] and [`Policy`], is a [`Topology`].
//! A [`Problem`] puts a workload's slots on it. From a problem come a [`Plan`], the [`Rules`] for one
//! member, the violations of a running layout, and the [`Move`]s that would mend them.

mod cache;
mod caps;
mod failure;
mod inject;
mod labels;
mod moves;
mod node;
mod obstacle;
mod plan;
mod policy;
mod problem;
mod resources;
mod ring;
mod rules;
mod tally;
#[cfg(test)]
mod tests;
mod text;
mod topology;
mod verdict;
mod volume;

pub use failure::{Loss, Quorum, Stake};
pub use inject::{Injection, Newcomer, Siblings};
pub use labels::{HOSTNAME, LEGACY_ZONE, Labels, Operator, Requirement, Selector, ZONE};
pub use labels::{is_label_key, is_label_value, to_label_value};
pub use moves::{Mobility, Move};
pub use node::{Needs, Node, NodeFilter, NodeTerm, Taint, Toleration};
pub use obstacle::{Candidate, Neighbour, Obstacle, Whose};
pub use plan::Plan;
pub use policy::{Mechanism, Mode, Policy};
pub use problem::{Load, Problem, Shard, Slot, SlotId};
pub use resources::{Resources, milli_units};
pub use rules::{PodTerm, Rules, Spread, WeightedNodeTerm, WeightedPodTerm};
pub use text::{Text, stable_hash};
pub use topology::{Fleet, NodeId, Tier, Topology};
pub use volume::Confinement;
