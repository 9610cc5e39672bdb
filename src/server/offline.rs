//! A replica without a network, for tests, the simulator, benchmarks and fuzzing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::cluster::{ApiClient, Cluster, Index, Manifests, Resource};
use crate::leader::{Action, DecisionInputs, Request, Timers, WriteOutcome, decide, record_outcome};
use crate::model::{OwnerRef, Text, Timings, UnixMillis};
use crate::telemetry::{EventNote, Events, Metrics};
use crate::webhook::{Admitter, Evictor};
use crate::workload::Config;

/// Answers reviews and leads in process, from objects that it is given.
pub struct Offline {
    cluster: Arc<Cluster>,
    admitter: Admitter,
    metrics: Arc<Metrics>,
    admission_events: Mutex<mpsc::Receiver<EventNote>>,
    /// By namespace.
    led: Mutex<HashMap<Text, LedNamespace>>,
}

/// What the leader keeps of one namespace between two decisions.
#[derive(Default)]
struct LedNamespace {
    timers: Timers,
    /// The index's count of changes at the last decision.
    decided_at_change: u64,
}

fn describe(note: &EventNote) -> String {
    format!("{:?}: {}", note.reason, note.text)
}

fn resource(api_version: &str, kind: &str) -> anyhow::Result<Resource> {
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
        Manifests::parse(manifests)?.objects.into_iter().for_each(|(object, _)| index.apply(object));
        let cluster = Cluster::new(index, None);
        let (events, notes) = Events::collecting();
        let admitter = Admitter::new(cluster.clone(), Arc::default(), Arc::new(events));
        Ok(Self { cluster, admitter, metrics: Arc::default(), admission_events: notes.into(), led: Mutex::default() })
    }

    /// Each kind that a replica lists and watches, as RBAC names it.
    pub fn watched_resources() -> Vec<String> {
        Resource::watched().map(|resource| resource.to_string()).collect()
    }

    /// Replaces every object of a kind, from the API server's pages, as a watch does when it relists.
    pub fn relist(&self, api_version: &str, kind: &str, pages: impl Iterator<Item = String>) -> anyhow::Result<()> {
        Ok(self.cluster.relist(resource(api_version, kind)?, pages)?)
    }

    /// Takes one object as a watch does. A ConfigMap is the record of ended waits, and a Lease one of grants or a layout.
    pub fn observe(&self, api_version: &str, kind: &str, json: &str, is_deleted: bool) -> anyhow::Result<()> {
        Ok(self.cluster.observe(resource(api_version, kind)?, json, is_deleted)?)
    }

    /// Sets how old the replica believes its cache to be. It is zero until this is called.
    pub fn set_cache_age(&self, age: Duration) {
        self.cluster.state_age(age);
    }

    /// Sets what an admission finds if it reads this owner from the API server because the cache is behind.
    pub fn set_readable_owner(&self, api_version: &str, kind: &str, json: &str) -> anyhow::Result<()> {
        Ok(self.cluster.state_object(resource(api_version, kind)?, json)?)
    }

    /// The Events that admissions have published since the last call, each as `REASON: TEXT`.
    pub fn take_admission_events(&self) -> Vec<String> {
        let mut queue = self.admission_events.lock();
        std::iter::from_fn(|| queue.try_recv().ok()).map(|note| describe(&note)).collect()
    }

    /// The answer to an `AdmissionReview`, or an error for a body that is none.
    pub async fn review(&self, body: &[u8]) -> anyhow::Result<Vec<u8>> {
        Ok(self.admitter.review(body).await?)
    }

    /// The answer to the review of an eviction, at a time since 1970.
    pub async fn review_eviction(
        &self,
        body: &[u8],
        api: &impl ApiClient,
        now: Duration,
        repair_after: Duration,
    ) -> anyhow::Result<Vec<u8>> {
        let (events, now) = (Arc::new(Events::discarding()), UnixMillis(now.as_millis().try_into()?));
        let evictor =
            Evictor::new(self.cluster.clone(), self.metrics.clone(), events, "shardspread", Timings::new(repair_after));
        Ok(evictor.review(body, api, || now).await?)
    }

    /// The waves in which `drain-plan` would put every node.
    pub fn drain_waves(&self) -> Vec<Vec<String>> {
        let nodes: Vec<_> = self.cluster.index().topologies().nodes.iter().map(|(id, _)| id).collect();
        let waves = self.cluster.drain_plan(&nodes).waves;
        waves.iter().map(|wave| wave.iter().map(ToString::to_string).collect()).collect()
    }

    /// Whether the leader's loop would decide at the time `now`: a namespace has changed, or one of its timers has run out.
    pub fn is_decision_due(&self, now: Instant) -> bool {
        let led = self.led.lock();
        let index = self.cluster.index();
        index.guarded_namespaces().into_iter().any(|namespace| match led.get(namespace) {
            Some(last) => last.decided_at_change != index.changed_at(namespace) || last.timers.is_due(now),
            None => true,
        })
    }

    /// Decides every namespace at the time `now`, whether or not that is due. Each write goes to `send`, with its namespace.
    /// Returns the Events, each as `REASON: TEXT`.
    pub fn lead(
        &self,
        now: Instant,
        repair_after: Duration,
        mut send: impl FnMut(&str, &Request) -> WriteOutcome,
    ) -> Vec<String> {
        let owner =
            OwnerRef { kind: "MutatingWebhookConfiguration".into(), uid: "offline".into(), ..OwnerRef::default() };
        let options =
            DecisionInputs { timings: Timings::new(repair_after), owner: Some(owner), can_answer_reviews: true };
        let namespaces: Vec<_> = self.cluster.index().guarded_namespaces().into_iter().cloned().collect();
        let mut notes = Vec::new();
        for namespace in namespaces {
            let mut led = self.led.lock();
            let LedNamespace { timers, decided_at_change } = led.entry(namespace.clone()).or_default();
            *decided_at_change = self.cluster.index().changed_at(&namespace);
            for action in decide(&self.cluster.namespace_view(&namespace), timers, &options, now).actions {
                match action {
                    Action::Publish(note) => notes.push(note),
                    Action::Write(write) => {
                        let outcome = send(&namespace, &write.request(&namespace));
                        notes.extend(record_outcome(timers, write, outcome, &options.timings, now));
                    }
                }
            }
        }
        notes.iter().map(describe).collect()
    }

    /// Forgets every timer, as a replica does when it stops leading.
    pub fn step_down(&self) {
        self.led.lock().clear();
    }
}
