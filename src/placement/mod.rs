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
mod flow;
mod hosts;
mod inject;
mod label_index;
mod labels;
mod level;
mod node;
mod node_pool;
mod nodes;
mod plan;
mod policy;
mod problem;
mod resources;
mod ring;
mod roles;
mod rules;
mod shortage;
mod steering;
mod tally;
#[cfg(test)]
mod tests;
mod text;
mod topology;
mod usable;
mod violation;
mod waves;

pub use allowed_nodes::AllowedNodes;
pub use failure::{Lack, Loss, Quorum, Survivor, is_majority};
pub use inject::{Injection, NewPod, Siblings, Strictness, Weakening};
pub use label_index::LabelIndex;
pub use labels::{ADMITTED_LABEL, HOSTNAME, LEGACY_ZONE, Labels, Operator, Requirement, Selector, ZONE};
pub use labels::{is_label_key, is_label_value, to_label_value};
pub use level::{LevelKind, Mode};
pub use node::{Node, NodeAvailability, NodeFilter, NodeTerm, PodNeeds, Taint, Toleration, WeightedNodeTerm};
pub use node_pool::NodePool;
pub use nodes::{NodeId, Nodes};
pub use plan::Plan;
pub use policy::{Awaited, Mechanism, Policy, Steer};
pub use problem::{ClosedDomains, Load, OwnCap, Problem, Separation, Shard, Slot, SlotId};
pub use resources::{Resources, milli_units};
pub use roles::{Exchange, Place, Roles};
pub use rules::{NodeInclusion, PodTerm, Rules, Spread, WeightedPodTerm};
pub use shortage::Shortage;
pub use text::{Text, stable_hash};
pub use topology::{Topologies, Topology};
pub use usable::{Basis, UsableNodes};
pub use violation::Violation;
pub use waves::{Limit, Waves};
