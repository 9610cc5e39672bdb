//! Adds, replaces and removes records. In each `set_…` function, None removes the record.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::last_good_shape::keep_last_good_shape;
use super::namespace::NamespaceIndex;
use super::records::Index;
use crate::cluster::parse::{DatabaseRecord, NamespaceRecord, NodePoolRecord, Object, Record, Stored, VolumeRecord};
use crate::cluster::resource::{NodeClassKind, Resource};
use crate::model::{Budget, Claim, EndedWait, Node, Owner, OwnerKind, Pod, Resources, Text, Volume};
use crate::workload::Config;

impl Index {
    pub fn apply(&mut self, object: Object) {
        self.set(object.resource, &object.namespace, &object.name, object.record);
    }

    pub fn remove(&mut self, resource: Resource, namespace: &str, name: &str) {
        self.set(resource, &namespace.into(), &name.into(), None);
    }

    /// Every update comes through here.
    pub fn set(&mut self, resource: Resource, namespace: &Text, name: &Text, mut record: Option<Record>) {
        self.update_count += 1;
        if is_kept_by_namespace(resource) {
            self.namespaces.entry(namespace.clone()).or_default().quota.charge(resource, name, record.as_mut());
        }
        match record {
            Some(record) => self.insert_record(resource, namespace, name, record),
            None => self.remove_record(resource, namespace, name),
        }
    }

    fn insert_record(&mut self, resource: Resource, namespace: &Text, name: &Text, record: Record) {
        match record {
            Record::Node(node) => self.set_node(name, Some(node)),
            Record::NodePool(pool) => self.set_node_pool(name, Some(pool)),
            Record::NodeClass(zones) => {
                if let Resource::NodeClass(kind) = resource {
                    self.set_node_class(kind, name, Some(zones));
                }
            }
            Record::StorageClass(class) => {
                self.storage_classes.insert(name.clone(), class);
            }
            Record::Volume(volume) => self.set_volume(name, Some(volume)),
            Record::EndedWaits(waits) => self.replace_ended_waits(waits),
            Record::Grants(grants) => {
                self.grants.insert(name.clone(), grants);
            }
            Record::Database(layout) => self.set_database(name, Some(layout)),
            Record::Namespace(record) => self.set_namespace(name, Some(record)),
            Record::Claim(claim) => self.set_claim(namespace, name, Some(claim)),
            Record::Budget(budget) => self.insert_budget(namespace, name, budget),
            Record::Owner(owner) => {
                if let Resource::Owner(kind) = resource {
                    self.insert_owner(namespace, kind, owner);
                }
            }
            Record::Pod(pod) => self.set_pod(namespace, name, Some(pod)),
        }
    }

    fn remove_record(&mut self, resource: Resource, namespace: &Text, name: &Text) {
        match resource {
            Resource::Node => self.set_node(name, None),
            Resource::NodePool => self.set_node_pool(name, None),
            Resource::NodeClass(kind) => self.set_node_class(kind, name, None),
            Resource::StorageClass => {
                self.storage_classes.remove(name);
            }
            Resource::Volume => self.set_volume(name, None),
            Resource::EndedWaits => self.replace_ended_waits(HashMap::default()),
            Resource::Leases => {
                self.grants.remove(name);
                self.set_database(name, None);
            }
            Resource::Namespace => self.set_namespace(name, None),
            Resource::Claim => self.set_claim(namespace, name, None),
            Resource::Budget => {
                let (records, _) = self.edit_namespace(namespace);
                records.budgets.remove(name);
            }
            Resource::Owner(kind) => {
                let (records, config) = self.edit_namespace(namespace);
                records.set_owner(config, kind, name, None);
            }
            Resource::Pod => self.set_pod(namespace, name, None),
        }
    }

    /// Marks a namespace as changed, and returns its records. The configuration comes with them, since the caller
    /// cannot borrow it from the index meanwhile.
    fn edit_namespace(&mut self, namespace: &Text) -> (&mut NamespaceIndex, &Config) {
        let records = self.namespaces.entry(namespace.clone()).or_default();
        records.changed_at = self.update_count;
        (records, &self.config)
    }

    fn mark_topology_changed(&mut self) {
        self.topologies = OnceLock::new();
        self.all_changed_at = self.update_count;
    }

