//! The state of each member: whether it is serving, whether it is in sync, its role, and whether that knowledge is
//! current.
//!
//! `readiness` judges one pod by what Kubernetes says, and `sync` by what its database says. `question` lists whom to
//! ask, and `shortfall` adds up what a shard is short of. No file outside this folder reads a member's Ready condition,
//! its node's, or its reported role to judge whether the member can be counted on.

mod question;
mod readiness;
mod shortfall;
mod sync;

use std::borrow::Borrow;
use std::sync::Arc;

pub use self::readiness::WhyDown;
use self::readiness::{Readiness, readiness_of};
pub use self::shortfall::DownMember;
pub(super) use self::shortfall::Outages;
use super::WorkloadView;
use super::build::{ClaimState, VolumeAffinity};
use crate::model::{Pod, REVISION_LABEL, Role, Template};
use crate::placement::{NodeId, Nodes, SlotId};
use crate::workload::{Identity, MembershipSource, Shard, ShardStage, Slot};

/// One place in a shard, and all that is known of the pod that fills it.
pub struct Member {
    pub slot: Slot,
    /// The template that its pod has, or would be made from.
    pub(super) template: Arc<Template>,
    /// None if it has no claims.
    pub(super) volumes: Option<Box<VolumeAffinity>>,
    /// In a Deployment's rollout, the old pod that runs in this place until the slot has a new one.
    outgoing_pod: Option<Arc<Pod>>,
    /// Where its current pod is bound.
    pub(super) node: Option<NodeId>,
    readiness: Readiness,
    /// What is known of whether its current pod is in sync. None if nothing is.
    sync: Option<Box<sync::SyncFinding>>,
    has_vote_by_labels: bool,
}

impl Member {
    pub(super) fn new(
        slot: Slot,
        template: Arc<Template>,
        volumes: Option<Box<VolumeAffinity>>,
        outgoing_pod: Option<Arc<Pod>>,
        identity: &Identity,
        nodes: &Nodes,
    ) -> Self {
        let current_pod = slot.pod.as_ref().or(outgoing_pod.as_ref());
        let node = current_pod.and_then(|pod| nodes.find(pod.node.as_ref()?));
        let readiness = match current_pod.map(|pod| readiness_of(pod, identity, nodes)) {
            None => Readiness::Down(WhyDown::Absent),
            Some(Readiness::Serving) if slot.is_reported_failed => Readiness::Down(WhyDown::ReportedFailed),
            Some(readiness) => readiness,
        };
        let has_vote_by_labels = identity.origin.preset.as_ref().is_none_or(|preset| preset.has_vote(&template.labels));
        Self { slot, template, volumes, outgoing_pod, node, readiness, sync: None, has_vote_by_labels }
    }

    /// The slot's own pod or, in a Deployment's rollout, the old pod that has yet to make way for it.
    pub fn current_pod(&self) -> Option<&Arc<Pod>> {
        self.slot.pod.as_ref().or(self.outgoing_pod.as_ref())
    }

    /// Whether its current pod is Ready, on a node that is Ready, and its database does not take it for failed.
    pub fn is_serving(&self) -> bool {
        self.readiness == Readiness::Serving
    }

    /// Whether the slot's own pod is serving, and not only an old pod in its place.
    pub fn is_own_pod_serving(&self) -> bool {
        self.slot.pod.is_some() && self.is_serving()
    }

    /// Whether its pod is from the template that its StatefulSet is still rolling out.
    pub(super) fn is_just_updated(&self) -> bool {
        let revision = self.slot.set.as_ref().and_then(|owner| owner.set.as_ref()?.unfinished_revision.as_deref());
        revision.is_some() && self.slot.pod.as_ref().is_some_and(|pod| pod.label(REVISION_LABEL) == revision)
    }

    /// Whether its StatefulSet is rolling, and has yet to replace its pod.
    pub(super) fn awaits_rollout(&self) -> bool {
        let set = self.slot.set.as_ref().and_then(|owner| owner.set.as_ref());
        set.is_some_and(|set| set.is_rolling) && !self.is_just_updated()
    }

    pub(super) fn claim_state(&self) -> ClaimState {
        self.volumes.as_ref().map(|volumes| volumes.claim_state).unwrap_or_default()
    }

    /// The role that its labels or its database last gave it, which may be out of date. That is enough to show to
    /// a person, or to spare a possible primary. To rely on a member being a replica, use `confirmed_role`.
    pub fn last_known_role(&self) -> Role {
        self.answered_role().unwrap_or(self.slot.reported_role)
    }

    fn is_last_known_primary(&self) -> bool {
        self.last_known_role() == Role::Primary
    }
}

impl Borrow<Slot> for Member {
    fn borrow(&self) -> &Slot {
        &self.slot
    }
}

