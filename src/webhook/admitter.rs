//! Answers reviews.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Verdict;
use super::batch::Batches;
use super::member::{Arrival, Cache, Size, State};
use super::queue::Queue;
use super::review::{self, Creation, NotAReview, Request};
use crate::cluster::Cluster;
use crate::model::OwnerRef;
use crate::telemetry::{EventNote, Events, Metrics, Outcome, Reason};
use crate::workload::Origin;

/// For a review, before its fallback. That leaves two seconds of the chart's default timeout.
const DEADLINE: Duration = Duration::from_secs(3);
/// How long a large plan waits for its turn, and how long its fallback then does.
const LARGE_PATIENCE: Duration = Duration::from_millis(1500);
const FALLBACK_PATIENCE: Duration = Duration::from_secs(1);

pub struct Admitter {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    deadline: Duration,
    /// For small workloads that first fit cannot place. They never wait for a large one.
    small_plans: Arc<Batches>,
    large_plans: Arc<Batches>,
    large_fallbacks: Queue,
}

impl Admitter {
    pub fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>, events: Arc<Events>) -> Self {
        Self {
            cluster,
            metrics,
            events,
            deadline: DEADLINE,
            small_plans: Batches::new(),
            large_plans: Batches::new(),
            large_fallbacks: Queue::new(),
        }
    }

    /// The body of the answer.
    pub async fn review(&self, body: &[u8]) -> Result<Vec<u8>, NotAReview> {
        let started = Instant::now();
        let (uid, request) = review::parse(body)?;
        let verdict = match request {
            Request::Create(creation) => self.admit(creation.into(), started + self.deadline).await,
            Request::Other => Verdict::unchanged(Outcome::Ignored),
            Request::Unreadable(cause) => {
                tracing::warn!(uid, cause, "cannot read a review as a pod; allowing it unchanged");
                Verdict::unchanged(Outcome::Unreadable)
                    .with(Reason::NoRules, format!("left unchanged, as it cannot be read as a pod: {cause}"))
            }
        };
        let answer = review::allow(&uid, &verdict.patch, verdict.warnings.iter().map(|(_, warning)| warning.as_str()));
        self.metrics.count_admission(verdict.outcome, started.elapsed());
        Ok(answer)
    }

    async fn admit(&self, creation: Arc<Creation>, deadline: Instant) -> Verdict {
        let pod = Arc::new(creation.manifest.pod());
        // The kubelet never sees changes to a mirror pod, and a DaemonSet's pod is pinned to its node.
        if creation.manifest.is_mirror() || pod.template.is_owned_by("DaemonSet") {
            return Verdict::unchanged(Outcome::Ignored);
        }
        if self.cluster.awaited().is_some() {
            return Verdict::unchanged(Outcome::Unprotected)
                .with(Reason::NoRules, "left unchanged, as this replica is still starting".into());
        }
        let arrival = Arrival { cluster: self.cluster.clone(), creation, pod };
        let mut state = if arrival.pod.template.over_limit.is_some() {
            arrival.start(Cache::CaughtUp)
        } else if self.cluster.misses(&arrival.creation.namespace, &arrival.pod, &self.origin(&arrival)) {
            State::NeedsOwners
        } else {
            arrival.start(Cache::MayBeBehind)
        };
        let verdict = loop {
            state = match state {
                State::Decided(verdict) => break *verdict,
                State::OutOfTime => break self.fall_back(&arrival).await,
                waiting => {
                    timeout_at(deadline, self.advance(&arrival, waiting, deadline)).await.unwrap_or(State::OutOfTime)
                }
            };
        };
        if !arrival.creation.is_dry_run {
            self.report(&arrival, &verdict);
        }
        verdict
    }

    /// Owners are read once at most, since only a cache that may be behind asks for them.
    async fn advance(&self, arrival: &Arrival, state: State, deadline: Instant) -> State {
        let namespace = &arrival.creation.namespace;
        match state {
            State::NeedsOwners => {
                self.cluster.catch_up(namespace, &arrival.pod, &self.origin(arrival)).await;
                arrival.start(Cache::CaughtUp)
            }
            State::NeedsPlan(member, Size::Small) => self.small_plans.plan(*member, deadline).await,
            State::NeedsPlan(member, Size::Large) => {
                self.large_plans.plan(*member, Instant::now() + LARGE_PATIENCE).await
            }
            State::OutOfTime | State::Decided(_) => state,
        }
    }

    async fn fall_back(&self, arrival: &Arrival) -> Verdict {
        let Some(workload) = arrival.has_costly_fallback() else { return arrival.fall_back() };
        let (own, until) = (arrival.clone(), Instant::now() + FALLBACK_PATIENCE);
        let verdict =
            self.large_fallbacks.run(&arrival.creation.namespace, &workload, until, move || own.fall_back()).await;
        verdict.unwrap_or_else(|| {
            let why = "no rules were added: too many large plans of its namespace are waiting";
            Verdict::unchanged(Outcome::Unprotected).with(Reason::NoRules, why.into())
        })
    }

    fn origin(&self, Arrival { creation, pod, .. }: &Arrival) -> Origin {
        self.cluster.index().context(&creation.namespace).origin(&pod.name, &pod.template)
    }

    fn report(&self, arrival: &Arrival, verdict: &Verdict) {
        let (namespace, name) = (&arrival.creation.namespace, arrival.creation.manifest.display_name());
        if let Some(decision) = &verdict.decision {
            let (outcome, why) = (verdict.outcome.name(), decision.why.join("; "));
            tracing::info!(%namespace, pod = ?name, workload = ?decision.workload, shard = decision.shard.as_deref(), outcome, why, "admitted");
        }
        for (reason, text) in &verdict.warnings {
            let itself =
                || OwnerRef { api_version: "v1".into(), kind: "Pod".into(), name: name.clone(), ..OwnerRef::default() };
            let subject = self.origin(arrival).subject(&arrival.pod.template).unwrap_or_else(|| itself().into());
            self.events.publish(EventNote {
                namespace: namespace.clone(),
                subject,
                reason: *reason,
                text: text.clone(),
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
        let creation =
            Creation { namespace: "n".into(), is_dry_run: true, manifest: serde_json::from_value(pod).unwrap() };
        admitter.admit(creation.into(), Instant::now() + admitter.deadline).await.decision.unwrap().rules.hard()
    }

    #[tokio::test]
    async fn past_the_deadline_a_pod_still_gets_its_hard_rules() {
        let mut index = Index::new(Config::default());
        Manifests::parse(CLUSTER).unwrap().objects.into_iter().for_each(|(object, _)| index.apply(object));
        let mut admitter = Admitter::new(Cluster::new(index, None), Arc::default(), Arc::new(Events::discarding()));
        let in_time = hard_rules(&admitter).await;
        assert_eq!((in_time.spread.len(), in_time.anti_affinity.len(), in_time.node_requirements.len()), (2, 1, 2));

        // The workload's turn is held until the review has been answered.
        admitter.deadline = Duration::from_millis(20);
        let (release, released) = std::sync::mpsc::channel::<()>();
        let blocker = admitter.large_plans.queue.run("n", "db", Instant::now() + DEADLINE, move || released.recv());
        let review = async {
            let late = hard_rules(&admitter).await;
            drop(release);
            late
        };
        assert_eq!(tokio::join!(biased; blocker, review).1, in_time);
    }
}
