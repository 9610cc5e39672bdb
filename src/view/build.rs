//! Puts a workload's slots on the cluster's nodes.

use std::sync::Arc;

use super::neighbours::Neighbours;
use super::{ViewInputs, WorkloadView};
use crate::placement::{Problem, Separation, Shard, Slot, SlotId};
use crate::workload::{InjectedRules, Pod, Stage};

impl ViewInputs {
    pub fn into_view(self) -> WorkloadView {
        let Self {
            identity,
            membership,
            slots,
            needs,
            volumes,
            leftovers,
            others,
            members,
            topologies,
            load,
            seed,
            ..
        } = self;
        let topology = topologies.topology(needs, &identity.settings.policy);
        let node_of = |pod: &Pod| topology.nodes.find(pod.node.as_ref()?);
        let mut shards = Vec::new();
        for ((shard, inputs), leftovers) in membership.shards.iter().zip(&slots).zip(&leftovers) {
            let placed = shard.slots.iter().zip(inputs).filter_map(|(slot, inputs)| {
                let pod = slot.pod.as_deref();
                let requests = pod.map_or(inputs.template.requests, |pod| pod.template.requests);
                Some(Slot {
                    node: pod.and_then(node_of),
                    has_node_rule: pod.is_some_and(|pod| pod.injected == InjectedRules::WithNodeRule),
                    ..Slot::new(requests, topology.usable.get(inputs.kind)?.clone())
                })
            });
            let mut placed = Shard::new(placed.collect());
            placed.leftovers.extend(leftovers.iter().filter_map(|volume| topology.allowed_nodes(&volume.filters)));
            if matches!(shard.stage, Stage::Undivided | Stage::Witnesses) {
                placed.separation = Separation::Undivided;
            } else {
                placed.arbiters = shard.slots.iter().filter(|slot| !slot.holds_data()).count();
            }
            shards.push(placed);
        }

        // The cache counts the pod that the subject replaces. A subject that is bound is that very pod.
        let subject = membership.subject.and_then(|id| membership.slot(id)?.pod.as_ref());
        let replaced = membership.replaced.as_ref().filter(|old| subject.is_none_or(|new| !Arc::ptr_eq(old, new)));
        let released = replaced.iter().filter_map(|pod| Some((node_of(pod)?, pod.template.requests))).collect();
        let replaced = replaced.cloned();

        let mut view = WorkloadView {
            problem: Problem { topology, seed, shards, own_caps: Arc::default(), load, released },
            templates: slots.into_iter().map(|shard| shard.into_iter().map(|slot| slot.template).collect()).collect(),
            immediate_class: self.immediate_class,
            fails_closed: self.fails_closed,
            outsiders: self.outsiders,
            identity,
            membership,
            volumes,
            neighbours: Neighbours::new(others, members, replaced),
        };
        for shard in 0..view.problem.shards.len() {
            view.allow_replacement(shard);
            view.locate_volumes(shard);
        }
        view.apply_own_rules();
        view
    }
}

impl WorkloadView {
    /// Each volume costs a pass over the nodes, so those of a shard that is whole and apart are passed over.
    fn locate_volumes(&mut self, shard: usize) {
        let ids: Vec<_> =
            self.problem.slots_of(shard).map(|(id, _)| id).filter(|id| self.volumes.contains_key(id)).collect();
        let is_whole = self.problem.slots_of(shard).all(|(_, slot)| slot.node.is_some());
        // A view of one pod asks nothing about moves.
        if ids.is_empty() || (is_whole && (self.membership.subject.is_some() || self.violations(shard).is_empty())) {
            return;
        }
        for id in ids {
            let (volume, is_provisional) =
                (self.volume(id), self.volumes.get(&id).is_some_and(|found| found.is_provisional));
            if let Some(slot) = self.problem.slot_mut(id) {
                (slot.volume, slot.is_volume_provisional) = (volume, is_provisional);
            }
        }
    }

    /// An operator that adds before it removes would wait for ever where every usable node already
    /// holds a member. Its new member is told from a first start by the set: a new one, or one that was edited.
    fn allow_replacement(&mut self, shard: usize) {
        if !self.identity.adds_before_removing() {
            return;
        }
        let set_of = |id: SlotId| self.membership.slot(id).and_then(|slot| slot.set.as_ref());
        let mut bound: Vec<_> = self.problem.slots_of(shard).filter_map(|(id, slot)| Some((slot.node?, id))).collect();
        bound.sort();
        let is_replacement = |(id, slot): (SlotId, &Slot)| {
            let mut usable = self.problem.topology.nodes.iter().filter(|(node, _)| slot.usable.contains(*node));
            let is_first_start = set_of(id).is_some_and(|own| {
                own.set.as_ref().is_some_and(|set| !set.was_edited)
                    && bound.iter().all(|(_, other)| set_of(*other).is_some_and(|other| Arc::ptr_eq(own, other)))
            });
            slot.usable.count() >= 2
                && !slot.usable.has_node_pool()
                && !is_first_start
                && usable.all(|(node, _)| bound.binary_search_by_key(&node, |(node, _)| *node).is_ok())
        };
        let is_replacing = self.problem.slots_of(shard).filter(|(_, slot)| slot.node.is_none()).any(is_replacement);
        if let Some(shard) = self.problem.shards.get_mut(shard).filter(|shard| shard.separation == Separation::Full)
            && is_replacing
        {
            shard.separation = Separation::Replacing;
        }
    }
}
