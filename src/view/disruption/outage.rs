//! What a disruption would do to a database where no guard holds it. `drain-plan` and `plan` warn with this.

use crate::model::Text;
use crate::placement::{Quorum, SlotId, is_majority};
use crate::view::{Member, WorkloadView};
use crate::workload::ShardStage;

/// Why a database stops serving while some of its members are away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    EveryCopyAway,
    MajorityAway,
    /// Its primary is away, and nothing promotes a replica.
    FixedPrimary,
}

/// The pods that one StatefulSet's rolling update replaces.
pub struct RollingSet {
    pub pods: Vec<Text>,
    /// How many of them it takes down together.
    pub at_once: usize,
}

impl WorkloadView {
    fn outage_without(&self, shard: usize, away: &[SlotId]) -> Option<Outage> {
        let of_shard = self.membership.shards.get(shard)?;
        let remains = |id: SlotId, member: &Member| {
            !away.contains(&id) && (member.slot.pod.is_some() || member.slot.set.is_some())
        };
        if of_shard.stage != ShardStage::Formed || self.would_shard_serve(shard, remains) {
            return None;
        }
        let mut members = self.membership.members_of(shard);
        let has_copy = members.any(|(id, member)| remains(id, member) && member.slot.holds_data());
        Some(if has_copy { Outage::MajorityAway } else { Outage::EveryCopyAway })
    }

    /// What follows from taking down this one member, even with all its siblings well.
    pub fn outage_without_member(&self, id: SlotId) -> Option<Outage> {
        self.outage_without(id.shard, &[id]).or(self.is_fixed_primary(id).then_some(Outage::FixedPrimary))
    }

    /// The worst that can come of these sets rolling side by side, with the shard's name if it is about one shard.
    /// What a rollout of one member at a time would cause too is left out, since no guard could prevent it.
    pub fn outage_in_rollout(&self, sets: &[RollingSet]) -> Option<(Option<&Text>, Outage)> {
        let mut shards_rolled = 0;
        for (index, shard) in self.membership.shards.iter().enumerate() {
            let mut away = Vec::new();
            for set in sets {
                let is_rolled = |member: &Member| member.slot.name.as_ref().is_some_and(|name| set.pods.contains(name));
                let rolled = self.membership.members_of(index).filter(|(_, member)| is_rolled(member));
                away.extend(rolled.map(|(id, _)| id).take(set.at_once));
            }
            shards_rolled += usize::from(!away.is_empty());
            if away.iter().all(|id| self.outage_without(index, &[*id]).is_none())
                && let Some(outage) = self.outage_without(index, &away)
            {
                return Some((Some(&shard.name), outage));
            }
        }
        // Any member may be its shard's primary by the time that its turn comes.
        let primaries_away = shards_rolled.min(sets.iter().map(|set| set.at_once).sum());
        let shards = self.membership.shards.len();
        let loses_primaries =
            self.quorum() == Quorum::Primaries && primaries_away > 1 && !is_majority(shards - primaries_away, shards);
        loses_primaries.then_some((None, Outage::MajorityAway))
    }
}
