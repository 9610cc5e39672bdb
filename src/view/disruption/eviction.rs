//! Judges one eviction, beside the evictions that were allowed before it. `Review::check` lists the rules in order.
//!
//! A rollout's delete is judged as an eviction too. `rollout` has the ways in which it differs.

use std::sync::Arc;

use super::grants::{GrantOutcome, PastEviction};
use super::{Cause, HandoverPolicy, Hold, RebalanceTerms, Ruling};
use crate::model::{Grant, GrantCause, Grants, HeldPod, Pod, Role, Text, Timings, UnixMillis};
use crate::placement::{Quorum, SlotId};
use crate::view::{Member, WorkloadView};
use crate::workload::Shard;

#[derive(Clone, Copy, PartialEq)]
pub enum Requester {
    Drainer,
    /// Our own leader, in order to spread the shard.
    Repair,
    /// A StatefulSet's controller, which deletes the pod in order to replace it.
    Rollout,
    /// The command of that name.
    Rebalance(RebalanceTerms),
}

impl Requester {
    /// Whether the member is to go only in order to spread its shard. That is never urgent, and needs no handover.
    pub fn is_spreading(self) -> bool {
        matches!(self, Self::Repair | Self::Rebalance(_))
    }
}

/// All that the ruling on an eviction needs besides the view.
#[derive(Clone, Copy)]
pub struct ReviewInputs<'a> {
    pub namespace: &'a Text,
    pub requester: Requester,
    pub grants: &'a Grants,
    /// Why the PodDisruptionBudgets would refuse the eviction after we had allowed it, if they would.
    pub refusal_by_budgets: Option<&'a Hold>,
    /// Whether the pod's own settings leave it unguarded. It still gets a grant, which holds its siblings.
    pub is_exempt: bool,
    pub handover: HandoverPolicy,
    pub now: UnixMillis,
    pub timings: &'a Timings,
}

/// One eviction that is being judged.
pub(super) struct Review<'a> {
    pub view: &'a WorkloadView,
    pub id: SlotId,
    pub pod: &'a Pod,
    pub shard: &'a Shard<Member>,
    pub inputs: ReviewInputs<'a>,
    /// The grants of `inputs` that have not expired.
    pub grants: &'a Grants,
    /// Those of `grants` that are for other pods.
    pub others: Vec<PastEviction<'a>>,
}

impl WorkloadView {
    /// None if the slot has no pod.
    pub(super) fn review(
        &self,
        id: SlotId,
        inputs: ReviewInputs<'_>,
        judge: impl FnOnce(Review<'_>) -> Ruling,
    ) -> Option<Ruling> {
        let (pod, shard) = self.pod(id).zip(self.membership.shards.get(id.shard))?;
        let grants = inputs.grants.without_old(inputs.now, inputs.timings);
        let mut others = self.past_evictions(&grants, inputs.now, inputs.timings);
        others.retain(|past| past.grant.uid != pod.uid);
        Some(judge(Review { view: self, id, pod, shard, inputs, grants: &grants, others }))
    }
}

impl Review<'_> {
    pub fn judge_eviction(&self) -> Ruling {
        match self.check() {
            Ok(()) => self.allow(),
            Err(hold) => self.refuse(hold),
        }
    }

