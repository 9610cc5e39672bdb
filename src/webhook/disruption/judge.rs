//! Gathers the facts about one eviction, asks the view for its ruling, and records the grant.
//!
//! The cache is enough to refuse an eviction, and never to allow one. Before that, the shard's pods are read from the
//! API server and the database is asked again.
//!
//! A grant is the record, in a Lease, of an eviction that we allowed. It is written by compare-and-swap, so that two
//! shardspread pods cannot each allow a member of the same shard. Say that one is asked for orders-0 and the other for
//! orders-1. Both read version 7 of the shard's Lease, and both rulings are to allow. The first write succeeds. The
//! second fails, so that pod reads version 8, judges again, finds the grant for orders-0, and refuses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::{OptionFuture, join};
use tokio::time::{Instant, timeout};

use super::guarded::GuardedMember;
use super::request::EvictionRequest;
use crate::cluster::{ApiClient, Cluster, FreshFacts, Stored};
use crate::model::{Grants, NoAnswer, Pod, PodState, SyncState, Timings, Uid, UnixMillis, WhyUnknown};
use crate::probes::{DatabaseClient, FreshQuestion, LayoutQuestion, ShardQuestion};
use crate::view::{Cause, EvictionInputs, Hold, Ruling, WorkloadView, refusal_by_budgets};
use crate::webhook::queue::{INLINE_EVICTION_SLOTS, Job, JobKind, Queue};
use crate::workload::Recognition;

/// Each failed swap means that another shardspread pod's swap succeeded. After this many, the drainer tries again.
const MAX_SWAP_ATTEMPTS: usize = 16;

pub enum ReviewResult {
    /// Allowed with no grant, as for a pod that is no member of a guarded shard.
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

/// One eviction that is being judged.
struct Hearing<'a, Api, Databases> {
    judge: &'a EvictionJudge,
    request: &'a EvictionRequest,
    api: &'a Api,
    databases: &'a Databases,
    began: Instant,
    /// How long the whole review may take.
    time: Duration,
}

impl EvictionJudge {
    pub fn new(cluster: Arc<Cluster>, lease_prefix: &str, timings: &Timings) -> Self {
        Self { cluster, lease_prefix: lease_prefix.into(), timings: *timings, queue: Queue::default() }
    }

    /// Fails if the eviction cannot be judged. The error reads as the end of "could not check its shard, as …".
    pub async fn judge(
        &self,
        request: &EvictionRequest,
        time: Duration,
        api: &impl ApiClient,
        databases: &impl DatabaseClient,
    ) -> anyhow::Result<ReviewResult> {
        ensure!(self.cluster.not_ready_reason().is_none(), "this replica is still starting");
        let hearing = Hearing { judge: self, request, api, databases, began: Instant::now(), time };
        let Some(pod) = hearing.find_pod().await? else { return Ok(ReviewResult::Ignored) };
        let Some(member) = hearing.find_guarded_member(pod, None).await? else { return Ok(ReviewResult::Ignored) };
        if member.is_exempt {
            // The grant only holds the pod's siblings, so the pod goes even if none can be written.
            let _ = timeout(time / 2, hearing.rule_and_record(member)).await;
            return Ok(ReviewResult::Ignored);
        }
        ensure!(self.is_cache_current(), "this replica's cache is out of date");
        hearing.rule_and_record(member).await
    }

    fn is_cache_current(&self) -> bool {
        self.cluster.is_fresh(self.timings.eviction_max_cache_age)
    }
}

