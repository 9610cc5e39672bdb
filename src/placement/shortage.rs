//! What the cluster lacks for a slot that has no node, and where a new node would help.
//!
//! Two members run in zones a and b, and the only node of zone c is cordoned. The cap is one member in each zone, so
//! the third member stays out of a and b, and "waits for a node in zone c".

use std::fmt;

use foldhash::HashSet;

use super::problem::{Problem, Separation, SlotId, SlotToPlace};
use super::rules::DataMembers;
use super::tally::{Tally, UNLIMITED};
use super::topology::{Guesses, Level, Mode, NodeId, UsableNodes, WhyDomainCounts, ZONE_DEPTH};
use crate::model::{Awaited, LevelKind, Text};

/// The most domains that one member is said to wait for. At the node level, every node could otherwise be listed.
const MAX_AWAITED: usize = 64;

/// Why a slot has no node. Reads as the end of "shard 2 …" or "the database …".
#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    /// A level has fewer usable domains than the members need.
    Domains { members: usize, kind: LevelKind, usable: usize },
    /// Any one of these would give the slot a place.
    Awaited(Vec<Awaited>),
    /// The workload has more slots than `max-per-node` allows on all its usable nodes.
    MaxPerNode { slots: usize, cap: usize, nodes: usize },
    /// No node that can reach the slot's volume is free.
    NearVolume,
    /// Anti-affinity and spreads that we did not add leave no node.
    OwnRules,
    /// This many usable nodes are cordoned or not Ready.
    Paused { nodes: usize },
    /// The nodes that would keep the member apart are full.
    Room,
}

fn plural_s(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domains { members, kind, usable } => {
                write!(f, "has {members} member{} and {usable} usable {kind}{}", plural_s(*members), plural_s(*usable))
            }
            Self::Awaited(awaited) => write!(f, "waits for {}", Awaited::any_of(awaited)),
            Self::MaxPerNode { slots, cap, nodes } => write!(
                f,
                "is part of {slots} pods, and max-per-node allows {cap} on each of {nodes} node{}",
                plural_s(*nodes)
            ),
            Self::NearVolume => f.write_str("has no free node where this member's volume is"),
            Self::OwnRules => f.write_str("has no node left that the pods' anti-affinity and spreads allow"),
            Self::Paused { nodes } => write!(
                f,
                "has no free place while {nodes} node{} cordoned or not ready",
                if *nodes == 1 { " is" } else { "s are" }
            ),
            Self::Room => f.write_str("has no node left with room for a member that keeps it apart"),
        }
    }
}

impl Problem {
    /// The likeliest reason why the slot has no node.
    pub fn shortage(&self, id: SlotId) -> Shortage {
        let Some((shard, slot)) = self.shards.get(id.shard).zip(self.slot(id)) else { return Shortage::Room };
        let awaited = self.awaited(id);
        if !awaited.is_empty() {
            return Shortage::Awaited(awaited);
        }

        let members = self.competing_slots(id);
        for (depth, level) in self.topology.levels.iter().enumerate().rev() {
            let needed = if level.mode == Mode::Required && shard.separation == Separation::Full { members } else { 1 };
            let usable = slot.usable.domain_count(depth, level, Guesses::Excluded);
            if usable < needed {
                return Shortage::Domains { members, kind: level.kind.clone(), usable };
            }
        }
        if let Some(cap) = self.topology.policy.max_per_node {
            let slots = self.slots().count();
            let nodes = slot.usable.count();
            if cap * nodes < slots {
                return Shortage::MaxPerNode { slots, cap, nodes };
            }
        }
        if slot.volume.is_some() {
            return Shortage::NearVolume;
        }
        let paused_nodes = slot.usable.paused_count();
        if paused_nodes > 0 {
            return Shortage::Paused { nodes: paused_nodes };
        }
        if slot.closed.is_some() || self.own_caps.iter().any(|own_cap| own_cap.slots.contains(&id)) {
            return Shortage::OwnRules;
        }
        Shortage::Room
    }

