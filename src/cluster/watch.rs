//! Keeps the index current.

use std::convert::Infallible;
use std::hash::BuildHasher;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures::StreamExt;
use kube::core::{ApiResource, ObjectList};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use tokio::time::{sleep, timeout};

use super::manifest::RECORD_LABEL;
use super::resource::Raw;
use super::watch_state::WatchState;
use super::{Cluster, Resource};

/// A page is in memory twice, as text, while it is read.
pub const PAGE: u32 = 250;
/// The longest that a dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 60;
const RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(4);
/// A watch that has failed this often in a row starts over with a list.
const MAX_FAILURES: u32 = 15;
const ABSENT_RETRY: Duration = Duration::from_secs(10);
const PROBE: Duration = Duration::from_secs(2);
const SWEEP: Duration = Duration::from_secs(30);

/// Where one of our shared records is.
#[derive(Clone)]
pub struct RecordName {
    pub namespace: String,
    pub name: String,
}

impl Cluster {
    /// Follows one kind for ever.
    pub async fn watch(self: Arc<Self>, client: Client, resource: Resource, waits: RecordName) -> Infallible {
        // Pods that arrived before their owners would each be filed twice.
        while resource == Resource::Pod
            && self.watch_states.lock().awaited(|other| matches!(other, Resource::Owner(_))).is_some()
        {
            sleep(Duration::from_millis(20)).await;
        }
        loop {
            let mut is_absent = true;
            for api in resource.apis() {
                is_absent = is_absent && self.follow(&client, resource, &api, &waits).await == End::Absent;
            }
            if is_absent {
                self.index.write().retain(resource, |_, _| false);
                self.watch_states.lock().set(resource, WatchState::Absent);
                // Woken early when an admission finds that the kind has been installed.
                let _ = timeout(ABSENT_RETRY, self.kind_installed.notified()).await;
            }
        }
    }

    async fn follow(&self, client: &Client, resource: Resource, api: &ApiResource, waits: &RecordName) -> End {
        let own = || Api::<Raw>::namespaced_with(client.clone(), &waits.namespace, api);
        let config = watcher::Config::default();
        let (api, config) = match resource {
            Resource::EndedWaits => (own(), config.fields(&format!("metadata.name={}", waits.name))),
            Resource::Leases => (own(), config.labels(RECORD_LABEL)),
            _ => (
                Api::all_with(client.clone(), api),
                watcher::Config { field_selector: resource.fields().map(Into::into), ..config },
            ),
        };
        let mut events = pin!(watcher::watcher(api, config.timeout(WATCH_SECONDS).page_size(PAGE)));
        let mut relist = Relist::default();
        let (mut failures, mut failed_at) = (0, Instant::now());
        while let Some(event) = events.next().await {
            let error = match event {
                Ok(event) => {
                    self.take(resource, event, &mut relist);
                    continue;
                }
                Err(error) => error,
            };
            if resource.is_custom() && is_not_found(&error) {
                return End::Absent;
            }
            failures = if failed_at.elapsed() < 2 * SLOWEST_RETRY { failures + 1 } else { 1 };
            failed_at = Instant::now();
            self.note_failure(resource, error.to_string());
            sleep((RETRY * failures).min(SLOWEST_RETRY)).await;
            if failures >= MAX_FAILURES {
                break;
            }
        }
        End::Failing
    }

    fn note_failure(&self, resource: Resource, error: String) {
        let mut watch_states = self.watch_states.lock();
        let before = watch_states.get(resource);
        if !matches!(before, WatchState::Failing { error: known, .. } if *known == error) {
            tracing::warn!(%resource, error, "watch failed; answering from the cache");
        }
        let has_listed = before.has_listed();
        watch_states.set(resource, WatchState::Failing { error, at: Instant::now(), has_listed });
    }

