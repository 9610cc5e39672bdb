//! Holds a primary until a sibling has taken its role by a planned switchover, which loses no write.
//!
//! A drain asks for orders-0, the primary. The review refuses, takes the shard's grant, and records that a handover is
//! wanted. The leader has the database switch over to orders-1. When the drain asks again, orders-0 is a replica.

use std::sync::Arc;

use super::Hold;
use super::eviction::Review;
use super::ruling::HandoverWait;
use crate::databases::{Engine, SwitchoverEngine, SyncCheck};
use crate::model::{Grants, Handover, HandoverOccasion, HandoverStage, Node, Pod, REWRITE_INTERVAL, Role};
use crate::placement::{Quorum, SlotId};
use crate::view::WorkloadView;
use crate::workload::{OperatorSwitchover, Switch};

/// What the circumstances of one review say about a handover.
#[derive(Clone, Copy, PartialEq)]
pub enum HandoverPolicy {
    /// As for a dry run, which must change nothing.
    Never,
    /// Nothing but the review says that the pod must go, and anyone can send a review.
    NodeStays,
    /// The pod's node is leaving, or its set is rolling.
    Allowed,
}

/// Who moves the primary's role when its node is drained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhoHandsOver {
    Shardspread,
    /// The operator gets the first try.
    OperatorOrShardspread,
    Operator,
}

impl WorkloadView {
    /// None for a database that we cannot ask for a switchover.
    pub fn switchover_engine(&self) -> Option<SwitchoverEngine> {
        match self.identity.sync_check().ok()? {
            SyncCheck::Engine(Engine::Patroni) => Some(SwitchoverEngine::Patroni),
            SyncCheck::Engine(Engine::Redis) if self.quorum() == Quorum::Primaries => {
                Some(SwitchoverEngine::RedisCluster)
            }
            _ => None,
        }
    }

    /// By the settings and the preset. Whether the database answers is not considered.
    pub fn who_hands_over(&self) -> Option<WhoHandsOver> {
        let origin = &self.identity.origin;
        let may_we = self.identity.settings.handover == Switch::On && self.switchover_engine().is_some();
        match origin.preset.as_ref().and_then(|preset| preset.operator_switches_over) {
            Some(OperatorSwitchover::Always) => Some(WhoHandsOver::Operator),
            // Without its custom resource, the same labels may be on a StatefulSet that no operator runs.
            Some(OperatorSwitchover::OnCordon) if origin.resource.is_some() => {
                Some(if may_we { WhoHandsOver::OperatorOrShardspread } else { WhoHandsOver::Operator })
            }
            Some(OperatorSwitchover::OnCordon) | None => may_we.then_some(WhoHandsOver::Shardspread),
        }
    }

    pub fn may_we_hand_over(&self) -> bool {
        matches!(self.who_hands_over(), Some(WhoHandsOver::Shardspread | WhoHandsOver::OperatorOrShardspread))
    }

    /// The pods that could take this member's role, with the best first. Empty unless the member says that it is the
    /// primary, and we may hand its role over.
    pub fn handover_candidates(&self, id: SlotId) -> Vec<&Arc<Pod>> {
        if !self.may_we_hand_over() || self.role_if_in_sync(id) != Some(Role::Primary) {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for (other, member) in self.membership.members_of(id.shard) {
            if self.role_if_in_sync(other) == Some(Role::Replica)
                && self.check_member_counts(member).is_ok()
                && let Some(pod) = &member.slot.pod
            {
                // A candidate that must go soon itself would need a second switchover.
                let is_node_leaving = self.node_of(other).is_none_or(Node::is_leaving);
                candidates.push(((is_node_leaving, member.awaits_rollout()), pod));
            }
        }
        candidates.sort_by_key(|(drawbacks, _)| *drawbacks);
        candidates.into_iter().map(|(_, pod)| pod).collect()
    }
}

impl Review<'_> {
    /// The pod's stored entry, unless that is from a repair, or an earlier drain or rollout. Each has a try of its own.
    fn current_handover(&self) -> Option<&Handover> {
        let entry = self.grants.handover_of(self.pod.uid).filter(|entry| entry.occasion != HandoverOccasion::Repair)?;
        let timings = self.inputs.timings;
        let silence = entry.asked.apart_from(self.inputs.now);
        let is_of_other_kind = (entry.occasion == HandoverOccasion::Rollout) != self.is_rollout();
        let has_ended = match entry.stage {
            HandoverStage::Wanted => silence >= timings.handover_limit,
            HandoverStage::Done if is_of_other_kind => !self.has_time_left(entry),
            // A held rollout asks least often of all.
            _ => silence >= timings.handover_limit + timings.held_rollout_renewal,
        };
        (!has_ended).then_some(entry)
    }

