//! Decides where the members of a workload should run, and which scheduling rules keep them apart.
//!
//! In go the cluster's nodes, what the workload's pods need of a node, the workload's [`Policy`], and where its members
//! and their volumes are now. Out come a [`Plan`] with a node for each member, the rules to add to one new pod (an
//! [`Injection`]), and the [`Violation`]s among the members that run. All of it is synchronous and pure: there is no
//! client, runtime or clock.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | Slot | A member's place in its shard. It exists even while the pod does not. Its *position* is its index there |
//! | Level | A kind of failure domain: zone, rack or node. Its *depth* is its index among the levels, widest first |
//! | Domain | One zone, one rack or one node |
//! | Cap | The most members of one shard that a domain may hold |
//! | Usable node | A node that the pod could run on if the node had room, were Ready and were not cordoned |
//! | Open node | A usable node that is Ready and not cordoned |
//!
//! Each of these uses only those before it:
//!
//! - `tally` is a map of counters.
//! - `topology/` works out the levels, domains and usable nodes of one workload: its [`Topology`].
//! - `problem` puts the workload's shards and slots on that topology. Every question is a method of [`Problem`].
//! - `free_places` says which nodes are left for one slot.
//! - `rules/` works out the caps, turns them into a pod's scheduling rules, and finds the domains over their caps.
//! - `plan/` gives each slot a node, within the caps and as evenly as possible.
//! - `shortage` says what a slot without a node is waiting for.
//!
//! Three files stand alone. `failure` says what a shard loses when some members fail, `waves` divides nodes into
//! groups that can be drained together, and `late_waves` puts the primaries' nodes late among those.

mod failure;
mod free_places;
mod late_waves;
mod plan;
mod problem;
mod rules;
mod shortage;
mod tally;
#[cfg(test)]
mod tests;
mod topology;
mod waves;

pub use failure::{Loss, MemberAfterFailure, MinimumNeeded, Quorum, is_majority};
pub use plan::Plan;
pub use problem::{
    ClosedDomains, Load, OwnCap, Problem, Separation, ShardToPlace, SlotId, SlotToPlace, VolumeCertainty,
};
pub use rules::{Injection, NewPod, Siblings, Strictness, Violation, Weakening};
pub use shortage::Shortage;
pub use tally::Tally;
pub use topology::{
    AllowedNodes, Mechanism, Mode, NodeId, NodePool, Nodes, Policy, Steer, Topologies, Topology, WhyDomainCounts,
    ZoneState,
};
pub use waves::{PodsDownLimit, Waves};
