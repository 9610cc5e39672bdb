//! The caps on a shard's members, and the scheduling rules that make the scheduler keep to those caps.
//!
//! In go a `Problem` and a [`NewPod`]. Out comes an [`Injection`]: the rules to add to that pod. The hard rules follow
//! from the caps and not from the plan, so a plan that is out of date forbids nothing.
//!
//! A pod's spec cannot be edited, and may outlive every fact that it was made from. So a hard rule must limit only the
//! pod that carries it. Topology spread constraints and node affinity do that by nature. Anti-affinity works both
//! ways, so ours selects only pods that have missed the webhook, or whose own rules say the same.
//!
//! The caps:
//! - `capacity` finds the smallest cap under which some members fit on some nodes.
//! - `caps` gives each slot its caps, allowing for siblings that can use other nodes.
//! - `data_members` gives a tighter cap to the members that hold data, where a shard also has arbiters.
//! - `violation` finds the domains that hold more running members than their cap.
//!
//! The rules for one pod:
//! - `injection` has the types that go in and come out.
//! - `pod_in_shard` says which kinds of rule the pod can be given, and which siblings each kind would see.
//! - `separate` goes through the levels and chooses a rule for each. Start reading there.
//! - `exclusions` adds node affinity against the full domains that such a rule does not see as full.
//! - `reserved_volume` adds node affinity that keeps the pod to a volume that is reserved for its claim.
//! - `max_per_node` adds the cap on the whole workload's pods on one node.
//! - `preferences` makes the soft rules, among them the preference for the planned nodes.

mod capacity;
mod caps;
mod data_members;
mod exclusions;
mod injection;
mod max_per_node;
mod pod_in_shard;
mod preferences;
mod reserved_volume;
mod separate;
mod violation;

pub(super) use data_members::DataMembers;
pub use injection::{Injection, NewPod, Siblings, Strictness, Weakening};
pub use violation::Violation;
