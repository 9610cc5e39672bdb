//! Answers reviews of evictions.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use anyhow::{anyhow, ensure};
use futures::future::try_join_all;
use json_patch::Patch;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::queue::Queue;
use super::review::{self, Eviction, NotAReview};
use crate::cluster::{ApiClient, Cluster, Focus, read_pod};
use crate::model::{Pod, Text, Timings, UnixMillis, stable_hash};
use crate::placement::Quorum;
use crate::telemetry::{EventNote, Events, EvictionOutcome, Metrics, Reason};
use crate::view::{Cause, EvictionInputs, Hold, PodOverrides, Ruling, WorkloadView, other_budgets_will_refuse};
use crate::workload::{Identity, Recognition, Scope};

/// Each failed swap means that another replica's succeeded, so this bounds only a fault.
const MOST_SWAPS: usize = 200;
/// The view of a workload with more slots is built off the threads that answer reviews.
const SMALL: usize = 1000;
const STRIPES: u64 = 1024;

pub struct Evictor {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    /// What the names of the Leases begin with.
    name: String,
    timings: Timings,
    /// Reviews under one Lease take turns here, or each would spoil the swaps of all the others.
    turns: Vec<Mutex<()>>,
    large_views: LazyLock<Queue>,
}

enum Verdict {
    Ignored,
    Granted(Arc<Pod>),
    Held(Box<WorkloadView>, Hold),
}

impl Evictor {
    #[expect(clippy::large_types_passed_by_value, reason = "the timings are kept")]
    pub fn new(
        cluster: Arc<Cluster>,
        metrics: Arc<Metrics>,
        events: Arc<Events>,
        name: &str,
        timings: Timings,
    ) -> Self {
        let turns = (0..STRIPES).map(|_| Mutex::new(())).collect();
        Self { cluster, metrics, events, name: name.into(), timings, turns, large_views: LazyLock::new(Queue::new) }
    }

    /// The body of the answer.
    pub async fn review(
        &self,
        body: &[u8],
        api: &impl ApiClient,
        clock: impl Fn() -> UnixMillis,
    ) -> Result<Vec<u8>, NotAReview> {
        let (uid, eviction) = review::parse_eviction(body)?;
        let is_dry_run = eviction.as_ref().is_ok_and(|eviction| eviction.is_dry_run);
        let verdict = match &eviction {
            Ok(eviction) => (timeout(self.timings.eviction_deadline, self.judge(eviction, api, clock)).await)
                .unwrap_or_else(|_| Err(anyhow!("it could not be judged in time"))),
            Err(cause) => Err(anyhow!("the review cannot be read: {cause}")),
        };
        let allow = |warning: Option<&str>| review::allow(&uid, &Patch::default(), warning.into_iter());
        let (outcome, answer) = match (verdict, &eviction) {
            (Ok(Verdict::Granted(pod)), _) => {
                if !is_dry_run {
                    self.metrics.holds.release(pod.uid);
                }
                (EvictionOutcome::Granted, allow(None))
            }
            (Ok(Verdict::Held(view, hold)), Ok(eviction)) => {
                let why = format!("{} must stay for now: {hold}", eviction.pod);
                if !is_dry_run {
                    self.report(&eviction.namespace, &view, &why);
                }
                (EvictionOutcome::Refused, review::refuse_for_now(&uid, &why))
            }
            (Ok(_), _) => (EvictionOutcome::Ignored, allow(None)),
            (Err(cause), _) => {
                let warning = format!("allowed this eviction without checking its shard, as {cause:#}");
                tracing::warn!(pod = eviction.as_ref().ok().map(|it| format!("{}/{}", it.namespace, it.pod)), warning);
                (EvictionOutcome::Unsure, allow(Some(&warning)))
            }
        };
        if !is_dry_run {
            self.metrics.count_eviction(outcome);
        }
        Ok(answer)
    }

