//! Makes a view in two steps, so that the cache is locked only for the first.
//!
//! `inputs` works out the workload's shards from the cache, and copies what else a view needs. Then, with the
//! lock released, [`ViewInputs::into_view`] finds the usable nodes, each member's state, and the planner's problem.

mod inputs;
mod storage;

use std::sync::Arc;

use foldhash::HashSet;

use self::inputs::MemberInputs;
pub use self::inputs::{ClusterInputs, SharedPods, ViewInputs};
pub use self::storage::Storage;
pub(super) use self::storage::{ClaimState, VolumeAffinity};
use super::members::Outages;
use super::scheduling::Neighbours;
use super::{Member, WorkloadView};
use crate::model::{InjectedRules, Pod, PodState, Resources};
use crate::placement::{NodeId, Problem, Separation, ShardToPlace, SlotId, SlotToPlace, Topology};
use crate::workload::{Membership, MembershipSource, Shard, ShardStage};

impl ViewInputs {
    pub fn into_view(self) -> WorkloadView {
        let Self { identity, membership, .. } = self;
        let topology = self.topologies.topology(self.needs, &identity.settings.policy);
        let shards = membership.shards.iter().zip(&self.leftovers);
        let shards = shards.map(|(shard, leftovers)| shard_to_place(shard, leftovers, &topology)).collect();
        let released = room_of_replaced_pod(&membership, &topology).into_iter().collect();
        let neighbours = Neighbours::new(self.other_pods, self.own_pods, replaced_pod(&membership).cloned());

        let is_report_current = !matches!(membership.source, MembershipSource::Outdated(_));
        let membership = membership.map_members(|_, inputs| {
            let MemberInputs { mut slot, template, volumes, outgoing_pod, .. } = inputs;
            // A database that cannot be asked could never take back its word that a server has failed.
            slot.is_reported_failed &= is_report_current;
            Member::new(slot, template, volumes, outgoing_pod, &identity, &topology.nodes)
        });
        let mut view = WorkloadView {
            problem: Problem { topology, seed: self.seed, shards, own_caps: Arc::default(), load: self.load, released },
            identity,
            membership,
            neighbours,
            outsiders: self.outsiders,
            outages: Outages::default(),
            sync_report: None,
            immediate_class: self.immediate_class,
            fails_closed: self.fails_closed,
            now: self.now,
        };
        for shard in 0..view.problem.shards.len() {
            view.allow_replacement(shard);
            view.locate_volumes(shard);
        }
        view.apply_own_rules();
        // The rules for a new pod do not depend on who is in sync.
        if view.subject().is_none_or(|(_, pod)| pod.is_stored()) {
            view.take_sync_report(self.sync_report);
        }
        view
    }
}

fn node_of(pod: &Pod, topology: &Topology) -> Option<NodeId> {
    topology.nodes.find(pod.node.as_ref()?)
}

/// A shard as the planner sees it, with its members in the same order.
fn shard_to_place(shard: &Shard<MemberInputs>, leftovers: &[VolumeAffinity], topology: &Topology) -> ShardToPlace {
    let mut slots = Vec::with_capacity(shard.members.len());
    for member in &shard.members {
        // A topology has usable nodes for each of the needs that it was made from. Skipping a member would give
        // the later ones each other's places, so a list that is too short ends the shard.
        let Some(usable) = topology.usable.get(member.needs_index) else { break };
        let pod = member.slot.pod.as_deref();
        let requests = pod.map_or(member.template.requests, |pod| pod.template.requests);
        slots.push(SlotToPlace {
            node: pod.and_then(|pod| node_of(pod, topology)),
            is_terminating: pod.is_some_and(|pod| pod.state == PodState::Terminating),
            has_node_rule: pod.is_some_and(|pod| pod.injected == InjectedRules::WithNodeRule),
            ..SlotToPlace::new(requests, usable.clone())
        });
    }
    let mut to_place = ShardToPlace::new(slots);
    to_place.leftovers.extend(leftovers.iter().filter_map(|volume| topology.allowed_nodes(&volume.filters)));
    if matches!(shard.stage, ShardStage::Undivided | ShardStage::Witnesses) {
        to_place.separation = Separation::Undivided;
    } else {
        to_place.arbiters = shard.slots().filter(|slot| !slot.holds_data()).count();
    }
    to_place
}

