//! Gives a slot its caps: for each level, the most members of its shard that one domain may hold.
//!
//! Five members that can all use three zones get a zone cap of 2 and a node cap of 1. `capacity` does that sum. This
//! file decides which members to count, and what to do where the members of a shard can use different nodes.

use std::sync::Arc;

use super::capacity::smallest_caps;
use crate::model::{LevelKind, Node, Text};
use crate::placement::problem::{Problem, Separation, SlotId};
use crate::placement::tally::{Tally, UNLIMITED};
use crate::placement::topology::{Guesses, Level, Mode, UsableNodes, WhyDomainCounts};

/// A domain that counts for some slots, and how many of those slots it has nodes for.
struct DomainRoom<'a> {
    name: &'a Text,
    places: usize,
}

impl Problem {
    /// The caps that a slot's rules enforce, by depth.
    pub(in crate::placement) fn caps(&self, id: SlotId) -> Vec<usize> {
        self.caps_with(id, self.guesses(id))
    }

    /// The slot's cap at one level, with no zone guessed.
    pub fn cap_at(&self, id: SlotId, kind: &LevelKind) -> usize {
        let mut caps = self.topology.levels.iter().zip(self.caps_with(id, Guesses::Excluded));
        caps.find(|(level, _)| level.kind == *kind).map_or(UNLIMITED, |(_, cap)| cap)
    }

    /// The siblings' nodes whose domain is full under a hard rule of this slot, each after its level's key and mode.
    pub fn full_domains(&self, id: SlotId) -> Vec<(&Text, Mode, &Node)> {
        let siblings_nodes: Vec<_> = self.siblings(id).filter_map(|(_, sibling)| self.node(sibling.node?)).collect();
        let mut full = Vec::new();
        for (level, cap) in self.topology.levels.iter().zip(self.caps(id)).filter(|(level, _)| level.mode.is_hard()) {
            let siblings_by_domain: Tally<_> =
                siblings_nodes.iter().filter_map(|node| level.domain_name(node)).collect();
            for node in &siblings_nodes {
                if level.domain_name(node).is_some_and(|domain| siblings_by_domain.get(&domain) >= cap) {
                    full.push((&level.key, level.mode, *node));
                }
            }
        }
        full
    }

    pub(super) fn caps_with(&self, id: SlotId, guesses: Guesses) -> Vec<usize> {
        let levels = &self.topology.levels;
        let Some((shard, slot)) = self.shards.get(id.shard).zip(self.slot(id)) else { return Vec::new() };
        if shard.separation == Separation::Undivided {
            return vec![UNLIMITED; levels.len()];
        }

        // A member in a domain that does not count takes no share of the domains that do count.
        let mut alike_slots = 0;
        let mut alike_slots_elsewhere = 0;
        for (other_id, other) in self.slots_of(id.shard) {
            if Arc::ptr_eq(&other.usable, &slot.usable) {
                alike_slots += 1;
                if self.is_in_uncounted_domain(other_id, &slot.usable, guesses) {
                    alike_slots_elsewhere += 1;
                }
            }
        }
        let required_node_cap = if shard.separation == Separation::Replacing { 2 } else { 1 };
        let caps_for = |slots: usize| {
            smallest_caps(&slot.usable, levels, (slots - alike_slots_elsewhere).max(1), required_node_cap, guesses)
        };
        let mut caps = caps_for(self.competing_slots(id));
        if !shard.is_mixed {
            return caps;
        }

        // The slots differ. Above the node, a cap must leave room for the slots that are like this slot, and for the
        // others that an even layout puts in the same domains.
        let caps_for_alike = caps_for(alike_slots);
        for (depth, ((level, cap), cap_for_alike)) in levels.iter().zip(&mut caps).zip(caps_for_alike).enumerate() {
            if *cap != UNLIMITED && level.mode != Mode::Required && level.kind != LevelKind::Node {
                *cap = cap_for_alike.max(self.fullest_in_even_layout(id, depth, guesses));
            }
        }
        caps
    }

    /// Whether the slot occupies, at some level, a domain that does not count for pods with these usable nodes.
    fn is_in_uncounted_domain(&self, id: SlotId, usable: &UsableNodes, guesses: Guesses) -> bool {
        self.topology.levels.iter().enumerate().any(|(depth, level)| match self.occupied_domain(id, depth) {
            None => false,
            Some(node) if level.kind == LevelKind::Node => {
                self.topology.policy.has_stopped_waiting_for(&level.kind, node)
            }
            Some(domain) => usable.why_counts(depth, domain, guesses).is_none(),
        })
    }

    /// For a shard whose slots differ. Lays the shard out by putting each slot in its emptiest domain, the slots with
    /// the least choice first. Returns the members in the fullest domain that got a slot like this slot.
    ///
    /// Four data members that can use zones a and b, and an arbiter pinned to zone w, give 2. With the arbiter pinned
    /// to zone a, they give 3.
    fn fullest_in_even_layout(&self, id: SlotId, depth: usize, guesses: Guesses) -> usize {
        let Some((level, slot)) = self.topology.levels.get(depth).zip(self.slot(id)) else { return UNLIMITED };
        let guesses_for = |position: usize| match guesses {
            Guesses::Included => self.guesses(SlotId { position, ..id }),
            Guesses::Excluded => Guesses::Excluded,
        };
        let mut kinds = self.slot_kinds(id.shard);
        kinds.sort_by_key(|kind| {
            (kind.usable.domain_count(depth, level, guesses_for(kind.first_position)), kind.usable.count())
        });

        let mut members = Tally::<&Text>::default();
        let mut domains_of_alike_slots = Vec::new();
        for kind in kinds {
            let domains = self.room_by_domain(kind.usable, depth, level, guesses_for(kind.first_position));
            for _ in 0..kind.slot_count {
                let emptiest = domains.iter().min_by_key(|domain| {
                    let count = members.get(&domain.name);
                    let is_full = count >= domain.places;
                    (is_full, count)
                });
                let Some(emptiest) = emptiest else { break };
                members.add(emptiest.name);
                if Arc::ptr_eq(kind.usable, &slot.usable) {
                    domains_of_alike_slots.push(emptiest.name);
                }
            }
        }
        domains_of_alike_slots.iter().map(|name| members.get(name)).max().unwrap_or(1)
    }

    /// A domain's room is limited only where each member needs a node of its own, and no more nodes are expected.
    fn room_by_domain<'a>(
        &self,
        usable: &'a UsableNodes,
        depth: usize,
        level: &Level,
        guesses: Guesses,
    ) -> Vec<DomainRoom<'a>> {
        let needs_node_each = self.topology.policy.node == Mode::Required;
        let mut domains = Vec::new();
        for (name, why) in usable.domains(depth, guesses) {
            let places = if needs_node_each && *why == WhyDomainCounts::UsableNode {
                let domain = level.find_domain(&self.topology.nodes, name);
                usable.groups_in(depth, domain).map(|group| group.node_count).sum()
            } else {
                UNLIMITED
            };
            domains.push(DomainRoom { name, places });
        }
        domains
    }
}