    /// Fails when it is unsure.
    async fn judge(
        &self,
        eviction: &Eviction,
        api: &impl ApiClient,
        clock: impl Fn() -> UnixMillis,
    ) -> anyhow::Result<Verdict> {
        ensure!(self.cluster.awaited().is_none(), "this replica is still starting");
        ensure!(self.cluster.age() <= self.timings.eviction_max_cache_age, "this replica's cache is out of date");
        let Some(pod) = self.subject(eviction, api).await? else { return Ok(Verdict::Ignored) };
        let namespace = &eviction.namespace;
        let Some((view, key)) = self.view(namespace, &pod).await? else { return Ok(Verdict::Ignored) };
        let Some((id, _)) = view.subject() else { return Ok(Verdict::Ignored) };
        let name = format!("{}-grants-{key:016x}", self.name);
        let turn =
            usize::try_from(key % STRIPES).ok().and_then(|at| self.turns.get(at)).filter(|_| !eviction.is_dry_run);
        let _turn = futures::future::OptionFuture::from(turn.map(Mutex::lock)).await;

        for _ in 0..MOST_SWAPS {
            let stored = self.cluster.index().grants.get(name.as_str()).cloned().unwrap_or_default();
            let reads =
                view.pods_to_reread(&stored.record, clock(), &self.timings).into_iter().map(|name| async move {
                    anyhow::Ok(
                        read_pod(api, namespace, name).await?.is_none_or(|pod| !pod.is_ready()).then(|| name.clone()),
                    )
                });
            let gone: Vec<_> = try_join_all(reads.collect::<Vec<_>>()).await?.into_iter().flatten().collect();
            let inputs = EvictionInputs {
                grants: &stored.record,
                gone_pods: &gone,
                other_budget_will_refuse: self.other_budgets_will_refuse(namespace, &pod),
                now: clock(),
                timings: &self.timings,
            };
            let grants = match view.may_take_down(id, Cause::Eviction(inputs)) {
                Ruling::Allow => return Ok(Verdict::Ignored),
                Ruling::AllowAfterRecording(_) if eviction.is_dry_run => return Ok(Verdict::Granted(pod)),
                Ruling::AllowAfterRecording(grants) => grants,
                Ruling::Refuse(hold) => return Ok(Verdict::Held(view.into(), hold)),
                Ruling::RefuseAndQueue(hold, grants) => {
                    // If this write fails, the pod takes its place in the queue at its next try.
                    if !eviction.is_dry_run {
                        let write = api.swap_lease(&name, stored.successor(&name, grants));
                        let _ = timeout(self.timings.eviction_deadline / 4, write).await;
                    }
                    return Ok(Verdict::Held(view.into(), hold));
                }
            };
            if let Some(lease) = api.swap_lease(&name, stored.successor(&name, grants)).await? {
                self.cluster.learn_lease(&name, Some(lease))?;
                return Ok(Verdict::Granted(pod));
            }
            self.cluster.learn_lease(&name, api.lease(&name).await?)?;
        }
        Err(anyhow!("its grant could not be written"))
    }

    /// The pod, if it may be a ready member. One that the cache calls unready may have become ready since,
    /// which another replica could already be counting on.
    async fn subject(&self, eviction: &Eviction, api: &impl ApiClient) -> anyhow::Result<Option<Arc<Pod>>> {
        let Eviction { namespace, pod: name, uid, .. } = eviction;
        let is_meant = |pod: &Arc<Pod>| pod.is_ready() && uid.is_none_or(|uid| uid == pod.uid);
        {
            let index = self.cluster.index();
            let (records, context) = (index.namespace(namespace), index.context(namespace));
            match records.pod(name) {
                _ if !records.has_opted_in() => return Ok(None),
                Some(pod) if context.workload(name, &pod.template).is_none() => return Ok(None),
                Some(pod) if is_meant(pod) => return Ok(Some(pod.clone())),
                _ => {}
            }
        }
        Ok(read_pod(api, namespace, name).await?.map(Arc::new).filter(is_meant))
    }

    async fn view(&self, namespace: &Text, pod: &Arc<Pod>) -> anyhow::Result<Option<(WorkloadView, u64)>> {
        let (identity, size) = {
            let index = self.cluster.index();
            let Recognition::Member(identity) = index.context(namespace).identify(&pod.name, &pod.template) else {
                return Ok(None);
            };
            let size = index.size(namespace, &identity, pod);
            (*identity, size)
        };
        if size <= SMALL {
            return Ok(guarded_view(&self.cluster, namespace, pod, identity));
        }
        let (cluster, own_namespace, pod, workload) =
            (self.cluster.clone(), namespace.clone(), pod.clone(), identity.workload.clone());
        let job = move || guarded_view(&cluster, &own_namespace, &pod, identity);
        self.large_views
            .run(namespace, &workload, (Instant::now() + self.timings.eviction_deadline).into(), job)
            .await
            .ok_or_else(|| anyhow!("too many reviews of its namespace are waiting"))
    }

    fn other_budgets_will_refuse(&self, namespace: &str, pod: &Pod) -> bool {
        let index = self.cluster.index();
        let records = index.namespace(namespace);
        other_budgets_will_refuse(pod, records.budgets.values(), records.pods())
    }

    fn report(&self, namespace: &Text, view: &WorkloadView, why: &str) -> Option<()> {
        let (identity, (_, pod)) = (view.identity(), view.subject()?);
        tracing::debug!(%namespace, why, "refused an eviction");
        if self.metrics.holds.note_refusal(pod.uid, Instant::now()) >= self.timings.drain_held_event_delay {
            let text = format!("the drain of {} is waiting. {why}", pod.node.as_ref()?);
            let subject = identity.origin.subject(&identity.template)?;
            self.events.publish(EventNote { namespace: namespace.clone(), subject, reason: Reason::DrainHeld, text });
        }
        Some(())
    }
}

/// The view around a member whose shard we guard, and what tells its Lease from the others.
fn guarded_view(cluster: &Cluster, namespace: &str, pod: &Arc<Pod>, identity: Identity) -> Option<(WorkloadView, u64)> {
    let scope = if identity.quorum() == Quorum::Primaries { Scope::Workload } else { Scope::Shard };
    let inputs = cluster.index().view_inputs(namespace, identity, Focus::on(pod, scope)).ok()?;
    let view = cluster.finish_view(inputs);
    let (id, _) = view.subject()?;
    if !view.is_member_serving(id) {
        return None;
    }
    let shard = view.membership().shards.get(id.shard)?;
    view.check_guarded(shard, &PodOverrides::new(cluster.index().context(namespace), shard.pods())).ok()?;
    let shard = if view.quorum() == Quorum::Primaries { "" } else { &shard.name };
    let key = stable_hash(&[namespace, &view.identity().workload, shard]);
    Some((view, key))
}
