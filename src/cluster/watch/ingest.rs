//! Puts what a list or a watch has brought into the index.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use kube::core::ObjectList;

use super::cache::Cluster;
use super::direct_reads::ObjectKey;
use crate::cluster::parse::RawObject;
use crate::cluster::resource::Resource;

/// A list of one kind that is under way.
///
/// It updates the records in place, and at its end removes those that it did not have. So readers never see half a
/// cluster, and the cluster is never in memory twice.
pub struct Relist<'a> {
    cluster: &'a Cluster,
    resource: Resource,
    hasher: RandomState,
    /// A hash of the namespace and name of each object so far, which takes less memory than the names would.
    listed: Vec<u64>,
}

impl<'a> Relist<'a> {
    pub fn new(cluster: &'a Cluster, resource: Resource) -> Self {
        Self { cluster, resource, hasher: RandomState::default(), listed: Vec::new() }
    }

    fn hash(&self, namespace: &str, name: &str) -> u64 {
        self.hasher.hash_one((namespace, name))
    }

    pub fn add_page(&mut self, page: &[RawObject]) {
        for raw in page {
            // Our Leases are all in one namespace, which the index does not keep.
            let namespace = if self.resource == Resource::Leases { "" } else { raw.namespace() };
            self.listed.push(self.hash(namespace, raw.name()));
            self.cluster.store_object(self.resource, raw);
        }
    }

    pub fn finish(mut self) {
        self.listed.sort_unstable();
        let mut index = self.cluster.index.write();
        // The index does not keep the name of this one ConfigMap, so it could not tell that the list lacks it.
        if self.resource == Resource::EndedWaits && self.listed.is_empty() {
            index.remove(self.resource, "", "");
        }
        let is_listed = |namespace: &str, name: &str| self.listed.binary_search(&self.hash(namespace, name)).is_ok();
        index.remove_unlisted(self.resource, is_listed);
        let mut unreadable = self.cluster.unreadable_objects.lock();
        unreadable.retain(|key| key.resource != self.resource || is_listed(&key.namespace, &key.name));
    }
}

impl Cluster {
    /// For tests: takes a whole list as a watch would, from the JSON of its pages.
    pub fn relist(&self, resource: Resource, pages: impl Iterator<Item = String>) -> serde_json::Result<()> {
        let mut relist = Relist::new(self, resource);
        for page in pages {
            relist.add_page(&serde_json::from_str::<ObjectList<RawObject>>(&page)?.items);
        }
        relist.finish();
        Ok(())
    }

    /// For tests: takes one object as a watch would.
    pub fn observe(&self, resource: Resource, json: &str, is_deleted: bool) -> serde_json::Result<()> {
        let raw = serde_json::from_str(json)?;
        if is_deleted {
            self.remove_object(resource, &raw);
        } else {
            self.store_object(resource, &raw);
        }
        Ok(())
    }

    pub(super) fn remove_object(&self, resource: Resource, raw: &RawObject) {
        let mut index = self.index.write();
        index.remove(resource, raw.namespace(), raw.name());
        self.direct_reads.lock().note_watch_event(resource, raw);
        self.unreadable_objects.lock().remove(&ObjectKey::of(resource, raw));
    }

    /// The object is parsed before the index is locked.
    pub(super) fn store_object(&self, resource: Resource, raw: &RawObject) {
        match raw.read_as(resource) {
            Ok(object) => {
                let mut index = self.index.write();
                self.direct_reads.lock().note_watch_event(resource, raw);
                index.apply(object);
            }
            Err(error) => self.skip_unreadable(resource, raw, &error),
        }
    }

    /// An object that cannot be parsed is skipped, so that it does not stop a whole list.
    fn skip_unreadable(&self, resource: Resource, raw: &RawObject, error: &serde_json::Error) {
        let namespace = raw.namespace();
        let name = raw.name();
        let is_first_time = self.unreadable_objects.lock().insert(ObjectKey::of(resource, raw));
        if is_first_time {
            tracing::warn!(%error, %resource, namespace, name, "cannot read an object; skipping it");
        }
        // Other kinds keep their last record. But the nodes that a NodePool offered before may no longer be on offer,
        // and a pod that was Ready may no longer be.
        if matches!(resource, Resource::NodePool | Resource::Pod) {
            self.index.write().remove(resource, namespace, name);
        }
    }
}
