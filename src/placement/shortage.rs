//! What the cluster lacks for a slot that has no node.

use std::fmt;

use super::caps::UNLIMITED;
use super::copies::Copies;
use super::tally::Tally;
use super::usable::Guesses;
use super::{Mode, NodeId, Problem, Separation, ShardToPlace, SlotId, UsableNodes, WhyDomainCounts};
use crate::model::{Awaited, LevelKind, Text};

/// The most domains that one member is said to wait for.
const MAX_AWAITED: usize = 64;

/// Reads as the end of "shard 2 …" or "the database …".
#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    Domains {
        members: usize,
        kind: LevelKind,
        usable: usize,
    },
    /// Any one of these would do.
    Awaited(Vec<Awaited>),
    MaxPerNode {
        slots: usize,
        cap: usize,
        nodes: usize,
    },
    NearVolume,
    OwnRules,
    Paused {
        nodes: usize,
    },
    Room,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let s = |count: &usize| if *count == 1 { "" } else { "s" };
        match self {
            Self::Domains { members, kind, usable } => {
                write!(f, "has {members} member{} and {usable} usable {kind}{}", s(members), s(usable))
            }
            Self::Awaited(awaited) => write!(f, "waits for {}", Awaited::any_of(awaited)),
            Self::MaxPerNode { slots, cap, nodes } => {
                write!(f, "is part of {slots} pods, and max-per-node allows {cap} on each of {nodes} node{}", s(nodes))
            }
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
    pub fn shortage(&self, me: SlotId) -> Shortage {
        let Some((shard, slot)) = self.shards.get(me.shard).zip(self.slot(me)) else { return Shortage::Room };
        let awaited = self.awaited(me);
        if !awaited.is_empty() {
            return Shortage::Awaited(awaited);
        }
        let (members, slots, nodes) = (self.competing(me), self.slots().count(), slot.usable.count());
        for (depth, level) in self.topology.levels.iter().enumerate().rev() {
            let needed = if level.mode == Mode::Required && shard.separation == Separation::Full { members } else { 1 };
            let usable = slot.usable.width(depth, level, Guesses::Excluded);
            if usable < needed {
                return Shortage::Domains { members, kind: level.kind.clone(), usable };
            }
        }
        match self.topology.policy.max_per_node {
            Some(cap) if cap * nodes < slots => Shortage::MaxPerNode { slots, cap, nodes },
            _ if slot.volume.is_some() => Shortage::NearVolume,
            _ if slot.usable.paused() > 0 => Shortage::Paused { nodes: slot.usable.paused() },
            _ if slot.closed.is_some() || self.own_caps.iter().any(|own| own.slots.contains(&me)) => Shortage::OwnRules,
            _ => Shortage::Room,
        }
    }

    /// The open nodes with room for a slot, less those that hold a sibling where nodes are `required`.
    /// To a slot with no volume, a node at `max-per-node` is as good as full.
    pub(super) fn spare_nodes(&self, me: SlotId) -> impl Iterator<Item = NodeId> {
        let is_exclusive = self.topology.policy.node == Mode::Required;
        let mut taken: foldhash::HashSet<_> =
            self.siblings(me).filter_map(|(_, slot)| slot.fixed_node().filter(|_| is_exclusive)).collect();
        if let Some(cap) = self.topology.policy.max_per_node
            && self.slot(me).is_some_and(|slot| slot.volume.is_none())
        {
            let members: Tally<_> = self.slots().filter_map(|(_, slot)| slot.node).collect();
            taken.extend(members.iter().filter(|(_, count)| *count >= cap).map(|(node, _)| node));
        }
        let spare = self.topology.nodes.iter().filter(move |(id, node)| {
            self.slot(me).is_some_and(|slot| {
                slot.usable.is_open(*id)
                    && !taken.contains(id)
                    && slot.requests.fits_in(self.free(*id))
                    && slot.closed.as_ref().is_none_or(|closed| !closed.contains(node))
            })
        });
        spare.map(|(id, _)| id)
    }

    /// What a slot waits for because a `balanced` level keeps it out of the domains that siblings
    /// fill, or because siblings fill every node near its volume. Empty if it waits for no such reason.
    pub fn awaited(&self, me: SlotId) -> Vec<Awaited> {
        let Some(slot) = self.slot(me) else { return Vec::new() };
        let (guesses, caps) = (self.guesses(me), self.caps(me));
        let reaches = |node: &NodeId| slot.volume.as_ref().is_none_or(|volume| volume.contains(*node));
        let mut spare: Vec<_> = self.spare_nodes(me).filter(reaches).filter_map(|node| self.node(node)).collect();
        for ((depth, level), cap) in self.topology.levels.iter().enumerate().zip(caps) {
            if !level.mode.is_hard() || cap == UNLIMITED || slot.is_fixed_by_volume(depth) {
                continue;
            }
            let held = self.held_by_siblings(me, depth);
            if self.volume_leaves_no_place(me, depth, cap) {
                let zone = slot.volume.as_ref().and_then(|volume| volume.zone());
                match zone.filter(|_| self.waits_for_node_near_volume(me, depth)) {
                    Some(zone) => return vec![Awaited::NodeNearVolume(zone.clone())],
                    None => continue,
                }
            }
            spare.retain(|node| level.name(node).is_none_or(|domain| held.get(&domain) < cap));
            if level.mode == Mode::Required || !spare.is_empty() || held.iter().all(|(_, members)| members < cap) {
                continue;
            }
            let counted: Vec<&Text> = match level.kind {
                LevelKind::Node => {
                    let usable = self.topology.nodes.iter().filter(|(id, _)| slot.usable.contains(*id) && reaches(id));
                    usable.map(|(_, node)| &node.name).collect()
                }
                _ => slot.usable.domains(depth, guesses).map(|(name, _)| name).collect(),
            };
            let is_awaited =
                |name: &&Text| held.get(name) < cap && !self.topology.policy.has_given_up(&level.kind, name);
            let named = counted.into_iter().filter(is_awaited).take(MAX_AWAITED);
            let mut awaited: Vec<_> = named.map(|name| Awaited::Domain(level.kind.clone(), name.clone())).collect();
            if slot.usable.unnamed_domains(level, guesses) > 0 {
                awaited.push(Awaited::UnnamedZones);
            }
            if !awaited.is_empty() {
                return awaited;
            }
        }
        self.copies(me).map(|copies| copies.problem.awaited(Copies::slot(me))).unwrap_or_default()
    }

    /// Whether nothing but a guess says that the domain can get a node.
    pub fn is_guessed(&self, me: SlotId, awaited: &Awaited) -> bool {
        match awaited {
            Awaited::UnnamedZones => true,
            Awaited::NodeNearVolume(_) => false,
            Awaited::Domain(kind, name) => {
                let depth = self.topology.levels.iter().position(|level| level.kind == *kind);
                let basis = depth
                    .zip(self.slot(me))
                    .and_then(|(depth, slot)| slot.usable.basis(depth, name, Guesses::Included));
                basis == Some(&WhyDomainCounts::Guessed)
            }
        }
    }

    /// Whether what was awaited has come: a node there could take the slot that waited.
    pub fn has_come(&self, me: SlotId, awaited: &Awaited) -> bool {
        let shard = me.shard;
        let is_taken = |node: NodeId| self.slots_of(shard).any(|(_, slot)| slot.node == Some(node));
        let is_in_new_zone = |zone: &Text| self.slots_of(shard).all(|(id, _)| self.held(id, 0) != Some(zone));
        let is_there = |id: NodeId| {
            self.node(id).is_some_and(|node| match awaited {
                Awaited::Domain(LevelKind::Node, name) => node.name == *name,
                Awaited::Domain(kind, name) => kind.of(node) == Some(name) && !is_taken(id),
                Awaited::NodeNearVolume(zone) => node.zone() == Some(zone) && !is_taken(id),
                Awaited::UnnamedZones => node.zone().is_some_and(is_in_new_zone),
            })
        };
        self.spare_nodes(me).any(is_there)
    }

    /// The zones that count for a slot, and why. A zone that is guessed and has no name is None.
    pub fn zones(&self, me: SlotId) -> Vec<(Option<&Text>, &WhyDomainCounts)> {
        let Some((level, slot)) = self.topology.zone_level().zip(self.slot(me)) else { return Vec::new() };
        let guesses = self.guesses(me);
        let named = slot.usable.domains(0, guesses).map(|(name, basis)| (Some(name), basis));
        named
            .chain(std::iter::repeat_n((None, &WhyDomainCounts::Guessed), slot.usable.unnamed_domains(level, guesses)))
            .collect()
    }

    /// How many domains of a kind a shard's members have to choose from.
    pub fn domain_count(&self, shard: usize, kind: &LevelKind) -> usize {
        let bound = self.slots_of(shard).filter_map(|(_, slot)| kind.of(self.node(slot.node?)?));
        let mut names: foldhash::HashSet<_> = bound.collect();
        let kinds = self.shards.get(shard).map(ShardToPlace::kinds).unwrap_or_default();
        if *kind == LevelKind::Node {
            let nodes = |usable: &UsableNodes| if usable.has_node_pool() { UNLIMITED } else { usable.count() };
            return kinds.iter().map(|(_, usable, _)| nodes(usable)).fold(names.len(), usize::max);
        }
        if let Some(depth) = self.topology.levels.iter().position(|level| level.kind == *kind) {
            let domains = kinds.iter().flat_map(|(_, usable, _)| usable.domains(depth, Guesses::Excluded));
            names.extend(domains.map(|(name, _)| name));
        }
        names.len()
    }

    /// The zones in which one more node would be a place for a slot.
    pub fn zones_for_new_node(&self, me: SlotId) -> Vec<&Text> {
        if let Some(volume) = self.slot(me).and_then(|slot| slot.volume.as_ref()) {
            return volume.zone().filter(|_| !volume.fixes(self.topology.levels.len() - 1)).into_iter().collect();
        }
        let (held, cap) = (self.held_by_siblings(me, 0), self.caps(me).first().copied().unwrap_or(UNLIMITED));
        self.zones(me).into_iter().filter_map(|(zone, _)| zone).filter(|zone| held.get(zone) < cap).collect()
    }

    /// Whether every place that a member's volume allows is filled by siblings or promised to them.
    pub(super) fn volume_leaves_no_place(&self, me: SlotId, depth: usize, cap: usize) -> bool {
        let Some((slot, level)) = self.slot(me).zip(self.topology.levels.get(depth)) else { return false };
        let Some(volume) = &slot.volume else { return false };
        let held = self.held_by_siblings(me, depth);
        if let Some(domain) = volume.pin(depth) {
            return held.get(&domain) >= cap;
        }
        let absent =
            self.siblings(me).filter(|(_, slot)| slot.node.is_none()).filter_map(|(_, slot)| slot.volume.as_ref());
        let rivals = absent.filter(|other| other.pin(depth).is_none() && other.nodes == volume.nodes).count();
        let usable =
            volume.nodes.iter().filter(|node| slot.usable.contains(**node)).filter_map(|node| self.node(*node));
        let usable = usable.filter(|node| !self.topology.policy.has_given_up(&LevelKind::Node, &node.name));
        let (mut seen, mut places) = (foldhash::HashSet::default(), 0_usize);
        for domain in usable.map(|node| level.name(node)) {
            if seen.insert(domain) {
                places = places.saturating_add(domain.map_or(UNLIMITED, |name| cap.saturating_sub(held.get(&name))));
            }
            if places > rivals {
                return false;
            }
        }
        !seen.is_empty()
    }

    /// For a zonal volume whose zone has too few nodes. If the siblings there were placed apart, or a
    /// NodePool can add a node, the missing node is waited for before the member shares one.
    pub(super) fn waits_for_node_near_volume(&self, me: SlotId, depth: usize) -> bool {
        let Some((slot, volume)) = self.slot(me).and_then(|slot| Some((slot, slot.volume.as_ref()?))) else {
            return false;
        };
        let Some(zone) = volume.zone() else { return false };
        let mut near =
            self.siblings(me).filter(|(_, other)| other.node.is_some_and(|node| volume.contains(node))).peekable();
        let were_apart = near.peek().is_some() && near.all(|(_, other)| other.has_node_rule);
        let mut nodes = volume.nodes.iter().filter_map(|node| self.node(*node));
        depth + 1 == self.topology.levels.len()
            && !nodes.any(|node| self.topology.policy.has_given_up(&LevelKind::Node, &node.name))
            && !slot.is_volume_provisional
            && !volume.fixes(depth)
            && (were_apart || slot.usable.has_node_pool())
            && !self.topology.policy.ended_waits.contains(&Awaited::NodeNearVolume(zone.clone()))
    }
}
