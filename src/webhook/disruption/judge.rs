//! Gathers the facts about one eviction, asks the view for its ruling, and records the grant.
//!
//! A grant is the record, in a Lease, of an eviction that we allowed. It is written by compare-and-swap, so that two
//! shardspread pods cannot each allow a member of the same shard. Say that one is asked for orders-0 and the other for
//! orders-1. Both read version 7 of the shard's Lease, and both rulings are to allow. The first write succeeds. The
//! second fails, so that pod reads version 8, judges again, finds the grant for orders-0, and refuses.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use futures::future::try_join_all;
use tokio::time::{Instant, timeout};

use super::request::EvictionRequest;
use crate::cluster::{ApiClient, Cluster, Focus, read_pod};
use crate::model::{Pod, Text, Timings, Uid, UnixMillis, stable_hash};
use crate::placement::{Quorum, SlotId};
use crate::view::{Cause, EvictionInputs, Hold, PodOverrides, Ruling, WorkloadView, other_budgets_will_refuse};
use crate::webhook::queue::{INLINE_EVICTION_SLOTS, Job, JobKind, Queue};
use crate::workload::{Identity, MembershipScope, Recognition};

/// Each failed swap means that another shardspread pod's swap succeeded, so only a fault can reach this limit.
const MAX_SWAP_ATTEMPTS: usize = 200;

pub enum ReviewResult {
    /// Allowed with no grant, as for a pod that is no serving member of a guarded shard.
    Ignored,
    /// Allowed, and the pod with this uid has a grant, unless this is a dry run.
    Granted(Uid),
    /// The view's subject must stay for now.
    Refused(Box<WorkloadView>, Hold),
}

pub struct EvictionJudge {
    cluster: Arc<Cluster>,
    lease_prefix: String,
    timings: Timings,
    queue: Queue,
}

/// A serving member of a shard whose evictions we guard.
struct GuardedMember {
    /// The member's pod is its subject.
    view: WorkloadView,
    slot: SlotId,
    /// The end of the name of the Lease that holds the member's grant.
    lease_hash: u64,
}

impl EvictionJudge {
    pub fn new(cluster: Arc<Cluster>, lease_prefix: &str, timings: &Timings) -> Self {
        Self { cluster, lease_prefix: lease_prefix.into(), timings: *timings, queue: Queue::default() }
    }

    /// Fails if the eviction cannot be judged. The error reads as the end of "allowed without checking, as …".
    pub async fn judge(
        &self,
        request: &EvictionRequest,
        api: &impl ApiClient,
        clock: impl Fn() -> UnixMillis,
    ) -> anyhow::Result<ReviewResult> {
        ensure!(self.cluster.not_ready_reason().is_none(), "this replica is still starting");
        ensure!(self.cluster.age() <= self.timings.eviction_max_cache_age, "this replica's cache is out of date");
        let Some(pod) = self.find_ready_pod(request, api).await? else { return Ok(ReviewResult::Ignored) };
        let Some(member) = self.find_guarded_member(&request.namespace, &pod).await? else {
            return Ok(ReviewResult::Ignored);
        };
        // Reviews under one Lease take turns, or each swap would make all the others fail. A dry run swaps nothing.
        let _permit = if request.is_dry_run { None } else { Some(self.queue.wait_for_lease(member.lease_hash).await) };
        self.rule_and_record(request, &pod, member, api, clock).await
    }

    /// The pod to be evicted, if it is Ready and may be a member.
    ///
    /// Unless the cache shows the pod as Ready, the API server is asked. The pod may have become Ready since, and
    /// another shardspread pod could already be counting on that.
    async fn find_ready_pod(
        &self,
        request: &EvictionRequest,
        api: &impl ApiClient,
    ) -> anyhow::Result<Option<Arc<Pod>>> {
        let EvictionRequest { namespace, pod_name, pod_uid, .. } = request;
        let is_ready_and_requested = |pod: &Arc<Pod>| pod.is_ready() && pod_uid.is_none_or(|uid| uid == pod.uid);
        // The block releases the index's lock before the call to the API server.
        {
            let index = self.cluster.index();
            let records = index.namespace(namespace);
            if !records.has_opted_in() {
                return Ok(None);
            }
            if let Some(cached_pod) = records.pod(pod_name) {
                if index.context(namespace).workload(pod_name, &cached_pod.template).is_none() {
                    return Ok(None);
                }
                if is_ready_and_requested(cached_pod) {
                    return Ok(Some(cached_pod.clone()));
                }
            }
        }
        Ok(read_pod(api, namespace, pod_name).await?.map(Arc::new).filter(is_ready_and_requested))
    }

    /// Builds the pod's view: inline for a small workload, and through the queue for a large one.
    async fn find_guarded_member(&self, namespace: &Text, pod: &Arc<Pod>) -> anyhow::Result<Option<GuardedMember>> {
        let (identity, estimated_slots) = {
            let index = self.cluster.index();
            let Recognition::Member(identity) = index.context(namespace).identify(&pod.name, &pod.template) else {
                return Ok(None);
            };
            let estimated_slots = index.estimated_slots(namespace, &identity, pod);
            (*identity, estimated_slots)
        };
        if estimated_slots <= INLINE_EVICTION_SLOTS {
            return Ok(GuardedMember::find(&self.cluster, namespace, pod, identity));
        }
        let job =
            Job { kind: JobKind::EvictionView, namespace: namespace.clone(), workload: identity.workload.clone() };
        let cluster = self.cluster.clone();
        let namespace = namespace.clone();
        let pod = pod.clone();
        let find = move || GuardedMember::find(&cluster, &namespace, &pod, identity);
        let until = Instant::now() + self.timings.eviction_deadline;
        self.queue.run(&job, until, find).await.context("too many reviews of its namespace are waiting")
    }