    /// The pod's entry as it stands after this review, if the review holds the pod for a handover.
    fn handover_entry(&self) -> Handover {
        let now = self.inputs.now;
        if let Some(entry) = self.current_handover() {
            return Handover { asked: now, ..entry.clone() };
        }
        let occasion = match self.view.who_hands_over() {
            _ if self.is_rollout() => HandoverOccasion::Rollout,
            Some(WhoHandsOver::OperatorOrShardspread) => HandoverOccasion::DrainUnderOperator,
            _ => HandoverOccasion::Drain,
        };
        Handover { pod: self.held_pod(), occasion, stage: HandoverStage::Wanted, since: now, asked: now, started: None }
    }

    fn has_time_left(&self, entry: &Handover) -> bool {
        entry.has_time_left(self.inputs.now, self.inputs.timings)
    }

    /// In the middle of a switchover the old primary may look like a member that is down, and so free to go.
    pub fn check_no_switchover_is_under_way(&self) -> Result<(), Hold> {
        if self.inputs.handover == HandoverPolicy::Never {
            return Ok(());
        }
        let entry = self.grants.handover_of(self.pod.uid);
        let wait = match entry.filter(|entry| self.has_time_left(entry)).map(|entry| entry.stage) {
            Some(HandoverStage::Started) => HandoverWait::ForSwitchover,
            // Patroni stops waiting for a primary that is slow to shut down, and the switchover goes on.
            Some(HandoverStage::Failed) => HandoverWait::AfterFailure,
            _ => return Ok(()),
        };
        // The end may never be recorded, as when the shardspread pod that began it is itself drained.
        let mut siblings = self.view.membership.members_of(self.id.shard).filter(|(id, _)| *id != self.id);
        let has_new_primary = siblings.any(|(id, _)| self.view.role_if_in_sync(id) == Some(Role::Primary));
        if has_new_primary { Ok(()) } else { Err(Hold::HandingOver(wait)) }
    }

    pub fn check_handover(&self) -> Result<(), Hold> {
        if self.inputs.handover == HandoverPolicy::Never || self.view.handover_candidates(self.id).is_empty() {
            return Ok(());
        }
        let entry = self.handover_entry();
        if self.inputs.handover == HandoverPolicy::NodeStays {
            // A Patroni primary that is stopped gives up its role cleanly. A Redis primary may return empty, and keep it.
            let is_redis = self.view.switchover_engine() == Some(SwitchoverEngine::RedisCluster);
            return if is_redis && entry.stage != HandoverStage::Impossible {
                Err(Hold::PrimaryOnNodeThatStays)
            } else {
                Ok(())
            };
        }
        let is_held_by_primary_budget = matches!(self.inputs.refusal_by_budgets, Some(Hold::PrimaryBudgetSpent(_)));
        let wait = match entry.stage {
            _ if entry.is_operators_turn(self.inputs.now, self.inputs.timings) => HandoverWait::ForOperator,
            HandoverStage::Wanted if is_held_by_primary_budget => HandoverWait::ForSwitchover,
            _ if !self.has_time_left(&entry) => return Ok(()),
            _ => HandoverWait::ForSwitchover,
        };
        Err(Hold::HandingOver(wait))
    }

    /// If the turn passed to a sibling now, the two could hand the role back and forth.
    pub fn keeps_turn_for_handover(&self) -> bool {
        self.grants.handover_of(self.pod.uid).is_some_and(|entry| self.has_time_left(entry))
    }

    pub fn record_handover(&self, hold: &Hold, grants: &mut Grants) {
        let stored = self.current_handover();
        if stored.is_some_and(|entry| entry.asked.apart_from(self.inputs.now) < REWRITE_INTERVAL) {
            return;
        }
        if matches!(hold, Hold::HandingOver(_)) {
            grants.set_handover(self.handover_entry());
            grants.add_grant(self.new_grant());
        } else if stored.is_some_and(|entry| entry.stage != HandoverStage::Wanted) {
            // For as long as the same drain goes on asking, it is remembered that a switchover was tried.
            grants.set_handover(self.handover_entry());
        }
    }

    /// For a pod that is allowed to go. Something else may refuse it, and a switchover is not tried again then.
    pub fn end_handover(&self, grants: &mut Grants) {
        grants.handovers.retain(|entry| entry.pod.uid != self.pod.uid);
        if self.current_handover().is_some_and(|entry| entry.stage != HandoverStage::Wanted) {
            grants.set_handover(self.handover_entry());
        }
    }
}
