//! Puts what a list or a watch has brought into the index.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use kube::core::ObjectList;

use super::resource::Raw;
use super::{Cluster, Resource};

/// The objects that a list has had so far, by hash. A relist updates records in place and removes the missing
/// ones at its end, so readers never see half a cluster, and the cluster is never in memory twice.
#[derive(Default)]
pub(super) struct Relist {
    hasher: RandomState,
    seen: Vec<u64>,
}

impl Relist {
    fn key(&self, key: (&str, &str)) -> u64 {
        self.hasher.hash_one(key)
    }

    pub fn add(&mut self, cluster: &Cluster, resource: Resource, raw: &Raw) {
        // Our own records are all in one namespace, which the index does not keep.
        let (namespace, name) = raw.key();
        self.seen.push(self.key((if resource == Resource::Leases { "" } else { namespace }, name)));
        cluster.store(resource, raw);
    }

    pub fn finish(mut self, cluster: &Cluster, resource: Resource) {
        self.seen.sort_unstable();
        let mut index = cluster.index.write();
        if resource == Resource::EndedWaits && self.seen.is_empty() {
            index.remove(resource, "", "");
        }
        index.retain(resource, |namespace, name| self.seen.binary_search(&self.key((namespace, name))).is_ok());
    }
}

impl Cluster {
    /// Takes a whole list as a watch would, from pages that the caller has.
    pub fn relist(&self, resource: Resource, pages: impl Iterator<Item = String>) -> serde_json::Result<()> {
        let mut relist = Relist::default();
        for page in pages {
            serde_json::from_str::<ObjectList<Raw>>(&page)?.iter().for_each(|raw| relist.add(self, resource, raw));
        }
        relist.finish(self, resource);
        Ok(())
    }

    /// Takes one object as a watch would.
    pub fn observe(&self, resource: Resource, json: &str, is_deleted: bool) -> serde_json::Result<()> {
        let take = if is_deleted { Self::forget } else { Self::store };
        take(self, resource, &serde_json::from_str(json)?);
        Ok(())
    }

    pub(super) fn forget(&self, resource: Resource, raw: &Raw) {
        let (namespace, name) = raw.key();
        let mut index = self.index.write();
        index.remove(resource, namespace, name);
        self.reads.lock().confirm(resource, raw.key());
        self.unreadable.lock().remove(&(resource, namespace.into(), name.into()));
    }

    /// An object that cannot be read is passed over, so that it does not stop a whole list.
    pub(super) fn store(&self, resource: Resource, raw: &Raw) {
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
                // What a pool offered before may no longer hold, and a pod that was ready may not be.
                if matches!(resource, Resource::NodePool | Resource::Pod) {
                    self.index.write().remove(resource, namespace, name);
                }
            }
        }
    }
}
