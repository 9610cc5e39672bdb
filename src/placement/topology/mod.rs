//! The cluster's failure domains, as one workload sees them.
//!
//! In go the nodes, Karpenter's NodePools, what each kind of pod in the workload needs of a node, and the workload's
//! [`Policy`]. Out comes a [`Topology`]. It does not depend on where any pod runs, so workloads with the same needs
//! and policy share one.
//!
//! - `nodes` numbers the nodes, and `policy` holds the workload's settings.
//! - `level` divides the nodes into zones, racks or single nodes.
//! - `node_pool` says in which zones a NodePool could launch a node for a pod.
//! - `provisioner` recognises the autoscalers under which a pod's node affinity must not name a host.
//! - `domains` says which zones and racks count for a pod, including those that have no node yet.
//! - `usable` joins those answers for one kind of pod, with the nodes that it can use.
//! - `allowed_nodes` finds the nodes that can reach a member's volumes.
//! - `ring` is the order in which the planner tries nodes.
//! - `build` makes the topology from all of these, and keeps it in a `memo`.

mod allowed_nodes;
mod build;
mod domains;
mod level;
mod memo;
mod node_pool;
mod nodes;
mod policy;
mod provisioner;
mod ring;
mod usable;

pub use allowed_nodes::AllowedNodes;
pub use build::{Topologies, Topology};
pub use domains::{Guesses, WhyDomainCounts};
pub use level::{DomainId, Level, ZONE_DEPTH};
pub use node_pool::NodePool;
pub use nodes::{NodeId, Nodes, ZoneState};
pub use policy::{Mechanism, Mode, Policy, Steer};
pub use provisioner::HostNaming;
pub use ring::Ring;
pub use usable::{NodeGroup, UsableNodes};
