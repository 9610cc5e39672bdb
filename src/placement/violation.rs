//! Which shards share more than they must.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use super::caps::UNLIMITED;
use super::usable::Guesses;
use super::{Problem, ShardToPlace, SlotId};
use crate::model::{LevelKind, Text};

/// A domain that holds more of a shard's running members than its cap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub shard: usize,
    pub kind: LevelKind,
    pub domain: Text,
    pub members: usize,
    pub cap: usize,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, domain, members, cap, .. } = self;
        write!(f, "has {members} members in {kind} {domain}, where {cap} is the most")
    }
}

impl Problem {
    /// The domains that hold too many of a shard's members, or too many of those that hold data.
    pub fn violations(&self, shard: usize) -> Vec<Violation> {
        let mut found = self.violations_of_all_members(shard);
        if let Some(copies) = self.copies(SlotId { shard, position: 0 }) {
            let levels = copies.depths.iter().filter_map(|depth| self.topology.levels.get(*depth));
            let kinds: Vec<_> = levels.map(|level| &level.kind).collect();
            for crowded in copies.problem.violations_of_all_members(0) {
                let is_listed = found.iter().any(|known| known.kind == crowded.kind && known.domain == crowded.domain);
                if kinds.contains(&&crowded.kind) && !is_listed {
                    found.push(Violation { shard, ..crowded });
                }
            }
        }
        found.sort();
        found
    }

    /// Judged by the loosest cap among the members in each domain. A guessed zone makes no layout wrong.
    fn violations_of_all_members(&self, shard: usize) -> Vec<Violation> {
        let kinds = self.shards.get(shard).map(ShardToPlace::kinds).unwrap_or_default().into_iter();
        let caps_of = |position| self.caps_with(SlotId { shard, position }, Guesses::Excluded);
        let caps: Vec<_> = kinds.map(|(position, usable, _)| (usable, caps_of(position))).collect();
        let mut found = Vec::new();
        for (depth, level) in self.topology.levels.iter().enumerate() {
            let mut domains = HashMap::<&Text, (usize, Option<usize>)>::default();
            for (_, slot) in self.slots_of(shard) {
                let Some(domain) = slot.node.and_then(|node| level.name(self.node(node)?)) else { continue };
                let own = caps.iter().find(|(usable, _)| Arc::ptr_eq(usable, &slot.usable));
                // A member that has no choice of domain has no cap, and does not lift its siblings'.
                let own = own.and_then(|(_, caps)| caps.get(depth).copied()).filter(|cap| *cap != UNLIMITED);
                let (members, cap) = domains.entry(domain).or_default();
                (*members, *cap) = (*members + 1, own.max(*cap));
            }
            for (domain, (members, cap)) in domains {
                if let Some(cap) = cap.filter(|cap| members > *cap) {
                    found.push(Violation { shard, kind: level.kind.clone(), domain: domain.clone(), members, cap });
                }
            }
        }
        found
    }

    /// The members over their caps, summed over all levels.
    pub fn excess(&self, shard: usize) -> usize {
        self.violations(shard).iter().map(|violation| violation.members - violation.cap).sum()
    }
}
