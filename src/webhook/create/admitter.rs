//! Takes the review of a pod's creation from state to state until it has a verdict, and reports that verdict.
//!
//! Most reviews are decided in their first step. A slow one might go like this. The StatefulSet `store` has just been
//! scaled to 600, and the cache has yet to see that, so `store-599` is `NeedsOwners`. Once the StatefulSet has been
//! read, the pod is `NeedsPlan`, since 600 slots are too many to plan inline. If the plan's turn does not come in time
//! the pod is `NeedsFallback`, and is then decided from a view of its shard alone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::batch::Batches;
use super::incoming::{CachedOwners, IncomingMember, IncomingPod, ReviewState};
use super::request::{self, CreateRequest, PodOperation};
use super::verdict::Verdict;
use crate::cluster::Cluster;
use crate::model::OwnerRef;
use crate::telemetry::{AdmissionOutcome, EventNote, EventReason, Events, Metrics};
use crate::webhook::queue::{JobKind, Queue};
use crate::webhook::review::{self, NotAReview};

/// A review that is not decided after this long gets the fallback. That leaves two seconds of the chart's default
/// timeout.
const REVIEW_DEADLINE: Duration = Duration::from_secs(3);
/// How long a large plan waits for its turn. The other half of `REVIEW_DEADLINE` is left for the plan itself.
const LARGE_PLAN_WAIT: Duration = Duration::from_millis(1500);
/// How long a costly fallback waits for its turn: half of the two seconds that are left.
const FALLBACK_WAIT: Duration = Duration::from_secs(1);

/// The mutating webhook for pods.
pub struct Admitter {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    /// `REVIEW_DEADLINE`, except in tests.
    review_deadline: Duration,
    queue: Queue,
    batches: Arc<Batches>,
}