    /// What a slot waits for because a `balanced` level keeps it out of the domains that siblings fill, or because
    /// siblings fill every node near its volume. Empty if the slot waits for no such reason.
    pub fn awaited(&self, id: SlotId) -> Vec<Awaited> {
        let Some(slot) = self.slot(id) else { return Vec::new() };
        let spare_nodes = self.spare_nodes(id).filter(|node| slot.can_reach_volume_from(*node));
        // Each level removes the nodes of its full domains. The level that leaves no node is the cause of the wait.
        let mut spare_nodes: Vec<_> = spare_nodes.filter_map(|node| self.node(node)).collect();
        for ((depth, level), cap) in self.topology.levels.iter().enumerate().zip(self.caps(id)) {
            if !level.mode.is_hard() || cap == UNLIMITED || slot.is_fixed_by_volume(depth) {
                continue;
            }
            if self.volume_leaves_no_place(id, depth, cap) {
                if let Some(zone) = slot.volume.as_ref().and_then(|volume| volume.pinned_zone())
                    && self.waits_for_node_near_volume(id, depth)
                {
                    return vec![Awaited::NodeNearVolume(zone.clone())];
                }
                continue;
            }
            let siblings = self.siblings_by_domain(id, depth);
            spare_nodes.retain(|node| level.domain_name(node).is_none_or(|domain| siblings.get(&domain) < cap));
            let has_full_domain = siblings.iter().any(|(_, count)| count >= cap);
            if level.mode == Mode::Required || !spare_nodes.is_empty() || !has_full_domain {
                continue;
            }
            let awaited = self.domains_below_cap(id, depth, &siblings, cap);
            if !awaited.is_empty() {
                return awaited;
            }
        }
        // In a shard with arbiters, the members that hold data have a cap of their own, which may be the cause.
        match self.data_members(id) {
            Some(data_members) => data_members.problem.awaited(DataMembers::slot(id)),
            None => Vec::new(),
        }
    }

    /// The domains at this depth that count for the slot and hold fewer than `cap` of its siblings.
    fn domains_below_cap(&self, id: SlotId, depth: usize, siblings: &Tally<&Text>, cap: usize) -> Vec<Awaited> {
        let Some((slot, level)) = self.slot(id).zip(self.topology.levels.get(depth)) else { return Vec::new() };
        let guesses = self.guesses(id);
        let is_awaited =
            |name: &&Text| siblings.get(name) < cap && !self.topology.policy.has_stopped_waiting_for(&level.kind, name);
        let names = self.counted_domain_names(slot, depth, level, guesses).into_iter().filter(is_awaited);
        let mut awaited: Vec<_> =
            names.take(MAX_AWAITED).map(|name| Awaited::Domain(level.kind.clone(), name.clone())).collect();
        if slot.usable.unnamed_domain_count(level, guesses) > 0 {
            awaited.push(Awaited::UnnamedZones);
        }
        awaited
    }

