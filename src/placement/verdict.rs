//! Judges a layout: which shards share more than they must, and what is lacking for one that waits.

use std::fmt;

use super::tally::Tally;
use super::{Mode, Problem, SlotId, Text, Tier};

/// A domain that holds more of a shard's running members than its cap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub shard: usize,
    pub tier: Tier,
    pub domain: Text,
    pub members: usize,
    pub cap: usize,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tier, domain, members, cap, .. } = self;
        write!(f, "has {members} members in {tier} {domain}, where {cap} is the most")
    }
}

/// Why a slot has no node. Reads as the end of "shard 0 …".
#[derive(Clone, Debug, PartialEq)]
pub enum Lack {
    Domains { members: usize, tier: Tier, usable: usize },
    DeclaredZone,
    MaxPerNode { slots: usize, cap: usize, nodes: usize },
    NearVolume,
    Paused { nodes: usize },
    Room,
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let s = |count: &usize| if *count == 1 { "" } else { "s" };
        match self {
            Self::Domains { members, tier, usable } => {
                write!(f, "has {members} member{} and {usable} usable {tier}{}", s(members), s(usable))
            }
            Self::DeclaredZone => f.write_str("waits for a declared zone that has no usable node yet"),
            Self::MaxPerNode { slots, cap, nodes } => {
                write!(f, "is part of {slots} pods, and max-per-node allows {cap} on each of {nodes} node{}", s(nodes))
            }
            Self::NearVolume => f.write_str("has no free node where this member's volume is"),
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
    pub fn violations(&self, shard: usize) -> Vec<Violation> {
        let mut found = Vec::new();
        for (level, cap) in self.topology.levels.iter().zip(self.caps(shard)) {
            let domains: Tally<_> =
                self.slots_of(shard).filter_map(|(_, slot)| level.name(self.node(slot.node?)?)).collect();
            found.extend(domains.iter().filter(|(_, members)| *members > cap).map(|(domain, members)| Violation {
                shard,
                tier: level.tier.clone(),
                domain: (*domain).clone(),
                members,
                cap,
            }));
        }
        found.sort();
        found
    }

    /// The members over their caps, summed over all levels.
    pub fn excess(&self, shard: usize) -> usize {
        self.violations(shard).iter().map(|violation| violation.members - violation.cap).sum()
    }

    pub fn lack(&self, me: SlotId) -> Lack {
        let topology = &self.topology;
        let (members, slots, nodes) = (self.slots_of(me.shard).count(), self.slots().count(), topology.usable_nodes());
        let is_divided = self.shards.get(me.shard).is_some_and(|shard| !shard.is_undivided);
        let short = topology.levels.iter().rev().find(|level| {
            let needed = if level.mode == Mode::Required && is_divided { members } else { 1 };
            topology.width(level) < needed
        });
        let open = topology.last_resort.as_ref().unwrap_or(&topology.ring).len();
        match (short, topology.policy.max_per_node) {
            _ if topology.awaited_zones > 0 => Lack::DeclaredZone,
            (Some(level), _) => Lack::Domains { members, tier: level.tier.clone(), usable: topology.width(level) },
            (_, Some(cap)) if cap * nodes < slots => Lack::MaxPerNode { slots, cap, nodes },
            _ if self.slot(me).is_some_and(|slot| slot.volume.is_some()) => Lack::NearVolume,
            _ if open < nodes => Lack::Paused { nodes: nodes - open },
            _ => Lack::Room,
        }
    }

    /// Why a running member would stay Pending if it were recreated with our rules, if it would.
    pub fn would_not_return(&self, me: SlotId) -> Option<Lack> {
        let node = self.node(self.slot(me)?.node?)?;
        let mut recreated = self.clone();
        recreated.rebind(me, None);
        let levels = self.topology.levels.iter().zip(self.caps(me.shard)).enumerate();
        let mut blocking = levels.filter(|(depth, (level, cap))| {
            level.mode.is_hard()
                && level.name(node).is_some_and(|domain| self.held_by_siblings(me, *depth).get(&domain) >= *cap)
                && !recreated.volume_breaks(me, *depth, *cap)
        });
        (blocking.next().is_some() && recreated.plan().node(me).is_none()).then(|| recreated.lack(me))
    }
}
