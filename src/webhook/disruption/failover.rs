//! Makes a failover that the leader's repair has decided on.
//!
//! The decision came from the cache. So the failover is judged again on fresh facts, and takes the shard's grant, just
//! as an eviction does.

use tokio::time::timeout;

use super::evictor::Evictor;
use super::follow_up::{request_for, switchover_request};
use super::guarded::GuardedMember;
use super::judge::Hearing;
use crate::cluster::ApiClient;
use crate::databases::SwitchoverError;
use crate::model::{Grants, HandoverStage, HeldPod, Uid};
use crate::probes::{DatabaseClient, SwitchoverClient};
use crate::view::{Cause, HandoverPolicy, Requester, ReviewInputs, Ruling};

pub enum FailoverResult {
    Done,
    /// Fresh facts no longer allow it, or could not be read. Nothing was sent.
    NotBegun,
    Failed(SwitchoverError),
}

impl Evictor {
    /// Has `primary` hand its role to the pod with the uid `replica`.
    pub async fn fail_over(
        &self,
        primary: &HeldPod,
        replica: Uid,
        api: &impl ApiClient,
        databases: &(impl DatabaseClient + SwitchoverClient),
    ) -> FailoverResult {
        let HeldPod { namespace, name, uid } = primary;
        let request = request_for(primary, Requester::Repair);
        let hearing = self.hearing(&request, api, databases);
        let claim = timeout(hearing.time, hearing.claim_failover(replica)).await;
        let member = match claim.unwrap_or_else(|timed_out| Err(timed_out.into())) {
            Ok(Some(member)) => member,
            Ok(None) => return FailoverResult::NotBegun,
            Err(error) => {
                tracing::warn!(error = format!("{error:#}"), %namespace, %name, "cannot check a failover");
                return FailoverResult::NotBegun;
            }
        };
        let Some(mut switchover) = switchover_request(namespace, &member) else { return FailoverResult::NotBegun };
        switchover.candidates.retain(|pod| pod.uid == replica);
        let result = databases.switch_over(&switchover).await;

        // If either write fails, the grant holds evictions for a minute at most.
        let _ = if result == Err(SwitchoverError::Unconfirmed) {
            timeout(hearing.time, hearing.record_stage(&member, HandoverStage::Failed)).await
        } else {
            let release = |grants: &mut Grants| {
                grants.granted.retain(|grant| grant.uid != *uid);
                grants.handovers.retain(|entry| entry.pod.uid != *uid);
            };
            timeout(hearing.time, hearing.edit_grants(&member, release)).await
        };
        result.map_or_else(FailoverResult::Failed, |_| FailoverResult::Done)
    }
}

impl<Api: ApiClient, Databases: DatabaseClient> Hearing<'_, Api, Databases> {
    /// The primary, once its grant has been written. None if the failover may not begin now.
    async fn claim_failover(&self, replica: Uid) -> anyhow::Result<Option<GuardedMember>> {
        let Some(pod) = self.find_pod().await? else { return Ok(None) };
        let Some(claim) = self.begin_claim(pod).await? else { return Ok(None) };
        let inputs = ReviewInputs {
            namespace: &self.request.namespace,
            requester: Requester::Repair,
            grants: &claim.stored.record,
            refusal_by_budgets: None,
            is_exempt: false,
            handover: HandoverPolicy::Allowed,
            now: claim.now,
            timings: &self.judge.timings,
        };
        let ruling = claim.member.view.may_take_down(claim.member.slot, Cause::Failover { replica, inputs });
        let Ruling::AllowAfterRecording(grants) = ruling else { return Ok(None) };
        self.finish_claim(claim, grants).await
    }
}
