//! What differs when a StatefulSet's controller asks, and not a drainer: a rollout is held only while waiting can help.
//!
//! Say zk-a-0 is down for lack of memory, and someone gives all three sets more. That change is the fix, so a rollout
//! must not wait for ever. But if zk-a-0 is down because it got a bad image, the same image must not reach zk-b-0.

use super::Hold;
use super::eviction::Review;
use super::grants::GrantOutcome;
use crate::model::{GrantCause, Grants, HeldRollout};
use crate::placement::{Quorum, SlotId};
use crate::view::{DownMember, Member, WorkloadView};
use crate::workload::{Identity, OnHeldRollout, Switch};

impl Identity {
    /// Whether the rolling update of this pod's StatefulSet is ours to hold.
    pub fn is_rollout_guarded(&self) -> bool {
        let can_wait = match self.origin.preset.as_ref().and_then(|preset| preset.on_held_rollout) {
            Some(reaction) => reaction == OnHeldRollout::Waits,
            // An operator that we do not know may give up on a set that takes too long, and leave it half changed.
            None => self.origin.own_set().is_none_or(|set| !set.has_controller),
        };
        can_wait && self.settings.guard_rollouts == Switch::On && self.settings.budget == Switch::On
    }
}

/// The shards whose members a rollout waits for.
#[derive(Clone, Copy, PartialEq)]
enum Awaited {
    OwnShard,
    AllShards,
}

impl WorkloadView {
    fn member_that_is_down(&self, shard: usize, down: &DownMember) -> Option<&Member> {
        self.member(SlotId { shard, position: down.position? })
    }
}

