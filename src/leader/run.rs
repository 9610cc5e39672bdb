//! The leader's loop: it gives a turn to each namespace that has changed, is due, or has writes left.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::decide::Options;
use super::poll::{Database, Followed};
use super::turn::{Found, Guarded, Shared};
use crate::cluster::{Cluster, RecordName, now};
use crate::model::{OwnerRef, Text, Timings, UnixMillis};
use crate::telemetry::{Events, Findings, Metrics};

const TICK: Duration = Duration::from_millis(100);
/// Fifty writes a second, at most.
pub(super) const WRITE_GAP: Duration = Duration::from_millis(20);
const OWNER_CHECK: Duration = Duration::from_secs(2);
pub(super) const DEADLINE: Duration = Duration::from_secs(5);

pub struct Leader {
    pub cluster: Arc<Cluster>,
    pub client: Client,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub timings: Timings,
    pub waits: RecordName,
    /// Of the configuration that owns all that we create.
    pub webhook_name: String,
    pub has_certificate: Box<dyn Fn() -> bool + Send + Sync>,
}

/// What the loop keeps of one namespace.
struct Tracked {
    found: Found,
    /// None while the namespace is having its turn.
    guarded: Option<Guarded>,
    /// Every change and timer from before this time has been acted on.
    caught_up_at: UnixMillis,
}

type Namespaces = HashMap<Text, Tracked>;

impl Leader {
    /// Runs for one term. Each starts with no timers, so a new leader waits out every pause afresh.
    pub async fn lead(self: Arc<Self>) -> Result<Infallible, JoinError> {
        let (live, followed) = watch::channel(Followed::default());
        tokio::select! {
            ended = self.clone().keep_namespaces(live) => ended,
            ended = self.clone().follow_databases(followed.clone()) => ended,
            never = self.sweep_leases(followed) => Ok(never),
        }
    }

    async fn keep_namespaces(self: Arc<Self>, live: watch::Sender<Followed>) -> Result<Infallible, JoinError> {
        let (mut namespaces, mut turns, shared) = (Namespaces::default(), JoinSet::new(), Arc::new(Shared::new()));
        let mut options = Options { timings: self.timings, owner: None, is_ready: false };
        let mut check_owner_at = Instant::now();
        let mut caught_up_at = UnixMillis::default();
        loop {
            sleep(TICK).await;
            let mut has_news = false;
            while let Some(ended) = turns.try_join_next() {
                let (name, guarded): (Text, Result<Guarded, _>) = ended?;
                let guarded = guarded?;
                if let Some(tracked) = namespaces.get_mut(&name) {
                    tracked.found = guarded.found.clone();
                    tracked.guarded = Some(guarded);
                }
                has_news = true;
            }
            if !self.cluster.is_fresh(self.timings.leader_max_cache_age) {
                continue;
            }
            if Instant::now() >= check_owner_at {
                check_owner_at = Instant::now() + OWNER_CHECK;
                options.is_ready = (self.has_certificate)();
                options.owner = self.owner().await.unwrap_or(options.owner);
                has_news = true;
            }
            let looked_at = now();
            for (name, guarded) in self.due(&mut namespaces, &options, caught_up_at) {
                let (guard, shared, options) = (self.clone(), shared.clone(), options.clone());
                turns.spawn(async move { (name.clone(), guarded.take_turn(guard, &shared, &name, &options).await) });
            }
            if has_news {
                self.announce(&namespaces, &options, &live);
            }
            caught_up_at = namespaces.values().map(|tracked| tracked.caught_up_at).min().unwrap_or(looked_at);
            self.metrics.set_leader_caught_up(caught_up_at);
        }
    }

    /// Takes out the namespaces that want a turn, and forgets those that are no longer guarded. A namespace that is new
    /// here needed nothing until `caught_up_at`, the time up to which the whole loop has caught up.
    fn due(&self, namespaces: &mut Namespaces, options: &Options, caught_up_at: UnixMillis) -> Vec<(Text, Guarded)> {
        let looked_at = now();
        let index = self.cluster.index();
        let names = index.guarded_namespaces();
        namespaces.retain(|name, tracked| tracked.guarded.is_none() || names.contains(name));
        let mut due = Vec::new();
        for name in names {
            let new = || Tracked { found: Found::default(), guarded: Some(Guarded::default()), caught_up_at };
            let tracked = namespaces.entry(name.clone()).or_insert_with(new);
            let Some(guarded) = &tracked.guarded else { continue };
            let changed_at = index.changed_at(name);
            if let Some(at) = guarded.caught_up_at(changed_at, options, looked_at) {
                tracked.caught_up_at = tracked.caught_up_at.max(at);
            }
            if let Some(guarded) = tracked.guarded.take_if(|guarded| guarded.wants_turn(changed_at, options)) {
                due.push((name.clone(), guarded));
            }
        }
        due
    }

    fn announce(&self, namespaces: &Namespaces, options: &Options, live: &watch::Sender<Followed>) {
        let mut findings = Findings::default();
        namespaces.values().for_each(|tracked| findings += tracked.found.findings);
        self.metrics.set_findings(findings);
        let databases = namespaces.iter().flat_map(|(namespace, tracked)| {
            tracked.found.live.iter().cloned().map(|(workload, secret)| Database {
                namespace: namespace.clone(),
                workload,
                secret,
            })
        });
        live.send_replace(Followed { databases: databases.collect(), owner: options.owner.clone() });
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
}