impl Admitter {
    pub fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>, events: Arc<Events>) -> Self {
        let queue = Queue::default();
        let batches = Arc::new(Batches::new(queue.clone()));
        Self { cluster, metrics, events, review_deadline: REVIEW_DEADLINE, queue, batches }
    }

    /// Takes the body of an `AdmissionReview`, and returns the body of the answer.
    pub async fn review(&self, body: &[u8]) -> Result<Vec<u8>, NotAReview> {
        let started = Instant::now();
        let (uid, operation) = request::parse(body)?;
        let verdict = match operation {
            PodOperation::Create(request) => self.admit(request.into(), started + self.review_deadline).await,
            PodOperation::Other => Verdict::unchanged(AdmissionOutcome::Ignored),
            PodOperation::Unreadable(cause) => {
                tracing::warn!(uid, cause, "cannot read a review as a pod; allowing it unchanged");
                Verdict::unchanged(AdmissionOutcome::Unreadable).with_warning(
                    EventReason::NoRules,
                    format!("left unchanged, as it cannot be read as a pod: {cause}"),
                )
            }
        };
        let answer = review::allow(&uid, &verdict.patch, verdict.warnings.iter().map(|warning| warning.text.as_str()));
        self.metrics.count_admission(verdict.outcome, started.elapsed());
        Ok(answer)
    }

    async fn admit(&self, request: Arc<CreateRequest>, deadline: Instant) -> Verdict {
        let pod = Arc::new(request.manifest.pod());
        // The kubelet never sees changes to a mirror pod, and a DaemonSet's pod is pinned to its node.
        if request.manifest.is_mirror() || pod.template.is_owned_by("DaemonSet") {
            return Verdict::unchanged(AdmissionOutcome::Ignored);
        }
        if self.cluster.not_ready_reason().is_some() {
            return Verdict::unprotected("left unchanged, as this replica is still starting".into());
        }
        let incoming = IncomingPod { cluster: self.cluster.clone(), request, pod };
        let verdict = self.decide(&incoming, deadline).await;
        if !incoming.request.is_dry_run {
            self.report(&incoming, &verdict);
        }
        verdict
    }

    async fn decide(&self, incoming: &IncomingPod, deadline: Instant) -> Verdict {
        let mut state = incoming.first_state();
        loop {
            let next_state = match state {
                ReviewState::Decided(verdict) => return *verdict,
                ReviewState::NeedsFallback => return self.fall_back(incoming).await,
                ReviewState::NeedsOwners => timeout_at(deadline, self.read_owners(incoming)).await,
                ReviewState::NeedsPlan(member, kind) => timeout_at(deadline, self.plan(*member, kind, deadline)).await,
            };
            state = next_state.unwrap_or(ReviewState::NeedsFallback);
        }
    }

    /// This happens at most once in a review, since no step asks for owners that are `Final`.
    async fn read_owners(&self, incoming: &IncomingPod) -> ReviewState {
        self.cluster.reread_owners_and_namespace(&incoming.request.namespace, &incoming.pod, &incoming.origin()).await;
        incoming.try_inline(CachedOwners::Final)
    }

    async fn plan(&self, member: IncomingMember, kind: JobKind, deadline: Instant) -> ReviewState {
        let wait_until = if kind == JobKind::LargePlan { Instant::now() + LARGE_PLAN_WAIT } else { deadline };
        self.batches.plan(member, kind, wait_until).await
    }

    async fn fall_back(&self, incoming: &IncomingPod) -> Verdict {
        let Some(job) = incoming.costly_fallback_job() else { return incoming.fall_back() };
        let incoming = incoming.clone();
        match self.queue.run(&job, Instant::now() + FALLBACK_WAIT, move || incoming.fall_back()).await {
            Some(verdict) => verdict,
            None => {
                Verdict::unprotected("no rules were added: too many large plans of its namespace are waiting".into())
            }
        }
    }

    /// Logs the decision, and publishes each warning as an Event on the pod's owner, or on a pod that has none.
    fn report(&self, incoming: &IncomingPod, verdict: &Verdict) {
        let namespace = &incoming.request.namespace;
        let name = incoming.request.manifest.display_name();
        if let Some(decision) = &verdict.decision {
            tracing::info!(
                %namespace,
                pod = ?name,
                workload = ?decision.workload,
                shard = decision.shard.as_deref(),
                outcome = <&str>::from(verdict.outcome),
                why = decision.why.join("; "),
                "admitted"
            );
        }
        for warning in &verdict.warnings {
            let subject = incoming.origin().event_target(&incoming.pod.template).unwrap_or_else(|| {
                OwnerRef { api_version: "v1".into(), kind: "Pod".into(), name: name.clone(), ..OwnerRef::default() }
                    .into()
            });
            self.events.publish(EventNote {
                namespace: namespace.clone(),
                subject,
                reason: warning.reason,
                text: warning.text.clone(),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Index, Manifests};
    use crate::model::Rules;
    use crate::webhook::queue::Job;
    use crate::workload::Config;

    const CLUSTER: &str = "
- {apiVersion: v1, kind: Node, metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}}
- {apiVersion: v1, kind: Node, metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}}
- {apiVersion: v1, kind: Node, metadata: {name: c1, labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: n, annotations: {shardspread.io/shard-by: 'ordinal-mod:20'}}
  spec: {replicas: 60, volumeClaimTemplates: [{metadata: {name: data}}]}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-41, namespace: n, annotations: {volume.kubernetes.io/selected-node: b1}}}
";

    async fn hard_rules(admitter: &Admitter) -> Rules {
        let pod = json!({"metadata": {"name": "db-21", "labels": {"statefulset.kubernetes.io/pod-name": "db-21"}}, "spec": {}});
        let request =
            CreateRequest { namespace: "n".into(), is_dry_run: true, manifest: serde_json::from_value(pod).unwrap() };
        admitter.admit(request.into(), Instant::now() + admitter.review_deadline).await.decision.unwrap().rules.hard()
    }

    #[tokio::test]
    async fn past_the_deadline_a_pod_still_gets_its_hard_rules() {
        let mut index = Index::new(Config::default());
        for (object, _) in Manifests::parse(CLUSTER).unwrap().objects {
            index.apply(object);
        }
        let mut admitter = Admitter::new(Cluster::new(index, None), Arc::default(), Arc::new(Events::discarding()));
        let in_time = hard_rules(&admitter).await;
        assert_eq!((in_time.spread.len(), in_time.anti_affinity.len(), in_time.node_requirements.len()), (2, 1, 2));

        // The workload's turn is held until the review has been answered.
        admitter.review_deadline = Duration::from_millis(20);
        let (release, released) = std::sync::mpsc::channel::<()>();
        let job = Job { kind: JobKind::LargePlan, namespace: "n".into(), workload: "db".into() };
        let blocker = admitter.queue.run(&job, Instant::now() + REVIEW_DEADLINE, move || released.recv());
        let review = async {
            let late = hard_rules(&admitter).await;
            drop(release);
            late
        };
        assert_eq!(tokio::join!(biased; blocker, review).1, in_time);
    }
}
