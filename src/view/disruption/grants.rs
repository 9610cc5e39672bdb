//! Judges an eviction beside the evictions that were allowed just before it, which the cache may not show yet.
//!
//! Two drains ask for orders-0 and orders-1 in the same second, and both pods are Ready in every cache. The first
//! review records a grant for orders-0 in a Lease. The second finds that grant, and refuses orders-1.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Hold, Ruling};
use crate::model::{Grant, Grants, Pod, Role, Text, Timings, UnixMillis};
use crate::placement::{Quorum, SlotId};
use crate::view::WorkloadView;

/// All that the ruling on an eviction needs besides the view.
#[derive(Clone, Copy)]
pub struct EvictionInputs<'a> {
    pub grants: &'a Grants,
    /// Those of `pods_to_reread` that the API server says are gone, or not Ready.
    pub gone_pods: &'a [Text],
    /// Whether a PodDisruptionBudget that is not ours will refuse the eviction after we have allowed it.
    pub other_budget_will_refuse: bool,
    pub now: UnixMillis,
    pub timings: &'a Timings,
}

/// What has come of an eviction that we allowed.
#[derive(Clone, Copy, PartialEq)]
enum GrantOutcome {
    /// The pod is about to go, or has gone and the cache does not show that yet.
    Leaving,
    Gone,
    /// Something else must have refused the eviction.
    Stayed,
}

/// One eviction that is being judged.
struct Review<'a> {
    view: &'a WorkloadView,
    id: SlotId,
    pod: &'a Pod,
    shard_name: &'a Text,
    inputs: EvictionInputs<'a>,
    /// The grants of `inputs` that have not expired.
    grants: Grants,
    serving_pods: HashMap<&'a Text, &'a Arc<Pod>>,
}

impl WorkloadView {
    fn serving_pods_by_name(&self) -> HashMap<&Text, &Arc<Pod>> {
        self.membership.pods().filter(|pod| self.is_pod_serving(pod)).map(|pod| (&pod.name, pod)).collect()
    }

    /// The granted pods that bear on the subject's eviction, and that the cache shows as serving. Only the API server
    /// can say whether they really are, or the cache is behind.
    pub fn pods_to_reread<'a>(&self, grants: &'a Grants, now: UnixMillis, timings: &Timings) -> Vec<&'a Text> {
        let Some((id, subject)) = self.subject() else { return Vec::new() };
        let own_shard = self.membership.shards.get(id.shard).map(|shard| &shard.name);
        let serving_pods = self.serving_pods_by_name();
        let mut names = Vec::new();
        for grant in &grants.granted {
            let age = grant.last.apart_from(now);
            let is_relevant =
                grant.pod != subject.name && (Some(&grant.shard) == own_shard || grant.role != Role::Replica);
            // Until its grant lapses, the very pod that was granted counts as leaving anyway.
            let looks_serving =
                serving_pods.get(&grant.pod).is_some_and(|pod| pod.uid != grant.uid || age >= timings.grant_lapse);
            if is_relevant && looks_serving && age < timings.grant_reread_for {
                names.push(&grant.pod);
            }
        }
        names
    }

    /// For a member whose shard is whole as far as the cache shows.
    pub(super) fn judge_beside_other_grants(&self, id: SlotId, inputs: EvictionInputs<'_>) -> Ruling {
        let (Some(pod), Some(shard)) = (self.pod(id), self.membership.shards.get(id.shard)) else {
            return Ruling::Allow;
        };
        let grants = inputs.grants.without_old(inputs.now, inputs.timings);
        let serving_pods = self.serving_pods_by_name();
        Review { view: self, id, pod, shard_name: &shard.name, inputs, grants, serving_pods }.judge()
    }
}

