//! The index behind its lock, and the one read that an admission may make when the index misses.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use kube::{Api, Client};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;

use super::manifest::Object;
use super::resource::Raw;
use super::watch_state::{WatchState, WatchStates};
use super::{Index, Resource};
use crate::model::{Kind, Pod, Text};
use crate::workload::Origin;

const READ_DEADLINE: Duration = Duration::from_millis(500);
const READS_AT_ONCE: usize = 8;
/// How long an object that a read did not find is not asked for again.
const MISSING_FOR: Duration = Duration::from_millis(250);
/// How long a record from a read is kept if the watch never mentions it.
const UNCONFIRMED_FOR: Duration = Duration::from_secs(30);

type Key = (Resource, Text, Text);

/// What direct reads have found, until the watch catches up.
#[derive(Default)]
pub(super) struct Reads(HashMap<Key, Read>);

enum Read {
    InFlight {
        is_overtaken: bool,
    },
    Missing(Instant),
    /// The object may have been deleted before the read was stored, and no event would then remove it.
    Unconfirmed(Instant),
}

impl Reads {
    /// Notes that the watch has spoken of an object, so that an older read does not overwrite it.
    pub fn confirm(&mut self, resource: Resource, (namespace, name): (&str, &str)) {
        if self.0.is_empty() || !matches!(resource, Resource::Owner(_) | Resource::Namespace) {
            return;
        }
        let key = (resource, namespace.into(), name.into());
        match self.0.get_mut(&key) {
            Some(Read::InFlight { is_overtaken }) => *is_overtaken = true,
            _ => drop(self.0.remove(&key)),
        }
    }
}

/// What a `Cluster` with no client is told in place of asking an API server. Only tests fill it.
#[derive(Default)]
struct Stated {
    age: Duration,
    /// What a direct read finds.
    objects: HashMap<Key, Raw>,
}

pub struct Cluster {
    pub(super) index: RwLock<Index>,
    pub(super) watch_states: Mutex<WatchStates>,
    /// Locked after the index, never before it.
    pub(super) reads: Mutex<Reads>,
    /// The objects that could not be read, so that each is warned of once.
    pub(super) unreadable: Mutex<HashSet<Key>>,
    pub(super) kind_installed: Notify,
    /// Cuts short the pauses of failed watches.
    pub(super) api_returned: Notify,
    read_done: Notify,
    readers: Semaphore,
    /// Stays set through outages: a stale cache gives better rules than none.
    is_filled: AtomicBool,
    client: Option<Client>,
    stated: Mutex<Stated>,
}

impl Cluster {
    /// Without a client, a miss stays a miss.
    pub fn new(index: Index, client: Option<Client>) -> Arc<Self> {
        Arc::new(Self {
            index: RwLock::new(index),
            watch_states: Mutex::new(WatchStates::new()),
            reads: Mutex::default(),
            unreadable: Mutex::default(),
            kind_installed: Notify::new(),
            api_returned: Notify::new(),
            read_done: Notify::new(),
            readers: Semaphore::new(READS_AT_ONCE),
            is_filled: client.is_none().into(),
            client,
            stated: Mutex::default(),
        })
    }

    /// Sets the age that a cache with no client reports.
    pub fn state_age(&self, age: Duration) {
        self.stated.lock().age = age;
    }

    /// Sets what a direct read of one object finds where there is no client. The index is left as it is.
    pub fn state_object(&self, resource: Resource, json: &str) -> serde_json::Result<()> {
        let raw: Raw = serde_json::from_str(json)?;
        let (namespace, name) = raw.key();
        let key = (resource, namespace.into(), name.into());
        self.stated.lock().objects.insert(key, raw);
        Ok(())
    }