impl<Api: ApiClient, Databases: DatabaseClient> Hearing<'_, Api, Databases> {
    /// Whether the request means this very pod, and its eviction could stop a running process.
    fn would_stop(&self, pod: &Pod) -> bool {
        pod.node.is_some()
            && pod.state != PodState::Terminating
            && self.request.pod_uid.is_none_or(|uid| uid == pod.uid)
    }

    /// The pod to be evicted. None if it is no member, or its eviction stops nothing.
    async fn find_pod(&self) -> anyhow::Result<Option<Arc<Pod>>> {
        let EvictionRequest { namespace, pod_name, .. } = self.request;
        let is_cache_current = self.judge.is_cache_current();
        // The block releases the index's lock before the call to the API server.
        {
            let index = self.judge.cluster.index();
            let records = index.namespace(namespace);
            if is_cache_current && records.has_opted_out() {
                return Ok(None);
            }
            if let Some(cached_pod) = records.pod(pod_name) {
                if index.context(namespace).workload(pod_name, &cached_pod.template).is_none() {
                    return Ok(None);
                }
                if is_cache_current && self.would_stop(cached_pod) {
                    return Ok(Some(cached_pod.clone()));
                }
            }
        }
        let mut pods = self.api.pods(namespace, std::slice::from_ref(pod_name)).await?;
        Ok(pods.pop().filter(|pod| self.would_stop(pod)).map(Arc::new))
    }

    /// Builds the pod's view: inline for a small workload, and through the queue for a large one.
    async fn find_guarded_member(
        &self,
        pod: Arc<Pod>,
        fresh: Option<FreshFacts>,
    ) -> anyhow::Result<Option<GuardedMember>> {
        let cluster = self.judge.cluster.clone();
        let namespace = self.request.namespace.clone();
        let (identity, estimated_slots) = {
            let index = cluster.index();
            let Recognition::Member(identity) = index.context(&namespace).identify(&pod.name, &pod.template) else {
                return Ok(None);
            };
            let estimated_slots = index.estimated_slots(&namespace, &identity, &pod);
            (*identity, estimated_slots)
        };
        let job =
            Job { kind: JobKind::EvictionView, namespace: namespace.clone(), workload: identity.workload.clone() };
        let find = move || GuardedMember::find(&cluster, &namespace, &pod, identity, fresh.as_ref());
        if estimated_slots <= INLINE_EVICTION_SLOTS {
            return Ok(find());
        }
        let found = self.judge.queue.run(&job, self.began + self.time, find).await;
        found.context("too many reviews of its namespace are waiting")
    }

    /// Rules on the eviction by the grants in the Lease, and starts again if the Lease changes before ours is written.
    async fn rule_and_record(&self, mut member: GuardedMember) -> anyhow::Result<ReviewResult> {
        let cluster = &self.judge.cluster;
        let lease_hash = member.lease_hash;
        let lease_name = format!("{}-grants-{lease_hash:016x}", self.judge.lease_prefix);
        // Reviews under one Lease take turns, or each swap would make all the others fail. A dry run swaps nothing.
        let is_dry_run = self.request.is_dry_run;
        let _permit = if is_dry_run { None } else { Some(self.judge.queue.wait_for_lease(lease_hash).await) };

        let mut stored = cluster.index().grants.get(lease_name.as_str()).cloned().unwrap_or_default();
        for _ in 0..MAX_SWAP_ATTEMPTS {
            // The time is taken before the pods are read, so that no grant lapses between the two.
            let now = cluster.index().now();
            ensure!(
                !stored.is_in_use_in_other_format(now, self.judge.timings.grants_kept),
                "another release of shardspread has just recorded an eviction in a form that this one cannot read"
            );
            let mut ruling = self.rule(&member, &stored.record, now);
            if ruling.is_allowed() {
                let Some(fresh_member) = self.refresh(member, &stored.record).await? else {
                    return Ok(ReviewResult::Ignored);
                };
                member = fresh_member;
                ensure!(member.lease_hash == lease_hash, "its shard has just changed");
                ruling = self.rule(&member, &stored.record, now);
            }
            let (new_grants, hold) = match ruling {
                Ruling::Allow => return Ok(ReviewResult::Ignored),
                Ruling::Refuse(hold) => (None, Some(hold)),
                Ruling::RefuseAndQueue(hold, grants) => (Some(grants), Some(hold)),
                Ruling::AllowAfterRecording(grants) => (Some(grants), None),
            };
            if let Some(grants) = new_grants
                && !is_dry_run
                && let Some(newer) = self.swap(&lease_name, &stored, grants, now).await?
            {
                stored = newer;
                continue;
            }
            return Ok(match hold {
                Some(hold) => ReviewResult::Refused(member.view.into(), hold),
                None => ReviewResult::Granted(member.pod.uid),
            });
        }
        bail!("other replicas keep changing its grants")
    }

    fn rule(&self, member: &GuardedMember, grants: &Grants, now: UnixMillis) -> Ruling {
        let by_budgets =
            refusal_by_budgets(&member.pod, &self.judge.cluster.index().namespace(&self.request.namespace).budgets);
        let inputs = EvictionInputs {
            grants,
            refusal_by_budgets: by_budgets.as_ref(),
            is_exempt: member.is_exempt,
            is_repair: self.request.is_repair,
            now,
            timings: &self.judge.timings,
        };
        member.view.may_take_down(member.slot, Cause::Eviction(inputs))
    }

    /// The member as the API server and the database show it now. None if its eviction needs no guard any more.
    async fn refresh(&self, member: GuardedMember, grants: &Grants) -> anyhow::Result<Option<GuardedMember>> {
        let names = member.pods_to_read(grants);
        let question = self.layout_question(&member);
        let asking = OptionFuture::from(question.map(|question| self.databases.layout(question)));
        let (pods, layout) = join(self.api.pods(&self.request.namespace, &names), asking).await;

        let mut fresh = FreshFacts { pods: names.into_iter().map(|name| (name, None)).collect(), layout };
        for pod in pods? {
            fresh.pods.insert(pod.name.clone(), Some(Arc::new(pod)));
        }
        let pod = fresh.pods.get(&self.request.pod_name).cloned().flatten();
        let Some(pod) = pod.filter(|pod| self.would_stop(pod)) else { return Ok(None) };
        let Some(mut member) = self.find_guarded_member(pod, Some(fresh)).await? else { return Ok(None) };
        self.ask_whether_in_sync(&mut member).await?;
        Ok(Some(member))
    }

    /// This comes after the pods have been read, so that each answer is known to be from the pod that runs now.
    async fn ask_whether_in_sync(&self, member: &mut GuardedMember) -> anyhow::Result<()> {
        let view = &member.view;
        let shard = view.membership().shards.get(member.slot.shard);
        let Some((sync, shard)) = view.sync_question_to_shard(member.slot.shard).zip(shard) else { return Ok(()) };
        // An answer that another review shares with this one must not be older than the pods that were just read.
        let about = FreshQuestion { not_before: Instant::now(), ..self.fresh_question(member) };
        let report = self.databases.sync(ShardQuestion { about, shard: shard.name.clone(), sync }).await;

        let not_asked = SyncState::Unknown(WhyUnknown::NoAnswer(NoAnswer::NoFreeConnection));
        ensure!(report.members.iter().all(|member| member.state != not_asked), "too many databases are being asked");
        member.view.take_sync_report(Some(Arc::new(report)));
        Ok(())
    }

    fn fresh_question(&self, member: &GuardedMember) -> FreshQuestion {
        let identity = member.view.identity();
        let namespace = self.request.namespace.clone();
        FreshQuestion {
            last_sync: self
                .judge
                .cluster
                .index()
                .sync_report(&namespace, &identity.workload)
                .cloned()
                .unwrap_or_default(),
            namespace,
            workload: identity.workload.clone(),
            secrets: identity.redis_secrets(),
            not_before: self.began,
            review_time: self.time,
        }
    }

    /// None for a database that is not asked for its shards. Nor is one asked that gave the leader no layout last
    /// time: its roles count as unknown already, and each review would only wait for it in vain.
    fn layout_question(&self, member: &GuardedMember) -> Option<LayoutQuestion> {
        if !member.view.identity().is_asked_for_shards() {
            return None;
        }
        let about = self.fresh_question(member);
        let index = self.judge.cluster.index();
        if index.database(&about.namespace, &about.workload).is_some_and(|record| record.layout.fault.is_some()) {
            return None;
        }
        let (pods, last_shards) = index.pods_and_last_shards(&about.namespace, &about.workload);
        Some(LayoutQuestion { about, pods, last_shards })
    }

    /// Writes the grants over the version in `stored`. If another write came first, returns what that one stored.
    async fn swap(
        &self,
        lease_name: &str,
        stored: &Stored<Grants>,
        grants: Grants,
        now: UnixMillis,
    ) -> anyhow::Result<Option<Stored<Grants>>> {
        let cluster = &self.judge.cluster;
        if let Some(written) =
            self.api.swap_lease(lease_name, stored.replacement_lease(lease_name, grants, now)).await?
        {
            cluster.learn_lease(lease_name, Some(&written))?;
            return Ok(None);
        }
        let newer = self.api.lease(lease_name).await?;
        cluster.learn_lease(lease_name, newer.as_ref())?;
        Ok(Some(Stored::from_lease(newer.as_ref())?))
    }
}
