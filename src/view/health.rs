//! What a workload loses when nodes fail.

use std::collections::BTreeSet;

use super::WorkloadView;
use crate::placement::{LevelKind, Loss, Node, SlotFailure, SlotId, Text};
use crate::workload::{Role, Stage};

#[derive(Default)]
pub struct Losses {
    /// The shards that keep no member.
    pub shards: Vec<Text>,
    /// The shards that lose their majority, each with how many voters are left of how many.
    pub majorities: Vec<(Text, usize, usize)>,
    /// How many primaries are left of how many, if that is no majority.
    pub primaries: Option<(usize, usize)>,
}

impl Losses {
    fn is_empty(&self) -> bool {
        self.shards.is_empty() && self.majorities.is_empty() && self.primaries.is_none()
    }
}

/// A domain whose failure would cost something.
pub struct Risk {
    pub kind: LevelKind,
    /// None for the nodes that have no label at this level.
    pub domain: Option<Text>,
    pub losses: Losses,
}

impl WorkloadView {
    pub fn has_vote(&self, id: SlotId) -> bool {
        self.identity.origin.preset.as_ref().is_none_or(|preset| preset.has_vote(&self.template(id).labels))
    }

    pub fn losses(&self, fails: impl Fn(&Node) -> bool) -> Losses {
        let formed: Vec<_> =
            self.membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed).collect();
        let failures = formed.iter().map(|(index, shard)| {
            // With no role to read, the member that was primary at creation is taken to be it still.
            let primary = shard.slots.iter().position(|slot| slot.role == Role::Primary).unwrap_or(0);
            let of_slot = |(id, _): (SlotId, _)| {
                let node = self.node_of(id);
                SlotFailure { fails: node.map(&fails), is_primary: id.position == primary, has_vote: self.has_vote(id) }
            };
            self.membership.slots_of(*index).map(of_slot).collect()
        });
        let name = |shard: usize| formed.get(shard).map(|(_, shard)| shard.name.clone()).unwrap_or_default();
        let mut losses = Losses::default();
        for loss in self.quorum().losses(&failures.collect::<Vec<_>>()) {
            match loss {
                Loss::Shard(shard) => losses.shards.push(name(shard)),
                Loss::Majority { shard, left, of } => losses.majorities.push((name(shard), left, of)),
                Loss::Primaries { left, of } => losses.primaries = Some((left, of)),
            }
        }
        losses
    }

    /// The single failures that cost something, and the levels that have none.
    pub fn risks(&self) -> (Vec<Risk>, Vec<LevelKind>) {
        let nodes: Vec<_> = self.membership.slots().filter_map(|(id, _)| self.node_of(id)).collect();
        let is_known = !nodes.is_empty() && self.membership.shards.iter().all(|shard| shard.stage != Stage::Undivided);
        let others = self.identity.settings.policy.levels.iter().map(|(key, _)| LevelKind::Other(key.clone()));
        let (mut risks, mut survives) = (Vec::new(), Vec::new());
        for kind in [LevelKind::Zone].into_iter().chain(others).chain([LevelKind::Node]) {
            let before = risks.len();
            for domain in nodes.iter().map(|node| kind.of(node)).collect::<BTreeSet<_>>() {
                let losses = self.losses(|node| kind.of(node) == domain);
                // A node with no label could be in any domain, so its level is never called safe.
                if !losses.is_empty() || domain.is_none() {
                    risks.push(Risk { kind: kind.clone(), domain: domain.cloned(), losses });
                }
            }
            if is_known && risks.len() == before {
                survives.push(kind);
            }
        }
        (risks, survives)
    }
}
