//! Which claims tie a member to its place, and the known reasons why it must keep them.
//!
//! Finding no such reason does not make a new volume safe: a sibling that is Ready may be empty or behind.

use super::WorkloadView;
use crate::placement::{NodeId, Quorum, SlotId, Survivor, Text};
use crate::workload::{MembershipSource, Role, Slot};

/// Why a member must keep its volume.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum KeepsVolume {
    #[error("it is the primary")]
    Primary,
    #[error(
        "it is the primary, and nothing promotes a replica. It would return empty, and its replicas would copy that"
    )]
    FixedPrimary,
    #[error("another member of its shard is down")]
    SiblingDown,
    #[error("no other ready member has the data on a volume, so it may hold the only copy")]
    OnlyCopy,
    #[error("the other members have no majority")]
    NoMajority,
    #[error("which pods hold the same data is not known for sure")]
    ShardUnsure,
}

impl WorkloadView {
    /// Only a replica of a whole shard, or the member that is down while the others carry on.
    pub fn may_lose_volume(&self, id: SlotId) -> Result<(), KeepsVolume> {
        let siblings = self.membership.slots_of(id.shard).filter(|(other, _)| *other != id);
        let serving: Vec<_> = siblings.filter(|(other, _)| self.is_slot_serving(*other)).collect();
        let is_primary = self.membership.slot(id).is_some_and(|slot| slot.role == Role::Primary);
        let is_serving = self.is_slot_serving(id);
        let is_deposed = !is_serving && serving.iter().any(|(_, slot)| slot.role == Role::Primary);
        let survivors: Vec<_> = (self.membership.slots_of(id.shard))
            .map(|(other, slot)| Survivor {
                is_left: other != id && self.is_slot_serving(other),
                has_vote: self.has_vote(other),
                holds_data: slot.holds_data(),
            })
            .collect();
        let holds_data = self.membership.slot(id).is_none_or(Slot::holds_data);
        let has_other_copy = serving.iter().any(|(_, slot)| slot.holds_data() && !slot.claims.is_empty());
        let refusals = [
            (KeepsVolume::FixedPrimary, self.is_fixed_primary(id)),
            (KeepsVolume::Primary, is_primary && !is_deposed),
            (KeepsVolume::SiblingDown, is_serving && self.member_down(id.shard).is_some()),
            (KeepsVolume::OnlyCopy, holds_data && !has_other_copy),
            (
                KeepsVolume::NoMajority,
                self.quorum() == Quorum::Members && self.quorum().loss(survivors.into_iter()).is_some(),
            ),
            (KeepsVolume::ShardUnsure, !self.membership.is_current() || !self.membership.are_shards_known()),
        ];
        refusals.into_iter().find(|(_, applies)| *applies).map_or(Ok(()), |(why, _)| Err(why))
    }

    /// Stricter, for advice to a person: an assumed sibling may hold other data.
    pub fn may_be_told_to_lose_volume(&self, id: SlotId) -> Result<(), KeepsVolume> {
        self.may_lose_volume(id)?;
        if self.membership.source == MembershipSource::Assumed { Err(KeepsVolume::ShardUnsure) } else { Ok(()) }
    }

    /// The claims of a slot whose volumes this node cannot reach.
    pub fn tying_claims(&self, id: SlotId, to: NodeId) -> Vec<&Text> {
        let Some((volumes, node)) = self.volumes.get(&id).zip(self.node(to)) else { return Vec::new() };
        let confined = volumes.confined_claims.iter().zip(&volumes.filters);
        confined.filter(|(_, filter)| !filter.selects(node)).map(|(claim, _)| claim).collect()
    }

    /// Whether deleting those claims would take nothing from another member.
    pub(super) fn has_tying_claims_to_itself(&self, id: SlotId, to: NodeId) -> bool {
        let tying = self.tying_claims(id, to);
        let mut others = self.membership.slots().filter(|(other, _)| *other != id);
        tying.is_empty() || !others.any(|(_, slot)| slot.claims.iter().any(|claim| tying.contains(&claim)))
    }
}