    fn check(&self) -> Result<(), Hold> {
        if self.inputs.is_exempt {
            return Ok(());
        }
        self.check_no_switchover_is_under_way()?;
        // This holds even for a pod that is not Ready, since the command may go on to empty it.
        if let Requester::Rebalance(terms) = self.inputs.requester {
            self.view.may_take_down(self.id, Cause::Rebalance(terms)).into_result()?;
            self.check_no_sibling_is_leaving()?;
        }
        // A rollout may carry the very fix that a member which is not Ready needs.
        if self.is_rollout() && !self.pod.is_ready() {
            return Ok(());
        }
        if !self.pod.is_ready() {
            self.check_a_copy_in_sync_is_kept()?;
            return self.check_a_sibling_is_kept();
        }
        // Only a drain has to empty the node. A rollout or a move can wait until the node is uncordoned.
        let is_drain = self.inputs.requester == Requester::Drainer;
        let waiting = if is_drain { self.view.siblings_waiting_for_node_of(self.id)? } else { Vec::new() };
        self.view.check_siblings(self.id, &waiting).or_else(|hold| self.limit_wait_of_rollout(hold))?;
        self.check_evicted_siblings_are_back(waiting.len())?;
        let handover = self.check_handover();
        match self.inputs.refusal_by_budgets {
            Some(Hold::PrimaryBudgetSpent(_)) if matches!(handover, Err(Hold::HandingOver(_))) => {}
            // A grant for a pod that cannot go would only hold up its siblings.
            Some(hold) => return Err(hold.clone()),
            None => {}
        }
        self.check_no_sibling_is_leaving()?;
        let one_node_at_a_time = self.view.check_one_node_at_a_time(self.id, Some(&self.others));
        one_node_at_a_time.or_else(|hold| self.limit_wait_of_rollout(hold))?;
        self.check_failovers().or_else(|hold| self.limit_wait_of_rollout(hold))?;
        if self.inputs.requester == Requester::Repair && self.may_be_primary_by_database() {
            return Err(Hold::MayBePrimary);
        }
        if let Some(waiting) = self.waiting_pod_with_earlier_turn() {
            return Err(Hold::SiblingsTurn(waiting.name.clone()));
        }
        // This comes last, so that no role is moved for a pod that would then be refused for another reason.
        handover
    }

    pub fn is_rollout(&self) -> bool {
        self.inputs.requester == Requester::Rollout
    }

    pub fn held_pod(&self) -> HeldPod {
        HeldPod { namespace: self.inputs.namespace.clone(), name: self.pod.name.clone(), uid: self.pod.uid }
    }

    fn check_no_sibling_is_leaving(&self) -> Result<(), Hold> {
        let Some(past) = self.in_own_shard().find(|past| past.outcome == GrantOutcome::Leaving) else { return Ok(()) };
        let sibling = past.grant.pod.clone();
        Err(match past.grant.cause {
            GrantCause::Eviction => Hold::SiblingLeaving(sibling),
            GrantCause::Rollout | GrantCause::RolloutThatStoppedWaiting => Hold::SiblingRestarting(sibling),
        })
    }

    fn may_be_primary_by_database(&self) -> bool {
        match self.view.live_role(self.id) {
            Some(_) => self.role() != Role::Replica,
            None => self.view.member(self.id).and_then(Member::answered_role) == Some(Role::Primary),
        }
    }

    /// A probe can fail while the database still runs. Such a member stays if every sibling that serves is behind.
    fn check_a_copy_in_sync_is_kept(&self) -> Result<(), Hold> {
        if !self.view.member(self.id).is_some_and(Member::is_in_sync_by_own_answer) {
            return Ok(());
        }
        let shortfall = self.view.shortfall(self.id.shard);
        let in_sync = self.shard.members.iter().filter(|member| member.is_in_sync_by_own_answer()).count();
        let behind = shortfall.down.iter().find(|down| down.why.is_behind() && !down.why.is_lasting_table_difference());
        match behind {
            Some(down) if shortfall.serving == 0 && in_sync == 1 => Err(Hold::SiblingDown(down.clone())),
            _ => Ok(()),
        }
    }

