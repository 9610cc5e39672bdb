//! Makes one write, and says what came of it.

use tokio::time::timeout;

use super::context::Leader;
use crate::cluster::api::{ApiWriter, BudgetToApply, EndedWaitsUpdate, Eviction, LabelChange};
use crate::databases::SwitchoverError;
use crate::leader::decide::{EvictionPurpose, PlannedFailover, Write, WriteOutcome};
use crate::model::{HeldPod, OwnerRef};
use crate::probes::OnDemandProbes;
use crate::view::Requester;
use crate::webhook::FailoverResult;

/// What a [`Write`] does not say itself.
#[derive(Clone, Copy)]
pub struct WriteTarget<'a> {
    /// The namespace that was decided.
    pub namespace: &'a str,
    /// The name of the ConfigMap of ended waits.
    pub waits_config_map: &'a str,
    /// The owner to give to that ConfigMap.
    pub owner: Option<&'a OwnerRef>,
}

/// Makes the write within its deadline, counts it in the metrics, and logs a failure.
pub(super) async fn send_write(
    leader: &Leader,
    namespace: &str,
    write: &Write,
    owner: Option<&OwnerRef>,
) -> WriteOutcome {
    if let Write::FailOver(failover) = write {
        return send_failover(leader, namespace, failover).await;
    }
    let target = WriteTarget { namespace, waits_config_map: &leader.waits.name, owner };
    let outcome = match timeout(leader.timings.write_deadline, call_api(&leader.api(), target, write)).await {
        Ok(answer) => answer.map_or(WriteOutcome::Superseded, outcome_of),
        Err(_timed_out) => WriteOutcome::Unknown,
    };
    match (write, &outcome) {
        (Write::EvictPod(eviction), WriteOutcome::Done) => leader.metrics.count_move(eviction.purpose.cause()),
        (Write::StoreEndedWaits { events, .. }, WriteOutcome::Done) => {
            for _ in events {
                leader.metrics.count_ended_wait();
            }
        }
        // A refused eviction is a budget doing its job, and gets an Event.
        (_, WriteOutcome::Done | WriteOutcome::Superseded) | (Write::EvictPod(_), WriteOutcome::Refused(_)) => {}
        _ => {
            let object = write.object_name();
            tracing::warn!(?outcome, %namespace, verb = ?write.kind(), object = object.as_str(), "a write failed");
        }
    }
    outcome
}

/// Each part of a failover has a deadline of its own, so it takes some seconds at most.
async fn send_failover(leader: &Leader, namespace: &str, failover: &PlannedFailover) -> WriteOutcome {
    let PlannedFailover { primary, replica, .. } = failover;
    let primary = HeldPod { namespace: namespace.into(), name: primary.name.clone(), uid: primary.uid };
    let databases = OnDemandProbes::new(leader.prober.clone());
    let outcome = leader.evictor.fail_over(&primary, replica.uid, &leader.api(), &databases).await.into();
    if outcome == WriteOutcome::Done {
        leader.metrics.count_repair_failover();
    }
    outcome
}

impl From<FailoverResult> for WriteOutcome {
    fn from(result: FailoverResult) -> Self {
        match result {
            FailoverResult::Done => Self::Done,
            FailoverResult::NotBegun | FailoverResult::Failed(SwitchoverError::NotSent(_)) => Self::Superseded,
            FailoverResult::Failed(SwitchoverError::Impossible(why)) => Self::Refused(why.to_string()),
            FailoverResult::Failed(SwitchoverError::Unconfirmed) => Self::Unknown,
        }
    }
}

/// Makes the one call that stands for this write. None for a failover, which is no call to the API server.
pub async fn call_api<Writer: ApiWriter>(
    api: &Writer,
    target: WriteTarget<'_>,
    write: &Write,
) -> Option<Writer::Answer> {
    let namespace = target.namespace;
    Some(match write {
        Write::FailOver(_) => return None,
        Write::LabelPod { pod, labels } => api.label_pod(namespace, LabelChange { pod, labels }).await,
        Write::EvictPod(eviction) => {
            let requester = match eviction.purpose {
                EvictionPurpose::Repair(_) => Requester::Repair,
                EvictionPurpose::Recreation { .. } => Requester::Drainer,
            };
            api.evict_pod(namespace, Eviction { pod: &eviction.pod, requester }).await
        }
        Write::ApplyBudget(budget) => {
            let budget = BudgetToApply {
                name: &budget.name,
                labels: &budget.labels,
                selector: &budget.selector,
                min_available: budget.min_available,
                owner: &budget.owner,
            };
            api.apply_budget(namespace, budget).await
        }
        Write::DeleteBudget { name, uid } => api.delete_budget(namespace, name, uid).await,
        Write::StoreEndedWaits { waits, .. } => {
            let update = EndedWaitsUpdate { config_map: target.waits_config_map, owner: target.owner, waits };
            api.store_ended_waits(namespace, update).await
        }
    })
}

fn outcome_of(answer: kube::Result<()>) -> WriteOutcome {
    match answer {
        Ok(()) => WriteOutcome::Done,
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => WriteOutcome::Superseded,
        // The eviction of a pod that is under two budgets fails with 500, and is a refusal all the same.
        Err(kube::Error::Api(status)) if status.code < 500 || status.message.contains("PodDisruptionBudget") => {
            WriteOutcome::Refused(status.message)
        }
        Err(error) => {
            tracing::warn!(%error, "a write got no clear answer");
            WriteOutcome::Unknown
        }
    }
}
