//! One workload as it stands, and every question about it. Pure: no client, lock or clock.
//!
//! [`ViewInputs`] are copied from the cache while it is locked, and become a [`WorkloadView`] after.
//! Admission, the guard and every command ask that view, so each question has one answer.

mod budget;
mod build;
mod drain;
mod eviction;
mod fit;
mod grants;
mod health;
mod inputs;
mod moves;
mod namespace;
mod neighbours;
mod new_volume;
mod own_rules;
mod pending;
mod protection;
mod remedy;
mod rules;
mod spare;
mod standing;
mod storage;
mod timings;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

pub use self::budget::{Allowance, Budget, BudgetStatus, Coverage, Covering};
pub use self::drain::{DrainPlan, Group, OnNode, Until};
pub use self::eviction::{Circumstances, Hold, Ruling};
pub use self::fit::{Obstacle, Obstacles, Whose};
pub use self::grants::{Grants, Moment};
pub use self::health::{Age, Assessment, Cure, Health};
pub use self::inputs::{Surroundings, ViewInputs};
pub use self::moves::{Mobility, Move, eviction_command};
pub use self::namespace::{EndedWait, NamespaceView, PodOverrides, Workload};
pub use self::pending::{Diagnosis, Recreation};
pub use self::protection::{Protection, Unguarded};
pub use self::remedy::{NewPairs, Remedy};
pub use self::rules::SlotRules;
pub use self::spare::Down;
pub use self::standing::Losses;
use self::storage::VolumeAffinity;
pub use self::storage::{Claim, Class, Storage, Volume};
pub use self::timings::Timings;
use crate::placement::{
    AllowedNodes, Awaited, Basis, Node, NodeId, Plan, Problem, Quorum, Shortage, SlotId, Text, Violation,
};
use crate::workload::{Identity, Membership, MembershipSource, OwnerRef, Pod, ShardBy, Template, Unmodelled};

pub struct WorkloadView {
    identity: Identity,
    membership: Membership,
    problem: Problem,
    /// By shard and position: the template that the slot's pod has, or would be made from.
    templates: Vec<Vec<Arc<Template>>>,
    volumes: HashMap<SlotId, VolumeAffinity>,
    neighbours: neighbours::Neighbours,
    /// By shard.
    outsiders: HashMap<usize, Vec<Arc<Pod>>>,
    immediate_class: Option<Text>,
    fails_closed: bool,
}

impl WorkloadView {
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    /// The pod that the view was built around, and its slot.
    pub fn subject(&self) -> Option<(SlotId, &Arc<Pod>)> {
        let id = self.membership.subject?;
        Some((id, self.pod(id)?))
    }

    pub fn pod(&self, id: SlotId) -> Option<&Arc<Pod>> {
        self.membership.slot(id)?.pod.as_ref()
    }

    /// The slot's pod or, in a Deployment's rollout, an older pod that has yet to make way for one.
    pub fn serving_pod(&self, id: SlotId) -> Option<&Arc<Pod>> {
        self.pod(id).or_else(|| {
            let shard = self.membership.shards.get(id.shard).filter(|shard| !shard.outgoing.is_empty())?;
            shard.outgoing.get(shard.slots.iter().take(id.position).filter(|slot| slot.pod.is_none()).count())
        })
    }

    /// Where the slot's serving pod is bound.
    pub fn node_of(&self, id: SlotId) -> Option<&Node> {
        self.node(self.problem.topology.nodes.find(self.serving_pod(id)?.node.as_ref()?)?)
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.problem.node(id)
    }

    pub fn slot_count(&self) -> usize {
        self.membership.shards.iter().map(|shard| shard.slots.len()).sum()
    }

    /// A database that reports its own shards is a Redis Cluster, whatever its preset.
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

    /// Whether this slot is a primary that nothing would replace.
    pub fn is_fixed_primary(&self, id: SlotId) -> bool {
        self.membership.shards.get(id.shard).is_some_and(|shard| shard.fixed_primary == Some(id.position))
    }

    /// A shard's name in a sentence.
    pub fn title(&self, shard: &str) -> String {
        if self.is_sharded() { format!("shard {shard}") } else { "the database".into() }
    }

    /// Where Events about a slot go: on its own set, and not on that of the pod which stands for the workload.
    pub fn set_of(&self, id: SlotId) -> Option<&Arc<OwnerRef>> {
        Some(&self.membership.slot(id)?.set.as_ref()?.reference)
    }

    /// A slot for each distinct set of usable nodes and size of shard, which is all that zones depend on.
    pub fn one_slot_of_each_kind(&self) -> Vec<SlotId> {
        let mut seen = HashSet::default();
        let size = |id: &SlotId| self.problem.shards.get(id.shard).map(|shard| shard.slots.len());
        self.problem
            .slots()
            .filter(|(id, slot)| seen.insert((Arc::as_ptr(&slot.usable), size(id))))
            .map(|(id, _)| id)
            .collect()
    }

    /// What the scheduler enforces for its pods, and no plan heeds.
    pub fn unmodelled(&self) -> BTreeSet<Unmodelled> {
        self.templates.iter().flatten().flat_map(|template| template.constraints.unmodelled.iter().copied()).collect()
    }

    pub fn zones_for_new_node(&self, id: SlotId) -> Vec<&Text> {
        self.problem.zones_for_new_node(id)
    }

    pub fn plan(&self) -> Plan {
        self.problem.plan()
    }

    /// The same plan, if first fit alone finds it.
    pub fn quick_plan(&self) -> Option<Plan> {
        self.problem.quick_plan()
    }

    pub fn violations(&self, shard: usize) -> Vec<Violation> {
        self.problem.violations(shard)
    }

    pub fn excess(&self, shard: usize) -> usize {
        self.problem.excess(shard)
    }

    /// Why the plan has no node for a slot.
    pub fn shortage(&self, id: SlotId) -> Shortage {
        self.problem.shortage(id)
    }

    /// The zones that count for a slot, and why.
    pub fn zones(&self, id: SlotId) -> Vec<(Option<&Text>, &Basis)> {
        self.problem.zones(id)
    }

    /// Whether a node has come that could take the slot, where the slot once waited for one.
    pub fn has_come(&self, id: SlotId, awaited: &Awaited) -> bool {
        self.problem.has_come(id, awaited)
    }

    /// The nodes that can reach a slot's volumes, if not all can.
    pub fn volume(&self, id: SlotId) -> Option<Arc<AllowedNodes>> {
        self.problem.topology.allowed_nodes(&self.volumes.get(&id)?.filters)
    }

    /// The class of a claim of the subject that is bound, or will be, without regard to any pod.
    pub fn immediate_class(&self) -> Option<&Text> {
        self.immediate_class.as_ref()
    }

    fn template(&self, id: SlotId) -> &Arc<Template> {
        self.templates.get(id.shard).and_then(|shard| shard.get(id.position)).unwrap_or(&self.identity.template)
    }
}
