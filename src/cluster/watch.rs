//! Keeps the index current.
//!
//! kube's watcher is not used: it puts no deadline and no limit in bytes on a list, and does not tell when a
//! watch has connected or gone silent, on which the cache's age depends. Its backoff is.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::{ApiResource, Request};
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::DefaultBackoff;
use kube::{Client, Resource as _};
use tokio::time::{sleep, timeout, timeout_at};

use super::ingest::Relist;
use super::manifest::RECORD_LABEL;
use super::pages::{PageError, Pages};
use super::resource::Raw;
use super::watch_state::WatchState;
use super::{Cluster, Resource};
use crate::model::Timings;
use crate::telemetry::WatchProgress;

const CONNECT: Duration = Duration::from_secs(5);
/// A watch that has failed this often in a row starts over with a list.
const MAX_FAILURES: u32 = 5;
const ABSENT_RETRY: Duration = Duration::from_secs(10);
const SWEEP: Duration = Duration::from_secs(30);

/// Where one of our shared records is.
#[derive(Clone)]
pub struct RecordName {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Call(#[from] PageError),
    #[error("the watch has gone silent")]
    Silent,
    #[error("the watch ended as soon as it began")]
    Ended,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        Self::Call(error.into())
    }
}

/// One version of one kind.
struct Follower<'a> {
    cluster: &'a Cluster,
    client: &'a Client,
    resource: Resource,
    path: String,
    params: ListParams,
    timings: &'a Timings,
    progress: &'a WatchProgress,
    /// None until a list has given one, and after it has grown too old.
    version: Option<String>,
}

impl Cluster {
    /// Follows one kind for ever.
    pub async fn watch(
        self: Arc<Self>,
        client: Client,
        resource: Resource,
        waits: RecordName,
        timings: Arc<Timings>,
        progress: WatchProgress,
    ) -> Infallible {
        // Pods that arrived before their owners would each be filed twice.
        while resource == Resource::Pod
            && self.watch_states.lock().awaited(|other| matches!(other, Resource::Owner(_))).is_some()
        {
            sleep(Duration::from_millis(20)).await;
        }
        loop {
            for api in resource.apis() {
                Follower::new(&self, &client, resource, &api, &waits, &timings, &progress).until_absent().await;
            }
            self.index.write().retain(resource, |_, _| false);
            progress.set_objects(0);
            self.watch_states.lock().set(resource, WatchState::Absent);
            // Woken early when an admission finds that the kind has been installed.
            let _ = timeout(ABSENT_RETRY, self.kind_installed.notified()).await;
        }
    }

    /// Measures the cache's age, and frees what is no longer used.
    pub async fn tend(self: Arc<Self>, client: Client, timings: Arc<Timings>) -> Infallible {
        let (mut swept_at, mut was_away) = (Instant::now(), false);
        loop {
            let is_there = matches!(timeout(timings.probe_interval, client.apiserver_version()).await, Ok(Ok(_)));
            if is_there {
                self.watch_states.lock().confirm();
            }
            if is_there && was_away {
                self.api_returned.notify_waiters();
            }
            was_away = !is_there;
            if swept_at.elapsed() > SWEEP {
                swept_at = Instant::now();
                self.drop_unconfirmed();
                self.index.write().sweep();
            }
            sleep(timings.probe_interval).await;
        }
    }
}

impl<'a> Follower<'a> {
    fn new(
        cluster: &'a Cluster,
        client: &'a Client,
        resource: Resource,
        api: &ApiResource,
        waits: &RecordName,
        timings: &'a Timings,
        progress: &'a WatchProgress,
    ) -> Self {
        let (own, all) = (Some(waits.namespace.as_str()), ListParams::default());
        let (namespace, params) = match resource {
            Resource::EndedWaits => (own, all.fields(&format!("metadata.name={}", waits.name))),
            Resource::Leases => (own, all.labels(RECORD_LABEL)),
            _ => (None, ListParams { field_selector: resource.fields().map(Into::into), ..all }),
        };
        Self {
            cluster,
            client,
            resource,
            path: Raw::url_path(api, namespace),
            params,
            timings,
            progress,
            version: None,
        }
    }

