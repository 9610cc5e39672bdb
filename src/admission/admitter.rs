//! Answers reviews.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Verdict;
use super::queue::Queue;
use super::review::{self, Creation, NotAReview, Request};
use crate::cluster::{Cluster, Survey};
use crate::placement::{Plan, Problem};
use crate::telemetry::{Events, Metrics, Notice, Outcome, Reason};
use crate::workload::{Enabled, Identity, MAX_SLOTS, Membership, OwnerRef, Pod, Scope};

/// A workload of up to this many slots is tried on the spot, which takes microseconds.
const SMALL: usize = 32;
/// Unless its node filter has more entries than this: each is compared with every node.
const SMALL_FILTER: usize = 64;

/// How long a plan waits for its turn. Both together fit in the chart's default timeout of five seconds.
const LARGE_PATIENCE: Duration = Duration::from_millis(750);
const SMALL_PATIENCE: Duration = Duration::from_secs(3);

pub struct Admitter {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    /// For single shards, and small workloads that first fit cannot place. They never wait for a large one.
    small_plans: Queue,
    large_plans: Queue,
}

#[derive(Clone, Copy, PartialEq)]
enum Cache {
    MayBeBehind,
    CaughtUp,
}

impl Admitter {
    pub fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>, events: Arc<Events>) -> Self {
        Self {
            cluster,
            metrics,
            events,
            small_plans: Queue::new(SMALL_PATIENCE),
            large_plans: Queue::new(LARGE_PATIENCE),
        }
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
        let workload = identity.workload.clone();
        let placing = Arc::new(Placing {
            cluster: self.cluster.clone(),
            creation: creation.clone(),
            pod: pod.clone(),
            identity,
            cache,
        });
        let job = |scope| {
            let placing = placing.clone();
            move || placing.run(scope)
        };
        let queued = if size > MAX_SLOTS || (size <= SMALL && pod.template.filter.size() <= SMALL_FILTER) {
            let quick = placing.survey(Scope::Workload).map(|survey| placing.finish(&survey, Problem::quick_plan));
            match quick {
                Ok(None) => {
                    let planned = self.small_plans.run(namespace, &workload, job(Scope::Workload)).await;
                    // On a starved machine it must still get its hard rules, and one small shard costs little.
                    planned.or_else(|| Some(placing.run(Scope::Shard)))
                }
                Ok(verdict) => Some(verdict),
                Err(verdict) => Some(verdict.map(|verdict| *verdict)),
            }
        } else {
            match self.large_plans.run(namespace, &workload, job(Scope::Workload)).await {
                // Too many at once. Its shard alone gives it the same hard rules, and rougher steering.
                None => self.small_plans.run(namespace, &workload, job(Scope::Shard)).await,
                verdict => verdict,
            }
        };
        queued.unwrap_or_else(|| {
            let remark = "no rules were added: too many plans of this namespace are waiting";
            Some(Verdict::unchanged(Outcome::Unprotected).with(Reason::NoRules, remark.into()))
        })
    }
}

/// A member on its way to a verdict, on whichever thread.
struct Placing {
    cluster: Arc<Cluster>,
    creation: Arc<Creation>,
    pod: Arc<Pod>,
    identity: Identity,
    cache: Cache,
}

impl Placing {
    fn run(&self, scope: Scope) -> Option<Verdict> {
        match self.survey(scope) {
            Ok(survey) => self.finish(&survey, |problem| Some(problem.plan())),
            Err(verdict) => verdict.map(|verdict| *verdict),
        }
    }

    /// Fails with what `judge` is to return.
    fn survey(&self, scope: Scope) -> Result<Survey, Option<Box<Verdict>>> {
        let sighting =
            self.cluster.index().sight_within(scope, &self.creation.namespace, self.identity.clone(), Some(&self.pod));
        match sighting {
            Ok(sighting) if sighting.roster.is_outgrown && self.cache == Cache::MayBeBehind => Err(None),
            Ok(sighting) => Ok(sighting.survey()),
            Err(refusal) => Err(Some(Verdict::refused(&self.creation.manifest, &self.identity, &refusal).into())),
        }
    }

    fn finish(&self, survey: &Survey, plan: impl FnOnce(&Problem) -> Option<Plan>) -> Option<Verdict> {
        // A pod that names its node bypasses the scheduler, and the kubelet would refuse it over our node affinity.
        let wants_rules = self.identity.settings.enabled == Enabled::True && self.pod.node.is_none();
        let plan = if wants_rules { Some(plan(&survey.problem)?) } else { None };
        Some(Verdict::seated(&self.creation.manifest, survey, survey.roster.newcomer?, plan.as_ref()))
    }
}
