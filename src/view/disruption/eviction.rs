//! Judges one eviction, beside the evictions that were allowed before it. `Review::check` lists the rules in order.

use std::sync::Arc;

use super::grants::{GrantOutcome, PastEviction};
use super::{Hold, Ruling};
use crate::model::{Grant, Grants, Pod, Role, Text, Timings, UnixMillis};
use crate::placement::{Quorum, SlotId};
use crate::view::{Member, WorkloadView};
use crate::workload::Shard;

/// All that the ruling on an eviction needs besides the view.
#[derive(Clone, Copy)]
pub struct EvictionInputs<'a> {
    pub grants: &'a Grants,
    /// Why the PodDisruptionBudgets would refuse the eviction after we had allowed it, if they would.
    pub refusal_by_budgets: Option<&'a Hold>,
    /// Whether the pod's own settings leave it unguarded. It still gets a grant, which holds its siblings.
    pub is_exempt: bool,
    /// Whether it is our own leader that asks, in order to spread the shard.
    pub is_repair: bool,
    pub now: UnixMillis,
    pub timings: &'a Timings,
}

/// One eviction that is being judged.
struct Review<'a> {
    view: &'a WorkloadView,
    id: SlotId,
    pod: &'a Pod,
    shard: &'a Shard<Member>,
    inputs: EvictionInputs<'a>,
    /// The grants of `inputs` that have not expired.
    grants: &'a Grants,
    /// Those of `grants` that are for other pods.
    others: Vec<PastEviction<'a>>,
}

impl WorkloadView {
    pub(super) fn judge_eviction(&self, id: SlotId, inputs: EvictionInputs<'_>) -> Ruling {
        let (Some(pod), Some(shard)) = (self.pod(id), self.membership.shards.get(id.shard)) else {
            return Ruling::Allow;
        };
        let grants = inputs.grants.without_old(inputs.now, inputs.timings);
        let mut others = self.past_evictions(&grants, inputs.now, inputs.timings);
        others.retain(|past| past.grant.uid != pod.uid);
        let review = Review { view: self, id, pod, shard, inputs, grants: &grants, others };
        match review.check() {
            Ok(()) => Ruling::AllowAfterRecording(grants.clone().with_grant(review.new_grant())),
            Err(hold) => review.refuse(hold),
        }
    }
}

impl Review<'_> {
    fn check(&self) -> Result<(), Hold> {
        if self.inputs.is_exempt {
            return Ok(());
        }
        if !self.pod.is_ready() {
            self.check_a_copy_in_sync_is_kept()?;
            return self.check_a_sibling_is_kept();
        }
        self.view.check_siblings(self.id)?;
        self.check_evicted_siblings_are_back()?;
        // A grant for a pod that cannot go would only hold up its siblings.
        if let Some(hold) = self.inputs.refusal_by_budgets {
            return Err(hold.clone());
        }
        if let Some(past) = self.in_own_shard().find(|past| past.outcome == GrantOutcome::Leaving) {
            return Err(Hold::SiblingLeaving(past.grant.pod.clone()));
        }
        self.view.check_one_node_at_a_time(self.id, Some(&self.others))?;
        self.check_failovers()?;
        if self.inputs.is_repair && self.may_be_primary_by_database() {
            return Err(Hold::MayBePrimary);
        }
        match self.waiting_pod_with_earlier_turn() {
            Some(waiting) => Err(Hold::SiblingsTurn(waiting.name.clone())),
            None => Ok(()),
        }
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
    fn check_evicted_siblings_are_back(&self) -> Result<(), Hold> {
        let shortfall = self.view.shortfall(self.id.shard);
        if self.view.is_size_known(self.shard) && shortfall.missing == 0 {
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
            GrantOutcome::Gone => {
                grant.age(self.inputs.now) < self.inputs.timings.failover_pause && !self.has_new_primary(grant)
            }
        }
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
        if own.first.apart_from(self.inputs.now) < self.inputs.timings.grant_retry_window {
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

    fn new_grant(&self) -> Grant {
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
        }
    }

    /// Behind a pod that has a grant and has yet to go, the refused pod joins the queue for a turn.
    fn refuse(&self, hold: Hold) -> Ruling {
        let is_in_the_way = |past: &PastEviction<'_>| {
            past.outcome == GrantOutcome::Leaving && hold.granted_pod() == Some(&past.grant.pod)
        };
        if self.others.iter().any(is_in_the_way)
            && let Some(grants) = self.grants.clone().with_waiting(self.pod.uid, self.inputs.now)
        {
            return Ruling::RefuseAndQueue(hold, grants);
        }
        Ruling::Refuse(hold)
    }
}