    fn counted_domain_names<'a>(
        &'a self,
        slot: &'a SlotToPlace,
        depth: usize,
        level: &Level,
        guesses: Guesses,
    ) -> Vec<&'a Text> {
        if level.kind != LevelKind::Node {
            return slot.usable.domains(depth, guesses).map(|(name, _)| name).collect();
        }
        let nodes = self.topology.nodes.iter();
        let usable =
            nodes.filter(|(node_id, _)| slot.usable.contains(*node_id) && slot.can_reach_volume_from(*node_id));
        usable.map(|(_, node)| &node.name).collect()
    }

    /// The zones and racks of the cluster in which the slot can use no node, and that its workload has not given up.
    pub fn unusable_domains(&self, id: SlotId) -> Vec<Awaited> {
        let Some(slot) = self.slot(id) else { return Vec::new() };
        let mut unusable = Vec::new();
        for (depth, level) in self.topology.levels.iter().enumerate() {
            for name in &level.domain_names {
                if slot.usable.why_counts(depth, name, Guesses::Excluded).is_none()
                    && !self.topology.policy.has_stopped_waiting_for(&level.kind, name)
                {
                    unusable.push(Awaited::Domain(level.kind.clone(), name.clone()));
                }
            }
        }
        unusable.truncate(MAX_AWAITED);
        unusable
    }

    /// Whether nothing but a guess says that the awaited domain can get a node.
    pub fn is_guessed(&self, id: SlotId, awaited: &Awaited) -> bool {
        match awaited {
            Awaited::UnnamedZones => true,
            Awaited::NodeNearVolume(_) => false,
            Awaited::Domain(kind, name) => {
                let Some((depth, slot)) = self.topology.depth_of(kind).zip(self.slot(id)) else { return false };
                slot.usable.why_counts(depth, name, Guesses::Included) == Some(&WhyDomainCounts::Guessed)
            }
        }
    }

    /// Whether what was awaited has come: a node there could take the slot that waited.
    pub fn has_come(&self, id: SlotId, awaited: &Awaited) -> bool {
        let has_member = |node: NodeId| self.slots_of(id.shard).any(|(_, slot)| slot.node == Some(node));
        let is_new_to_shard = |zone: &Text| {
            self.slots_of(id.shard).all(|(member, _)| self.occupied_domain(member, ZONE_DEPTH) != Some(zone))
        };
        self.spare_nodes(id).any(|node_id| {
            let Some(node) = self.node(node_id) else { return false };
            match awaited {
                Awaited::Domain(LevelKind::Node, name) => node.name == *name,
                Awaited::Domain(kind, name) => kind.of(node) == Some(name) && !has_member(node_id),
                Awaited::NodeNearVolume(zone) => node.zone() == Some(zone) && !has_member(node_id),
                Awaited::UnnamedZones => node.zone().is_some_and(is_new_to_shard),
            }
        })
    }

    /// The zones that count for a slot, and why. A zone that is guessed and has no name is None.
    pub fn zones(&self, id: SlotId) -> Vec<(Option<&Text>, &WhyDomainCounts)> {
        let Some((level, slot)) = self.topology.zone_level().zip(self.slot(id)) else { return Vec::new() };
        let guesses = self.guesses(id);
        let named = slot.usable.domains(ZONE_DEPTH, guesses).map(|(name, why)| (Some(name), why));
        let unnamed =
            std::iter::repeat_n((None, &WhyDomainCounts::Guessed), slot.usable.unnamed_domain_count(level, guesses));
        named.chain(unnamed).collect()
    }

    /// How many domains of a kind a shard's members are in or can choose from. Under a NodePool, nodes are unlimited.
    pub fn domain_count(&self, shard: usize, kind: &LevelKind) -> usize {
        let members_nodes = self.slots_of(shard).filter_map(|(_, slot)| self.node(slot.node?));
        let mut names: HashSet<_> = members_nodes.filter_map(|node| kind.of(node)).collect();
        let slot_kinds = self.slot_kinds(shard);
        if *kind == LevelKind::Node {
            let node_count = |usable: &UsableNodes| if usable.has_node_pool() { UNLIMITED } else { usable.count() };
            return slot_kinds.iter().map(|slots| node_count(slots.usable)).fold(names.len(), usize::max);
        }
        if let Some(depth) = self.topology.depth_of(kind) {
            for slots in slot_kinds {
                names.extend(slots.usable.domains(depth, Guesses::Excluded).map(|(name, _)| name));
            }
        }
        names.len()
    }

    /// The most members of a shard that can run: one on each usable node, and one in each domain of a `required` level.
    pub fn most_members(&self, shard: usize) -> usize {
        let levels = self.topology.levels.iter();
        let with_one_each = levels.filter(|level| level.kind == LevelKind::Node || level.mode == Mode::Required);
        with_one_each.map(|level| self.domain_count(shard, &level.kind)).min().unwrap_or(UNLIMITED)
    }

    /// The zones in which one more node would be a place for a slot.
    pub fn zones_for_new_node(&self, id: SlotId) -> Vec<&Text> {
        if let Some(volume) = self.slot(id).and_then(|slot| slot.volume.as_ref()) {
            // No new node can reach a local volume.
            if volume.pins_permanently(self.topology.node_depth()) {
                return Vec::new();
            }
            return volume.pinned_zone().into_iter().collect();
        }
        let siblings = self.siblings_by_domain(id, ZONE_DEPTH);
        let cap = self.caps(id).get(ZONE_DEPTH).copied().unwrap_or(UNLIMITED);
        self.zones(id).into_iter().filter_map(|(zone, _)| zone).filter(|zone| siblings.get(zone) < cap).collect()
    }
}
