//! A workload's slots, and what is known of where they are.

use std::sync::Arc;

use foldhash::HashMap;

use super::caps::UNLIMITED;
use super::tally::Tally;
use super::{Confinement, Node, NodeId, Resources, Text, Topology};

/// The requests of all pods on each node, by node name.
pub type Load = HashMap<Text, Resources>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId {
    pub shard: usize,
    pub position: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Slot {
    pub requests: Resources,
    /// Where its pod is bound.
    pub node: Option<NodeId>,
    pub volume: Option<Arc<Confinement>>,
    /// Its own node pool, where that differs from the one that the topology describes.
    pub pool: Option<Arc<Confinement>>,
    /// Whether its pod carries our node anti-affinity, which keeps siblings off that node.
    pub repels: bool,
}

impl Slot {
    /// The node that it is on, or that its volume leaves as the only choice.
    pub fn fixed_node(&self) -> Option<NodeId> {
        self.node.or_else(|| self.volume.as_ref()?.only_node())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shard {
    pub slots: Vec<Slot>,
    /// Pods that the database has yet to divide into shards. They are spread, but have no caps.
    pub is_undivided: bool,
    /// Volumes left by a scale-down. The plan avoids them if it can.
    pub leftovers: Vec<Arc<Confinement>>,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub topology: Arc<Topology>,
    /// Where the workload starts in the ring, so that workloads do not all choose the same nodes.
    pub seed: u64,
    pub shards: Vec<Shard>,
    /// Includes the members that are bound.
    pub load: Arc<Load>,
    /// Corrections to the load: what a departing pod gives back, less what a supposed one takes.
    pub released: Vec<(NodeId, Resources)>,
}

impl Problem {
    pub fn slot(&self, id: SlotId) -> Option<&Slot> {
        self.shards.get(id.shard)?.slots.get(id.position)
    }

    pub fn slot_mut(&mut self, id: SlotId) -> Option<&mut Slot> {
        self.shards.get_mut(id.shard)?.slots.get_mut(id.position)
    }

    pub fn slots_of(&self, shard: usize) -> impl Iterator<Item = (SlotId, &Slot)> + Clone {
        let slots = self.shards.get(shard).into_iter().flat_map(|found| found.slots.iter().enumerate());
        slots.map(move |(position, slot)| (SlotId { shard, position }, slot))
    }

    pub fn slots(&self) -> impl Iterator<Item = (SlotId, &Slot)> + Clone {
        (0..self.shards.len()).flat_map(|shard| self.slots_of(shard))
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.topology.nodes.get(id)
    }

    /// The room on a node with the members where they are.
    pub(super) fn free(&self, id: NodeId) -> Resources {
        let Some(node) = self.node(id) else { return Resources::default() };
        let free = node.allocatable - self.load.get(&node.name).copied().unwrap_or_default();
        self.released.iter().filter(|(node, _)| *node == id).fold(free, |free, (_, released)| free + *released)
    }

    pub(super) fn caps(&self, shard: usize) -> Vec<usize> {
        match self.shards.get(shard) {
            Some(shard) if !shard.is_undivided => self.topology.caps(shard.slots.len()),
            _ => vec![UNLIMITED; self.topology.levels.len()],
        }
    }

    /// The domain that a slot's pod, or failing that its volume, holds at a level.
    pub(super) fn held<'a>(&'a self, slot: &'a Slot, depth: usize) -> Option<&'a Text> {
        match slot.node {
            Some(node) => self.topology.levels.get(depth)?.name(self.node(node)?),
            None => slot.volume.as_ref()?.pin(depth),
        }
    }

    pub(super) fn siblings(&self, me: SlotId) -> impl Iterator<Item = &Slot> + Clone {
        self.slots_of(me.shard).filter(move |(id, _)| *id != me).map(|(_, slot)| slot)
    }

    pub(super) fn held_by_siblings(&self, me: SlotId, depth: usize) -> Tally<&Text> {
        self.siblings(me).filter_map(|slot| self.held(slot, depth)).collect()
    }

    /// Supposes that a slot's pod is bound to another node, or to none.
    pub fn rebind(&mut self, id: SlotId, to: Option<NodeId>) {
        let Some(slot) = self.slot_mut(id) else { return };
        let (from, requests) = (std::mem::replace(&mut slot.node, to), slot.requests);
        self.released.extend(from.map(|node| (node, requests)));
        self.released.extend(to.map(|node| (node, Resources::default() - requests)));
    }
}
