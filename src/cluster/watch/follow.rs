//! Keeps the index up to date on one kind: lists it, watches it from there, and starts over when that fails.
//!
//! kube's watcher is not used. It puts no deadline and no limit in bytes on a list, and it does not say when a watch
//! has connected or gone silent, on which the cache's age depends. We use only its backoff.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use kube::runtime::utils::Backoff;
use kube::runtime::watcher::DefaultBackoff;
use kube::{Client, Resource as _};
use tokio::time::{sleep, timeout, timeout_at};

use super::cache::Cluster;
use super::ingest::Relist;
use super::pages::{PageError, Pages};
use super::state::WatchState;
use crate::cluster::parse::{RECORD_LABEL, RawObject};
use crate::cluster::resource::Resource;
use crate::model::Timings;
use crate::telemetry::WatchProgress;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The API server accepts a watch from a version that is too old, and refuses it in the first event. So a watch counts
/// as live only after its first event, or after this long without one.
const WAIT_FOR_FIRST_EVENT: Duration = Duration::from_millis(500);
/// A watch that ends sooner counts as failed, so that a proxy which ends each watch at once is not called in a tight
/// loop.
const MIN_WATCH_LENGTH: Duration = Duration::from_secs(1);
/// A watch that has failed this often in a row starts over with a list.
const MAX_FAILURES_BEFORE_RELIST: u32 = 5;
/// How often to check whether a custom kind that the cluster lacked has been installed.
const ABSENT_KIND_RETRY: Duration = Duration::from_secs(10);
/// How often the watch of pods checks, at startup, whether the owners have been listed.
const OWNERS_LISTED_POLL: Duration = Duration::from_millis(20);

/// Our own namespace, and the name of the ConfigMap of ended waits in it.
#[derive(Clone)]
pub struct EndedWaitsLocation {
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error(transparent)]
    Call(#[from] PageError),
    #[error("the watch has gone silent")]
    Silent,
    #[error("the watch ended as soon as it began")]
    EndedAtOnce,
}

impl From<kube::Error> for WatchError {
    fn from(error: kube::Error) -> Self {
        Self::Call(error.into())
    }
}

impl WatchError {
    fn http_status(&self) -> Option<u16> {
        if let Self::Call(error) = self { error.http_status() } else { None }
    }

    /// Whether the watch cannot be resumed from its last resource version. Status 410 says that the version is too old.
    fn needs_relist(&self) -> bool {
        self.http_status() == Some(410) || matches!(self, Self::Silent)
    }
}

impl Cluster {
    /// Follows one kind for ever.
    pub async fn watch(
        self: Arc<Self>,
        client: Client,
        resource: Resource,
        waits: EndedWaitsLocation,
        timings: Arc<Timings>,
        progress: WatchProgress,
    ) -> Infallible {
        // A pod that arrived before its owners would have to be assigned to its workload twice.
        while resource == Resource::Pod && !self.are_owners_listed() {
            sleep(OWNERS_LISTED_POLL).await;
        }
        let (namespace, params) = namespace_and_selectors(resource, &waits);
        loop {
            for api in resource.apis() {
                let watcher = KindWatcher {
                    cluster: &self,
                    client: &client,
                    resource,
                    path: RawObject::url_path(&api, namespace),
                    params: &params,
                    timings: &timings,
                    progress: &progress,
                    resource_version: None,
                };
                watcher.run_until_absent().await;
            }
            // The cluster serves no version of this custom kind.
            self.index.write().remove_unlisted(resource, |_, _| false);
            progress.set_objects(0);
            self.watch_states.lock().set(resource, WatchState::Absent);
            // The wait ends early when the review of a pod finds that the kind has been installed.
            let _ = timeout(ABSENT_KIND_RETRY, self.kind_installed.notified()).await;
        }
    }

    fn are_owners_listed(&self) -> bool {
        self.watch_states.lock().why_not_filled(|resource| matches!(resource, Resource::Owner(_))).is_none()
    }
}

/// Which objects of a kind are followed. Only our own records are limited to one namespace.
fn namespace_and_selectors(resource: Resource, waits: &EndedWaitsLocation) -> (Option<&str>, ListParams) {
    let our_namespace = Some(waits.namespace.as_str());
    match resource {
        Resource::EndedWaits => (our_namespace, ListParams::default().fields(&format!("metadata.name={}", waits.name))),
        Resource::Leases => (our_namespace, ListParams::default().labels(RECORD_LABEL)),
        _ => (None, ListParams { field_selector: resource.field_selector(), ..ListParams::default() }),
    }
}

/// Follows one API version of one kind.
struct KindWatcher<'a> {
    cluster: &'a Cluster,
    client: &'a Client,
    resource: Resource,
    path: String,
    params: &'a ListParams,
    timings: &'a Timings,
    progress: &'a WatchProgress,
    /// Where the next watch resumes. None when a list must come first.
    resource_version: Option<String>,
}

