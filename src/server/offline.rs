//! A shardspread pod without a network, for tests, the simulator, benchmarks and fuzzing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use foldhash::HashMap;
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::cluster::api::{ApiWriter, BudgetToApply, EndedWaitsUpdate, Eviction, LabelChange};
use crate::cluster::{ApiClient, Cluster, Focus, Index, Manifests, Resource};
use crate::databases::sync::{AskedMember, Round};
use crate::leader::{
    Action, DecisionInputs, Request, Timers, Write, WriteKind, WriteOutcome, WriteTarget, call_api, decide,
    record_outcome,
};
use crate::model::{HeldPod, NoAnswer, SyncReport};
use crate::model::{OwnerRef, Text, Timings, UnixMillis};
use crate::probes::{DatabaseClient, ShardQuestion, SwitchoverClient};
use crate::telemetry::{EventNote, Events, Metrics};
use crate::view::{RebalanceTerms, Requester, SyncTrust};
use crate::webhook::{Admitter, Answer, Evictor, Route, TimeLimit};
use crate::workload::Config;

/// Answers reviews and makes the leader's decisions in this process, from objects that it is given.
pub struct Offline {
    cluster: Arc<Cluster>,
    admitter: Admitter,
    metrics: Arc<Metrics>,
    events: Arc<Events>,
    admission_events: Mutex<mpsc::Receiver<EventNote>>,
    /// By namespace.
    leader_memory: Mutex<HashMap<Text, NamespaceMemory>>,
}

/// What the leader keeps of one namespace between two decisions.
#[derive(Default)]
struct NamespaceMemory {
    timers: Timers,
    /// The index's count of changes at the last decision.
    change_count: u64,
}

fn describe_event(event: &EventNote) -> String {
    format!("{:?}: {}", event.reason, event.text)
}

fn body_of(answer: Answer) -> anyhow::Result<Vec<u8>> {
    match answer {
        Answer::Decided(body) | Answer::RefusedInDoubt(body) => Ok(body),
        Answer::Unavailable(why) => Err(anyhow::anyhow!(why)),
    }
}

fn find_resource(api_version: &str, kind: &str) -> anyhow::Result<Resource> {
    match kind {
        "ConfigMap" => Ok(Resource::EndedWaits),
        "Lease" => Ok(Resource::Leases),
        _ => Resource::find(api_version, kind).context("no such kind is read"),
    }
}

impl Offline {
    /// Takes the text of a `--config` file and of any manifests, and fails if either cannot be read.
    pub fn new(config: &str, manifests: &str) -> anyhow::Result<Self> {
        let mut index = Index::new(Config::parse(config)?);
        for in_file in Manifests::parse(manifests)?.objects {
            index.apply(in_file.object);
        }
        let cluster = Cluster::new(index, None);
        let (events, published) = Events::collecting();
        let events = Arc::new(events);
        let admitter = Admitter::new(cluster.clone(), Arc::default(), events.clone());
        Ok(Self {
            cluster,
            admitter,
            metrics: Arc::default(),
            events,
            admission_events: Mutex::new(published),
            leader_memory: Mutex::default(),
        })
    }

    /// Each kind that `serve` lists and watches, as RBAC names it.
    pub fn watched_resources() -> Vec<String> {
        Resource::watched().map(|resource| resource.to_string()).collect()
    }

    /// Replaces every object of a kind, from the API server's pages, as a watch does when it relists.
    pub fn relist(&self, api_version: &str, kind: &str, pages: impl Iterator<Item = String>) -> anyhow::Result<()> {
        Ok(self.cluster.relist(find_resource(api_version, kind)?, pages)?)
    }

    /// Takes one object as a watch does. A ConfigMap is taken to hold the ended waits, and a Lease to hold eviction
    /// grants or a layout.
    pub fn observe(&self, api_version: &str, kind: &str, json: &str, is_deleted: bool) -> anyhow::Result<()> {
        Ok(self.cluster.observe(find_resource(api_version, kind)?, json, is_deleted)?)
    }

    /// Sets how old the cache is believed to be. The age is zero until this is called.
    pub fn set_cache_age(&self, age: Duration) {
        self.cluster.state_age(age);
    }

    /// Sets what an admission finds if it reads this owner from the API server because the cache is behind.
    pub fn set_readable_owner(&self, api_version: &str, kind: &str, json: &str) -> anyhow::Result<()> {
        Ok(self.cluster.state_object(find_resource(api_version, kind)?, json)?)
    }

    /// The Events that reviews and handovers have published since the last call, each as `REASON: TEXT`.
    pub fn take_admission_events(&self) -> Vec<String> {
        let mut queue = self.admission_events.lock();
        let mut events = Vec::new();
        while let Ok(event) = queue.try_recv() {
            events.push(describe_event(&event));
        }
        events
    }

