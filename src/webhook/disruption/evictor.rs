//! Turns the judgement of an eviction into an answer, a metric and, for a drain that is kept waiting, an Event.

use std::sync::Arc;
use std::time::Instant;

use json_patch::Patch;
use tokio::time::timeout;

use super::holds::HeldEvictions;
use super::judge::{EvictionJudge, ReviewResult};
use super::request::{self, EvictionOperation, EvictionRequest};
use crate::cluster::{ApiClient, Cluster};
use crate::model::{Text, Timings};
use crate::probes::DatabaseClient;
use crate::telemetry::{EventNote, EventReason, Events, EvictionOutcome, Metrics};
use crate::view::{Hold, WorkloadView};
use crate::webhook::TimeLimit;
use crate::webhook::review::{self, Answer, NotAReview};

/// The validating webhook for evictions.
pub struct Evictor {
    cluster: Arc<Cluster>,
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
        let judge = EvictionJudge::new(cluster.clone(), lease_prefix, &timings);
        Self { cluster, judge, metrics, events, timings, held_evictions: Arc::default() }
    }

    /// For the metric `drain_held_seconds`, which is worked out at each scrape.
    pub fn held_evictions(&self) -> Arc<HeldEvictions> {
        self.held_evictions.clone()
    }

    /// Takes the body of an `AdmissionReview`.
    pub async fn review(
        &self,
        body: &[u8],
        time_limit: TimeLimit,
        api: &impl ApiClient,
        databases: &impl DatabaseClient,
    ) -> Result<Answer, NotAReview> {
        let (uid, operation) = request::parse(body)?;
        let request = match operation {
            EvictionOperation::Evict(request) => request,
            EvictionOperation::Other => {
                self.metrics.count_eviction(EvictionOutcome::Ignored);
                return Ok(allow(&uid));
            }
            EvictionOperation::Unreadable(cause) => {
                self.metrics.count_eviction(EvictionOutcome::Unsure);
                return Ok(refuse_in_doubt(&uid, "the pod", &format!("the review cannot be read: {cause}")));
            }
        };
        let time = time_limit.at_most(self.timings.eviction_deadline);
        let judgement = match timeout(time, self.judge.judge(&request, time, api, databases)).await {
            Ok(judgement) => judgement.map_err(|cause| format!("{cause:#}")),
            Err(_elapsed) => Err("the check took too long".into()),
        };
        if !request.is_dry_run {
            self.report(&request, &judgement);
        }
        Ok(match judgement {
            Ok(ReviewResult::Ignored | ReviewResult::Granted(_)) => allow(&uid),
            Ok(ReviewResult::Refused(_, hold)) => {
                Answer::Decided(review::refuse_for_now(&uid, &describe_hold(&request, &hold)))
            }
            Err(cause) => refuse_in_doubt(&uid, &request.pod_name, &cause),
        })
    }

    fn report(&self, request: &EvictionRequest, judgement: &Result<ReviewResult, String>) {
        let outcome = match judgement {
            Ok(ReviewResult::Ignored) => EvictionOutcome::Ignored,
            Ok(ReviewResult::Granted(pod_uid)) => {
                self.held_evictions.forget(*pod_uid);
                EvictionOutcome::Granted
            }
            Ok(ReviewResult::Refused(view, hold)) => {
                self.report_refusal(&request.namespace, view, &describe_hold(request, hold));
                EvictionOutcome::Refused
            }
            Err(_) => {
                if let Some(pod) = self.cluster.index().namespace(&request.namespace).pod(&request.pod_name) {
                    self.held_evictions.note_refusal(pod.uid, Instant::now());
                }
                EvictionOutcome::Unsure
            }
        };
        self.metrics.count_eviction(outcome);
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

fn describe_hold(request: &EvictionRequest, hold: &Hold) -> String {
    format!("{} must stay for now: {hold}", request.pod_name)
}

fn allow(uid: &str) -> Answer {
    Answer::Decided(review::allow(uid, &Patch::default(), None))
}

/// A 429 costs a drainer a few seconds, and a wrong yes can cost a database.
fn refuse_in_doubt(uid: &str, pod: &str, cause: &str) -> Answer {
    tracing::warn!(pod, cause, "refused an eviction that could not be checked");
    let why = format!("{pod} must stay for now: shardspread could not check its shard, as {cause}. Try again");
    Answer::RefusedInDoubt(review::refuse_for_now(uid, &why))
}