    /// Does not queue behind a waiting writer, so one long reader holds up no other.
    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read_recursive()
    }

    /// Why the cache is not filled yet, if it is not.
    pub fn awaited(&self) -> Option<String> {
        if self.is_filled.load(Ordering::Relaxed) {
            return None;
        }
        let awaited = self.watch_states.lock().awaited(|_| true);
        self.is_filled.fetch_or(awaited.is_none(), Ordering::Relaxed);
        awaited
    }

    pub fn age(&self) -> Duration {
        if self.client.is_some() { self.watch_states.lock().age() } else { self.stated.lock().age }
    }

    /// Whether the cache is filled, and no older than this.
    pub fn is_fresh(&self, most: Duration) -> bool {
        self.awaited().is_none() && self.age() <= most
    }

    pub fn is_current(&self, kind: Kind) -> bool {
        self.client.is_none() || self.watch_states.lock().is_current(Resource::Owner(kind))
    }

    /// Whether the index may be behind on a pod's namespace or owners.
    pub fn misses(&self, namespace: &Text, pod: &Pod, origin: &Origin) -> bool {
        !self.index().namespace(namespace).has_opted_in() || !self.missing_owners(pod, origin).is_empty()
    }

    fn missing_owners(&self, pod: &Pod, origin: &Origin) -> Vec<(Kind, Text)> {
        let owner = pod.template.owner.as_deref();
        let is_replaced = |known: &Arc<crate::model::Owner>| {
            let owner = owner.filter(|owner| !owner.uid.is_empty());
            owner.is_some_and(|owner| owner.kind == known.reference.kind && owner.uid != known.reference.uid)
        };
        let set = origin.set_key.clone().filter(|_| origin.set.as_ref().is_none_or(is_replaced));
        let resource = origin.resource_key.clone().filter(|(kind, _)| {
            // A kind that was absent a moment ago is asked for only if the pod may come from one.
            let parent = origin.own_set().map(|set| set.parent);
            let may_exist = || owner.is_some() && parent.is_none_or(|parent| parent == Some(*kind));
            origin.resource.as_ref().map_or_else(
                || *self.watch_states.lock().get(Resource::Owner(*kind)) != WatchState::Absent || may_exist(),
                is_replaced,
            )
        });
        set.into_iter().chain(resource).collect()
    }

    /// Reads a pod's owners afresh, and its namespace if need be, side by side under one deadline.
    pub async fn catch_up(&self, namespace: &Text, pod: &Pod, origin: &Origin) {
        if self.client.is_none() && self.stated.lock().objects.is_empty() {
            return;
        }
        let known = origin
            .set_key
            .iter()
            .filter(|_| origin.set.is_some())
            .chain(origin.resource_key.iter().filter(|_| origin.resource.is_some()));
        let mut owners = self.missing_owners(pod, origin);
        owners.extend(known.filter(|key| !owners.contains(key)).cloned().collect::<Vec<_>>());
        let mut keys: Vec<Key> =
            owners.into_iter().map(|(kind, name)| (Resource::Owner(kind), namespace.clone(), name)).collect();
        if !self.index().namespace(namespace).has_opted_in() {
            keys.push((Resource::Namespace, Text::default(), namespace.clone()));
        }
        let _ = timeout(READ_DEADLINE, futures::future::join_all(keys.into_iter().map(|key| self.read(key)))).await;
    }

    /// Pods that are created together share one read.
    async fn read(&self, key: Key) {
        let was_unconfirmed = {
            let mut reads = self.reads.lock();
            match reads.0.get(&key) {
                Some(Read::Missing(at)) if at.elapsed() < MISSING_FOR => return,
                Some(Read::InFlight { .. }) => None,
                _ => Some(matches!(
                    reads.0.insert(key.clone(), Read::InFlight { is_overtaken: false }),
                    Some(Read::Unconfirmed(_))
                )),
            }
        };
        let Some(was_unconfirmed) = was_unconfirmed else { return self.await_read(&key).await };
        let mut flight = Flight { cluster: self, key, object: None, was_unconfirmed };
        let _permit = self.readers.acquire().await;
        let (resource, namespace, name) = &flight.key;
        let Some(client) = &self.client else {
            flight.object = self.stated.lock().objects.get(&flight.key).and_then(|raw| resource.read_raw(raw).ok());
            return;
        };
        for api in resource.apis() {
            let api = if resource.is_namespaced() {
                Api::<Raw>::namespaced_with(client.clone(), namespace, &api)
            } else {
                Api::all_with(client.clone(), &api)
            };
            if let Ok(raw) = api.get(name).await {
                flight.object = resource.read_raw(&raw).ok();
                break;
            }
        }
    }

    async fn await_read(&self, key: &Key) {
        loop {
            let done = self.read_done.notified();
            if !matches!(self.reads.lock().0.get(key), Some(Read::InFlight { .. })) {
                return;
            }
            done.await;
        }
    }

    pub(super) fn drop_unconfirmed(&self) {
        let mut index = self.index.write();
        self.reads.lock().0.retain(|(resource, namespace, name), read| match read {
            Read::Unconfirmed(at) if at.elapsed() > UNCONFIRMED_FOR => {
                index.remove(*resource, namespace, name);
                false
            }
            Read::Missing(_) => false,
            _ => true,
        });
    }
}

/// Ends a read when dropped, so that one cut short by its deadline also releases those who wait.
struct Flight<'a> {
    cluster: &'a Cluster,
    key: Key,
    object: Option<Object>,
    was_unconfirmed: bool,
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        let (cluster, (resource, namespace, name)) = (self.cluster, &self.key);
        let mut index = cluster.index.write();
        let mut reads = cluster.reads.lock();
        let is_overtaken = matches!(reads.0.remove(&self.key), Some(Read::InFlight { is_overtaken: true }));
        let is_known = !self.was_unconfirmed
            && match resource {
                Resource::Owner(kind) => index.namespace(namespace).owners.get(*kind, name).is_some(),
                _ => index.namespace(name).record.is_some(),
            };
        let next = match self.object.take() {
            _ if is_overtaken => None,
            Some(object) => {
                index.apply(object);
                if *cluster.watch_states.lock().get(*resource) == WatchState::Absent {
                    cluster.kind_installed.notify_waiters();
                }
                (!is_known).then_some(Read::Unconfirmed(Instant::now()))
            }
            None if self.was_unconfirmed => Some(Read::Unconfirmed(Instant::now())),
            None => Some(Read::Missing(Instant::now())),
        };
        reads.0.extend(next.map(|next| (self.key.clone(), next)));
        cluster.read_done.notify_waiters();
    }
}
