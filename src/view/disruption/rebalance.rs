//! When `rebalance` may move a member. The command asks before each step, and the eviction webhook again on fresh facts.
//!
//! A member that gets a new volume starts empty. So it is not enough that no sibling is known to be behind: each must be
//! confirmed to be in sync, and the member must be known not to be the primary.

use serde::{Deserialize, Serialize};

use super::{Cause, Hold, KeepsVolume};
use crate::databases::SyncCheck;
use crate::model::{Role, SyncState, WhyUnknown};
use crate::placement::SlotId;
use crate::view::members::WhyDown;
use crate::view::{DownMember, VolumeInMove, WorkloadView};

/// What `rebalance` means to do with a member. It is sent to the eviction webhook as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RebalanceTerms {
    pub volume: VolumeInMove,
    pub trust: SyncTrust,
}

/// What is enough to take a member for a copy of the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SyncTrust {
    /// Its database says that it is in sync.
    Confirmed,
    /// `--trust-ready`: it is Ready, and not known to be behind.
    Ready,
}

impl WorkloadView {
    pub(super) fn check_rebalance(
        &self,
        id: SlotId,
        RebalanceTerms { volume, trust }: RebalanceTerms,
    ) -> Result<(), Hold> {
        let is_certain = self.membership.is_certain();
        let (Some(member), Some(shard), true) = (self.member(id), self.membership.shards.get(id.shard), is_certain)
        else {
            return Err(Hold::KeepsVolume(KeepsVolume::ShardUnsure));
        };
        if self.is_fixed_primary(id) {
            return Err(Hold::KeepsVolume(KeepsVolume::FixedPrimary));
        }
        let has_other_primary = shard.serving_primary().is_some_and(|primary| Some(primary) != self.pod(id));
        if member.last_known_role() == Role::Primary && (member.is_serving() || !has_other_primary) {
            return Err(Hold::KeepsVolume(KeepsVolume::Primary));
        }

        let is_running = member.node.is_some();
        // Of two members that their volumes strand, one must be freed first.
        let is_excused = |other: SlotId| other == id || (!is_running && self.is_stranded(other));
        self.check_in_sync(id.shard, trust, is_excused)?;
        let is_known_not_primary = has_other_primary || shard.fixed_primary.is_some() || !member.slot.holds_data();
        if !is_known_not_primary && self.has_primaries() && trust == SyncTrust::Confirmed {
            return Err(Hold::RoleUnknown);
        }
        if is_running && (self.is_shard_rolling(id.shard) || self.is_operator_at_work()) {
            return Err(Hold::StillChanging);
        }
        match volume {
            VolumeInMove::Kept => Ok(()),
            VolumeInMove::Replaced => self.may_take_down(id, Cause::NewVolume).into_result(),
        }
    }

    /// Whether a shard has recovered from a move. A member that its volume strands has yet to get its own.
    pub fn check_shard_has_recovered(&self, shard: usize, trust: SyncTrust) -> Result<(), Hold> {
        self.check_in_sync(shard, trust, |id| self.is_stranded(id))
    }

    fn check_in_sync(&self, shard: usize, trust: SyncTrust, is_excused: impl Fn(SlotId) -> bool) -> Result<(), Hold> {
        let is_awaited =
            |down: &&DownMember| down.position.is_none_or(|position| !is_excused(SlotId { shard, position }));
        if let Some(down) = self.shortfall(shard).down.iter().find(is_awaited) {
            return Err(Hold::SiblingDown(down.clone()));
        }
        for (id, member) in self.membership.members_of(shard) {
            let SyncState::Unknown(why) = self.sync_state(member) else { continue };
            let is_accepted = match why {
                WhyUnknown::HoldsNoData | WhyUnknown::NotServing | WhyUnknown::NoSibling => true,
                // The servers have answered, and their answers show that they are no copies of each other.
                WhyUnknown::NoReplication => false,
                _ => trust == SyncTrust::Ready,
            };
            if !is_accepted && !is_excused(id) {
                return Err(Hold::SyncUnknown { pod: member.name_in_reports().cloned().unwrap_or_default(), why });
            }
        }
        Ok(())
    }

    /// Whether the member is Pending, and only a new volume would let it start.
    fn is_stranded(&self, id: SlotId) -> bool {
        self.member(id).is_some_and(|member| self.check_member_counts(member) == Err(WhyDown::Pending))
            && self.node_with_new_volume(id).is_some()
    }

    /// Whether one member of each shard takes the writes, as far as the preset or the engine says.
    fn has_primaries(&self) -> bool {
        let by_engine = matches!(self.identity.sync_check(), Ok(SyncCheck::Engine(engine)) if engine.has_primary());
        by_engine || self.identity.origin.preset.as_ref().is_some_and(|preset| !preset.primary.is_empty())
    }
}
