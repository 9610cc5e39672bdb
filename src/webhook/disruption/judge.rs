//! Gathers the facts about one eviction or delete, asks the view for its ruling, and records the grant.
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

use super::delete::{SetState, read_set_state};
use super::guarded::GuardedMember;
use super::request::DisruptionRequest;
use crate::cluster::{ApiClient, Cluster, FreshFacts, Record, Resource, Stored};
use crate::model::{Grants, NoAnswer, Pod, PodState, SyncState, Timings, UnixMillis, WhyUnknown};
use crate::probes::{DatabaseClient, FreshQuestion, LayoutQuestion, ShardQuestion};
use crate::view::{Cause, HandoverPolicy, Hold, Requester, ReviewInputs, Ruling};
use crate::webhook::queue::{INLINE_EVICTION_SLOTS, Job, JobKind, Queue};
use crate::workload::Recognition;

/// Each failed swap means that another shardspread pod's swap succeeded. After this many, the drainer tries again.
pub const MAX_SWAP_ATTEMPTS: usize = 16;

pub enum ReviewResult {
    /// Allowed with no grant, as for a pod that is no member of a guarded shard.
    Ignored,
    /// Allowed, and the pod has a grant among these, unless this is a dry run.
    Granted(Box<GuardedMember>, Grants),
    /// The member must stay for now. With the grants as they are after the review.
    Refused(Box<GuardedMember>, Hold, Grants),
}

pub struct Judge {
    pub cluster: Arc<Cluster>,
    lease_prefix: String,
    pub timings: Timings,
    pub queue: Queue,
}

/// One eviction or delete that is being judged.
pub struct Hearing<'a, Api, Databases> {
    pub judge: &'a Judge,
    pub request: &'a DisruptionRequest,
    pub api: &'a Api,
    pub databases: &'a Databases,
    pub began: Instant,
    /// How long the whole review may take.
    pub time: Duration,
}

impl Judge {
    pub fn new(cluster: Arc<Cluster>, lease_prefix: &str, timings: &Timings) -> Self {
        Self { cluster, lease_prefix: lease_prefix.into(), timings: *timings, queue: Queue::default() }
    }

    /// Fails if the eviction cannot be judged. The error reads as the end of "could not check its shard, as …".
    pub async fn judge(
        &self,
        request: &DisruptionRequest,
        time: Duration,
        api: &impl ApiClient,
        databases: &impl DatabaseClient,
    ) -> anyhow::Result<ReviewResult> {
        ensure!(self.cluster.not_ready_reason().is_none(), "this replica is still starting");
        let hearing = Hearing { judge: self, request, api, databases, began: Instant::now(), time };
        let Some(pod) = hearing.find_pod().await? else { return Ok(ReviewResult::Ignored) };
        let Some(member) = hearing.find_guarded_member(pod, None).await? else { return Ok(ReviewResult::Ignored) };
        if request.requester == Requester::Rollout && !hearing.is_step_of_guarded_rollout(&member).await? {
            return Ok(ReviewResult::Ignored);
        }
        if member.is_exempt {
            // The grant only holds the pod's siblings, so the pod goes even if none can be written.
            let _ = timeout(time / 2, hearing.rule_and_record(member)).await;
            return Ok(ReviewResult::Ignored);
        }
        ensure!(self.is_cache_current(), "this replica's cache is out of date");
        hearing.rule_and_record(member).await
    }

    pub fn lease_name(&self, member: &GuardedMember) -> String {
        format!("{}-grants-{:016x}", self.lease_prefix, member.lease_hash)
    }

    pub fn cached_grants(&self, lease_name: &str) -> Stored<Grants> {
        self.cluster.index().grants.get(lease_name).cloned().unwrap_or_default()
    }

    fn is_cache_current(&self) -> bool {
        self.cluster.is_fresh(self.timings.eviction_max_cache_age)
    }
}