    /// A relist updates records in place and removes the missing ones at its end, so readers never
    /// see half a cluster, and the cluster is never in memory twice.
    fn take(&self, resource: Resource, event: Event<Raw>, relist: &mut Relist) {
        match event {
            Event::Init => *relist = Relist::default(),
            Event::InitApply(raw) => {
                if relist.seen.is_empty() && self.watch_states.lock().get(resource).has_listed() {
                    self.watch_states.lock().set(resource, WatchState::Relisting);
                }
                // Our own records are all in one namespace, which the index does not keep.
                let (namespace, name) = raw.key();
                relist.seen.insert(relist.key((if resource == Resource::Leases { "" } else { namespace }, name)));
                self.store(resource, &raw);
            }
            Event::InitDone => {
                let relist = std::mem::take(relist);
                if resource == Resource::EndedWaits && relist.seen.is_empty() {
                    self.index.write().remove(resource, "", "");
                }
                self.index
                    .write()
                    .retain(resource, |namespace, name| relist.seen.contains(&relist.key((namespace, name))));
                self.watch_states.lock().set(resource, WatchState::Live);
            }
            Event::Apply(raw) => {
                self.store(resource, &raw);
                self.watch_states.lock().set(resource, WatchState::Live);
            }
            Event::Delete(raw) => {
                let (namespace, name) = raw.key();
                let mut index = self.index.write();
                index.remove(resource, namespace, name);
                self.reads.lock().confirm(resource, raw.key());
                self.unreadable.lock().remove(&(resource, namespace.into(), name.into()));
            }
        }
    }

    /// Takes a whole list as a watch would, from pages that the caller has.
    pub fn relist(&self, resource: Resource, pages: impl Iterator<Item = String>) -> serde_json::Result<()> {
        let mut relist = Relist::default();
        for page in pages {
            for raw in serde_json::from_str::<ObjectList<Raw>>(&page)? {
                self.take(resource, Event::InitApply(raw), &mut relist);
            }
        }
        self.take(resource, Event::InitDone, &mut relist);
        Ok(())
    }

    /// Takes one object as a watch would.
    pub fn observe(&self, resource: Resource, json: &str, is_deleted: bool) -> serde_json::Result<()> {
        let raw = serde_json::from_str(json)?;
        self.take(resource, if is_deleted { Event::Delete(raw) } else { Event::Apply(raw) }, &mut Relist::default());
        Ok(())
    }

    /// An object that cannot be read is passed over, so that it does not stop a whole list.
    fn store(&self, resource: Resource, raw: &Raw) {
        let (namespace, name) = raw.key();
        match resource.read_raw(raw) {
            Ok(object) => {
                let mut index = self.index.write();
                self.reads.lock().confirm(resource, raw.key());
                index.apply(object);
            }
            Err(error) => {
                if self.unreadable.lock().insert((resource, namespace.into(), name.into())) {
                    tracing::warn!(%error, %resource, namespace, name, "cannot read an object; skipping it");
                }
                // What the pool offered before may no longer hold.
                if resource == Resource::NodePool {
                    self.index.write().remove(resource, namespace, name);
                }
            }
        }
    }

    /// Measures the cache's age, and frees what is no longer used.
    pub async fn tend(self: Arc<Self>, client: Client) -> Infallible {
        let mut swept_at = Instant::now();
        loop {
            if matches!(timeout(PROBE, client.apiserver_version()).await, Ok(Ok(_))) {
                self.watch_states.lock().confirm();
            }
            if swept_at.elapsed() > SWEEP {
                swept_at = Instant::now();
                self.drop_unconfirmed();
                self.index.write().sweep();
            }
            sleep(PROBE).await;
        }
    }
}

#[derive(PartialEq)]
enum End {
    Absent,
    Failing,
}

/// The objects that a list has had so far, by hash.
#[derive(Default)]
struct Relist {
    seen: HashSet<u64>,
}

impl Relist {
    fn key(&self, key: (&str, &str)) -> u64 {
        self.seen.hasher().hash_one(key)
    }
}

fn is_not_found(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => status.code == 404,
        _ => false,
    }
}