    fn set_node(&mut self, name: &Text, node: Option<Node>) {
        if self.nodes.get(name).map(AsRef::as_ref) == node.as_ref() {
            return;
        }
        match node {
            Some(node) => {
                let node = Node { name: self.interner.text(name), labels: self.interner.labels(&node.labels), ..node };
                self.nodes.insert(node.name.clone(), Arc::new(node))
            }
            None => self.nodes.remove(name),
        };
        self.mark_topology_changed();
    }

    fn set_volume(&mut self, name: &Text, record: Option<VolumeRecord>) {
        let Some(VolumeRecord { volume, claim_ref }) = record else {
            self.volumes.remove(name);
            self.set_reservation(name, None);
            return;
        };
        let allowed_nodes = volume.allowed_nodes.map(|filter| self.interner.filter(&filter));
        self.volumes.insert(name.clone(), Volume { allowed_nodes, ..volume });
        self.set_reservation(name, claim_ref);
    }

    fn set_node_pool(&mut self, name: &Text, pool: Option<NodePoolRecord>) {
        let is_changed = self.node_pools.get(name) != pool.as_ref();
        match pool {
            Some(pool) => self.node_pools.insert(name.clone(), pool),
            None => self.node_pools.remove(name),
        };
        if is_changed {
            self.mark_topology_changed();
        }
    }

    fn set_node_class(&mut self, kind: NodeClassKind, name: &Text, zones: Option<Vec<Text>>) {
        let key = (kind, name.clone());
        let is_changed = self.node_class_zones.get(&key) != zones.as_ref();
        match zones {
            Some(zones) => self.node_class_zones.insert(key, zones),
            None => self.node_class_zones.remove(&key),
        };
        if is_changed {
            self.mark_topology_changed();
        }
    }

    fn replace_ended_waits(&mut self, by_namespace: HashMap<Text, Vec<EndedWait>>) {
        let bytes = |waits: &[EndedWait]| waits.iter().map(EndedWait::stored_bytes).sum();
        self.ended_wait_bytes = by_namespace.iter().map(|(name, waits)| (name.clone(), bytes(waits))).collect();
        self.ended_waits = by_namespace;
        self.all_changed_at = self.update_count;
    }

    /// The Lease is in our own namespace, but it is the workload's namespace that counts as changed.
    fn set_database(&mut self, lease_name: &Text, stored: Option<Stored<DatabaseRecord>>) {
        // Most writes only renew a record's time, which gives the leader nothing new to decide.
        if let Some((old, new)) = self.databases.get_mut(lease_name).zip(stored.as_ref())
            && new.record.is_renewal_of(&old.record)
        {
            old.resource_version.clone_from(&new.resource_version);
            old.other_format_written_at = new.other_format_written_at;
            old.record.asked_at = new.record.asked_at;
            return;
        }
        if let Some(Stored { record: old, .. }) = self.databases.remove(lease_name) {
            self.edit_namespace(&old.namespace);
            self.database_lease_names.remove(&(old.namespace, old.workload));
        }
        if let Some(new) = stored {
            let DatabaseRecord { namespace, workload, .. } = &new.record;
            self.edit_namespace(namespace);
            self.database_lease_names.insert((namespace.clone(), workload.clone()), lease_name.clone());
            self.databases.insert(lease_name.clone(), new);
        }
    }

    fn set_namespace(&mut self, name: &Text, record: Option<NamespaceRecord>) {
        let (records, _) = self.edit_namespace(name);
        records.namespace_object = record;
    }

    fn set_claim(&mut self, namespace: &Text, name: &Text, claim: Option<Claim>) {
        let volume = claim.as_ref().and_then(|claim| claim.volume.clone());
        let (records, config) = self.edit_namespace(namespace);
        records.set_claim(config, name, claim);
        if let Some(volume) = volume {
            self.end_reservation_if_bound(&volume);
        }
    }

    fn insert_budget(&mut self, namespace: &Text, name: &Text, mut budget: Budget) {
        budget.selector = budget.selector.map(|selector| self.interner.selector(&selector));
        budget.our_owner_uid = budget.our_owner_uid.map(|owner_uid| self.interner.text(&owner_uid));
        let (records, _) = self.edit_namespace(namespace);
        records.budgets.insert(name.clone(), budget);
    }

