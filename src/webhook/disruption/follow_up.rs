//! What the leader does about a refusal: it hands a primary's role over, or finds that a held rollout may go on.
//!
//! Both put the refused request before the same judge again, so the leader acts by exactly the webhook's rules.

use std::sync::Arc;

use anyhow::bail;
use tokio::time::{Instant, timeout};

use super::delete::{SetState, read_set_state};
use super::evictor::Evictor;
use super::guarded::GuardedMember;
use super::judge::{Hearing, MAX_SWAP_ATTEMPTS};
use super::request::DisruptionRequest;
use crate::cluster::ApiClient;
use crate::databases::SwitchoverError;
use crate::model::{Grants, Handover, HandoverOccasion, HandoverStage, HeldPod, Pod, Text};
use crate::probes::{DatabaseClient, SwitchoverClient, SwitchoverRequest};
use crate::telemetry::{EventReason, HandoverOutcome};
use crate::view::{HandoverPolicy, Requester, Ruling};

/// The refusals that the grants in the cache tell of.
#[derive(Default)]
pub struct FollowUps {
    /// Those that should begin now.
    pub handovers: Vec<(HeldPod, HandoverOccasion)>,
    pub held_rollouts: Vec<HeldPod>,
    pub rollouts_without_limit: usize,
}

pub(super) fn request_for(pod: &HeldPod, requester: Requester) -> DisruptionRequest {
    DisruptionRequest {
        namespace: pod.namespace.clone(),
        pod_name: pod.name.clone(),
        pod_uid: Some(pod.uid),
        is_dry_run: false,
        requester,
        is_from_shared_account: false,
    }
}

impl Evictor {
    pub fn follow_ups(&self) -> FollowUps {
        let index = self.judge.cluster.index();
        let (now, timings) = (index.now(), &self.judge.timings);
        let exists = |held: &HeldPod| {
            let records = index.namespace(&held.namespace);
            records.has_opted_in() && records.pod(&held.name).is_some_and(|pod| pod.uid == held.uid)
        };
        let mut follow_ups = FollowUps::default();
        for grants in index.grants.values().map(|stored| &stored.record) {
            for handover in grants.handovers.iter().filter(|entry| entry.is_due(now, timings) && exists(&entry.pod)) {
                follow_ups.handovers.push((handover.pod.clone(), handover.occasion));
            }
            for entry in &grants.rollouts {
                let age = entry.asked.apart_from(now);
                if age < timings.grants_kept && exists(&entry.pod) {
                    follow_ups.held_rollouts.push(entry.pod.clone());
                    // An entry that is no longer renewed is from a rollout that was taken back.
                    let is_renewed = age < timings.held_rollout_renewal * 2;
                    follow_ups.rollouts_without_limit += usize::from(entry.has_no_limit && is_renewed);
                }
            }
        }
        follow_ups
    }

    pub(super) fn hearing<'a, Api, Databases>(
        &'a self,
        request: &'a DisruptionRequest,
        api: &'a Api,
        databases: &'a Databases,
    ) -> Hearing<'a, Api, Databases> {
        let time = self.judge.timings.eviction_deadline;
        Hearing { judge: &self.judge, request, api, databases, began: Instant::now(), time }
    }

    /// The pod, if its StatefulSet's controller should try the delete again now. That is so if the cache says that it
    /// would pass, or that its review would have something to record.
    pub async fn pod_to_wake(
        &self,
        held: &HeldPod,
        api: &impl ApiClient,
        databases: &impl DatabaseClient,
    ) -> anyhow::Result<Option<Arc<Pod>>> {
        let request = request_for(held, Requester::Rollout);
        let hearing = self.hearing(&request, api, databases);
        let Some(pod) = self.judge.cluster.index().namespace(&held.namespace).pod(&held.name).cloned() else {
            return Ok(None);
        };
        let Some(member) = hearing.find_guarded_member(pod.clone(), None).await? else { return Ok(Some(pod)) };
        let identity = member.view.identity();
        if identity.origin.own_set().is_none_or(|set| !set.is_rolling) {
            return Ok(None);
        }
        let grants = self.judge.cached_grants(&self.judge.lease_name(&member)).record;
        let now = self.judge.cluster.index().now();
        let ruling = hearing.rule(&member, &grants, HandoverPolicy::Allowed, now);
        // The cache learns of the new primary some seconds after we do.
        let has_handed_over = grants.handover_of(pod.uid).is_some_and(|entry| entry.stage == HandoverStage::Done);
        let is_due = !identity.is_rollout_guarded()
            || !matches!(ruling, Ruling::Refuse(_))
            || (has_handed_over && ruling.waits_for_handover());
        Ok(is_due.then_some(pod))
    }

    /// Has the database move this primary's role, if fresh facts still call for that. Fails if they cannot be read, or
    /// the Lease cannot be written.
    pub async fn hand_over(
        &self,
        held: &HeldPod,
        occasion: HandoverOccasion,
        api: &impl ApiClient,
        databases: &(impl DatabaseClient + SwitchoverClient),
    ) -> anyhow::Result<()> {
        let requester = if occasion == HandoverOccasion::Rollout { Requester::Rollout } else { Requester::Drainer };
        let request = request_for(held, requester);
        let hearing = self.hearing(&request, api, databases);
        let Some(member) = timeout(hearing.time, hearing.claim_handover()).await?? else { return Ok(()) };
        let Some(switchover) = switchover_request(&held.namespace, &member) else { return Ok(()) };
        let result = databases.switch_over(&switchover).await;
        let stage = self.report_switchover(&switchover, &member, result);
        timeout(hearing.time, hearing.record_stage(&member, stage)).await?
    }

    /// Returns the stage that the handover has reached.
    fn report_switchover(
        &self,
        switchover: &SwitchoverRequest,
        member: &GuardedMember,
        result: Result<Text, SwitchoverError>,
    ) -> HandoverStage {
        let SwitchoverRequest { namespace, primary, .. } = switchover;
        let name = &primary.name;
        let (stage, outcome, reason, text) = match result {
            Ok(successor) => (
                HandoverStage::Done,
                HandoverOutcome::Done,
                EventReason::HandedOver,
                format!("{name} must go, so it has handed the primary's role to {successor}"),
            ),
            Err(SwitchoverError::Unconfirmed) => (
                HandoverStage::Failed,
                HandoverOutcome::Failed,
                EventReason::HandoverFailed,
                format!("{name} was asked to hand over the primary's role, and was not seen to. It is not asked again"),
            ),
            // The text names no pod, so that it is written once for the whole database.
            Err(SwitchoverError::Impossible(why)) => (
                HandoverStage::Impossible,
                HandoverOutcome::Impossible,
                EventReason::NoHandover,
                format!("a primary that must go cannot hand over its role, as {why}"),
            ),
            Err(SwitchoverError::NotSent(why)) => {
                tracing::warn!(%namespace, %name, why = why.describe(), "cannot begin a switchover");
                return HandoverStage::Wanted;
            }
        };
        self.reporter.metrics.count_handover(outcome);
        self.reporter.publish(namespace, member, reason, text);
        stage
    }
}