impl Shard<Member> {
    /// Whether any member is known to have been the primary.
    fn has_known_primary(&self) -> bool {
        self.members.iter().any(Member::is_last_known_primary)
    }

    /// The pod of a primary that is serving.
    pub(super) fn serving_primary(&self) -> Option<&Arc<Pod>> {
        let primary =
            self.members.iter().find(|member| member.is_last_known_primary() && member.is_own_pod_serving())?;
        primary.slot.pod.as_ref()
    }

    /// The position of the serving primary or, where no role can be read, of the first member that is serving.
    pub(super) fn likely_primary(&self) -> Option<usize> {
        let has_roles = self.has_known_primary();
        self.members
            .iter()
            .position(|member| member.has_current_copy() && (!has_roles || member.is_last_known_primary()))
    }

    /// The position of the primary, if exactly one member is known as that.
    pub(super) fn only_primary(&self) -> Option<usize> {
        let mut primaries = self.members.iter().enumerate().filter(|(_, member)| member.is_last_known_primary());
        match (primaries.next(), primaries.next()) {
            (Some((position, _)), None) => Some(position),
            _ => None,
        }
    }
}

impl WorkloadView {
    /// False while the database, or the custom resource behind it, cannot be read. The shards and roles are then
    /// the last that were known.
    pub fn is_membership_current(&self) -> bool {
        !matches!(self.membership.source, MembershipSource::Outdated(_))
    }

    /// Whether the shards follow from a preset's formula, and the database has never said how it pairs its pods.
    pub(super) fn is_pairing_only_assumed(&self) -> bool {
        self.identity.is_pairing_assumed()
            && !self.membership.has_live_shards
            && self.membership.source != MembershipSource::Observed
    }

    /// For a pod that may fill no slot, such as an old pod of a rollout.
    pub fn is_pod_serving(&self, pod: &Pod) -> bool {
        readiness_of(pod, &self.identity, &self.problem.topology.nodes) == Readiness::Serving
    }

    pub fn is_member_serving(&self, id: SlotId) -> bool {
        self.member(id).is_some_and(Member::is_serving)
    }

    /// The role that the database itself gave the member. None unless the leader asks the database.
    pub fn live_role(&self, id: SlotId) -> Option<Role> {
        if self.membership.has_live_shards { self.member(id).map(Member::last_known_role) } else { None }
    }

    /// The member's role, if it can be relied on. While no primary is serving, a replica may just have been promoted.
    pub(super) fn confirmed_role(&self, id: SlotId) -> Role {
        let has_primary = self.membership.shards.get(id.shard).is_some_and(|shard| shard.serving_primary().is_some());
        match self.member(id) {
            Some(member) if has_primary && self.is_membership_current() => member.last_known_role(),
            _ => Role::Unknown,
        }
    }

    /// Whether the member is a primary that nothing would replace.
    pub fn is_fixed_primary(&self, id: SlotId) -> bool {
        self.membership.shards.get(id.shard).is_some_and(|shard| shard.fixed_primary == Some(id.position))
    }

    /// The members that have a pod, or will get one. Where one set makes all of a shard's pods, the set's size has
    /// the last word: an operator may have made it smaller than its custom resource says.
    pub fn expected_members<'a>(&self, shard: &'a Shard<Member>) -> impl Iterator<Item = &'a Member> + Clone + use<'a> {
        let resource_name = self.identity.origin.resource_key.as_ref().map(|(_, name)| name);
        let has_set_for_whole_shard = shard.slots().filter_map(|slot| slot.set.as_ref()).any(|owner| {
            Some(&owner.reference.name) == resource_name
                || owner.set.as_ref().is_some_and(|set| set.replicas.count() > 1)
        });
        let members = shard.members.iter();
        members.filter(move |member| !has_set_for_whole_shard || member.slot.set.is_some() || member.slot.pod.is_some())
    }

    /// Whether the shard is known, and has two or more members when it is whole.
    pub(super) fn has_siblings(&self, shard: &Shard<Member>) -> bool {
        shard.stage == ShardStage::Formed && self.expected_members(shard).count() + shard.lacking > 1
    }

    /// Whether the shard would show that it is short of a member. Where nothing states its size, or its pods have
    /// lost their set, a shard is just the pods that exist.
    pub fn is_size_known(&self, shard: &Shard<Member>) -> bool {
        let is_orphan = |slot: &Slot| slot.is_numbered && slot.set.is_none();
        self.membership.is_size_stated && !shard.slots().any(is_orphan)
    }

    /// Pods of a shard's sets that are not in this workload, as when a canary is the first to carry our annotation.
    pub fn outsiders(&self, shard: usize) -> &[Arc<Pod>] {
        self.outsiders.get(&shard).map_or(&[], Vec::as_slice)
    }
}