    /// The answer to the `AdmissionReview` of a new pod. Fails if the body is no `AdmissionReview`.
    pub async fn review(&self, body: &[u8]) -> anyhow::Result<Vec<u8>> {
        body_of(self.admitter.review(body, TimeLimit::default()).await?)
    }

    /// Sets the wall clock, as the time since 1970. Until this is called, it is the system's.
    pub fn set_time(&self, now: Duration) {
        self.cluster.state_time(unix_millis(now));
    }

    fn evictor(&self, repair_after: Duration) -> Evictor {
        Evictor::new(
            self.cluster.clone(),
            self.metrics.clone(),
            self.events.clone(),
            "shardspread",
            Timings::new(repair_after),
        )
    }

    /// The answer to the review of an eviction or a delete. `outside` stands in for the API server and the databases.
    pub async fn review_disruption(
        &self,
        route: Route,
        body: &[u8],
        outside: &(impl ApiClient + DatabaseClient),
        repair_after: Duration,
    ) -> anyhow::Result<Vec<u8>> {
        body_of(self.evictor(repair_after).review(route, body, TimeLimit::default(), outside, outside).await?)
    }

    /// Does once what the leader does about refusals: it makes the handovers that are due. Returns the names of the
    /// pods whose label it would change, to wake their StatefulSets.
    pub async fn follow_up(
        &self,
        outside: &(impl ApiClient + DatabaseClient + SwitchoverClient),
        repair_after: Duration,
    ) -> anyhow::Result<Vec<String>> {
        let evictor = self.evictor(repair_after);
        let mut follow_ups = evictor.follow_ups();
        follow_ups.handovers.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        follow_ups.held_rollouts.sort_by(|a, b| a.name.cmp(&b.name));
        for (pod, occasion) in &follow_ups.handovers {
            evictor.hand_over(pod, *occasion, outside, outside).await?;
        }
        let mut woken = Vec::new();
        for held in &follow_ups.held_rollouts {
            woken.extend(evictor.pod_to_wake(held, outside, outside).await?.map(|pod| pod.name.to_string()));
        }
        Ok(woken)
    }

    /// Makes a failover that `lead` has asked for, if fresh facts allow it.
    pub async fn fail_over(
        &self,
        namespace: &str,
        Request { name, body, .. }: &Request,
        outside: &(impl ApiClient + DatabaseClient + SwitchoverClient),
        repair_after: Duration,
    ) -> anyhow::Result<WriteOutcome> {
        let uid = |key| serde_json::from_value(body.get(key).cloned().unwrap_or_default());
        let primary = HeldPod { namespace: namespace.into(), name: name.as_str().into(), uid: uid("uid")? };
        Ok(self.evictor(repair_after).fail_over(&primary, uid("replicaUid")?, outside, outside).await.into())
    }

    /// The eviction with which `rebalance` would begin its next move, by this cache. Fails if it would wait or stop.
    pub fn next_rebalance_eviction(&self, namespace: &str, workload: &str) -> anyhow::Result<Option<Value>> {
        let index = self.cluster.index();
        let identity = index.identity(namespace, workload).context("no such workload")?;
        let view = index.view_inputs(namespace, identity, Focus::default())?.into_view();
        let trust = SyncTrust::Confirmed;
        Ok(view.next_rebalance_move(trust)?.and_then(|next| {
            let requester = Requester::Rebalance(RebalanceTerms { volume: next.volume, trust });
            Some(Eviction { pod: view.pod(next.slot)?, requester }.to_manifest(namespace))
        }))
    }

    /// The waves in which `drain-plan` would put every node.
    pub fn drain_waves(&self) -> Vec<Vec<String>> {
        let nodes: Vec<_> = self.cluster.index().topologies().nodes.iter().map(|(id, _)| id).collect();
        let waves = self.cluster.drain_plan(&nodes, None).waves;
        waves.iter().map(|wave| wave.iter().map(ToString::to_string).collect()).collect()
    }

    /// Whether the leader's loop would decide at the time `now`: a namespace has changed, or one of its timers has run out.
    pub fn is_decision_due(&self, now: Instant) -> bool {
        let leader_memory = self.leader_memory.lock();
        let index = self.cluster.index();
        index.guarded_namespaces().into_iter().any(|namespace| match leader_memory.get(namespace) {
            Some(memory) => memory.change_count != index.changed_at(namespace) || memory.timers.is_due(now),
            None => true,
        })
    }

