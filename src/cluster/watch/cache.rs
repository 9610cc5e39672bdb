//! The index behind its lock, and how far it can be trusted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use kube::Client;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Notify, Semaphore};

use super::direct_reads::{DirectReads, ObjectKey};
use super::state::WatchStates;
use crate::cluster::index::Index;
use crate::cluster::parse::RawObject;
use crate::cluster::resource::Resource;
use crate::model::{OwnerKind, UnixMillis};

/// A burst of new pods must not become a burst of reads of the API server.
const MAX_CONCURRENT_READS: usize = 8;
/// How long a reader of the index stands back for a writer that is waiting. Few readers hold the lock this long.
const GIVE_WAY_TO_WRITER: Duration = Duration::from_millis(25);

/// The cache of one shardspread pod.
pub struct Cluster {
    pub(in crate::cluster) index: RwLock<Index>,
    pub(super) watch_states: Mutex<WatchStates>,
    /// Locked after the index, never before it.
    pub(super) direct_reads: Mutex<DirectReads>,
    /// The objects that could not be parsed, so that each is warned of only once.
    pub(super) unreadable_objects: Mutex<HashSet<ObjectKey>>,
    /// Wakes the watches of absent kinds, when a direct read finds an object of such a kind.
    pub(super) kind_installed: Notify,
    /// Cuts short the pauses of failed watches, when the API server answers again.
    pub(super) api_server_returned: Notify,
    pub(super) direct_read_ended: Notify,
    pub(super) direct_read_permits: Semaphore,
    /// Whether the first lists are complete. It stays set through outages: a stale cache gives better rules than none.
    is_filled: AtomicBool,
    /// None in commands and tests, which fill the index themselves.
    pub(super) client: Option<Client>,
    pub(super) simulated: Mutex<SimulatedAnswers>,
}

/// What a `Cluster` with no client is told in place of asking an API server. Only tests fill it.
#[derive(Default)]
pub struct SimulatedAnswers {
    age: Duration,
    /// What a direct read finds.
    pub objects: HashMap<ObjectKey, RawObject>,
}

impl Cluster {
    /// Without a client, the index counts as filled, and what it lacks is never fetched.
    pub fn new(index: Index, client: Option<Client>) -> Arc<Self> {
        Arc::new(Self {
            index: RwLock::new(index),
            watch_states: Mutex::new(WatchStates::new()),
            direct_reads: Mutex::default(),
            unreadable_objects: Mutex::default(),
            kind_installed: Notify::new(),
            api_server_returned: Notify::new(),
            direct_read_ended: Notify::new(),
            direct_read_permits: Semaphore::new(MAX_CONCURRENT_READS),
            is_filled: AtomicBool::new(client.is_none()),
            client,
            simulated: Mutex::default(),
        })
    }

    /// Sets the age that a cache with no client reports.
    pub fn state_age(&self, age: Duration) {
        self.simulated.lock().age = age;
    }

    /// Sets what a direct read of one object finds where there is no client. The index is left as it is.
    pub fn state_object(&self, resource: Resource, json: &str) -> serde_json::Result<()> {
        let raw: RawObject = serde_json::from_str(json)?;
        self.simulated.lock().objects.insert(ObjectKey::of(resource, &raw), raw);
        Ok(())
    }

    /// Sets the time by which the age of grants and layouts is judged.
    pub fn state_time(&self, time: UnixMillis) {
        self.index.write().stated_time = Some(time);
    }

    /// Locks the index for reading. A reader first lets a waiting writer pass, so that readers which overlap cannot
    /// starve the watches. It does not wait long, so that one slow reader cannot hold up every review.
    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.try_read_for(GIVE_WAY_TO_WRITER).unwrap_or_else(|| self.index.read_recursive())
    }

    /// Why the cache is not filled yet, such as "listing pods". None once it has been filled.
    pub fn not_ready_reason(&self) -> Option<String> {
        if self.is_filled.load(Ordering::Relaxed) {
            return None;
        }
        let reason = self.watch_states.lock().why_not_filled(|_| true);
        if reason.is_none() {
            self.is_filled.store(true, Ordering::Relaxed);
        }
        reason
    }

    /// How long ago the cache was last known to be up to date.
    pub fn age(&self) -> Duration {
        if self.client.is_some() { self.watch_states.lock().age() } else { self.simulated.lock().age }
    }

    /// As `age`, for only the kinds that a decision cannot do without.
    pub fn age_of_essentials(&self) -> Duration {
        if self.client.is_some() { self.watch_states.lock().age_of_essentials() } else { self.simulated.lock().age }
    }

    /// Whether the cache is filled, and its essentials are no older than `max_age`.
    pub fn is_fresh(&self, max_age: Duration) -> bool {
        self.not_ready_reason().is_none() && self.age_of_essentials() <= max_age
    }

    /// Whether the cache is up to date on one kind of owner. The cache's age leaves out the watches of custom kinds.
    pub fn is_current(&self, kind: OwnerKind) -> bool {
        self.client.is_none() || self.watch_states.lock().is_current(Resource::Owner(kind))
    }
}