impl KindWatcher<'_> {
    /// Returns only if the cluster does not have this version of a custom kind.
    async fn run_until_absent(mut self) {
        let mut backoff = DefaultBackoff::default();
        let mut failures = 0;
        loop {
            let Err(error) = self.list_if_needed_and_watch().await else {
                backoff.reset();
                failures = 0;
                continue;
            };
            if error.http_status() == Some(404) && self.resource.is_custom() {
                return;
            }
            failures += 1;
            if error.needs_relist() || failures >= MAX_FAILURES_BEFORE_RELIST {
                self.resource_version = None;
                failures = 0;
            }
            self.note_failure(error.to_string());
            let pause = backoff.next().unwrap_or(self.timings.watch_silence);
            let has_api_server_returned = timeout(pause, self.cluster.api_server_returned.notified()).await.is_ok();
            if has_api_server_returned {
                backoff.reset();
            }
        }
    }

    /// Succeeds when the API server ends the watch in the ordinary way.
    async fn list_if_needed_and_watch(&mut self) -> Result<(), WatchError> {
        if self.resource_version.is_none() {
            self.list().await?;
        }
        let started_at = Instant::now();
        self.watch().await?;
        if started_at.elapsed() < MIN_WATCH_LENGTH { Err(WatchError::EndedAtOnce) } else { Ok(()) }
    }

    fn note_failure(&self, error: String) {
        let mut states = self.cluster.watch_states.lock();
        let before = states.get(self.resource);
        let is_repeat = matches!(before, WatchState::Failing { error: last_error, .. } if *last_error == error);
        if !is_repeat {
            tracing::warn!(resource = %self.resource, error, "watch failed; answering from the cache");
        }
        let has_listed = before.has_listed();
        states.set(self.resource, WatchState::Failing { error, has_listed });
    }

    /// Every list but the first follows a failure, and the watch's state stays `Failing` until the list is complete.
    async fn list(&mut self) -> Result<(), WatchError> {
        let mut pages = Pages::new(self.client, &self.path, self.params.clone());
        let mut relist = Relist::new(self.cluster, self.resource);
        let mut object_count = 0;
        while let Some(page) = pages.next().await? {
            object_count += page.len();
            relist.add_page(&page);
        }
        relist.finish();
        self.cluster.watch_states.lock().set(self.resource, WatchState::Live);
        self.progress.set_objects(object_count);
        self.progress.set_resource_version(&pages.resource_version);
        self.resource_version = Some(pages.resource_version);
        Ok(())
    }

    /// Succeeds when the API server ends the watch.
    async fn watch(&mut self) -> Result<(), WatchError> {
        let client = self.client;
        let connecting = client.request_events::<RawObject>(self.watch_request()?);
        let mut events = pin!(timeout(CONNECT_DEADLINE, connecting).await.map_err(|_| PageError::TimedOut)??);
        let mut last_event_at = Instant::now();
        let mut is_live = false;
        loop {
            let max_silence = if is_live { self.timings.watch_silence } else { WAIT_FOR_FIRST_EVENT };
            match timeout_at((last_event_at + max_silence).into(), events.next()).await {
                Ok(None) => return Ok(()),
                Ok(Some(event)) => {
                    if let Some(version) = self.apply_event(event?)? {
                        self.progress.set_resource_version(&version);
                        self.resource_version = Some(version);
                        last_event_at = Instant::now();
                    }
                }
                Err(_) if is_live => {
                    self.cluster.watch_states.lock().note_watch_dead_since(self.resource, last_event_at);
                    return Err(WatchError::Silent);
                }
                // No refusal came as the first event, so the watch was accepted.
                Err(_) => {}
            }
            if !is_live {
                is_live = true;
                self.cluster.watch_states.lock().set(self.resource, WatchState::Live);
            }
        }
    }

    fn watch_request(&self) -> kube::Result<hyper::Request<Vec<u8>>> {
        let ListParams { field_selector, label_selector, .. } = self.params.clone();
        let seconds = self.timings.watch_length.as_secs().try_into().unwrap_or(u32::MAX);
        let params = WatchParams { field_selector, label_selector, ..WatchParams::default() }.timeout(seconds);
        let version = self.resource_version.as_deref().unwrap_or_default();
        Request::new(&self.path).watch(&params, version).map_err(kube::Error::BuildRequest)
    }

    /// Returns the event's resource version.
    fn apply_event(&self, event: WatchEvent<RawObject>) -> kube::Result<Option<String>> {
        match event {
            WatchEvent::Error(status) => Err(kube::Error::Api(status)),
            WatchEvent::Bookmark(bookmark) => Ok(Some(bookmark.metadata.resource_version)),
            WatchEvent::Added(raw) => {
                self.cluster.store_object(self.resource, &raw);
                self.progress.count_added();
                Ok(raw.resource_version())
            }
            WatchEvent::Modified(raw) => {
                self.cluster.store_object(self.resource, &raw);
                Ok(raw.resource_version())
            }
            WatchEvent::Deleted(raw) => {
                self.cluster.remove_object(self.resource, &raw);
                self.progress.count_deleted();
                Ok(raw.resource_version())
            }
        }
    }
}
