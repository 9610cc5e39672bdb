//! The one round of reads that the review of a new pod may make when the index is behind.
//!
//! `helm install` creates a namespace and a StatefulSet, and the first pod can reach the webhook before the watches
//! have brought either. The review then reads both from the API server, and puts them into the index.

use std::time::Duration;

use futures::future::join_all;
use kube::Api;
use tokio::time::timeout;

use super::cache::Cluster;
use super::direct_reads::{ObjectKey, ReadEnd, ReadStart};
use crate::cluster::index::Index;
use crate::cluster::parse::{Object, RawObject};
use crate::cluster::resource::Resource;
use crate::model::{Owner, OwnerKind, Pod, Text};
use crate::workload::Origin;

/// The pod's creation waits meanwhile. After this long, the review goes on with what the index has.
const READ_DEADLINE: Duration = Duration::from_millis(500);

impl Cluster {
    /// Whether the index may be behind on a pod's namespace or owners.
    pub fn may_be_behind_on(&self, namespace: &Text, pod: &Pod, origin: &Origin) -> bool {
        !self.index().namespace(namespace).has_opted_in() || !self.missing_owners(pod, origin).is_empty()
    }

    /// The pod's set and its database's custom resource, each if the index lacks it or has only its predecessor.
    fn missing_owners(&self, pod: &Pod, origin: &Origin) -> Vec<(OwnerKind, Text)> {
        let mut missing = Vec::new();
        if let Some(key) = &origin.set_key
            && origin.set.as_ref().is_none_or(|cached| was_recreated(cached, pod))
        {
            missing.push(key.clone());
        }
        if let Some((kind, name)) = &origin.resource_key {
            let is_missing = match &origin.resource {
                Some(cached) => was_recreated(cached, pod),
                // A kind that the cluster lacked a moment ago is asked for only if the pod may come from that kind.
                None => {
                    !self.watch_states.lock().is_absent(Resource::Owner(*kind)) || may_come_from(*kind, pod, origin)
                }
            };
            if is_missing {
                missing.push((*kind, name.clone()));
            }
        }
        missing
    }

    /// Reads a pod's owners afresh, and its namespace if need be, side by side under one deadline.
    pub async fn reread_owners_and_namespace(&self, namespace: &Text, pod: &Pod, origin: &Origin) {
        if self.client.is_none() && self.simulated.lock().objects.is_empty() {
            return;
        }
        let keys = self.objects_to_read(namespace, pod, origin);
        let _ = timeout(READ_DEADLINE, join_all(keys.into_iter().map(|key| self.read_into_index(key)))).await;
    }

    fn objects_to_read(&self, namespace: &Text, pod: &Pod, origin: &Origin) -> Vec<ObjectKey> {
        let missing_owners = self.missing_owners(pod, origin);
        let key_of = |(kind, name): &(OwnerKind, Text)| ObjectKey {
            resource: Resource::Owner(*kind),
            namespace: namespace.clone(),
            name: name.clone(),
        };
        let mut keys: Vec<_> = missing_owners.iter().map(key_of).collect();
        // An owner that the index has is read too, since its record may be just as far behind.
        for (owner, cached) in [(&origin.set_key, &origin.set), (&origin.resource_key, &origin.resource)] {
            if let Some(owner) = owner
                && cached.is_some()
                && !missing_owners.contains(owner)
            {
                keys.push(key_of(owner));
            }
        }
        if !self.index().namespace(namespace).has_opted_in() {
            keys.push(ObjectKey { resource: Resource::Namespace, namespace: Text::default(), name: namespace.clone() });
        }
        keys
    }

    /// Pods that are created together share one read.
    async fn read_into_index(&self, key: ObjectKey) {
        let start = self.direct_reads.lock().start(&key);
        match start {
            ReadStart::RecentlyNotFound => {}
            ReadStart::AlreadyInFlight => self.wait_for_read(&key).await,
            ReadStart::Started { was_unconfirmed } => {
                let mut read = ReadInFlight { cluster: self, key, object: None, was_unconfirmed };
                let _permit = self.direct_read_permits.acquire().await;
                read.object = self.fetch(&read.key).await;
            }
        }
    }

    /// None if the object does not exist, or cannot be fetched or parsed.
    async fn fetch(&self, key: &ObjectKey) -> Option<Object> {
        let Some(client) = &self.client else {
            return self.simulated.lock().objects.get(key)?.read_as(key.resource).ok();
        };
        for version in key.resource.apis() {
            let api = if key.resource.is_namespaced() {
                Api::<RawObject>::namespaced_with(client.clone(), &key.namespace, &version)
            } else {
                Api::all_with(client.clone(), &version)
            };
            if let Ok(raw) = api.get(&key.name).await {
                return raw.read_as(key.resource).ok();
            }
        }
        None
    }

    async fn wait_for_read(&self, key: &ObjectKey) {
        loop {
            // Subscribe before the check, or a read that ended between the two would be missed.
            let some_read_ended = self.direct_read_ended.notified();
            if !self.direct_reads.lock().is_in_flight(key) {
                return;
            }
            some_read_ended.await;
        }
    }
}

/// Whether the pod names an owner of the cached one's kind, but with another uid.
fn was_recreated(cached: &Owner, pod: &Pod) -> bool {
    let Some(owner) = &pod.template.owner else { return false };
    !owner.uid.is_empty() && owner.kind == cached.reference.kind && owner.uid != cached.reference.uid
}

/// Whether a custom resource of this kind may be behind the pod: it controls the pod's set, or that set is not known.
fn may_come_from(kind: OwnerKind, pod: &Pod, origin: &Origin) -> bool {
    pod.template.owner.is_some() && origin.own_set().is_none_or(|set| set.parent == Some(kind))
}

/// Ends a read when it is dropped, so that a read which its deadline cuts short still releases those who wait for it.
struct ReadInFlight<'a> {
    cluster: &'a Cluster,
    key: ObjectKey,
    /// None until the answer has come, and if there is no such object.
    object: Option<Object>,
    /// Whether the index has the object only from an earlier read.
    was_unconfirmed: bool,
}

impl ReadInFlight<'_> {
    fn is_known_from_watch(&self, index: &Index) -> bool {
        if self.was_unconfirmed {
            return false;
        }
        match self.key.resource {
            Resource::Owner(kind) => index.namespace(&self.key.namespace).has_owner(kind, &self.key.name),
            _ => index.namespace(&self.key.name).has_namespace_object(),
        }
    }
}

impl Drop for ReadInFlight<'_> {
    fn drop(&mut self) {
        let cluster = self.cluster;
        let mut index = cluster.index.write();
        let mut reads = cluster.direct_reads.lock();
        if reads.end(&self.key) == ReadEnd::Usable {
            match self.object.take() {
                Some(object) => {
                    if !self.is_known_from_watch(&index) {
                        reads.note_unconfirmed(self.key.clone());
                    }
                    index.apply(object);
                    if cluster.watch_states.lock().is_absent(self.key.resource) {
                        cluster.kind_installed.notify_waiters();
                    }
                }
                // The earlier read's record is still in the index, and must still expire.
                None if self.was_unconfirmed => reads.note_unconfirmed(self.key.clone()),
                None => reads.note_not_found(self.key.clone()),
            }
        }
        cluster.direct_read_ended.notify_waiters();
    }
}
