//! Where members go. Synchronous and pure: no client, runtime or clock.
//!
//! The nodes, seen through a workload's [`PodNeeds`] and [`Policy`], are a [`Topology`]. A [`Problem`]
//! puts the workload's slots on it. From a problem come a [`Plan`], the [`Rules`] for one member, and
//! the [`Violation`]s of a running layout.

mod allowed_nodes;
mod cache;
mod caps;
mod copies;
mod failure;
mod hosts;
mod inject;
mod level;
mod node_pool;
mod nodes;
mod plan;
mod policy;
mod problem;
mod ring;
mod shortage;
mod steering;
mod tally;
#[cfg(test)]
mod tests;
mod topology;
mod usable;
mod violation;
mod waves;

pub use allowed_nodes::AllowedNodes;
pub use failure::{Loss, MinimumNeeded, Quorum, Survivor, is_majority};
pub use inject::{Injection, NewPod, Siblings, Strictness, Weakening};
pub use level::Mode;
pub use node_pool::NodePool;
pub use nodes::{NodeId, Nodes};
pub use plan::Plan;
pub use policy::{Mechanism, Policy, Steer};
pub use problem::{ClosedDomains, Load, OwnCap, Problem, Separation, ShardToPlace, SlotId, SlotToPlace};
pub use shortage::Shortage;
pub use tally::Tally;
pub use topology::{Topologies, Topology};
pub use usable::{UsableNodes, WhyDomainCounts};
pub use violation::Violation;
pub use waves::{Limit, Waves};
