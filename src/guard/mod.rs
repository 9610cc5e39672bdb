//! The leader's loop: it keeps labels true, keeps budgets, and moves the members that it may.
//!
//! An inspection reads the cache and lists writes. The loop makes them, the most urgent first and
//! at a limited rate. Leases do not fence, so every write is safe for two leaders to make.

mod budgets;
mod inspection;
mod labels;
mod memory;
mod repair;
mod stale;
mod write;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use self::inspection::Inspection;
use self::memory::Memory;
use self::write::Write;
use crate::cluster::Cluster;
use crate::placement::Text;
use crate::telemetry::{Events, Findings, Metrics};
use crate::workload::OwnerRef;

const TICK: Duration = Duration::from_millis(100);
/// Fifty writes a second, at most.
const WRITE_GAP: Duration = Duration::from_millis(20);
const WRITES_PER_TICK: usize = 20;
/// Inspections take at most a tenth of one core, however large the cluster is.
const REST_FACTOR: u32 = 9;
const OWNER_CHECK: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(5);
/// Nothing is written from a cache older than this.
const MAX_CACHE_AGE: Duration = Duration::from_secs(6);

pub struct Guard {
    pub cluster: Arc<Cluster>,
    pub client: Client,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub repair_after: Duration,
    /// Owns every budget, so that an uninstall removes them.
    pub webhook_name: String,
}

type Memories = HashMap<Text, Memory>;

impl Guard {
    /// Runs for one term. Each starts with no memory, so a new leader waits out every pause afresh.
    pub async fn lead(self: Arc<Self>) -> Result<Infallible, tokio::task::JoinError> {
        let mut memories = Memories::default();
        let (mut owner, mut check_owner_at, mut inspect_at) = (None, Instant::now(), Instant::now());
        loop {
            sleep(TICK).await;
            if self.cluster.awaited().is_some() || self.cluster.age() > MAX_CACHE_AGE {
                continue;
            }
            if Instant::now() >= check_owner_at {
                check_owner_at = Instant::now() + OWNER_CHECK;
                if let Some(found) = self.budget_owner().await.filter(|found| *found != owner) {
                    owner = found;
                    memories.values_mut().for_each(Memory::make_due);
                }
            }
            if Instant::now() >= inspect_at {
                let (guard, owner, started) = (self.clone(), owner.clone(), Instant::now());
                memories = tokio::task::spawn_blocking(move || guard.inspect(memories, owner.as_ref())).await?;
                inspect_at = Instant::now() + started.elapsed() * REST_FACTOR;
            }
            self.write_some(&mut memories).await;
        }
    }

    /// None if the API server gave no answer.
    async fn budget_owner(&self) -> Option<Option<OwnerRef>> {
        let api = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let found = timeout(DEADLINE, api.get_metadata_opt(&self.webhook_name)).await.ok()?;
        let found = found.inspect_err(|error| tracing::warn!(%error, "cannot read the webhook configuration")).ok()?;
        Some(found.and_then(|found| found.metadata.uid).map(|uid| OwnerRef {
            api_version: "admissionregistration.k8s.io/v1".into(),
            kind: "MutatingWebhookConfiguration".into(),
            name: self.webhook_name.as_str().into(),
            uid: uid.into(),
        }))
    }

    fn inspect(&self, mut old: Memories, owner: Option<&OwnerRef>) -> Memories {
        let watched: Vec<_> = {
            let index = self.cluster.index();
            let watched = index.namespaces().filter(|(_, records)| {
                records.has_opted_in() || records.budgets.values().any(|budget| budget.ours.is_some())
            });
            watched.map(|(name, records)| (name.clone(), index.changed_at(records))).collect()
        };
        let mut findings = Findings::default();
        let memories = watched.into_iter().map(|(namespace, changed_at)| {
            let mut memory = old.remove(&namespace).unwrap_or_default();
            if memory.is_due(changed_at) {
                memory.begin(changed_at);
                Inspection { guard: self, namespace: &namespace, owner, memory: &mut memory }.run();
            }
            findings += memory.findings;
            (namespace, memory)
        });
        let memories = memories.collect();
        self.metrics.set_findings(findings);
        memories
    }

    async fn write_some(&self, memories: &mut Memories) {
        for _ in 0..WRITES_PER_TICK {
            let waiting = memories.iter_mut().filter(|(_, memory)| !memory.writes.is_empty());
            let Some((namespace, memory)) = waiting.max_by_key(|(_, memory)| memory.writes.last().map(Write::urgency))
            else {
                return;
            };
            let Some(write) = memory.writes.pop() else { return };
            let pace = sleep(WRITE_GAP);
            match timeout(DEADLINE, write.make(&self.client, namespace)).await {
                Ok(Ok(())) => self.record(write, memory),
                Ok(Err(error)) => {
                    // These only say that the object has moved on, or that a budget wants us to wait.
                    if !matches!(&error, kube::Error::Api(status) if matches!(status.code, 404 | 409 | 429)) {
                        tracing::warn!(%error, %namespace, object = %write.name(), "a write failed");
                    }
                    memory.back_off(&write);
                }
                Err(_) => memory.back_off(&write),
            }
            pace.await;
        }
    }

    fn record(&self, write: Write, memory: &mut Memory) {
        let Write::Evict(eviction) = write else { return };
        self.metrics.count_move(eviction.cause);
        self.events.publish(eviction.notice.clone());
        memory.note_eviction(*eviction);
    }
}
