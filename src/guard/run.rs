//! The leader's loop: it asks `decide` about each namespace that has changed or is due, and makes the
//! writes, the most urgent first and at a limited rate.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::decide::{Action, Options, Timers, Write, WriteOutcome, decide};
use super::poll::{Database, Followed};
use super::request::{Request, Verb, owner_references};
use crate::cluster::{Cluster, MANAGED_BY, RecordName};
use crate::placement::Text;
use crate::telemetry::{Events, Findings, Metrics};
use crate::workload::{OwnerRef, SecretKey};

const TICK: Duration = Duration::from_millis(100);
/// Fifty writes a second, at most.
pub(super) const WRITE_GAP: Duration = Duration::from_millis(20);
const WRITES_PER_TICK: usize = 20;
/// Decisions take at most a tenth of one core, however large the cluster is.
const REST_FACTOR: u32 = 9;
const OWNER_CHECK: Duration = Duration::from_secs(2);
pub(super) const DEADLINE: Duration = Duration::from_secs(5);
/// Nothing is written from a cache older than this.
pub(super) const MAX_CACHE_AGE: Duration = Duration::from_secs(6);

pub struct Guard {
    pub cluster: Arc<Cluster>,
    pub client: Client,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub repair_after: Duration,
    pub waits: RecordName,
    /// Of the configuration that owns all that we create.
    pub webhook_name: String,
}

/// One namespace between two decisions.
#[derive(Default)]
struct Guarded {
    /// The index's count at the last decision. None asks for another.
    decided_at: Option<u64>,
    timers: Timers,
    /// The most urgent last.
    writes: Vec<Write>,
    findings: Findings,
    live: Vec<(Text, Option<SecretKey>)>,
}

type Namespaces = HashMap<Text, Guarded>;

impl Guard {
    /// Runs for one term. Each starts with no timers, so a new leader waits out every pause afresh.
    pub async fn lead(self: Arc<Self>) -> Result<Infallible, tokio::task::JoinError> {
        let (live, followed) = watch::channel(Followed::default());
        tokio::select! {
            ended = self.clone().keep_namespaces(live) => ended,
            ended = self.clone().follow_databases(followed.clone()) => ended,
            never = self.sweep_leases(followed) => Ok(never),
        }
    }

    async fn keep_namespaces(
        self: Arc<Self>,
        live: watch::Sender<Followed>,
    ) -> Result<Infallible, tokio::task::JoinError> {
        let mut namespaces = Namespaces::default();
        let mut options = Options { repair_after: self.repair_after, owner: None };
        let (mut check_owner_at, mut decide_at) = (Instant::now(), Instant::now());
        loop {
            sleep(TICK).await;
            if self.cluster.awaited().is_some() || self.cluster.age() > MAX_CACHE_AGE {
                continue;
            }
            if Instant::now() >= check_owner_at {
                check_owner_at = Instant::now() + OWNER_CHECK;
                if let Some(found) = self.owner().await.filter(|found| *found != options.owner) {
                    options.owner = found;
                    namespaces.values_mut().for_each(|guarded| guarded.decided_at = None);
                }
            }
            if Instant::now() >= decide_at {
                let (guard, current, started) = (self.clone(), options.clone(), Instant::now());
                namespaces = tokio::task::spawn_blocking(move || guard.decide_all(namespaces, &current)).await?;
                let databases = namespaces.iter().flat_map(|(namespace, guarded)| {
                    guarded.live.iter().cloned().map(|(workload, secret)| Database {
                        namespace: namespace.clone(),
                        workload,
                        secret,
                    })
                });
                live.send_replace(Followed { databases: databases.collect(), owner: options.owner.clone() });
                decide_at = Instant::now() + started.elapsed() * REST_FACTOR;
            }
            self.write_some(&mut namespaces, &options).await;
        }
    }

