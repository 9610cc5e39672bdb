//! The most members of one shard that a domain may hold, at each level.

use std::sync::Arc;

use super::level::Level;
use super::tally::Tally;
use super::usable::{Guesses, NodeGroup};
use super::{Mode, Problem, Separation, ShardToPlace, SlotId, UsableNodes, WhyDomainCounts};
use crate::model::{LevelKind, Node, Text};

pub const UNLIMITED: usize = usize::MAX;

impl Problem {
    /// The caps that a slot's rules enforce, one for each level.
    pub(super) fn caps(&self, id: SlotId) -> Vec<usize> {
        self.caps_with(id, self.guesses(id))
    }

    pub fn cap_at(&self, id: SlotId, kind: &LevelKind) -> usize {
        let mut caps = self.topology.levels.iter().zip(self.caps_with(id, Guesses::Excluded));
        caps.find(|(level, _)| level.kind == *kind).map_or(UNLIMITED, |(_, cap)| cap)
    }

    /// The siblings' nodes whose domain is full under a hard rule of this slot, each with its level.
    pub fn full_domains(&self, id: SlotId) -> Vec<(&Text, Mode, &Node)> {
        let siblings = self.slots_of(id.shard).filter(|(other, _)| *other != id);
        let nodes: Vec<_> = siblings.filter_map(|(_, slot)| self.node(slot.node?)).collect();
        let mut full = Vec::new();
        for (level, cap) in self.topology.levels.iter().zip(self.caps(id)).filter(|(level, _)| level.mode.is_hard()) {
            let members: Tally<_> = nodes.iter().filter_map(|node| level.name(node)).collect();
            let is_full = |node: &&&Node| level.name(node).is_some_and(|domain| members.get(&domain) >= cap);
            full.extend(nodes.iter().filter(is_full).map(|node| (&level.key, level.mode, *node)));
        }
        full
    }

    pub(super) fn caps_with(&self, id: SlotId, guesses: Guesses) -> Vec<usize> {
        let levels = &self.topology.levels;
        let Some((shard, slot)) = self.shards.get(id.shard).zip(self.slot(id)) else { return Vec::new() };
        if shard.separation == Separation::Undivided {
            return vec![UNLIMITED; levels.len()];
        }
        // A member in a domain that does not count takes no share of those that do.
        let is_elsewhere = |other: SlotId| {
            levels.iter().enumerate().any(|(depth, level)| match self.held(other, depth) {
                None => false,
                Some(node) if level.kind == LevelKind::Node => self.topology.policy.has_given_up(&level.kind, node),
                Some(domain) => slot.usable.basis(depth, domain, guesses).is_none(),
            })
        };
        let alike = self.slots_of(id.shard).filter(|(_, other)| Arc::ptr_eq(&other.usable, &slot.usable));
        let (alike, elsewhere) =
            alike.fold((0, 0), |(all, away), (other, _)| (all + 1, away + usize::from(is_elsewhere(other))));
        let node_cap = if shard.separation == Separation::Replacing { 2 } else { 1 };
        let mut caps = slot.usable.caps(levels, (self.competing(id) - elsewhere).max(1), node_cap, guesses);
        if shard.is_mixed {
            let alone = slot.usable.caps(levels, (alike - elsewhere).max(1), node_cap, guesses);
            for (depth, ((level, cap), alone)) in levels.iter().zip(&mut caps).zip(alone).enumerate() {
                if *cap != UNLIMITED && level.mode != Mode::Required && level.kind != LevelKind::Node {
                    *cap = alone.max(self.fullest_when_even(id, depth, guesses));
                }
            }
        }
        caps
    }

    /// For a shard whose slots differ: fills the emptiest domain each time, the slots with the least
    /// choice first, and returns the fullest domain that slots like this one were put in.
    ///
    /// Four data members that can use zones a and b, and an arbiter pinned to w, give 2. With the
    /// arbiter pinned to a, they give 3.
    fn fullest_when_even(&self, id: SlotId, depth: usize, guesses: Guesses) -> usize {
        let Some((level, own)) = self.topology.levels.get(depth).zip(self.slot(id)) else { return UNLIMITED };
        let needs_own_node = self.topology.policy.node == Mode::Required;
        let mut kinds = self.shards.get(id.shard).map(ShardToPlace::kinds).unwrap_or_default();
        let guesses_of = |position: usize| match guesses {
            Guesses::Included => self.guesses(SlotId { position, ..id }),
            Guesses::Excluded => Guesses::Excluded,
        };
        kinds.sort_by_key(|(position, usable, _)| (usable.width(depth, level, guesses_of(*position)), usable.count()));
        let (mut members, mut own_domains) = (Tally::<&Text>::default(), Vec::new());
        for (position, usable, count) in kinds {
            let room = |(name, basis): (&Text, &WhyDomainCounts)| match basis {
                WhyDomainCounts::UsableNode if needs_own_node => {
                    let domain = level.find(&self.topology.nodes, name);
                    usable
                        .groups
                        .iter()
                        .filter(|group| group.path.get(depth) == Some(&domain))
                        .map(|group| group.nodes)
                        .sum()
                }
                _ => UNLIMITED,
            };
            let domains: Vec<_> =
                usable.domains(depth, guesses_of(position)).map(|found| (found.0, room(found))).collect();
            for _ in 0..count {
                let emptiest =
                    domains.iter().min_by_key(|(name, room)| (members.get(name) >= *room, members.get(name)));
                let Some((name, _)) = emptiest else { break };
                members.add(name);
                if Arc::ptr_eq(usable, &own.usable) {
                    own_domains.push(*name);
                }
            }
        }
        own_domains.iter().map(|name| members.get(name)).max().unwrap_or(1)
    }
}