    fn in_own_shard(&self) -> impl Iterator<Item = &PastEviction<'_>> {
        self.others.iter().filter(|past| *past.shard == self.shard.name)
    }

    /// The recent evictions that have taken, or are about to take, a member of this shard that was serving.
    fn recent_losses(&self) -> impl Iterator<Item = &Grant> {
        let losses = self.in_own_shard().filter(|past| past.outcome != GrantOutcome::Stayed && !past.grant.unready);
        losses.map(|past| past.grant).filter(|grant| grant.age(self.inputs.now) < self.inputs.timings.grants_kept)
    }

    /// A shard can look whole although an evicted member is not back, as when its StatefulSet has been deleted and
    /// nothing says how many members there should be. The grant remembers how many were serving.
    ///
    /// `not_expected_back` is how many siblings cannot return until this member has gone.
    fn check_evicted_siblings_are_back(&self, not_expected_back: usize) -> Result<(), Hold> {
        let shortfall = self.view.shortfall(self.id.shard);
        if self.view.is_size_known(self.shard) && shortfall.missing <= not_expected_back {
            return Ok(());
        }
        // A member that does not count may go first, so it is not what the shard is short of.
        let is_down_itself = shortfall.down.iter().any(|down| down.position == Some(self.id.position));
        let serving = shortfall.serving + usize::from(is_down_itself);
        match self.recent_losses().find(|grant| serving < grant.serving) {
            Some(grant) => Err(Hold::SiblingNotBack(grant.pod.clone())),
            None => Ok(()),
        }
    }

    /// A pod that is not Ready may usually go. But replicas often turn unready only because their primary has been
    /// evicted, and they then hold the only copies. So one of the members from before that eviction is kept.
    fn check_a_sibling_is_kept(&self) -> Result<(), Hold> {
        let Some(loss) = self.recent_losses().min_by_key(|grant| grant.first) else { return Ok(()) };
        let holds_data = self.view.member(self.id).is_some_and(|member| member.slot.holds_data());
        let is_from_before = |pod: &Pod| {
            let replaces_evicted_pod =
                self.others.iter().any(|past| past.grant.pod == pod.name && past.outcome == GrantOutcome::Gone);
            !replaces_evicted_pod && UnixMillis::from_seconds(pod.created_at) <= loss.first
        };
        if !holds_data || !self.view.may_be_running(self.pod) || !is_from_before(self.pod) {
            return Ok(());
        }
        let stays = |pod: &Arc<Pod>| {
            let is_leaving =
                self.others.iter().any(|past| past.grant.uid == pod.uid && past.outcome == GrantOutcome::Leaving);
            pod.uid != self.pod.uid && !is_leaving && self.view.may_be_running(pod)
        };
        let copies = self.shard.slots().filter(|slot| slot.holds_data()).filter_map(|slot| slot.pod.as_ref());
        let mut staying = copies.chain(&self.shard.outgoing).filter(|pod| stays(pod));
        let is_current = |pod: &Arc<Pod>| {
            let member = self.shard.members.iter().find(|member| member.current_pod() == Some(pod));
            self.view.is_pod_serving(pod) && member.is_none_or(|member| member.lag().is_none())
        };
        if staying.any(|pod| is_current(pod) || is_from_before(pod)) {
            Ok(())
        } else {
            Err(Hold::LastCopy { evicted: loss.pod.clone() })
        }
    }

    /// Labels report roles late, so just after a failover in its own shard a replica may be the primary.
    fn role(&self) -> Role {
        let is_failing_over = self.in_own_shard().any(|past| self.may_be_failing_over(past));
        if is_failing_over { Role::Unknown } else { self.view.confirmed_role(self.id) }
    }

    /// Whether the granted pod may have been a primary whose shard has no new one yet.
    fn may_be_failing_over(&self, past: &PastEviction<'_>) -> bool {
        let grant = past.grant;
        if grant.role == Role::Replica || grant.unready {
            return false;
        }
        match past.outcome {
            GrantOutcome::Leaving => true,
            GrantOutcome::Stayed => false,
            // A rollout waits for each pod to be Ready anyway, and a pause after each would only slow it down.
            GrantOutcome::Gone if grant.cause != GrantCause::Eviction && self.is_back(grant) => false,
            GrantOutcome::Gone => {
                grant.age(self.inputs.now) < self.inputs.timings.failover_pause && !self.has_new_primary(grant)
            }
        }
    }

    fn is_back(&self, grant: &Grant) -> bool {
        let mut pods = self.view.membership.pods();
        pods.any(|pod| pod.name == grant.pod && self.view.is_pod_serving(pod))
    }

    fn has_new_primary(&self, grant: &Grant) -> bool {
        let shard = self.view.membership.shards.iter().find(|shard| shard.name == grant.shard);
        let primary = shard.and_then(|shard| shard.serving_primary());
        grant.role == Role::Primary && primary.is_some_and(|primary| primary.name != grant.pod)
    }

    /// Under `quorum: primaries`, the shards that are failing over count as having no primary.
    fn check_failovers(&self) -> Result<(), Hold> {
        let role = self.role();
        if self.view.quorum() != Quorum::Primaries || role == Role::Replica {
            return Ok(());
        }
        let in_other_shards = self.others.iter().filter(|past| *past.shard != self.shard.name);
        let failovers: Vec<_> = in_other_shards.filter(|past| self.may_be_failing_over(past)).collect();
        let shard_names: Vec<_> = failovers.iter().map(|past| past.shard).collect();
        let majority = self.view.check_primaries(self.id, role, &shard_names);
        let Some(latest) = failovers.iter().map(|past| past.grant).max_by_key(|grant| grant.last) else {
            return majority;
        };
        // Where a role is not known the primaries cannot be counted, so only one shard at a time may fail over.
        let are_roles_known = role != Role::Unknown && failovers.iter().all(|past| past.grant.role != Role::Unknown);
        if are_roles_known && majority.is_ok() {
            return Ok(());
        }
        let time_left = self.inputs.timings.failover_pause.saturating_sub(latest.age(self.inputs.now));
        Err(Hold::FailoverUnderWay { evicted: latest.pod.clone(), time_left })
    }

    /// If something else keeps refusing a pod that we allow, its grant is not renewed while another pod waits. Of
    /// several, the one that was granted longest ago goes first, so that none waits for ever.
    fn waiting_pod_with_earlier_turn(&self) -> Option<&Pod> {
        let own = self.grants.of(self.pod.uid)?;
        if own.first.apart_from(self.inputs.now) < self.inputs.timings.grant_retry_window
            || self.keeps_turn_for_handover()
        {
            return None;
        }
        for waiting in &self.grants.waiting {
            if waiting.uid != self.pod.uid
                && self.grants.of(waiting.uid).is_none_or(|theirs| theirs.last < own.last)
                && let Some(pod) = self.view.membership.pods().find(|pod| pod.uid == waiting.uid && pod.is_ready())
            {
                return Some(pod);
            }
        }
        None
    }

    pub fn new_grant(&self) -> Grant {
        let node: Option<Text> = if self.view.is_pairing_only_assumed() { self.pod.node.clone() } else { None };
        Grant {
            pod: self.pod.name.clone(),
            uid: self.pod.uid,
            shard: self.shard.name.clone(),
            role: self.role(),
            first: self.inputs.now,
            last: self.inputs.now,
            serving: self.view.shortfall(self.id.shard).serving,
            unready: !self.pod.is_ready(),
            node,
            cause: self.grant_cause(),
        }
    }

    fn allow(&self) -> Ruling {
        let mut grants = self.grants.clone();
        grants.add_grant(self.new_grant());
        self.end_handover(&mut grants);
        self.end_held_rollout(&mut grants);
        Ruling::AllowAfterRecording(grants)
    }

    fn refuse(&self, hold: Hold) -> Ruling {
        let mut grants = self.grants.clone();
        // Behind a pod that has a grant and has yet to go, the refused pod joins the queue for a turn.
        let is_in_the_way = |past: &PastEviction<'_>| {
            past.outcome == GrantOutcome::Leaving && hold.granted_pod() == Some(&past.grant.pod)
        };
        if self.others.iter().any(is_in_the_way) {
            grants.add_waiting(self.pod.uid, self.inputs.now);
        }
        self.record_handover(&hold, &mut grants);
        self.record_held_rollout(&hold, &mut grants);
        if grants == *self.grants { Ruling::Refuse(hold) } else { Ruling::RefuseAndRecord(hold, grants) }
    }
}
