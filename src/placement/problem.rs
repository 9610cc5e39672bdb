//! A workload's shards and slots, and all that is known of where their pods and volumes are.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::tally::Tally;
use super::topology::{AllowedNodes, Guesses, Mode, NodeId, Topology, UsableNodes};
use crate::model::{LevelKind, Node, Resources, Text};

/// The requests of all pods on each node, by node name.
pub type Load = HashMap<Text, Resources>;

/// The shard's index in the workload, and the slot's index in the shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotId {
    pub shard: usize,
    pub position: usize,
}

/// The domains that anti-affinity closes to a pod: for each node label, the values that other pods have taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClosedDomains(HashMap<Text, HashSet<Text>>);

impl ClosedDomains {
    /// Closes every node that has the same value for the label `key` as this node.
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

/// How sure we are of where a slot's volume is. The surest comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum VolumeCertainty {
    /// This also stands for a slot that has no volume.
    #[default]
    Bound,
    /// The volume exists and is reserved for the claim, but the two are not bound yet.
    Reserved,
    /// The scheduler has asked for a new volume at some node.
    NodeSelected,
}

#[derive(Clone, Debug)]
pub struct SlotToPlace {
    pub requests: Resources,
    pub usable: Arc<UsableNodes>,
    /// The node that the slot's pod is bound to.
    pub node: Option<NodeId>,
    /// Whether the slot's pod is being deleted. A spread no longer counts such a pod, though it is still on its node.
    pub is_terminating: bool,
    /// The nodes that can reach the slot's volumes. None if no volume confines the pod.
    pub volume: Option<Arc<AllowedNodes>>,
    pub volume_certainty: VolumeCertainty,
    pub closed: Option<Arc<ClosedDomains>>,
    /// Whether the slot's pod carries a hard rule of ours at the node level.
    pub has_node_rule: bool,
}

impl SlotToPlace {
    pub fn new(requests: Resources, usable: Arc<UsableNodes>) -> Self {
        Self {
            requests,
            usable,
            node: None,
            is_terminating: false,
            volume: None,
            volume_certainty: VolumeCertainty::Bound,
            closed: None,
            has_node_rule: false,
        }
    }

    /// The node that the pod is on, or that its volume leaves as the only choice.
    pub fn fixed_node(&self) -> Option<NodeId> {
        self.node.or_else(|| self.volume.as_ref()?.only_node())
    }

    /// Whether the slot's volume may yet turn out to be elsewhere.
    pub fn is_volume_provisional(&self) -> bool {
        self.volume_certainty != VolumeCertainty::Bound
    }

    /// Whether a volume leaves the pod no choice of domain at this depth, now or later.
    pub(super) fn is_fixed_by_volume(&self, depth: usize) -> bool {
        !self.is_volume_provisional() && self.volume.as_ref().is_some_and(|volume| volume.pins_permanently(depth))
    }

    /// The domain at this depth that the slot's volumes confine the pod to.
    pub(super) fn volume_domain(&self, depth: usize) -> Option<&Text> {
        self.volume.as_ref()?.pinned_domain(depth)
    }

    pub(super) fn can_reach_volume_from(&self, node: NodeId) -> bool {
        self.volume.as_ref().is_none_or(|volume| volume.contains(node))
    }
}

/// How far the members of one shard are to be kept apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Separation {
    /// As far as the policy says.
    #[default]
    Full,
    /// The shard's operator adds members before it removes others, and no node is spare, so two may share a node.
    Replacing,
    /// These are pods that the database has yet to divide into shards. They are spread evenly, but have no caps.
    Undivided,
}

#[derive(Clone, Debug)]
pub struct ShardToPlace {
    pub slots: Vec<SlotToPlace>,
    pub separation: Separation,
    /// The volumes that a scale-down has left behind. The plan avoids their domains if it can.
    pub leftovers: Vec<Arc<AllowedNodes>>,
    /// How many of the slots hold no data and only vote. Those slots come last.
    pub arbiters: usize,
    /// Whether the slots differ in the nodes that they can use.
    pub(super) is_mixed: bool,
    /// By position: how many slots can use only nodes that this slot can use, this slot included.
    pub(super) competing_slots: Vec<usize>,
}

