//! Finds the domains that hold more of a shard's running members than they must.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{LevelKind, Text};
use crate::placement::problem::{Problem, SlotId};
use crate::placement::tally::UNLIMITED;
use crate::placement::topology::Guesses;

/// A domain that holds more of a shard's running members than its cap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub shard: usize,
    pub kind: LevelKind,
    pub domain: Text,
    pub members: usize,
    pub cap: usize,
}

/// The running members of one shard in one domain.
#[derive(Default)]
struct MembersInDomain {
    count: usize,
    /// None if none of these members has a cap.
    loosest_cap: Option<usize>,
}

impl Problem {
    /// The domains that hold too many of a shard's members, or too many of the members that hold data. Sorted.
    pub fn violations(&self, shard: usize) -> Vec<Violation> {
        let mut violations = self.violations_of_all_members(shard);
        if let Some(data_members) = self.data_members(SlotId { shard, position: 0 }) {
            let levels = data_members.depths.iter().filter_map(|depth| self.topology.levels.get(*depth));
            let kinds_with_data_cap: Vec<_> = levels.map(|level| &level.kind).collect();
            for violation in data_members.problem.violations_of_all_members(0) {
                let is_listed =
                    violations.iter().any(|listed| listed.kind == violation.kind && listed.domain == violation.domain);
                if kinds_with_data_cap.contains(&&violation.kind) && !is_listed {
                    violations.push(Violation { shard, ..violation });
                }
            }
        }
        violations.sort();
        violations
    }

    /// Each domain is judged by the loosest cap among the members in it. A guessed zone makes no layout wrong.
    fn violations_of_all_members(&self, shard: usize) -> Vec<Violation> {
        let caps_at = |position| self.caps_with(SlotId { shard, position }, Guesses::Excluded);
        let caps_by_kind: Vec<_> =
            self.slot_kinds(shard).into_iter().map(|kind| (kind.usable, caps_at(kind.first_position))).collect();
        let mut violations = Vec::new();
        for (depth, level) in self.topology.levels.iter().enumerate() {
            let mut domains = HashMap::<&Text, MembersInDomain>::default();
            for (_, slot) in self.slots_of(shard) {
                let Some(domain) = slot.node.and_then(|node| level.domain_name(self.node(node)?)) else { continue };
                let members = domains.entry(domain).or_default();
                members.count += 1;
                // A member that has no choice of domain has no cap, and must not lift its siblings' cap.
                if let Some((_, caps)) = caps_by_kind.iter().find(|(usable, _)| Arc::ptr_eq(usable, &slot.usable))
                    && let Some(&cap) = caps.get(depth)
                    && cap != UNLIMITED
                {
                    members.loosest_cap = members.loosest_cap.max(Some(cap));
                }
            }
            for (domain, MembersInDomain { count: members, loosest_cap }) in domains {
                if let Some(cap) = loosest_cap
                    && members > cap
                {
                    violations.push(Violation {
                        shard,
                        kind: level.kind.clone(),
                        domain: domain.clone(),
                        members,
                        cap,
                    });
                }
            }
        }
        violations
    }

    /// How many of a shard's members are over a cap, summed over all levels.
    pub fn excess(&self, shard: usize) -> usize {
        self.violations(shard).iter().map(|violation| violation.members - violation.cap).sum()
    }
}
