//! One workload as it stands, and every question about it. Pure: no client, lock or clock.
//!
//! In go a workload's identity, its pods and owners, and the nodes and volumes around it, as [`ViewInputs`].
//! They become a [`WorkloadView`]. Out come the answers that the webhooks, the leader and the commands all share:
//!
//! | Question | Answered in |
//! | --- | --- |
//! | Is this member serving? Is it in sync? Is it the primary? | `members` |
//! | Can this pod run on that node? Which rules does a new pod get? Why is one Pending? | `scheduling` |
//! | May this member be taken down now? | `disruption` |
//! | Is the database up, and which single failure would take it down? | `health` |
//! | Which moves would spread a crowded shard? | `moves` |

mod build;
mod disruption;
mod health;
mod members;
mod moves;
mod namespace;
mod scheduling;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use self::build::{ClusterInputs, SharedPods, Storage, ViewInputs};
pub use self::disruption::{Cause, HandoverPolicy, Hold, KeepsVolume, Requester, ReviewInputs, Ruling, WhoHandsOver};
pub use self::disruption::{Coverage, Covering, Protection, RebalanceTerms, SyncTrust, Unguarded};
pub use self::disruption::{DrainPlan, Group, OnNode, Outage, RollingSet, Switchover, UnknownWorkload};
pub use self::health::{AfterLoss, Crowding, FailedDomain, OnDeadNode, ShardAfterLoss, Survival};
pub use self::health::{Health, Losses, PairingTrust, PrimariesLeft, Risk, RiskFix, ShardLoss};
pub use self::health::{JudgedFor, Judgement, MembershipCertainty, UnplacedMember, WhyUnplaced};
pub use self::members::{DownMember, Member};
pub use self::moves::{MissingSetup, MoveAdvice, NewVolumeAdvice};
pub use self::moves::{
    Move, NoMove, PrimaryStep, Reassignment, RebalanceMove, RestartPriority, StepsLeft, VolumeInMove, eviction_command,
};
pub use self::namespace::{NamespaceView, PodOverrides, Workload};
pub use self::scheduling::{Diagnosis, Obstacle, Obstacles, Recreation, RuleOwner, SlotRules, Until};
use crate::model::{Awaited, Node, OwnerRef, Pod, Shape, SyncReport, Template, Text, UnixMillis, Unmodelled};
use crate::placement::{
    AllowedNodes, NodeId, Nodes, Plan, Problem, Quorum, Shortage, SlotId, Violation, WhyDomainCounts,
};
use crate::workload::{Identity, Membership, MembershipSource, OperatorTarget, ShardBy, ShardStage};

pub struct WorkloadView {
    identity: Identity,
    /// The shards, and all that is known of each member.
    membership: Membership<Member>,
    /// The planner's input, made from `membership`. To suppose that a member has moved, a copy of it is changed.
    problem: Problem,
    neighbours: scheduling::Neighbours,
    /// By shard, the pods that its sets have made and that are not in this workload.
    outsiders: HashMap<usize, Vec<Arc<Pod>>>,
    outages: members::Outages,
    /// What the database has lately said of its members.
    sync_report: Option<Arc<SyncReport>>,
    immediate_class: Option<Text>,
    /// Whether the namespace refuses new pods while the webhook is down.
    fails_closed: bool,
    /// When the view was made.
    now: UnixMillis,
}

impl WorkloadView {
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn membership(&self) -> &Membership<Member> {
        &self.membership
    }

    /// The *subject* is the pod that the view was built around: one being created, evicted or explained.
    pub fn subject(&self) -> Option<(SlotId, &Arc<Pod>)> {
        let id = self.membership.subject?;
        Some((id, self.pod(id)?))
    }

    pub fn member(&self, id: SlotId) -> Option<&Member> {
        self.membership.member(id)
    }

    pub fn pod(&self, id: SlotId) -> Option<&Arc<Pod>> {
        self.member(id)?.slot.pod.as_ref()
    }

    /// Where the member's current pod is bound.
    pub fn node_of(&self, id: SlotId) -> Option<&Node> {
        self.node(self.member(id)?.node?)
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.problem.node(id)
    }

    pub fn nodes(&self) -> &Nodes {
        &self.problem.topology.nodes
    }

    pub fn slot_count(&self) -> usize {
        self.membership.shards.iter().map(|shard| shard.members.len()).sum()
    }

    fn formed_shard_count(&self) -> usize {
        self.membership.shards.iter().filter(|shard| shard.stage == ShardStage::Formed).count()
    }