    /// Rules on the eviction by the grants in the Lease, and starts again if the Lease changes before ours is written.
    async fn rule_and_record(
        &self,
        request: &EvictionRequest,
        pod: &Pod,
        member: GuardedMember,
        api: &impl ApiClient,
        clock: impl Fn() -> UnixMillis,
    ) -> anyhow::Result<ReviewResult> {
        let GuardedMember { view, slot, lease_hash } = member;
        let lease_name = format!("{}-grants-{lease_hash:016x}", self.lease_prefix);
        for _ in 0..MAX_SWAP_ATTEMPTS {
            let stored = self.cluster.index().grants.get(lease_name.as_str()).cloned().unwrap_or_default();
            let pods_to_reread = view.pods_to_reread(&stored.record, clock(), &self.timings);
            let gone_pods = find_gone_pods(api, &request.namespace, pods_to_reread).await?;
            let inputs = EvictionInputs {
                grants: &stored.record,
                gone_pods: &gone_pods,
                other_budget_will_refuse: self.other_budgets_will_refuse(&request.namespace, pod),
                now: clock(),
                timings: &self.timings,
            };
            let new_grants = match view.may_take_down(slot, Cause::Eviction(inputs)) {
                Ruling::Allow => return Ok(ReviewResult::Ignored),
                Ruling::AllowAfterRecording(_) if request.is_dry_run => return Ok(ReviewResult::Granted(pod.uid)),
                Ruling::AllowAfterRecording(grants) => grants,
                Ruling::Refuse(hold) => return Ok(ReviewResult::Refused(view.into(), hold)),
                Ruling::RefuseAndQueue(hold, grants) => {
                    // The write notes in the Lease that this pod is waiting. If it fails, the drain's next attempt
                    // makes it again. It gets only part of the deadline, since a late refusal would become an allow.
                    if !request.is_dry_run {
                        let write = api.swap_lease(&lease_name, stored.replacement_lease(&lease_name, grants));
                        let _ = timeout(self.timings.eviction_deadline / 4, write).await;
                    }
                    return Ok(ReviewResult::Refused(view.into(), hold));
                }
            };
            if let Some(written) =
                api.swap_lease(&lease_name, stored.replacement_lease(&lease_name, new_grants)).await?
            {
                self.cluster.learn_lease(&lease_name, Some(written))?;
                return Ok(ReviewResult::Granted(pod.uid));
            }
            let newer_lease = api.lease(&lease_name).await?;
            self.cluster.learn_lease(&lease_name, newer_lease)?;
        }
        bail!("its grant could not be written")
    }

    fn other_budgets_will_refuse(&self, namespace: &str, pod: &Pod) -> bool {
        let index = self.cluster.index();
        let records = index.namespace(namespace);
        other_budgets_will_refuse(pod, records.budgets.values(), records.pods())
    }
}

/// Reads the named pods from the API server, all at once. Returns the names of those that are gone or not Ready.
async fn find_gone_pods(api: &impl ApiClient, namespace: &str, names: Vec<&Text>) -> anyhow::Result<Vec<Text>> {
    let reads: Vec<_> = names.iter().map(|name| read_pod(api, namespace, name)).collect();
    let pods = try_join_all(reads).await?;
    let mut gone_pods = Vec::new();
    for (name, pod) in names.into_iter().zip(pods) {
        if pod.is_none_or(|pod| !pod.is_ready()) {
            gone_pods.push(name.clone());
        }
    }
    Ok(gone_pods)
}

impl GuardedMember {
    /// None if the pod is not a serving member, or its shard is not guarded.
    fn find(cluster: &Cluster, namespace: &str, pod: &Arc<Pod>, identity: Identity) -> Option<Self> {
        // Where a majority of the primaries must stay up, an eviction depends on every shard. The view then covers the
        // whole workload, and all of its shards share one Lease.
        let scope =
            if identity.quorum() == Quorum::Primaries { MembershipScope::Workload } else { MembershipScope::Shard };
        let inputs = cluster.index().view_inputs(namespace, identity, Focus::on(pod, scope)).ok()?;
        let view = cluster.finish_view(inputs);
        let (slot, _) = view.subject()?;
        if !view.is_member_serving(slot) {
            return None;
        }
        let shard = view.membership().shards.get(slot.shard)?;
        let overrides = PodOverrides::new(cluster.index().context(namespace), shard.pods());
        if view.check_guarded(shard, &overrides).is_err() {
            return None;
        }
        let shard_name = if view.quorum() == Quorum::Primaries { "" } else { &shard.name };
        let lease_hash = stable_hash(&[namespace, &view.identity().workload, shard_name]);
        Some(Self { view, slot, lease_hash })
    }
}
