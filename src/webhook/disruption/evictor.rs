//! Turns the judgement of an eviction or a delete into an answer.

use std::sync::Arc;

use json_patch::Patch;
use tokio::time::timeout;

use super::delete::parse_delete;
use super::holds::HeldEvictions;
use super::judge::{Judge, ReviewResult};
use super::report::{Reporter, describe_hold};
use super::request::{Operation, parse_eviction};
use crate::cluster::{ApiClient, Cluster};
use crate::model::{CHECKED_FOR_REBALANCE, Timings};
use crate::probes::DatabaseClient;
use crate::telemetry::{Events, EvictionOutcome, Metrics};
use crate::view::Requester;
use crate::webhook::TimeLimit;
use crate::webhook::review::{self, Answer, NotAReview};

/// Which of our validating webhooks a review was sent to.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Evict,
    Delete,
}

/// The validating webhooks for evictions and for the deletes of a rollout.
pub struct Evictor {
    pub(super) judge: Judge,
    pub(super) reporter: Reporter,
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
        let judge = Judge::new(cluster.clone(), lease_prefix, &timings);
        Self { judge, reporter: Reporter { cluster, metrics, events, timings, held_evictions: Arc::default() } }
    }

    /// For the metric `drain_held_seconds`, which is worked out at each scrape.
    pub fn held_evictions(&self) -> Arc<HeldEvictions> {
        self.reporter.held_evictions.clone()
    }

    /// Takes the body of an `AdmissionReview`.
    pub async fn review(
        &self,
        route: Route,
        body: &[u8],
        time_limit: TimeLimit,
        api: &impl ApiClient,
        databases: &impl DatabaseClient,
    ) -> Result<Answer, NotAReview> {
        let (uid, operation) = match route {
            Route::Evict => parse_eviction(body)?,
            Route::Delete => parse_delete(body)?,
        };
        let request = match operation {
            Operation::Disrupt(request) => request,
            Operation::Other => {
                self.reporter.count(route, EvictionOutcome::Ignored);
                return Ok(allow(&uid));
            }
            Operation::Unreadable(cause) => {
                self.reporter.count(route, EvictionOutcome::Unsure);
                return Ok(refuse_in_doubt(&uid, "the pod", &format!("the review cannot be read: {cause}")));
            }
        };
        let time = time_limit.at_most(self.judge.timings.eviction_deadline);
        let judgement = match timeout(time, self.judge.judge(&request, time, api, databases)).await {
            Ok(judgement) => judgement.map_err(|cause| format!("{cause:#}")),
            Err(_elapsed) => Err("the check took too long".into()),
        };
        if !request.is_dry_run {
            self.reporter.report(route, &request, &judgement);
        }
        Ok(match judgement {
            Ok(ReviewResult::Granted(..)) if matches!(request.requester, Requester::Rebalance(_)) => {
                Answer::Decided(review::allow(&uid, &Patch::default(), [CHECKED_FOR_REBALANCE]))
            }
            Ok(ReviewResult::Ignored | ReviewResult::Granted(..)) => allow(&uid),
            Ok(ReviewResult::Refused(member, hold, _)) => {
                Answer::Decided(review::refuse_for_now(&uid, &describe_hold(&member, &hold)))
            }
            Err(cause) => refuse_in_doubt(&uid, &request.pod_name, &cause),
        })
    }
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