impl Review<'_> {
    fn judge(self) -> Ruling {
        let is_leaving_sibling =
            |grant: &&Grant| grant.shard == *self.shard_name && self.outcome(grant) == GrantOutcome::Leaving;
        if let Some(grant) = self.grants_of_others().find(is_leaving_sibling) {
            return self.refuse_because_of(grant, Hold::SiblingLeaving(grant.pod.clone()));
        }

        let failovers = self.grants_of_others().filter(|grant| self.may_be_failing_over(grant));
        let (in_own_shard, elsewhere): (Vec<_>, Vec<_>) = failovers.partition(|grant| grant.shard == *self.shard_name);
        // Roles are reported late, so just after a failover in its own shard a replica may be the primary.
        let role = if in_own_shard.is_empty() { self.view.confirmed_role(self.id) } else { Role::Unknown };
        if let Some(refusal) = self.refusal_for_primaries(role, &elsewhere) {
            return refusal;
        }
        if let Some(sibling) = self.sibling_with_earlier_turn() {
            return Ruling::Refuse(Hold::SiblingsTurn(sibling.name.clone()));
        }
        // A grant for a pod that will not go would only hold up its siblings.
        if self.inputs.other_budget_will_refuse {
            return Ruling::Allow;
        }
        let now = self.inputs.now;
        let grant = Grant {
            pod: self.pod.name.clone(),
            uid: self.pod.uid,
            shard: self.shard_name.clone(),
            role,
            first: now,
            last: now,
        };
        Ruling::AllowAfterRecording(self.grants.with_grant(grant))
    }

    fn grants_of_others(&self) -> impl Iterator<Item = &Grant> {
        self.grants.granted.iter().filter(|grant| grant.uid != self.pod.uid)
    }

    fn outcome(&self, grant: &Grant) -> GrantOutcome {
        let has_lapsed = grant.last.apart_from(self.inputs.now) >= self.inputs.timings.grant_lapse;
        match self.serving_pods.get(&grant.pod) {
            Some(_) if self.inputs.gone_pods.contains(&grant.pod) => GrantOutcome::Leaving,
            Some(pod) if pod.uid == grant.uid && has_lapsed => GrantOutcome::Stayed,
            Some(pod) if pod.uid == grant.uid => GrantOutcome::Leaving,
            _ => GrantOutcome::Gone,
        }
    }

    /// Whether the granted pod may have been a primary whose shard has no new one yet.
    fn may_be_failing_over(&self, grant: &Grant) -> bool {
        if grant.role == Role::Replica {
            return false;
        }
        match self.outcome(grant) {
            GrantOutcome::Leaving => true,
            GrantOutcome::Stayed => false,
            GrantOutcome::Gone => {
                grant.last.apart_from(self.inputs.now) < self.inputs.timings.failover_pause
                    && !self.has_new_primary(grant)
            }
        }
    }

    fn has_new_primary(&self, grant: &Grant) -> bool {
        let shard = self.view.membership.shards.iter().find(|shard| shard.name == grant.shard);
        let primary = shard.and_then(|shard| shard.serving_primary());
        grant.role == Role::Primary && primary.is_some_and(|primary| primary.name != grant.pod)
    }

    /// `failovers` are the grants of other shards that may be failing over.
    fn refusal_for_primaries(&self, role: Role, failovers: &[&Grant]) -> Option<Ruling> {
        if self.view.quorum() != Quorum::Primaries || role == Role::Replica {
            return None;
        }
        let shard_names: Vec<_> = failovers.iter().map(|grant| &grant.shard).collect();
        let majority = self.view.check_primaries(role, &shard_names);
        let Some(latest) = failovers.iter().max_by_key(|grant| grant.last) else {
            return majority.err().map(Ruling::Refuse);
        };
        // Where a role is not known the primaries cannot be counted, so only one shard at a time may fail over.
        let are_roles_known = role != Role::Unknown && failovers.iter().all(|grant| grant.role != Role::Unknown);
        if are_roles_known && majority.is_ok() {
            return None;
        }
        let time_left = self.inputs.timings.failover_pause.saturating_sub(latest.last.apart_from(self.inputs.now));
        Some(self.refuse_because_of(latest, Hold::FailoverUnderWay { evicted: latest.pod.clone(), time_left }))
    }

    /// If something else keeps blocking a pod that we allow, a sibling that is waiting goes first. Of several, the
    /// one that was granted longest ago goes first, so that none waits for ever.
    fn sibling_with_earlier_turn(&self) -> Option<&Pod> {
        let own = self.grants.of(self.pod.uid)?;
        if own.first.apart_from(self.inputs.now) < self.inputs.timings.grant_lapse {
            return None;
        }
        for waiting in &self.grants.waiting {
            if self.grants.of(waiting.uid).is_none_or(|theirs| theirs.last < own.last)
                && let Some(pod) = self.serving_pods.values().find(|pod| pod.uid == waiting.uid)
            {
                return Some(pod);
            }
        }
        None
    }

    /// Behind a pod that is granted again and again and does not go, the refused pod joins the queue for a turn.
    fn refuse_because_of(&self, grant: &Grant, hold: Hold) -> Ruling {
        let is_granted_repeatedly = grant.last > grant.first && self.outcome(grant) == GrantOutcome::Leaving;
        if is_granted_repeatedly && let Some(grants) = self.grants.clone().with_waiting(self.pod.uid, self.inputs.now) {
            return Ruling::RefuseAndQueue(hold, grants);
        }
        Ruling::Refuse(hold)
    }
}