impl<Api: ApiClient, Databases: DatabaseClient> Hearing<'_, Api, Databases> {
    /// Whether the request means this very pod, and its eviction could stop a running process or cost it its volume.
    fn would_stop(&self, pod: &Pod) -> bool {
        (pod.node.is_some() || matches!(self.request.requester, Requester::Rebalance(_)))
            && pod.state != PodState::Terminating
            && self.request.pod_uid.is_none_or(|uid| uid == pod.uid)
    }

    /// The pod to be evicted. None if it is no member, or its eviction stops nothing.
    pub async fn find_pod(&self) -> anyhow::Result<Option<Arc<Pod>>> {
        let DisruptionRequest { namespace, pod_name, .. } = self.request;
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
    pub async fn find_guarded_member(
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
        let requester = self.request.requester;
        let find = move || GuardedMember::find(&cluster, &namespace, &pod, identity, fresh.as_ref(), requester);
        if estimated_slots <= INLINE_EVICTION_SLOTS {
            return Ok(find());
        }
        let found = self.judge.queue.run(&job, self.began + self.time, find).await;
        found.context("too many reviews of its namespace are waiting")
    }

    async fn is_step_of_guarded_rollout(&self, member: &GuardedMember) -> anyhow::Result<bool> {
        if member.is_exempt || !member.view.identity().is_rollout_guarded() {
            return Ok(false);
        }
        Ok(match read_set_state(self.api, &self.request.namespace, &member.pod).await? {
            SetState::DoesNotWantPod => false,
            // The set's own controller deletes a Ready pod that it wants only to replace it, whatever its status says.
            SetState::AtRest => !self.request.is_from_shared_account,
            SetState::Rolling => true,
        })
    }

    /// What the request alone says about a handover. A drainer's word is checked by `confirmed_handover_policy`.
    pub fn claimed_handover_policy(&self) -> HandoverPolicy {
        if self.request.is_dry_run || self.request.requester.is_spreading() {
            HandoverPolicy::Never
        } else {
            HandoverPolicy::Allowed
        }
    }

    /// A drain evicts within milliseconds of its cordon, so a primary's node is read afresh.
    pub async fn confirmed_handover_policy(&self, member: &GuardedMember) -> anyhow::Result<HandoverPolicy> {
        let claimed = self.claimed_handover_policy();
        if claimed == HandoverPolicy::Never
            || self.request.requester == Requester::Rollout
            || member.view.handover_candidates(member.slot).is_empty()
        {
            return Ok(claimed);
        }
        let node = self.api.node(member.pod.node.as_deref().unwrap_or_default()).await?;
        Ok(match node.map(|json| Resource::Node.read(&json)).transpose()?.and_then(|object| object.record) {
            Some(Record::Node(node)) if !node.is_leaving() => HandoverPolicy::NodeStays,
            _ => HandoverPolicy::Allowed,
        })
    }

    /// Rules on the eviction by the grants in the Lease, and starts again if the Lease changes before ours is written.
    async fn rule_and_record(&self, mut member: GuardedMember) -> anyhow::Result<ReviewResult> {
        let cluster = &self.judge.cluster;
        let lease_hash = member.lease_hash;
        let lease_name = self.judge.lease_name(&member);
        // Reviews under one Lease take turns, or each swap would make all the others fail. A dry run swaps nothing.
        let is_dry_run = self.request.is_dry_run;
        let _permit = if is_dry_run { None } else { Some(self.judge.queue.wait_for_lease(lease_hash).await) };

        let mut stored = self.judge.cached_grants(&lease_name);
        for _ in 0..MAX_SWAP_ATTEMPTS {
            // The time is taken before the pods are read, so that no grant lapses between the two.
            let now = cluster.index().now();
            ensure!(
                !stored.is_in_use_in_other_format(now, self.judge.timings.grants_kept),
                "another release of shardspread has just recorded an eviction in a form that this one cannot read"
            );
            let mut ruling = self.rule(&member, &stored.record, self.claimed_handover_policy(), now);
            // The cache may show a primary that has just handed its role over, or not show that it could.
            if ruling.is_allowed() || (ruling.is_refused_for_role() && member.view.may_we_hand_over()) {
                let Some(fresh_member) = self.refresh(member, &stored.record).await? else {
                    return Ok(ReviewResult::Ignored);
                };
                member = fresh_member;
                ensure!(member.lease_hash == lease_hash, "its shard has just changed");
                ruling = self.rule(&member, &stored.record, self.confirmed_handover_policy(&member).await?, now);
            }
            let (new_grants, hold) = match ruling {
                Ruling::Allow => return Ok(ReviewResult::Ignored),
                Ruling::Refuse(hold) => (None, Some(hold)),
                Ruling::RefuseAndRecord(hold, grants) => (Some(grants), Some(hold)),
                Ruling::AllowAfterRecording(grants) => (Some(grants), None),
            };
            if let Some(grants) = new_grants.clone()
                && !is_dry_run
                && let Some(newer) = self.swap(&lease_name, &stored, grants, now).await?
            {
                stored = newer;
                continue;
            }
            let grants = new_grants.unwrap_or(stored.record);
            return Ok(match hold {
                Some(hold) => ReviewResult::Refused(member.into(), hold, grants),
                None => ReviewResult::Granted(member.into(), grants),
            });
        }
        bail!("other replicas keep changing its grants")
    }

    pub fn rule(&self, member: &GuardedMember, grants: &Grants, handover: HandoverPolicy, now: UnixMillis) -> Ruling {
        let DisruptionRequest { namespace, requester, .. } = self.request;
        let by_budgets = if *requester == Requester::Rollout {
            None
        } else {
            member.view.refusal_by_budgets(&member.pod, &self.judge.cluster.index().namespace(namespace).budgets)
        };
        let inputs = ReviewInputs {
            namespace,
            requester: *requester,
            grants,
            refusal_by_budgets: by_budgets.as_ref(),
            is_exempt: member.is_exempt,
            handover,
            now,
            timings: &self.judge.timings,
        };
        member.view.may_take_down(member.slot, Cause::Review(inputs))
    }

    /// The member as the API server and the database show it now. None if its eviction needs no guard any more.
    pub async fn refresh(&self, member: GuardedMember, grants: &Grants) -> anyhow::Result<Option<GuardedMember>> {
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
    pub async fn swap(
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
