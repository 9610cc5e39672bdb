//! Turns the judgement of an eviction into an answer, a metric and, for a drain that is kept waiting, an Event.

use std::sync::Arc;
use std::time::Instant;

use anyhow::anyhow;
use json_patch::Patch;
use tokio::time::timeout;

use super::holds::HeldEvictions;
use super::judge::{EvictionJudge, ReviewResult};
use super::request::{self, EvictionRequest};
use crate::cluster::{ApiClient, Cluster};
use crate::model::{Text, Timings, UnixMillis};
use crate::telemetry::{EventNote, EventReason, Events, EvictionOutcome, Metrics};
use crate::view::WorkloadView;
use crate::webhook::review::{self, NotAReview};

/// The validating webhook for evictions.
pub struct Evictor {
    judge: EvictionJudge,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    timings: Timings,
    held_evictions: Arc<HeldEvictions>,
}

impl Evictor {
    /// The names of the Leases that hold grants begin with `lease_prefix`.
    #[expect(clippy::large_types_passed_by_value, reason = "the timings are kept")]
    pub fn new(
        cluster: Arc<Cluster>,
        metrics: Arc<Metrics>,
        events: Arc<Events>,
        lease_prefix: &str,
        timings: Timings,
    ) -> Self {
        let judge = EvictionJudge::new(cluster, lease_prefix, &timings);
        Self { judge, metrics, events, timings, held_evictions: Arc::default() }
    }

    /// For the metric `drain_held_seconds`, which is worked out at each scrape.
    pub fn held_evictions(&self) -> Arc<HeldEvictions> {
        self.held_evictions.clone()
    }

    /// Takes the body of an `AdmissionReview`, and returns the body of the answer.
    pub async fn review(
        &self,
        body: &[u8],
        api: &impl ApiClient,
        clock: impl Fn() -> UnixMillis,
    ) -> Result<Vec<u8>, NotAReview> {
        let (uid, request) = request::parse(body)?;
        let request = match request {
            Ok(request) => request,
            Err(cause) => {
                self.metrics.count_eviction(EvictionOutcome::Unsure);
                return Ok(allow_unchecked(&uid, None, &anyhow!("the review cannot be read: {cause}")));
            }
        };
        let judgement = match timeout(self.timings.eviction_deadline, self.judge.judge(&request, api, clock)).await {
            Ok(judgement) => judgement,
            Err(_elapsed) => Err(anyhow!("it could not be judged in time")),
        };
        let (outcome, answer) = match judgement {
            Ok(ReviewResult::Ignored) => (EvictionOutcome::Ignored, allow(&uid, None)),
            Ok(ReviewResult::Granted(pod_uid)) => {
                if !request.is_dry_run {
                    self.held_evictions.forget(pod_uid);
                }
                (EvictionOutcome::Granted, allow(&uid, None))
            }
            Ok(ReviewResult::Refused(view, hold)) => {
                let why = format!("{} must stay for now: {hold}", request.pod_name);
                if !request.is_dry_run {
                    self.report_refusal(&request.namespace, &view, &why);
                }
                (EvictionOutcome::Refused, review::refuse_for_now(&uid, &why))
            }
            Err(cause) => (EvictionOutcome::Unsure, allow_unchecked(&uid, Some(&request), &cause)),
        };
        if !request.is_dry_run {
            self.metrics.count_eviction(outcome);
        }
        Ok(answer)
    }

    /// Most refusals end once a sibling has restarted, so only one that lasts gets the `DrainHeld` Event.
    fn report_refusal(&self, namespace: &Text, view: &WorkloadView, why: &str) {
        let Some((_, pod)) = view.subject() else { return };
        tracing::debug!(%namespace, why, "refused an eviction");
        let held_for = self.held_evictions.note_refusal(pod.uid, Instant::now());
        let identity = view.identity();
        if held_for >= self.timings.drain_held_event_delay
            && let Some(node) = &pod.node
            && let Some(subject) = identity.origin.event_target(&identity.template)
        {
            let text = format!("the drain of {node} is waiting. {why}");
            self.events.publish(EventNote {
                namespace: namespace.clone(),
                subject,
                reason: EventReason::DrainHeld,
                text,
            });
        }
    }
}

fn allow(uid: &str, warning: Option<&str>) -> Vec<u8> {
    review::allow(uid, &Patch::default(), warning)
}

/// An eviction that cannot be judged is allowed, with a warning. The PodDisruptionBudgets still apply to it.
fn allow_unchecked(uid: &str, request: Option<&EvictionRequest>, cause: &anyhow::Error) -> Vec<u8> {
    let warning = format!("allowed this eviction without checking its shard, as {cause:#}");
    tracing::warn!(pod = request.map(|request| format!("{}/{}", request.namespace, request.pod_name)), warning);
    allow(uid, Some(&warning))
}