    /// The size that the custom resource asks for, under an operator that pairs its pods after they run.
    fn operator_target(&self) -> Option<OperatorTarget> {
        match self.identity.origin.resource_shape()? {
            Shape::Later { shards, members, .. } if self.identity.settings.shard_by == ShardBy::Later => {
                Some(OperatorTarget { shards: *shards, members: *members })
            }
            _ => None,
        }
    }

    /// The majority that the database needs. One that reports its own shards needs its primaries, whatever its preset.
    pub fn quorum(&self) -> Quorum {
        match self.identity.settings.quorum {
            None if self.membership.source == MembershipSource::Observed => Quorum::Primaries,
            _ => self.identity.quorum(),
        }
    }

    /// False for a database that is one shard by nature, whose users do not think of it as having any.
    pub fn is_sharded(&self) -> bool {
        self.identity.settings.shard_by != ShardBy::None || self.membership.source == MembershipSource::Observed
    }

    /// A shard's name in a sentence.
    pub fn title(&self, shard: &str) -> String {
        if self.is_sharded() { format!("shard {shard}") } else { "the database".into() }
    }

    /// The set that makes this member's pod. Events about the member go there, since a workload may have several sets.
    pub fn set_of(&self, id: SlotId) -> Option<&Arc<OwnerRef>> {
        Some(&self.member(id)?.slot.set.as_ref()?.reference)
    }

    /// One slot for each combination of usable nodes and shard size. Slots that agree in both have the same zones.
    pub fn one_slot_of_each_kind(&self) -> Vec<SlotId> {
        let mut seen = HashSet::default();
        let size = |id: &SlotId| self.problem.shards.get(id.shard).map(|shard| shard.slots.len());
        self.problem
            .slots()
            .filter(|(id, slot)| seen.insert((Arc::as_ptr(&slot.usable), size(id))))
            .map(|(id, _)| id)
            .collect()
    }

    /// The kinds of hard rule that the members' pods have, and that the planner does not model.
    pub fn unmodelled(&self) -> BTreeSet<Unmodelled> {
        self.membership
            .members()
            .flat_map(|(_, member)| member.template.constraints.unmodelled.iter().copied())
            .collect()
    }

    pub fn zones_for_new_node(&self, id: SlotId) -> Vec<&Text> {
        self.problem.zones_for_new_node(id)
    }

    pub fn plan(&self) -> Plan {
        self.problem.plan()
    }

    /// The same plan as `plan`, if the planner finds it without searching.
    pub fn quick_plan(&self) -> Option<Plan> {
        self.problem.quick_plan()
    }

    pub fn violations(&self, shard: usize) -> Vec<Violation> {
        self.problem.violations(shard)
    }

    /// By how many members the shard's domains exceed their caps, in all.
    pub fn excess(&self, shard: usize) -> usize {
        self.problem.excess(shard)
    }

    /// Why the plan has no node for a slot.
    pub fn shortage(&self, id: SlotId) -> Shortage {
        self.problem.shortage(id)
    }

    /// The zones that count for a slot, and why.
    pub fn zones(&self, id: SlotId) -> Vec<(Option<&Text>, &WhyDomainCounts)> {
        self.problem.zones(id)
    }

    /// Whether a node has come that could take the slot, where the slot once waited for one.
    pub fn has_come(&self, id: SlotId, awaited: &Awaited) -> bool {
        self.problem.has_come(id, awaited)
    }

    /// Whether some volume of the slot cannot be reached from every node. Its own node may be gone.
    fn has_confining_volume(&self, id: SlotId) -> bool {
        self.volumes(id).is_some_and(|volumes| !volumes.filters.is_empty())
    }

    /// The nodes that can reach a slot's volumes, if not all can.
    pub fn volume(&self, id: SlotId) -> Option<Arc<AllowedNodes>> {
        self.problem.topology.allowed_nodes(&self.volumes(id)?.filters)
    }

    /// A storage class of the subject's claims that binds `Immediate`, and so ignores our rules.
    pub fn immediate_class(&self) -> Option<&Text> {
        self.immediate_class.as_ref()
    }

    fn template(&self, id: SlotId) -> &Arc<Template> {
        self.member(id).map_or(&self.identity.template, |member| &member.template)
    }

    /// None for a member that has no claims.
    fn volumes(&self, id: SlotId) -> Option<&build::VolumeAffinity> {
        self.member(id)?.volumes.as_deref()
    }
}