impl UsableNodes {
    /// One cap for each level. Free room plays no part: a full zone is waited for, or scaled up.
    ///
    /// A cap is the smallest under which the members fit, given the caps above it and the `required`
    /// levels below it. Seven members over zones of 1, 4 and 4 nodes get a zone cap of 3.
    pub(super) fn caps(&self, levels: &[Level], members: usize, node_cap: usize, guesses: Guesses) -> Vec<usize> {
        let required = |level: &Level| if level.kind == LevelKind::Node { node_cap } else { 1 };
        let mut caps: Vec<_> =
            levels.iter().map(|level| if level.mode == Mode::Required { required(level) } else { UNLIMITED }).collect();
        for (depth, level) in levels.iter().enumerate() {
            let width = self.width(depth, level, guesses);
            // With one domain there is nothing to balance, and a stale size would strand members.
            if matches!(level.mode, Mode::Required | Mode::Off) || width < 2 {
                continue;
            }
            // A zone that will get nodes holds a full cap, however few it has now.
            let with_nodes_only =
                self.domains(depth, guesses).filter(|(_, basis)| **basis == WhyDomainCounts::UsableNode);
            let growing = if level.kind == LevelKind::Zone { width - with_nodes_only.count() } else { 0 };
            let fits = |cap: usize, with_unlabelled: bool| {
                let trial = caps.iter().zip(levels).enumerate().map(|(at, (known, other))| match at == depth {
                    true => cap,
                    false if level.mode.is_hard() && !other.mode.is_hard() => UNLIMITED,
                    false => *known,
                });
                let growing = if cap == UNLIMITED { 0 } else { growing };
                let groups = self.groups.iter().filter(|group| growing == 0 || !group.can_grow);
                let groups: Vec<_> = groups.filter(|group| with_unlabelled || !group.path.contains(&None)).collect();
                capacity(&groups, &trial.collect::<Vec<_>>()).saturating_add(growing * cap) >= members
            };
            let cap = match [false, true].into_iter().find(|with_unlabelled| fits(UNLIMITED, *with_unlabelled)) {
                Some(with_unlabelled) => smallest(members, |cap| fits(cap, with_unlabelled)),
                None => members.div_ceil(width).max(1),
            };
            if let Some(entry) = caps.get_mut(depth) {
                *entry = cap;
            }
        }
        caps
    }
}

/// How many members fit under these caps. Exact where levels nest, and an upper bound otherwise.
fn capacity(groups: &[&NodeGroup], caps: &[usize]) -> usize {
    // Rack names may repeat across zones, and the scheduler then sees one rack.
    let by_names = caps.iter().enumerate().skip(1).take(caps.len().saturating_sub(2)).map(|(depth, cap)| {
        let domains: Tally<_> = groups.iter().map(|group| group.path.get(depth).copied().flatten()).collect();
        if domains.get(&None) > 0 { UNLIMITED } else { domains.iter().count().saturating_mul(*cap) }
    });
    by_names.fold(nested_capacity(groups, caps, 0), usize::min)
}

fn nested_capacity(groups: &[&NodeGroup], caps: &[usize], depth: usize) -> usize {
    let cap = caps.get(depth).copied().unwrap_or(UNLIMITED);
    if depth + 1 >= caps.len() {
        return groups.iter().map(|group| group.nodes).sum::<usize>().saturating_mul(cap);
    }
    let domains = groups.chunk_by(|a, b| a.path.get(depth) == b.path.get(depth)).map(|inside| {
        let is_labelled = inside.first().is_some_and(|group| group.path.get(depth) != Some(&None));
        nested_capacity(inside, caps, depth + 1).min(if is_labelled { cap } else { UNLIMITED })
    });
    domains.fold(0, usize::saturating_add)
}

/// The least value from 1 to `most` that passes, for a test that stays true once it is.
fn smallest(most: usize, passes: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most);
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}