impl Review<'_> {
    /// The other members that are down, each with its shard.
    fn members_down(&self, awaited: Awaited) -> Vec<(usize, &DownMember)> {
        let shards = 0..self.view.membership.shards.len();
        let mut members = Vec::new();
        for shard in shards.filter(|shard| awaited == Awaited::AllShards || *shard == self.id.shard) {
            let is_itself = |down: &&DownMember| shard == self.id.shard && down.position == Some(self.id.position);
            members.extend(
                self.view.shortfall(shard).down.iter().filter(|down| !is_itself(down)).map(|down| (shard, down)),
            );
        }
        members
    }

    fn members_that_may_hold(&self) -> Vec<(usize, &DownMember)> {
        let depends_on_others = self.view.quorum() == Quorum::Primaries || self.view.is_pairing_only_assumed();
        self.members_down(if depends_on_others { Awaited::AllShards } else { Awaited::OwnShard })
    }

    /// The pod's entry as it stands after this review, if the review holds the pod.
    fn rollout_entry(&self) -> HeldRollout {
        let now = self.inputs.now;
        let mut entry = self.grants.rollout_of(self.pod.uid).cloned().unwrap_or_else(|| HeldRollout {
            pod: self.held_pod(),
            since: now,
            asked: now,
            progress_at: now,
            best_distances: Vec::new(),
            replaced: Vec::new(),
            has_no_limit: false,
        });
        entry.asked = now;
        // A sibling that we have let go since was well until then, so its five minutes begin at that time.
        for grant in self.others.iter().map(|past| past.grant) {
            if grant.shard == self.shard.name && !grant.unready && grant.first > entry.progress_at {
                entry.progress_at = grant.first.min(now);
                entry.best_distances.retain(|(name, _)| *name != grant.pod);
            }
        }
        for (_, down) in self.members_that_may_hold() {
            let name = down.name.clone().unwrap_or_default();
            let distance = down.why.distance();
            if entry.best_distances.iter().all(|(known, best)| *known != name || distance < *best) {
                entry.best_distances.retain(|(known, _)| *known != name);
                entry.best_distances.push((name, distance));
                entry.progress_at = now;
            }
        }
        for past in self.others.iter().filter(|past| past.outcome == GrantOutcome::Gone) {
            if past.grant.cause != GrantCause::Eviction && !entry.replaced.contains(&past.grant.pod) {
                entry.replaced.push(past.grant.pod.clone());
            }
        }
        entry
    }

    fn has_waited_in_vain(&self, entry: &HeldRollout) -> bool {
        entry.progress_at.apart_from(self.inputs.now) >= self.inputs.timings.rollout_patience
    }

    /// Takes a hold that would stand for a drainer. For a rollout, one that waits for a member may end, or may turn into
    /// one that has no limit.
    pub fn limit_wait_of_rollout(&self, hold: Hold) -> Result<(), Hold> {
        let awaited = match hold {
            _ if !self.is_rollout() => return Err(hold),
            Hold::SiblingDown(_) => Awaited::OwnShard,
            Hold::PossibleSiblingDown(_) | Hold::PrimariesDown(_) => Awaited::AllShards,
            _ => return Err(hold),
        };
        let entry = self.rollout_entry();
        for (shard, down) in self.members_down(awaited) {
            let member = self.view.member_that_is_down(shard, down);
            let is_ready = member.and_then(Member::current_pod).is_some_and(|pod| pod.is_ready());
            // A set calls its revision finished once the pod has been Ready, so a later crash shows only in our grants.
            let is_updated = member.is_some_and(Member::is_just_updated)
                || down.name.as_ref().is_some_and(|name| entry.replaced.contains(name));
            if is_updated && !is_ready {
                return Err(Hold::UpdatedMemberDown(down.clone()));
            }
        }
        match hold {
            Hold::SiblingDown(down) if self.is_only_copy_and_in_memory() => Err(Hold::OnlyCopyInMemory(down)),
            _ if self.has_waited_in_vain(&entry) => Ok(()),
            _ => Err(hold),
        }
    }

    fn is_only_copy_and_in_memory(&self) -> bool {
        let is_copy = |member: &Member| member.slot.holds_data() && member.is_serving() && member.lag().is_none();
        let mut siblings = self.view.membership.members_of(self.id.shard).filter(|(id, _)| *id != self.id);
        let member = self.view.member(self.id);
        // A primary whose replicas cannot be confirmed is not confirmed either, and has the data all the same.
        member.is_some_and(|member| member.slot.holds_data() && member.has_current_copy())
            && self.pod.claims.is_empty()
            && !siblings.any(|(_, sibling)| is_copy(sibling))
    }

    pub fn grant_cause(&self) -> GrantCause {
        if !self.is_rollout() {
            GrantCause::Eviction
        } else if self.has_waited_in_vain(&self.rollout_entry()) && !self.members_that_may_hold().is_empty() {
            GrantCause::RolloutThatStoppedWaiting
        } else {
            GrantCause::Rollout
        }
    }

    pub fn record_held_rollout(&self, hold: &Hold, grants: &mut Grants) {
        let is_current = self.grants.rollout_of(self.pod.uid).is_some_and(|stored| {
            stored.has_no_limit == hold.has_no_limit()
                && stored.asked.apart_from(self.inputs.now) < self.inputs.timings.held_rollout_renewal
        });
        if self.is_rollout() && !is_current {
            grants.set_rollout(HeldRollout { has_no_limit: hold.has_no_limit(), ..self.rollout_entry() });
        }
    }

    pub fn end_held_rollout(&self, grants: &mut Grants) {
        if !self.is_rollout() {
            return;
        }
        // The entry stays, since the API server may review one delete twice, and something else may refuse it.
        let has_stopped_waiting = self.grant_cause() == GrantCause::RolloutThatStoppedWaiting;
        for entry in &mut grants.rollouts {
            if entry.pod.uid == self.pod.uid {
                entry.has_no_limit = false;
            } else if has_stopped_waiting {
                // Only one pod passes. The other sets' wait starts again.
                entry.progress_at = self.inputs.now;
            }
        }
    }
}