    /// Decides every namespace at the time `now`, whether or not that is due. Each write goes to `send`, with its
    /// namespace. Returns the Events, each as `REASON: TEXT`.
    pub fn lead(
        &self,
        now: Instant,
        repair_after: Duration,
        mut send: impl FnMut(&str, &Request) -> WriteOutcome,
    ) -> Vec<String> {
        let owner =
            OwnerRef { kind: "MutatingWebhookConfiguration".into(), uid: "offline".into(), ..OwnerRef::default() };
        let inputs =
            DecisionInputs { timings: Timings::new(repair_after), owner: Some(owner), can_answer_reviews: true };
        let namespaces: Vec<_> = self.cluster.index().guarded_namespaces().into_iter().cloned().collect();
        let mut events = Vec::new();
        for namespace in namespaces {
            let mut leader_memory = self.leader_memory.lock();
            let memory = leader_memory.entry(namespace.clone()).or_default();
            memory.change_count = self.cluster.index().changed_at(&namespace);
            let target = WriteTarget { namespace: &namespace, waits_config_map: "", owner: inputs.owner.as_ref() };
            let view = self.cluster.namespace_view(&namespace, memory.timers.pod_to_resume_at());
            for action in decide(&view, &mut memory.timers, &inputs, now).actions {
                match action {
                    Action::Publish(event) => events.push(event),
                    Action::Write(write) => {
                        let request = record(target, &write);
                        let outcome = request.map_or(WriteOutcome::Unknown, |request| send(&namespace, &request));
                        events.extend(record_outcome(&mut memory.timers, write, outcome, &inputs.timings, now));
                    }
                }
            }
        }
        events.iter().map(describe_event).collect()
    }

    /// Forgets every timer, as a shardspread pod does when it stops leading.
    pub fn step_down(&self) {
        self.leader_memory.lock().clear();
    }
}

impl ShardQuestion {
    /// For tests: the report if each pod replied with the HTTP status and the text that `reply_of` gives for its name.
    /// None stands for a refused connection. `now` is the time since 1970.
    pub fn answer(&self, now: Duration, reply_of: impl Fn(&str) -> Option<(u16, String)>) -> SyncReport {
        let outcome_of = |member: &AskedMember| {
            let pod = member.pod.as_ref().ok_or(NoAnswer::NoAddress)?;
            let (status, text) = reply_of(&pod.name).ok_or(NoAnswer::Unreachable)?;
            self.sync.check.parse_reply(status, &text)
        };
        let round = Round { previous: &self.about.last_sync, now: unix_millis(now), timings: &Timings::default() };
        let mut members = Vec::new();
        for shard in &self.sync.shards {
            let outcomes: Vec<_> = shard.members.iter().map(outcome_of).collect();
            members.extend(round.judge_shard(shard, &outcomes.iter().collect::<Vec<_>>()));
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        SyncReport { members, ..SyncReport::default() }
    }
}

fn unix_millis(since_1970: Duration) -> UnixMillis {
    UnixMillis(since_1970.as_millis().try_into().unwrap_or(u64::MAX))
}

fn record(target: WriteTarget<'_>, write: &Write) -> Option<Request> {
    if let Write::FailOver(failover) = write {
        let body =
            json!({"uid": failover.primary.uid, "replica": failover.replica.name, "replicaUid": failover.replica.uid});
        return Some(Request { verb: WriteKind::FailOver, name: failover.primary.name.to_string(), body });
    }
    // The recorder never waits, so its answer is always there at once.
    call_api(&RequestRecorder, target, write).now_or_never().flatten()
}

/// Stands in for the API server, and answers each write with the request that the real client would have sent.
struct RequestRecorder;

impl ApiWriter for RequestRecorder {
    type Answer = Request;

    async fn label_pod(&self, _namespace: &str, change: LabelChange<'_>) -> Request {
        Request { verb: WriteKind::PatchPod, name: change.pod.name.to_string(), body: change.to_patch() }
    }

    async fn evict_pod(&self, namespace: &str, eviction: Eviction<'_>) -> Request {
        Request {
            verb: WriteKind::EvictPod,
            name: eviction.pod.name.to_string(),
            body: eviction.to_manifest(namespace),
        }
    }

    async fn apply_budget(&self, _namespace: &str, budget: BudgetToApply<'_>) -> Request {
        Request { verb: WriteKind::ApplyBudget, name: budget.name.into(), body: budget.to_manifest() }
    }

    async fn delete_budget(&self, _namespace: &str, name: &str, uid: &str) -> Request {
        Request { verb: WriteKind::DeleteBudget, name: name.into(), body: json!({"uid": uid}) }
    }

    async fn store_ended_waits(&self, namespace: &str, update: EndedWaitsUpdate<'_>) -> Request {
        Request { verb: WriteKind::PatchWaits, name: String::new(), body: update.to_patch(namespace) }
    }
}
