//! What a workload loses when nodes fail.

use std::collections::BTreeSet;

use serde::Serialize;

use super::WorkloadView;
use crate::placement::{LevelKind, Loss, Mode, Node, Quorum, SlotFailure, SlotId, Text};
use crate::workload::{MembershipSource, Role, Stage};

/// From best to worst, counting ready members on live nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Health {
    Safe,
    #[default]
    Unknown,
    AtRisk,
    Down,
}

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

    pub fn is_slot_serving(&self, id: SlotId) -> bool {
        self.serving_pod(id).is_some_and(|pod| self.is_serving(pod))
    }

    pub fn health(&self) -> Health {
        let policy = &self.identity.settings.policy;
        let is_heeded = |kind: &LevelKind| match kind {
            LevelKind::Zone => policy.zone != Mode::Off,
            LevelKind::Other(key) => !policy.levels.contains(&(key.clone(), Mode::Off)),
            LevelKind::Node => true,
        };
        let risks: Vec<_> = self.risks().0.into_iter().filter(|risk| is_heeded(&risk.kind)).collect();
        if self.is_down() {
            Health::Down
        } else if risks.iter().any(|risk| risk.domain.is_some()) {
            Health::AtRisk
        } else if risks.is_empty()
            && self.membership.are_shards_known()
            && !self.membership.shards.is_empty()
            && !matches!(self.membership.source, MembershipSource::Outdated(_))
        {
            Health::Safe
        } else {
            Health::Unknown
        }
    }

    /// Whether a shard has no member that serves, or a needed majority is gone.
    fn is_down(&self) -> bool {
        let formed = self.membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed);
        let (mut shards, mut without_primary) = (0, 0);
        for (index, shard) in formed {
            let slots = || self.membership.slots_of(index);
            let voters: Vec<_> =
                slots().filter(|(id, _)| self.has_vote(*id)).map(|(id, _)| self.is_slot_serving(id)).collect();
            let has_majority = voters.iter().filter(|serves| **serves).count() * 2 > voters.len();
            if !shard.pods().any(|pod| self.is_serving(pod)) || (self.quorum() == Quorum::Members && !has_majority) {
                return true;
            }
            let primaries: Vec<_> = slots().filter(|(_, slot)| slot.role == Role::Primary).collect();
            shards += 1;
            without_primary +=
                usize::from(!primaries.is_empty() && !primaries.iter().any(|(id, _)| self.is_slot_serving(*id)));
        }
        self.quorum() == Quorum::Primaries && without_primary > 0 && without_primary * 2 >= shards
    }

    pub fn losses(&self, fails: impl Fn(&Node) -> bool) -> Losses {
        let formed: Vec<_> =
            self.membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed).collect();
        let failures = formed.iter().map(|(index, shard)| {
            // With no role to read, the member that was primary at creation is taken to be it still.
            let primary = shard.slots.iter().position(|slot| slot.role == Role::Primary).unwrap_or(0);
            let of_slot = |(id, _): (SlotId, _)| {
                let node = self.node_of(id).filter(|_| self.is_slot_serving(id));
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
        let is_known = !nodes.is_empty() && self.membership.are_shards_known();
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