pub(super) fn switchover_request(namespace: &Text, member: &GuardedMember) -> Option<SwitchoverRequest> {
    let identity = member.view.identity();
    Some(SwitchoverRequest {
        namespace: namespace.clone(),
        engine: member.view.switchover_engine()?,
        secrets: identity.redis_secrets(),
        uses_https: identity.origin.preset.as_ref().is_some_and(|preset| preset.engine_uses_https),
        primary: member.pod.clone(),
        candidates: member.view.handover_candidates(member.slot).into_iter().cloned().collect(),
    })
}

impl<Api: ApiClient, Databases: DatabaseClient> Hearing<'_, Api, Databases> {
    /// Marks the pod's handover as started, if every condition for one holds on fresh facts. The compare-and-swap lets
    /// only one leader do so, and only while no sibling has a grant.
    async fn claim_handover(&self) -> anyhow::Result<Option<GuardedMember>> {
        let Some(pod) = self.find_pod().await? else { return Ok(None) };
        if self.request.requester == Requester::Rollout
            && read_set_state(self.api, &self.request.namespace, &pod).await? != SetState::Rolling
        {
            return Ok(None);
        }
        let Some(claim) = self.begin_claim(pod).await? else { return Ok(None) };
        let (member, now) = (&claim.member, claim.now);
        let ruling = self.rule(member, &claim.stored.record, self.confirmed_handover_policy(member).await?, now);

        let mut grants = claim.stored.record.clone();
        let entry = grants.handover_of(member.pod.uid).filter(|entry| entry.is_due(now, &self.judge.timings)).cloned();
        let grant = grants.granted.iter_mut().find(|grant| grant.uid == member.pod.uid);
        let (Some(entry), Some(grant), true) = (entry, grant, ruling.waits_for_handover()) else { return Ok(None) };
        grant.last = now;
        grants.set_handover(Handover { stage: HandoverStage::Started, started: Some(now), ..entry });
        self.finish_claim(claim, grants).await
    }

    pub(super) async fn record_stage(&self, member: &GuardedMember, stage: HandoverStage) -> anyhow::Result<()> {
        self.edit_grants(member, |grants| {
            for entry in grants.handovers.iter_mut().filter(|entry| entry.pod.uid == member.pod.uid) {
                entry.stage = stage;
            }
        })
        .await
    }

    pub(super) async fn edit_grants(&self, member: &GuardedMember, edit: impl Fn(&mut Grants)) -> anyhow::Result<()> {
        let lease_name = self.judge.lease_name(member);
        let _permit = self.judge.queue.wait_for_lease(member.lease_hash).await;
        let mut stored = self.judge.cached_grants(&lease_name);
        for _ in 0..MAX_SWAP_ATTEMPTS {
            let mut grants = stored.record.clone();
            edit(&mut grants);
            let now = self.judge.cluster.index().now();
            match self.swap(&lease_name, &stored, grants, now).await? {
                Some(newer) => stored = newer,
                None => return Ok(()),
            }
        }
        bail!("other replicas keep changing its grants")
    }
}
