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
use crate::webhook::TimeLimit;
use crate::webhook::queue::{JobKind, Queue};
use crate::webhook::review::{self, Answer, NotAReview};

/// The longest that a review takes, which is a second less than the chart's default timeout.
const LONGEST_REVIEW: Duration = Duration::from_secs(4);

/// When each step of a review must be over. The times in the comments are those of `LONGEST_REVIEW`.
#[derive(Clone, Copy)]
struct Deadlines {
    /// How long a large plan waits for its turn: 1.5 seconds, which leaves as long for the plan itself.
    large_plan_wait: Duration,
    /// A review that is not decided by now gets the fallback: after 3 seconds.
    fall_back_at: Instant,
    /// How long a costly fallback waits for its turn: 1 second.
    fallback_wait: Duration,
}

impl Deadlines {
    fn new(started: Instant, time: Duration) -> Self {
        Self { large_plan_wait: time * 3 / 8, fall_back_at: started + time * 3 / 4, fallback_wait: time / 4 }
    }
}

/// The mutating webhook for pods.
pub struct Admitter {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    queue: Queue,
    batches: Arc<Batches>,
}

impl Admitter {
    pub fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>, events: Arc<Events>) -> Self {
        let queue = Queue::default();
        let batches = Arc::new(Batches::new(queue.clone()));
        Self { cluster, metrics, events, queue, batches }
    }

    /// Takes the body of an `AdmissionReview`.
    pub async fn review(&self, body: &[u8], time_limit: TimeLimit) -> Result<Answer, NotAReview> {
        let started = Instant::now();
        let deadlines = Deadlines::new(started, time_limit.at_most(LONGEST_REVIEW));
        let (uid, operation) = request::parse(body)?;
        let verdict = match operation {
            PodOperation::Create(request) => self.admit(request.into(), deadlines).await,
            PodOperation::Other => Verdict::unchanged(AdmissionOutcome::Ignored),
            PodOperation::Unreadable(cause) => {
                tracing::warn!(uid, cause, "cannot read a review as a pod; allowing it unchanged");
                Verdict::unchanged(AdmissionOutcome::Unreadable).with_warning(
                    EventReason::NoRules,
                    format!("left unchanged, as it cannot be read as a pod: {cause}"),
                )
            }
        };
        self.metrics.count_admission(verdict.outcome, started.elapsed());
        if let Some(why) = verdict.why_undecided {
            return Ok(Answer::Unavailable(why));
        }
        let warnings = verdict.warnings.iter().map(|warning| warning.text.as_str());
        Ok(Answer::Decided(review::allow(&uid, &verdict.patch, warnings)))
    }

    async fn admit(&self, request: Arc<CreateRequest>, deadlines: Deadlines) -> Verdict {
        let pod = Arc::new(request.manifest.pod());
        // The kubelet never sees changes to a mirror pod, and a DaemonSet's pod is pinned to its node.
        if request.manifest.is_mirror() || pod.template.is_owned_by("DaemonSet") {
            return Verdict::unchanged(AdmissionOutcome::Ignored);
        }
        if self.cluster.not_ready_reason().is_some() {
            return Verdict::undecided("this replica is still starting");
        }
        let incoming = IncomingPod { cluster: self.cluster.clone(), request, pod };
        let verdict = self.decide(&incoming, deadlines).await;
        if !incoming.request.is_dry_run {
            self.report(&incoming, &verdict);
        }
        verdict
    }

    async fn decide(&self, incoming: &IncomingPod, deadlines: Deadlines) -> Verdict {
        let deadline = deadlines.fall_back_at;
        let mut state = incoming.first_state();
        loop {
            let next_state = match state {
                ReviewState::Decided(verdict) => return *verdict,
                ReviewState::NeedsFallback => return self.fall_back(incoming, deadlines.fallback_wait).await,
                ReviewState::NeedsOwners => timeout_at(deadline, self.read_owners(incoming)).await,
                ReviewState::NeedsPlan(member, kind) => timeout_at(deadline, self.plan(*member, kind, deadlines)).await,
            };
            state = next_state.unwrap_or(ReviewState::NeedsFallback);
        }
    }

    /// This happens at most once in a review, since no step asks for owners that are `Final`.
    async fn read_owners(&self, incoming: &IncomingPod) -> ReviewState {
        self.cluster.reread_owners_and_namespace(&incoming.request.namespace, &incoming.pod, &incoming.origin()).await;
        incoming.try_inline(CachedOwners::Final)
    }

    async fn plan(&self, member: IncomingMember, kind: JobKind, deadlines: Deadlines) -> ReviewState {
        let wait_until = if kind == JobKind::LargePlan {
            Instant::now() + deadlines.large_plan_wait
        } else {
            deadlines.fall_back_at
        };
        self.batches.plan(member, kind, wait_until).await
    }

    async fn fall_back(&self, incoming: &IncomingPod, wait: Duration) -> Verdict {
        let Some(job) = incoming.costly_fallback_job() else { return incoming.fall_back() };
        let incoming = incoming.clone();
        match self.queue.run(&job, Instant::now() + wait, move || incoming.fall_back()).await {
            Some(verdict) => verdict,
            None => Verdict::undecided("too many large plans of its namespace are waiting"),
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

    async fn hard_rules(admitter: &Admitter, time: Duration) -> Rules {
        let pod = json!({"metadata": {"name": "db-21", "labels": {"statefulset.kubernetes.io/pod-name": "db-21"}}, "spec": {}});
        let request =
            CreateRequest { namespace: "n".into(), is_dry_run: true, manifest: serde_json::from_value(pod).unwrap() };
        admitter.admit(request.into(), Deadlines::new(Instant::now(), time)).await.decision.unwrap().rules.hard()
    }

    #[tokio::test]
    async fn past_the_deadline_a_pod_still_gets_its_hard_rules() {
        let mut index = Index::new(Config::default());
        for in_file in Manifests::parse(CLUSTER).unwrap().objects {
            index.apply(in_file.object);
        }
        let admitter = Admitter::new(Cluster::new(index, None), Arc::default(), Arc::new(Events::collecting().0));
        let in_time = hard_rules(&admitter, LONGEST_REVIEW).await;
        assert_eq!((in_time.spread.len(), in_time.anti_affinity.len(), in_time.node_requirements.len()), (2, 1, 2));

        // The workload's turn is held until the review has been answered.
        let (release, released) = std::sync::mpsc::channel::<()>();
        let job = Job { kind: JobKind::LargePlan, namespace: "n".into(), workload: "db".into() };
        let blocker = admitter.queue.run(&job, Instant::now() + LONGEST_REVIEW, move || released.recv());
        let review = async {
            let late = hard_rules(&admitter, Duration::from_millis(20)).await;
            drop(release);
            late
        };
        assert_eq!(tokio::join!(biased; blocker, review).1, in_time);
    }
}