    fn insert_owner(&mut self, namespace: &Text, kind: OwnerKind, mut owner: Owner) {
        let name = owner.reference.name.clone();
        if let Some(old) = self.namespace(namespace).owners.get(kind, &name)
            && old.reference.uid == owner.reference.uid
        {
            keep_last_good_shape(old, &mut owner);
            if **old == owner {
                return;
            }
        }
        if let Some(set) = &mut owner.set {
            set.template = self.interner.template(&set.template);
            set.match_labels = self.interner.labels(&set.match_labels);
        }
        let (records, config) = self.edit_namespace(namespace);
        records.set_owner(config, kind, &name, Some(&Arc::new(owner)));
    }

    fn set_pod(&mut self, namespace: &Text, name: &str, pod: Option<Pod>) {
        if self.namespace(namespace).pod(name).map(AsRef::as_ref) == pod.as_ref() {
            return;
        }
        let (records, _) = self.edit_namespace(namespace);
        if let Some(old) = records.remove_pod(name) {
            self.callers.remove_pod(namespace, &old);
            self.add_load(old.node.as_ref(), Resources::default() - old.template.requests);
        }
        let Some(pod) = pod else { return };
        let pod = Pod {
            template: self.interner.template(&pod.template),
            our_anti_affinity: pod.our_anti_affinity.map(|terms| self.interner.terms(&terms)),
            node: pod.node.map(|node| self.interner.text(&node)),
            ..pod
        };
        self.callers.add_pod(namespace, &pod);
        self.add_load(pod.node.as_ref(), pod.template.requests);
        let (records, config) = self.edit_namespace(namespace);
        records.insert_pod(config, Arc::new(pod));
    }

    /// `requests` are negative for a pod that has left the node.
    fn add_load(&mut self, node: Option<&Text>, requests: Resources) {
        let Some(node) = node else { return };
        let load = Arc::make_mut(&mut self.load);
        let total = load.entry(node.clone()).or_default();
        *total = *total + requests;
        if total.pods == 0 {
            load.remove(node);
        }
    }

    /// Removes the records of one kind that a fresh list did not have. `is_listed` takes a namespace and a name.
    pub(in crate::cluster) fn remove_unlisted(&mut self, resource: Resource, is_listed: impl Fn(&str, &str) -> bool) {
        let mut unlisted = Vec::new();
        let mut check = |namespace: &Text, name: &Text| {
            if !is_listed(namespace, name) {
                unlisted.push((namespace.clone(), name.clone()));
            }
        };
        let no_namespace = Text::default();
        for name in self.names_outside_namespaces(resource) {
            check(&no_namespace, name);
        }
        if is_kept_by_namespace(resource) {
            for (namespace, records) in &self.namespaces {
                for name in records.names(resource) {
                    check(namespace, name);
                }
            }
        }
        for (namespace, name) in unlisted {
            self.set(resource, &namespace, &name, None);
        }
    }

    /// The names of the records of a kind that is not kept by namespace.
    fn names_outside_namespaces(&self, resource: Resource) -> Box<dyn Iterator<Item = &Text> + '_> {
        match resource {
            Resource::Node => Box::new(self.nodes.keys()),
            Resource::NodePool => Box::new(self.node_pools.keys()),
            Resource::NodeClass(wanted) => {
                Box::new(self.node_class_zones.keys().filter(move |(kind, _)| *kind == wanted).map(|(_, name)| name))
            }
            Resource::Leases => Box::new(self.grants.keys().chain(self.databases.keys())),
            Resource::StorageClass => Box::new(self.storage_classes.keys()),
            Resource::Volume => Box::new(self.volumes.keys()),
            Resource::Namespace => Box::new(self.namespaces.keys()),
            // The ended waits are one object whose name is not kept. A relist that finds none removes them itself.
            Resource::EndedWaits | Resource::Claim | Resource::Budget | Resource::Owner(_) | Resource::Pod => {
                Box::new(std::iter::empty())
            }
        }
    }

    /// Frees what deletions have left unused.
    pub(in crate::cluster) fn free_unused(&mut self) {
        self.namespaces.retain(|_, records| !records.is_empty());
        self.reservations_by_namespace.retain(|_, reservations| !reservations.is_empty());
        self.interner.free_unused();
    }
}

/// Whether the records of this kind are in a `NamespaceIndex`. These are the kinds that tenants write.
fn is_kept_by_namespace(resource: Resource) -> bool {
    matches!(resource, Resource::Pod | Resource::Owner(_) | Resource::Claim | Resource::Budget)
}
