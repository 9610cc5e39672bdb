//! A workload's slots, and what is known of where they are.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::tally::Tally;
use super::usable::Guesses;
use super::{AllowedNodes, Mode, NodeId, Topology, UsableNodes};
use crate::model::{LevelKind, Node, Resources, Text};

/// The requests of all pods on each node, by node name.
pub type Load = HashMap<Text, Resources>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId {
    pub shard: usize,
    pub position: usize,
}

/// Domains that anti-affinity closes to a pod: for each node label, the values that are taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClosedDomains(HashMap<Text, HashSet<Text>>);

impl ClosedDomains {
    pub fn close(&mut self, key: &Text, node: &Node) {
        if let Some(domain) = node.labels.get(key) {
            self.0.entry(key.clone()).or_default().insert(domain.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, node: &Node) -> bool {
        self.0.iter().any(|(key, domains)| node.labels.get(key).is_some_and(|domain| domains.contains(domain)))
    }
}

#[derive(Clone, Debug)]
pub struct SlotToPlace {
    pub requests: Resources,
    pub usable: Arc<UsableNodes>,
    /// Where its pod is bound.
    pub node: Option<NodeId>,
    pub volume: Option<Arc<AllowedNodes>>,
    /// Whether a claim has only a selected node so far, so that the volume may yet be made elsewhere.
    pub is_volume_provisional: bool,
    pub closed: Option<Arc<ClosedDomains>>,
    /// Whether its pod carries a hard rule of ours on the node level.
    pub has_node_rule: bool,
}

impl SlotToPlace {
    pub fn new(requests: Resources, usable: Arc<UsableNodes>) -> Self {
        Self {
            requests,
            usable,
            node: None,
            volume: None,
            is_volume_provisional: false,
            closed: None,
            has_node_rule: false,
        }
    }

    /// The node that it is on, or that its volume leaves as the only choice.
    pub fn fixed_node(&self) -> Option<NodeId> {
        self.node.or_else(|| self.volume.as_ref()?.only_node())
    }

    /// Whether a volume leaves its pod no choice at this depth, now or later.
    pub(super) fn is_fixed_by_volume(&self, depth: usize) -> bool {
        !self.is_volume_provisional && self.volume.as_ref().is_some_and(|volume| volume.fixes(depth))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Separation {
    #[default]
    Full,
    /// Its operator adds members before it removes others, and no node is spare, so two may share one.
    Replacing,
    /// Pods that the database has yet to divide into shards. They are spread, but have no caps.
    Undivided,
}

#[derive(Clone, Debug)]
pub struct ShardToPlace {
    pub slots: Vec<SlotToPlace>,
    pub separation: Separation,
    /// Volumes left by a scale-down. The plan avoids them if it can.
    pub leftovers: Vec<Arc<AllowedNodes>>,
    /// How many of its slots, which come last, hold no data and only vote.
    pub arbiters: usize,
    /// Whether its slots differ in the nodes that they can use.
    pub(super) is_mixed: bool,
    /// For each slot, how many slots can use only nodes that it can use, itself included.
    pub(super) competing: Vec<usize>,
}

impl ShardToPlace {
    pub fn new(slots: Vec<SlotToPlace>) -> Self {
        let mut shard = Self {
            slots,
            separation: Separation::Full,
            leftovers: Vec::new(),
            arbiters: 0,
            is_mixed: false,
            competing: Vec::new(),
        };
        let kinds = shard.kinds();
        let within = |own: &Arc<UsableNodes>| {
            let inside = kinds.iter().filter(|(_, usable, _)| Arc::ptr_eq(usable, own) || usable.is_within(own));
            inside.map(|(.., count)| count).sum::<usize>()
        };
        let counts: Vec<_> = kinds.iter().map(|(_, usable, _)| (*usable, within(usable))).collect();
        let of_slot = |slot: &SlotToPlace| {
            counts.iter().find(|(usable, _)| Arc::ptr_eq(usable, &slot.usable)).map_or(1, |found| found.1)
        };
        (shard.is_mixed, shard.competing) = (kinds.len() > 1, shard.slots.iter().map(of_slot).collect());
        shard
    }

    /// Each distinct set of usable nodes, with the position of its first slot and its number of slots.
    pub(super) fn kinds(&self) -> Vec<(usize, &Arc<UsableNodes>, usize)> {
        let mut kinds = Vec::<(usize, &Arc<UsableNodes>, usize)>::new();
        for (position, slot) in self.slots.iter().enumerate() {
            match kinds.iter_mut().find(|(_, usable, _)| Arc::ptr_eq(usable, &slot.usable)) {
                Some((.., count)) => *count += 1,
                None => kinds.push((position, &slot.usable, 1)),
            }
        }
        kinds
    }
}

/// A cap that the pods' own anti-affinity or hard spread puts on some slots, across shards.
#[derive(Clone, Debug)]
pub struct OwnCap {
    pub key: Text,
    pub cap: usize,
    pub slots: HashSet<SlotId>,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub topology: Arc<Topology>,
    /// Where the workload starts in the ring, so that workloads do not all choose the same nodes.
    pub seed: u64,
    pub shards: Vec<ShardToPlace>,
    /// The plan heeds the first `OwnCap::MOST`.
    pub own_caps: Arc<[OwnCap]>,
    /// Includes the members that are bound.
    pub load: Arc<Load>,
    /// Corrections to the load: what a departing pod gives back, less what a supposed one takes.
    pub released: Vec<(NodeId, Resources)>,
}

impl OwnCap {
    /// A task keeps its caps as the bits of one word.
    pub const MOST: usize = 64;
}

impl Problem {
    pub fn slot(&self, id: SlotId) -> Option<&SlotToPlace> {
        self.shards.get(id.shard)?.slots.get(id.position)
    }

    pub fn slot_mut(&mut self, id: SlotId) -> Option<&mut SlotToPlace> {
        self.shards.get_mut(id.shard)?.slots.get_mut(id.position)
    }

    pub fn slots_of(&self, shard: usize) -> impl Iterator<Item = (SlotId, &SlotToPlace)> + Clone {
        let slots = self.shards.get(shard).into_iter().flat_map(|found| found.slots.iter().enumerate());
        slots.map(move |(position, slot)| (SlotId { shard, position }, slot))
    }

    pub fn slots(&self) -> impl Iterator<Item = (SlotId, &SlotToPlace)> + Clone {
        (0..self.shards.len()).flat_map(|shard| self.slots_of(shard))
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.topology.nodes.get(id)
    }

    /// The room on a node with the members where they are.
    pub fn free(&self, id: NodeId) -> Resources {
        let Some(node) = self.node(id) else { return Resources::default() };
        let free = node.allocatable - self.load.get(&node.name).copied().unwrap_or_default();
        self.released.iter().filter(|(node, _)| *node == id).fold(free, |free, (_, released)| free + *released)
    }

    pub(super) fn guesses(&self, id: SlotId) -> Guesses {
        let Some((shard, slot)) = self.shards.get(id.shard).zip(self.slot(id)) else { return Guesses::Excluded };
        let needs_own_node = self.topology.policy.node == Mode::Required && shard.separation == Separation::Full;
        slot.usable.guesses(if needs_own_node { self.competing(id) } else { 1 })
    }

    pub(super) fn competing(&self, id: SlotId) -> usize {
        self.shards.get(id.shard).and_then(|shard| shard.competing.get(id.position)).copied().unwrap_or(1)
    }

    /// The domain that a slot without a node is bound to end up in: its volume's or, for a slot
    /// that is unlike its siblings, the only one that it can use.
    pub(super) fn pin(&self, id: SlotId, depth: usize) -> Option<&Text> {
        let (slot, level) = (self.slot(id)?, self.topology.levels.get(depth)?);
        if let Some(domain) = slot.volume.as_ref().and_then(|volume| volume.pin(depth)) {
            return Some(domain);
        }
        if !self.shards.get(id.shard)?.is_mixed || level.mode == Mode::Required || level.kind == LevelKind::Node {
            return None;
        }
        let mut domains = slot.usable.domains(depth, self.guesses(id));
        let (first, _) = domains.next()?;
        domains.next().is_none().then_some(first)
    }

    /// The domain that a slot's pod is in, or that is kept for it.
    pub(super) fn held(&self, id: SlotId, depth: usize) -> Option<&Text> {
        match self.slot(id)?.node {
            Some(node) => self.topology.levels.get(depth)?.name(self.node(node)?),
            None => self.pin(id, depth),
        }
    }

    pub(super) fn siblings(&self, me: SlotId) -> impl Iterator<Item = (SlotId, &SlotToPlace)> + Clone {
        self.slots_of(me.shard).filter(move |(id, _)| *id != me)
    }

    pub(super) fn held_by_siblings(&self, me: SlotId, depth: usize) -> Tally<&Text> {
        self.siblings(me).filter_map(|(id, _)| self.held(id, depth)).collect()
    }

    /// Supposes that a slot's pod is bound to another node, or to none.
    pub fn rebind(&mut self, id: SlotId, to: Option<NodeId>) {
        let Some(slot) = self.slot_mut(id) else { return };
        let (from, requests) = (std::mem::replace(&mut slot.node, to), slot.requests);
        self.released.extend(from.map(|node| (node, requests)));
        self.released.extend(to.map(|node| (node, Resources::default() - requests)));
    }
}