/// The slots of one shard that can use exactly the same nodes.
#[derive(Clone, Copy)]
pub(super) struct SlotKind<'a> {
    pub usable: &'a Arc<UsableNodes>,
    pub first_position: usize,
    pub slot_count: usize,
}

impl ShardToPlace {
    pub fn new(slots: Vec<SlotToPlace>) -> Self {
        let kinds = slot_kinds(&slots);
        let is_mixed = kinds.len() > 1;
        let competing_slots = count_competing_slots(&slots, &kinds);
        Self { slots, separation: Separation::Full, leftovers: Vec::new(), arbiters: 0, is_mixed, competing_slots }
    }
}

/// In the order of each kind's first slot.
fn slot_kinds(slots: &[SlotToPlace]) -> Vec<SlotKind<'_>> {
    let mut kinds = Vec::<SlotKind<'_>>::new();
    for (position, slot) in slots.iter().enumerate() {
        match kinds.iter_mut().find(|kind| Arc::ptr_eq(kind.usable, &slot.usable)) {
            Some(kind) => kind.slot_count += 1,
            None => kinds.push(SlotKind { usable: &slot.usable, first_position: position, slot_count: 1 }),
        }
    }
    kinds
}

/// Say two slots can use any node, and a third only the nodes of zone a. All three compete for the nodes of the first
/// two, so those get 3. The third gets 1, since its siblings can go elsewhere.
fn count_competing_slots(slots: &[SlotToPlace], kinds: &[SlotKind<'_>]) -> Vec<usize> {
    let slots_confined_to = |usable: &Arc<UsableNodes>| {
        let confined = kinds.iter().filter(|kind| Arc::ptr_eq(kind.usable, usable) || kind.usable.is_subset_of(usable));
        confined.map(|kind| kind.slot_count).sum::<usize>()
    };
    let by_kind: Vec<_> = kinds.iter().map(|kind| (kind.usable, slots_confined_to(kind.usable))).collect();
    let for_slot = |slot: &SlotToPlace| {
        by_kind.iter().find(|(usable, _)| Arc::ptr_eq(usable, &slot.usable)).map_or(1, |(_, count)| *count)
    };
    slots.iter().map(for_slot).collect()
}

/// A cap that the pods' own anti-affinity or hard spread puts on some slots, which may be in different shards.
#[derive(Clone, Debug)]
pub struct OwnCap {
    /// The node label whose values are the domains.
    pub key: Text,
    /// The most of `slots` that one domain may hold.
    pub cap: usize,
    pub slots: HashSet<SlotId>,
}

impl OwnCap {
    /// The planner heeds only this many, since it notes the caps that count a slot as the bits of a `u64`.
    pub const MOST: usize = 64;
}

/// One workload on its topology: the input to every question about placement.
#[derive(Clone, Debug)]
pub struct Problem {
    pub topology: Arc<Topology>,
    /// Where the workload starts in the ring of nodes, so that workloads do not all choose the same nodes.
    pub seed: u64,
    pub shards: Vec<ShardToPlace>,
    /// The plan heeds the first `OwnCap::MOST` of these.
    pub own_caps: Arc<[OwnCap]>,
    /// Includes the members that are bound.
    pub load: Arc<Load>,
    /// Corrections to `load`. An amount is positive for a pod that is leaving the node, and negative for a pod that
    /// we only suppose to be there.
    pub released: Vec<(NodeId, Resources)>,
}

impl Problem {
    pub fn slot(&self, id: SlotId) -> Option<&SlotToPlace> {
        self.shards.get(id.shard)?.slots.get(id.position)
    }

    pub fn slot_mut(&mut self, id: SlotId) -> Option<&mut SlotToPlace> {
        self.shards.get_mut(id.shard)?.slots.get_mut(id.position)
    }

    pub fn slots_of(&self, shard: usize) -> impl Iterator<Item = (SlotId, &SlotToPlace)> + Clone {
        let slots = self.shards.get(shard).into_iter().flat_map(|to_place| to_place.slots.iter().enumerate());
        slots.map(move |(position, slot)| (SlotId { shard, position }, slot))
    }

    pub fn slots(&self) -> impl Iterator<Item = (SlotId, &SlotToPlace)> + Clone {
        (0..self.shards.len()).flat_map(|shard| self.slots_of(shard))
    }

    /// The other slots of this slot's shard.
    pub(super) fn siblings(&self, id: SlotId) -> impl Iterator<Item = (SlotId, &SlotToPlace)> + Clone {
        self.slots_of(id.shard).filter(move |(other, _)| *other != id)
    }

    pub(super) fn slot_kinds(&self, shard: usize) -> Vec<SlotKind<'_>> {
        self.shards.get(shard).map(|to_place| slot_kinds(&to_place.slots)).unwrap_or_default()
    }

    pub fn node(&self, id: NodeId) -> Option<&Node> {
        self.topology.nodes.get(id)
    }

    /// The room that is left on a node, with the members where they are now.
    pub fn free_room(&self, id: NodeId) -> Resources {
        let Some(node) = self.node(id) else { return Resources::default() };
        let mut free = node.allocatable - self.load.get(&node.name).copied().unwrap_or_default();
        for (released_on, amount) in &self.released {
            if *released_on == id {
                free = free + *amount;
            }
        }
        free
    }

    /// Whether guessed zones count for this slot. They do if its shard needs more nodes than the slot can use.
    pub(super) fn guesses(&self, id: SlotId) -> Guesses {
        let Some((shard, slot)) = self.shards.get(id.shard).zip(self.slot(id)) else { return Guesses::Excluded };
        let needs_node_each = self.topology.policy.node == Mode::Required && shard.separation == Separation::Full;
        slot.usable.guesses(if needs_node_each { self.competing_slots(id) } else { 1 })
    }

    /// How many slots of the shard can use only nodes that this slot can use, this slot included.
    pub(super) fn competing_slots(&self, id: SlotId) -> usize {
        self.shards.get(id.shard).and_then(|shard| shard.competing_slots.get(id.position)).copied().unwrap_or(1)
    }

    /// The domain that a slot without a node is certain to end up in. That is its volume's domain or, in a shard
    /// whose slots differ, the only domain that the slot can use.
    pub(super) fn pinned_domain(&self, id: SlotId, depth: usize) -> Option<&Text> {
        let slot = self.slot(id)?;
        let level = self.topology.levels.get(depth)?;
        if let Some(domain) = slot.volume_domain(depth) {
            return Some(domain);
        }
        if !self.shards.get(id.shard)?.is_mixed || level.mode == Mode::Required || level.kind == LevelKind::Node {
            return None;
        }
        let mut domains = slot.usable.domains(depth, self.guesses(id));
        match (domains.next(), domains.next()) {
            (Some((only_domain, _)), None) => Some(only_domain),
            _ => None,
        }
    }

    /// The domain that a slot's pod is in or, if it has no node, the domain that is kept for the pod.
    pub(super) fn occupied_domain(&self, id: SlotId, depth: usize) -> Option<&Text> {
        match self.slot(id)?.node {
            Some(node) => self.topology.levels.get(depth)?.domain_name(self.node(node)?),
            None => self.pinned_domain(id, depth),
        }
    }

    /// How many of the slot's siblings occupy each domain at this depth.
    pub(super) fn siblings_by_domain(&self, id: SlotId, depth: usize) -> Tally<&Text> {
        self.siblings(id).filter_map(|(sibling, _)| self.occupied_domain(sibling, depth)).collect()
    }

    /// Supposes that a slot's pod is bound to another node, or to none.
    pub fn rebind(&mut self, id: SlotId, to: Option<NodeId>) {
        let Some(slot) = self.slot_mut(id) else { return };
        let requests = slot.requests;
        if let Some(old_node) = std::mem::replace(&mut slot.node, to) {
            self.released.push((old_node, requests));
        }
        if let Some(new_node) = to {
            self.released.push((new_node, Resources::default() - requests));
        }
    }
}
