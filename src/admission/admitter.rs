//! Answers reviews.

use std::sync::Arc;
use std::time::Instant;

use super::Verdict;
use super::queue::Queue;
use super::review::{self, Creation, NotAReview, Request};
use crate::cluster::Cluster;
use crate::telemetry::{Events, Metrics, Notice, Outcome, Reason};
use crate::workload::{Enabled, Identity, MAX_SLOTS, Membership, OwnerRef, Pod};

/// A workload of up to this many slots is planned in well under a millisecond, on the spot.
const SMALL: usize = 32;

pub struct Admitter {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    queue: Queue,
}

#[derive(Clone, Copy, PartialEq)]
enum Cache {
    MayBeBehind,
    CaughtUp,
}

impl Admitter {
    pub fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>, events: Arc<Events>) -> Self {
        Self { cluster, metrics, events, queue: Queue::new() }
    }

    /// The body of the answer.
    pub async fn review(&self, body: &[u8]) -> Result<Vec<u8>, NotAReview> {
        let started = Instant::now();
        let (uid, request) = review::parse(body)?;
        let verdict = match request {
            Request::Create(creation) => self.admit(creation.into()).await,
            Request::Other => Verdict::unchanged(Outcome::Ignored),
            Request::Unreadable(cause) => {
                tracing::warn!(uid, cause, "cannot read a review as a pod; allowing it unchanged");
                Verdict::unchanged(Outcome::Unreadable)
                    .with(Reason::NoRules, format!("left unchanged, as it cannot be read as a pod: {cause}"))
            }
        };
        let answer = review::allow(&uid, &verdict.patch, verdict.remarks.iter().map(|(_, remark)| remark.as_str()));
        self.metrics.count_admission(verdict.outcome, started.elapsed());
        Ok(answer)
    }

    async fn admit(&self, creation: Arc<Creation>) -> Verdict {
        let Creation { namespace, manifest, is_dry_run } = &*creation;
        let pod = Arc::new(manifest.pod());
        // The kubelet never sees changes to a mirror pod, and a DaemonSet's pod is pinned to its node.
        if manifest.is_mirror() || pod.template.is_owned_by("DaemonSet") {
            return Verdict::unchanged(Outcome::Ignored);
        }
        if self.cluster.awaited().is_some() {
            return Verdict::unchanged(Outcome::Unprotected)
                .with(Reason::NoRules, "left unchanged, as this replica is still starting".into());
        }
        let lineage = || self.cluster.index().context(namespace).lineage(&pod.name, &pod.template);
        let mut verdict = None;
        if !self.cluster.misses(namespace, &pod, &lineage()) {
            verdict = self.judge(&creation, &pod, Cache::MayBeBehind).await;
        }
        if verdict.is_none() {
            self.cluster.catch_up(namespace, &pod, &lineage()).await;
            verdict = self.judge(&creation, &pod, Cache::CaughtUp).await;
        }
        let verdict = verdict.unwrap_or_else(|| Verdict::unchanged(Outcome::Unprotected));
        if *is_dry_run {
            return verdict;
        }
        if let Some(decision) = &verdict.decision {
            let (name, outcome, why) = (manifest.display_name(), verdict.outcome.name(), decision.why.join("; "));
            tracing::info!(%namespace, pod = ?name, workload = ?decision.workload, shard = decision.shard.as_deref(), outcome, why, "admitted");
        }
        for (reason, note) in &verdict.remarks {
            let itself = || {
                Arc::new(OwnerRef {
                    api_version: "v1".into(),
                    kind: "Pod".into(),
                    name: manifest.display_name().clone(),
                    ..OwnerRef::default()
                })
            };
            let subject = lineage().subject(&pod.template).unwrap_or_else(itself);
            self.events.publish(Notice { namespace: namespace.clone(), subject, reason: *reason, note: note.clone() });
        }
        verdict
    }

    /// None if the pod is more than its cached owners account for, and they should be read first.
    async fn judge(&self, creation: &Arc<Creation>, pod: &Arc<Pod>, cache: Cache) -> Option<Verdict> {
        let namespace = &creation.namespace;
        let (identity, size) = {
            let index = self.cluster.index();
            // If the namespace could not be read, the API server's choice to call us stands.
            if index.namespace(namespace).has_opted_out() {
                return Some(Verdict::unchanged(Outcome::Ignored));
            }
            match index.context(namespace).identify(&pod.name, &pod.template) {
                Membership::Stranger(faults) => return Some(Verdict::stranger(&creation.manifest, &faults)),
                Membership::Member(identity) if identity.settings.enabled == Enabled::False => {
                    return Some(Verdict::unchanged(Outcome::Ignored));
                }
                Membership::Member(identity) => {
                    let size = index.size(namespace, &identity).max(pod.implied_size().min(MAX_SLOTS));
                    (*identity, size)
                }
            }
        };
        if size <= SMALL || size > MAX_SLOTS {
            return place(&self.cluster, creation, pod, &identity, cache);
        }
        let workload = identity.workload.clone();
        let (cluster, creation, pod) = (self.cluster.clone(), creation.clone(), pod.clone());
        let queued = self.queue.run(namespace, &workload, move || place(&cluster, &creation, &pod, &identity, cache));
        queued.await.unwrap_or_else(|| {
            let remark = "no rules were added: too many large plans of this namespace are waiting";
            Some(Verdict::unchanged(Outcome::Unprotected).with(Reason::NoRules, remark.into()))
        })
    }
}

fn place(cluster: &Cluster, creation: &Creation, pod: &Arc<Pod>, identity: &Identity, cache: Cache) -> Option<Verdict> {
    let sighting = cluster.index().sight(&creation.namespace, identity.clone(), Some(pod));
    let survey = match sighting {
        Ok(sighting) if sighting.roster.is_outgrown && cache == Cache::MayBeBehind => return None,
        Ok(sighting) => sighting.survey(),
        Err(refusal) => return Some(Verdict::refused(&creation.manifest, identity, &refusal)),
    };
    // A pod that names its node bypasses the scheduler, and the kubelet would refuse it over our node affinity.
    let plan = (identity.settings.enabled == Enabled::True && pod.node.is_none()).then(|| survey.problem.plan());
    Some(Verdict::seated(&creation.manifest, &survey, survey.roster.newcomer?, plan.as_ref()))
}