    /// Returns only if the cluster does not have this version of a custom kind.
    async fn until_absent(mut self) {
        let (mut backoff, mut failures) = (DefaultBackoff::default(), 0);
        loop {
            let (started, is_watch) = (Instant::now(), self.version.is_some());
            let failure = match if is_watch { self.watch().await } else { self.list().await } {
                // A proxy that ends each watch at once must not be called in a tight loop.
                Ok(()) if is_watch && started.elapsed() < Duration::from_secs(1) => Failure::Ended,
                Ok(()) if is_watch => {
                    backoff.reset();
                    failures = 0;
                    continue;
                }
                Ok(()) => continue,
                Err(failure) => failure,
            };
            let code = if let Failure::Call(error) = &failure { error.code() } else { None };
            if code == Some(404) && self.resource.is_custom() {
                return;
            }
            failures += 1;
            if code == Some(410) || failures >= MAX_FAILURES || matches!(failure, Failure::Silent) {
                (self.version, failures) = (None, 0);
            }
            self.note_failure(failure.to_string());
            let pause = backoff.next().unwrap_or(self.timings.watch_silence);
            if timeout(pause, self.cluster.api_returned.notified()).await.is_ok() {
                backoff.reset();
            }
        }
    }

    fn note_failure(&self, error: String) {
        let mut states = self.cluster.watch_states.lock();
        let before = states.get(self.resource);
        if !matches!(before, WatchState::Failing { error: known, .. } if *known == error) {
            tracing::warn!(resource = %self.resource, error, "watch failed; answering from the cache");
        }
        let has_listed = before.has_listed();
        states.set(self.resource, WatchState::Failing { error, has_listed });
    }

    /// A relist follows a failure, whose state stands until it is done.
    async fn list(&mut self) -> Result<(), Failure> {
        let (mut pages, mut relist) = (Pages::new(self.client, &self.path, self.params.clone()), Relist::default());
        let mut objects = 0;
        while let Some(page) = pages.next().await? {
            objects += page.len();
            page.iter().for_each(|raw| relist.add(self.cluster, self.resource, raw));
        }
        relist.finish(self.cluster, self.resource);
        self.cluster.watch_states.lock().set(self.resource, WatchState::Live);
        self.progress.set_objects(objects);
        self.progress.set_version(&pages.version);
        self.version = Some(pages.version);
        Ok(())
    }

    /// Returns when the API server ends the watch.
    async fn watch(&mut self) -> Result<(), Failure> {
        let (cluster, resource) = (self.cluster, self.resource);
        let ListParams { field_selector, label_selector, .. } = self.params.clone();
        let seconds = self.timings.watch_length.as_secs().try_into().unwrap_or(u32::MAX);
        let params = WatchParams { field_selector, label_selector, ..WatchParams::default() }.timeout(seconds);
        let request = Request::new(&self.path).watch(&params, self.version.as_deref().unwrap_or_default());
        let connecting = self.client.request_events::<Raw>(request.map_err(kube::Error::BuildRequest)?);
        let mut events = pin!(timeout(CONNECT, connecting).await.or(Err(PageError::Late))??);
        let (mut heard_at, mut is_live) = (Instant::now(), false);
        loop {
            // The refusal of a version comes as the first event, so a watch is believed only after that.
            let patience = if is_live { self.timings.watch_silence } else { Duration::from_millis(500) };
            let version = match timeout_at((heard_at + patience).into(), events.next()).await {
                Err(_) if is_live => {
                    cluster.watch_states.lock().doubt_since(resource, heard_at);
                    return Err(Failure::Silent);
                }
                Err(_) => None,
                Ok(event) => match event.transpose()? {
                    None => return Ok(()),
                    Some(WatchEvent::Error(status)) => return Err(kube::Error::Api(status).into()),
                    Some(WatchEvent::Bookmark(mark)) => Some(mark.metadata.resource_version),
                    Some(WatchEvent::Added(raw)) => {
                        cluster.store(resource, &raw);
                        self.progress.count_added();
                        raw.meta().resource_version.clone()
                    }
                    Some(WatchEvent::Modified(raw)) => {
                        cluster.store(resource, &raw);
                        raw.meta().resource_version.clone()
                    }
                    Some(WatchEvent::Deleted(raw)) => {
                        cluster.forget(resource, &raw);
                        self.progress.count_deleted();
                        raw.meta().resource_version.clone()
                    }
                },
            };
            if let Some(version) = version {
                self.progress.set_version(&version);
                (self.version, heard_at) = (Some(version), Instant::now());
            }
            if !std::mem::replace(&mut is_live, true) {
                cluster.watch_states.lock().set(resource, WatchState::Live);
            }
        }
    }
}