    /// None if the API server gave no answer.
    async fn owner(&self) -> Option<Option<OwnerRef>> {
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

    fn decide_all(&self, mut old: Namespaces, options: &Options) -> Namespaces {
        let names: Vec<_> = {
            let index = self.cluster.index();
            index.guarded_namespaces().into_iter().map(|name| (name.clone(), index.changed_at(name))).collect()
        };
        let mut findings = Findings::default();
        let namespaces = names.into_iter().map(|(name, changed_at)| {
            let mut guarded = old.remove(&name).unwrap_or_default();
            if guarded.decided_at != Some(changed_at) || guarded.timers.is_due(Instant::now()) {
                let decided = decide(&self.cluster.namespace_view(&name), &mut guarded.timers, options, Instant::now());
                (guarded.decided_at, guarded.findings, guarded.writes) =
                    (Some(changed_at), decided.findings, Vec::new());
                guarded.live = decided.live;
                for action in decided.actions.into_iter().rev() {
                    match action {
                        Action::Publish(note) => self.events.publish(note),
                        Action::Write(write) => guarded.writes.push(write),
                    }
                }
            }
            findings += guarded.findings;
            (name, guarded)
        });
        let namespaces = namespaces.collect();
        self.metrics.set_findings(findings);
        namespaces
    }

    async fn write_some(&self, namespaces: &mut Namespaces, options: &Options) {
        for _ in 0..WRITES_PER_TICK {
            let next = namespaces.iter_mut().max_by_key(|(_, guarded)| guarded.writes.last().map(Write::urgency));
            let Some((namespace, write, timers)) =
                next.and_then(|(name, guarded)| Some((name, guarded.writes.pop()?, &mut guarded.timers)))
            else {
                return;
            };
            let (pace, request) = (sleep(WRITE_GAP), write.request(namespace));
            let outcome =
                timeout(DEADLINE, self.send(namespace, &request, options)).await.map_or(WriteOutcome::Unknown, outcome);
            match (&write, &outcome) {
                (Write::Evict(eviction), WriteOutcome::Done) => self.metrics.count_move(eviction.purpose.cause()),
                (Write::RecordWaits { notes, .. }, WriteOutcome::Done) => {
                    notes.iter().for_each(|_| self.metrics.count_ended_wait());
                }
                (_, WriteOutcome::Done | WriteOutcome::Superseded) | (Write::Evict(_), WriteOutcome::Refused(_)) => {}
                _ => {
                    tracing::warn!(?outcome, %namespace, verb = ?request.verb, object = request.name, "a write failed");
                }
            }
            timers
                .note_write(write, outcome, options, Instant::now())
                .into_iter()
                .for_each(|note| self.events.publish(note));
            pace.await;
        }
    }

    async fn send(
        &self,
        namespace: &str,
        Request { verb, name, body }: &Request,
        options: &Options,
    ) -> kube::Result<()> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client.clone(), namespace);
        let merge = PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() };
        let apply = PatchParams::apply(MANAGED_BY.1).force();
        match verb {
            Verb::PatchPod => pods.patch_metadata(name, &merge, &Patch::Merge(body)).await.map(drop),
            Verb::EvictPod => {
                pods.create_subresource::<_, IgnoredAny>("eviction", name, &PostParams::default(), body).await.map(drop)
            }
            Verb::ApplyBudget => budgets.patch_metadata(name, &apply, &Patch::Apply(body)).await.map(drop),
            Verb::DeleteBudget => {
                let uid = body.get("uid").and_then(|uid| uid.as_str()).map(Into::into);
                budgets
                    .delete(name, &DeleteParams::default().preconditions(Preconditions { uid, resource_version: None }))
                    .await
                    .map(drop)
            }
            Verb::PatchWaits => {
                let (name, maps) =
                    (&self.waits.name, Api::<ConfigMap>::namespaced(self.client.clone(), &self.waits.namespace));
                // An apply creates the ConfigMap under a permission that is limited to its name.
                let metadata = json!({"name": name, "labels": {MANAGED_BY.0: MANAGED_BY.1}, "ownerReferences": owner_references(options.owner.as_ref())});
                maps.patch_metadata(
                    name,
                    &apply,
                    &Patch::Apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})),
                )
                .await?;
                maps.patch_metadata(name, &merge, &Patch::Merge(body)).await.map(drop)
            }
        }
    }
}

fn outcome(answer: kube::Result<()>) -> WriteOutcome {
    match answer {
        Ok(()) => WriteOutcome::Done,
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => WriteOutcome::Superseded,
        // The eviction of a pod that is under two budgets fails with 500.
        Err(kube::Error::Api(status)) if status.code < 500 || status.message.contains("PodDisruptionBudget") => {
            WriteOutcome::Refused(status.message)
        }
        Err(error) => {
            tracing::warn!(%error, "a write got no clear answer");
            WriteOutcome::Unknown
        }
    }
}
