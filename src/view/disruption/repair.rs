//! When the leader may move a member, or a primary's role, of its own accord.
//!
//! A repair is never urgent, so it gives way to everything else: a drain, a rollout, or an operator that is at work.

use super::eviction::Review;
use super::grants::GrantOutcome;
use super::{Cause, Hold, Ruling};
use crate::model::{Handover, HandoverOccasion, HandoverStage, Node, PodState, SyncState, Uid};
use crate::placement::{Quorum, SlotId};
use crate::view::{Member, WorkloadView};
use crate::workload::{Shard, ShardStage};

impl WorkloadView {
    /// Whether repair may take down a member of this shard. Which member does not matter to that.
    pub fn may_repair_shard(&self, shard: usize) -> bool {
        self.may_take_down(SlotId { shard, position: 0 }, Cause::Repair).is_allowed()
    }

    /// Whether nothing in the whole workload is changing, and its database confirms that every member is in sync.
    pub fn is_whole_and_confirmed(&self) -> bool {
        let is_confirmed = |member: &Member| !member.slot.holds_data() || self.sync_state(member) == SyncState::InSync;
        let mut shards = self.membership.shards.iter().enumerate();
        self.is_membership_current()
            && shards.all(|(index, shard)| {
                shard.stage == ShardStage::Witnesses
                    || (self.is_shard_settled(index, shard) && shard.members.iter().all(is_confirmed))
            })
            && !self.is_something_else_at_work()
    }

    /// Whether a node of any member is cordoned, or tainted for removal.
    pub fn has_leaving_node(&self) -> bool {
        self.membership.members().any(|(id, _)| self.node_of(id).is_some_and(Node::is_leaving))
    }

    pub(super) fn check_nothing_is_changing(&self, own_shard: usize) -> Result<(), Hold> {
        // Pods that have not joined a live cluster hold no data, so nothing depends on them.
        let has_joined = |shard: &Shard<Member>| !self.membership.has_live_shards || shard.stage == ShardStage::Formed;
        let mut shards = self.membership.shards.iter().enumerate().filter(|(_, shard)| has_joined(shard));
        let are_shards_settled = if self.quorum() == Quorum::Primaries {
            // A failover in one shard needs the primaries of the others.
            shards.all(|(index, shard)| self.is_shard_settled(index, shard))
        } else {
            shards.any(|(index, shard)| index == own_shard && self.is_shard_settled(index, shard))
        };
        if are_shards_settled && !self.is_something_else_at_work() { Ok(()) } else { Err(Hold::StillChanging) }
    }

    /// Every slot has its pod, no member is down, and no rollout is under way.
    fn is_shard_settled(&self, index: usize, shard: &Shard<Member>) -> bool {
        shard.stage == ShardStage::Formed
            && shard.slots().all(|slot| slot.pod.is_some())
            && self.down_member(index).is_none()
            && !self.is_shard_rolling(index)
    }

    fn is_something_else_at_work(&self) -> bool {
        let has_leaving_pod = self.membership.without_slot.iter().any(|pod| pod.state == PodState::Terminating);
        self.is_operator_at_work() || has_leaving_pod || self.has_leaving_node()
    }

    /// An operator that replaces or removes a shard can spend minutes moving its data, with every pod Ready. Meanwhile
    /// the database has another size than its custom resource states.
    pub fn is_operator_at_work(&self) -> bool {
        let shards = &self.membership.shards;
        self.operator_target().is_some_and(|target| {
            shards.len() != target.shards || shards.iter().any(|shard| shard.members.len() != target.members)
        })
    }

    /// A rollout deletes pods without asking any budget, and a shard looks whole between two of its steps.
    pub(super) fn is_shard_rolling(&self, index: usize) -> bool {
        self.membership.shards.get(index).is_some_and(|shard| {
            let mut sets = shard.slots().filter_map(|slot| slot.set.as_ref()?.set.as_ref());
            !shard.outgoing.is_empty() || sets.any(|set| set.is_rolling)
        })
    }
}

impl Review<'_> {
    /// The primary gets a grant and a handover, as in a drain, so that no eviction in its shard passes meanwhile.
    pub fn judge_failover(&self, replica: Uid) -> Ruling {
        if let Err(hold) = self.check_failover(replica) {
            return Ruling::Refuse(hold);
        }
        let now = self.inputs.now;
        let mut grants = self.grants.clone();
        grants.add_grant(self.new_grant());
        grants.set_handover(Handover {
            pod: self.held_pod(),
            occasion: HandoverOccasion::Repair,
            stage: HandoverStage::Started,
            since: now,
            asked: now,
            started: Some(now),
        });
        Ruling::AllowAfterRecording(grants)
    }

    fn check_failover(&self, replica: Uid) -> Result<(), Hold> {
        self.view.may_take_down(self.id, Cause::Repair).into_result()?;
        let (now, timings) = (self.inputs.now, self.inputs.timings);
        let is_any_pod_leaving = self.others.iter().any(|past| past.outcome == GrantOutcome::Leaving)
            || self.grants.of(self.pod.uid).is_some_and(|own| own.age(now) < timings.grant_lapse);
        let is_candidate = self.view.handover_candidates(self.id).iter().any(|pod| pod.uid == replica);
        let is_still_needed = self.view.primary_pile().is_some();
        if is_still_needed && is_candidate && !is_any_pod_leaving { Ok(()) } else { Err(Hold::StillChanging) }
    }
}
