//! The state of each member: whether it is serving, its role, and whether that knowledge is current.
//!
//! No other file reads a member's Ready condition, its node's, or its reported role to decide anything about the
//! member. A new fact about members, such as whether one has caught up with its primary, belongs here.

use std::borrow::Borrow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use super::WorkloadView;
use super::build::VolumeAffinity;
use crate::model::{Pod, PodState, Role, Template, Text};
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
    pub(super) has_vote: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Readiness {
    /// Its pod is Ready, on a node that is Ready.
    Serving,
    Down(WhyDown),
}

/// Reads as the end of "orders-1 is …".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum WhyDown {
    #[error("absent")]
    Absent,
    #[error("terminating")]
    Terminating,
    #[error("pending")]
    Pending,
    #[error("not ready")]
    NotReady,
    /// A pod stays Ready for a while after its node has stopped answering.
    #[error("on a node that is not ready")]
    NodeNotReady,
    /// The pod is a Job's, which prepares the member's volume.
    #[error("still being set up")]
    BeingSetUp,
    /// The pod runs, and the database has yet to confirm that it is in this shard.
    #[error("not yet part of the database")]
    NotJoined,
}

/// A member that is not serving.
#[derive(Clone, Debug, PartialEq)]
pub struct DownMember {
    /// None if its pod has no name yet.
    pub name: Option<Text>,
    pub why: WhyDown,
}

impl DownMember {
    pub(super) const UNNAMED: Self = Self { name: None, why: WhyDown::Absent };
}

impl fmt::Display for DownMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.name.as_deref().unwrap_or("a member"), self.why)
    }
}

/// What is down in a whole workload. `drain-plan` asks once for each member, so each answer is worked out only once.
#[derive(Default)]
pub(super) struct Outages {
    /// By shard.
    down_members: OnceLock<Box<[Option<DownMember>]>>,
    shards_without_primary: OnceLock<Box<[Text]>>,
}

fn readiness_of(pod: &Pod, identity: &Identity, nodes: &Nodes) -> Readiness {
    if identity.is_stand_in(&pod.template) {
        return Readiness::Down(WhyDown::BeingSetUp);
    }
    match (pod.state, &pod.node) {
        (PodState::Terminating, _) => Readiness::Down(WhyDown::Terminating),
        (_, None) => Readiness::Down(WhyDown::Pending),
        (PodState::Unready, Some(_)) => Readiness::Down(WhyDown::NotReady),
        (PodState::Ready, Some(node_name)) => match nodes.find(node_name).and_then(|id| nodes.get(id)) {
            Some(node) if !node.ready => Readiness::Down(WhyDown::NodeNotReady),
            _ => Readiness::Serving,
        },
    }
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
        let readiness = current_pod.map_or(Readiness::Down(WhyDown::Absent), |pod| readiness_of(pod, identity, nodes));
        let has_vote = identity.origin.preset.as_ref().is_none_or(|preset| preset.has_vote(&template.labels));
        Self { slot, template, volumes, outgoing_pod, node, readiness, has_vote }
    }

    /// The slot's own pod or, in a Deployment's rollout, the old pod that has yet to make way for it.
    pub fn current_pod(&self) -> Option<&Arc<Pod>> {
        self.slot.pod.as_ref().or(self.outgoing_pod.as_ref())
    }

    /// Whether its current pod is Ready, on a node that is Ready.
    pub fn is_serving(&self) -> bool {
        self.readiness == Readiness::Serving
    }

    /// Whether the slot's own pod is serving, and not only an old pod in its place.
    pub fn is_own_pod_serving(&self) -> bool {
        self.slot.pod.is_some() && self.is_serving()
    }

    /// The role that its labels or its database last gave it, which may be out of date. That is enough to show to
    /// a person, or to spare a possible primary. To rely on a member being a replica, use `confirmed_role`.
    pub fn last_known_role(&self) -> Role {
        self.slot.reported_role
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
        self.members.iter().position(|member| member.is_serving() && (!has_roles || member.is_last_known_primary()))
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

    /// Pods of a shard's sets that are not in this workload, as when a canary is the first to carry our annotation.
    pub fn outsiders(&self, shard: usize) -> &[Arc<Pod>] {
        self.outsiders.get(&shard).map_or(&[], Vec::as_slice)
    }

    /// One member that the shard is short of. None if the shard is whole.
    pub(super) fn down_member(&self, shard: usize) -> Option<&DownMember> {
        let by_shard = self.outages.down_members.get_or_init(|| {
            let shards = self.membership.shards.iter().enumerate();
            shards.map(|(index, shard)| self.find_down_member(shard, self.outsiders(index))).collect()
        });
        by_shard.get(shard)?.as_ref()
    }

    /// A shard is whole if as many of its pods serve as it has members. In a rollout, old pods make up for new ones.
    fn find_down_member(&self, shard: &Shard<Member>, outsiders: &[Arc<Pod>]) -> Option<DownMember> {
        // While the database cannot be asked it can confirm no member, so we do not wait for it to.
        let can_confirm = self.is_membership_current();
        let is_up = |member: &Member| member.is_own_pod_serving() && !(member.slot.is_presumed && can_confirm);
        let serving_members = shard.members.iter().filter(|member| is_up(member)).count();
        let serving_others = shard.outgoing.iter().chain(outsiders).filter(|pod| self.is_pod_serving(pod)).count();
        let needed = self.expected_members(shard).count() + if can_confirm { shard.lacking } else { 0 };
        if serving_members + serving_others >= needed {
            return None;
        }

        let mut down = Vec::new();
        for member in self.expected_members(shard).filter(|member| !is_up(member)) {
            let outsider = outsiders.iter().find(|pod| Some(&pod.name) == member.slot.name.as_ref());
            let why = match (&member.slot.pod, member.readiness, outsider) {
                (Some(_), Readiness::Serving, _) => WhyDown::NotJoined,
                (Some(_), Readiness::Down(why), _) => why,
                (None, _, None) => WhyDown::Absent,
                (None, _, Some(pod)) => match readiness_of(pod, &self.identity, &self.problem.topology.nodes) {
                    Readiness::Serving => continue,
                    Readiness::Down(why) => why,
                },
            };
            down.push(DownMember { name: member.slot.name.clone(), why });
        }
        // A member that has a name is more use in a message.
        Some(down.into_iter().min_by_key(|down| down.name.is_none()).unwrap_or(DownMember::UNNAMED))
    }

    /// The names of the shards whose primary is down. Where no role can be relied on, those with no pod that serves.
    ///
    /// One-member shards are ignored. We always allow their eviction, and the pod may stay Pending until the drain
    /// ends, so counting it would block that drain for ever.
    pub(super) fn shards_without_primary(&self) -> &[Text] {
        self.outages.shards_without_primary.get_or_init(|| {
            let lacks_primary = |shard: &Shard<Member>| {
                if shard.has_known_primary() && self.is_membership_current() {
                    shard.serving_primary().is_none()
                } else {
                    !shard.pods().any(|pod| self.is_pod_serving(pod))
                }
            };
            let shards = self.membership.shards.iter();
            shards
                .filter(|shard| self.has_siblings(shard) && lacks_primary(shard))
                .map(|shard| shard.name.clone())
                .collect()
        })
    }
}