/// The cached pod that the subject takes the place of. None if the subject is that very pod.
fn replaced_pod(membership: &Membership<MemberInputs>) -> Option<&Arc<Pod>> {
    let replaced = membership.replaced.as_ref()?;
    let subject = membership.subject.and_then(|id| membership.member(id)?.slot.pod.as_ref());
    if subject.is_some_and(|subject| Arc::ptr_eq(subject, replaced)) { None } else { Some(replaced) }
}

/// The nodes' load still counts the pod that the subject replaces, so its requests are given back.
fn room_of_replaced_pod(membership: &Membership<MemberInputs>, topology: &Topology) -> Option<(NodeId, Resources)> {
    let pod = replaced_pod(membership)?;
    Some((node_of(pod, topology)?, pod.template.requests))
}

impl WorkloadView {
    /// Tells the planner which nodes each member's volumes allow. That costs a pass over the nodes for each volume,
    /// so it is left out where no member of the shard will be placed or moved.
    fn locate_volumes(&mut self, shard: usize) {
        let members = self.membership.members_of(shard);
        let with_volumes: Vec<_> = members.filter(|(_, member)| member.volumes.is_some()).map(|(id, _)| id).collect();
        if with_volumes.is_empty() {
            return;
        }
        let are_all_bound = self.problem.slots_of(shard).all(|(_, slot)| slot.node.is_some());
        // A view that was built around one pod is never asked about moves.
        if are_all_bound && (self.membership.subject.is_some() || self.violations(shard).is_empty()) {
            return;
        }
        for id in with_volumes {
            let allowed_nodes = self.volume(id);
            let certainty = self.volumes(id).map(|volumes| volumes.certainty).unwrap_or_default();
            if let Some(slot) = self.problem.slot_mut(id) {
                slot.volume = allowed_nodes;
                slot.volume_certainty = certainty;
            }
        }
    }

    /// ECK and KubeBlocks start a replacement before they remove the old pod. If every usable node already has a
    /// member, they would wait for ever, so two members may then share a node.
    fn allow_replacement(&mut self, shard: usize) {
        if !self.identity.adds_before_removing() {
            return;
        }
        let bound_nodes: HashSet<_> = self.problem.slots_of(shard).filter_map(|(_, slot)| slot.node).collect();
        let has_no_spare_node = |slot: &SlotToPlace| {
            let mut usable = self.problem.topology.nodes.iter().filter(|(node, _)| slot.usable.contains(*node));
            slot.usable.count() >= 2
                && !slot.usable.has_node_pool()
                && usable.all(|(node, _)| bound_nodes.contains(&node))
        };
        let is_replacing = (self.problem.slots_of(shard))
            .any(|(id, slot)| slot.node.is_none() && has_no_spare_node(slot) && !self.is_first_start(id));
        if is_replacing
            && let Some(shard) = self.problem.shards.get_mut(shard)
            && shard.separation == Separation::Full
        {
            shard.separation = Separation::Replacing;
        }
    }

    /// We take a pod for a replacement when its set is new beside an older set, or has been edited. Otherwise the
    /// database is starting for the first time, and is simply short of nodes.
    fn is_first_start(&self, id: SlotId) -> bool {
        let set_of = |id: SlotId| self.member(id).and_then(|member| member.slot.set.as_ref());
        let Some(own_set) = set_of(id) else { return false };
        let mut bound = self.problem.slots_of(id.shard).filter(|(_, slot)| slot.node.is_some());
        own_set.set.as_ref().is_some_and(|set| !set.was_edited)
            && bound.all(|(other, _)| set_of(other).is_some_and(|other_set| Arc::ptr_eq(own_set, other_set)))
    }
}
