//! Every record, and the sums over them. Synchronous: whoever feeds it holds the lock.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;

use super::intern::Interner;
use super::manifest::{LayoutRecord, NODE_POOL_LABEL, NodePoolRecord, Object, Record, Stored};
use super::resource::NodeClassKind;
use super::{Namespace, Resource};
use crate::model::{Class, EndedWait, Grants, Kind, Layout, Node, Owner, Pod, Resources, Shape, Text, Volume};
use crate::placement::{Load, NodePool, Topologies};
use crate::workload::{Config, Context};

static UNKNOWN_NAMESPACE: LazyLock<Namespace> = LazyLock::new(Namespace::default);

#[derive(Default)]
pub struct Index {
    config: Config,
    nodes: HashMap<Text, Arc<Node>>,
    node_pools: HashMap<Text, NodePoolRecord>,
    /// The zones of each.
    node_classes: HashMap<(NodeClassKind, Text), Vec<Text>>,
    /// By namespace.
    ended_waits: HashMap<Text, Vec<EndedWait>>,
    /// By the name of their Lease.
    pub grants: HashMap<Text, Stored<Grants>>,
    /// Likewise.
    pub layouts: HashMap<Text, Stored<LayoutRecord>>,
    /// By namespace and workload, the name of its layout's Lease.
    layout_names: HashMap<(Text, Text), Text>,
    /// Made when first asked for after a node or NodePool has changed. Heartbeats change nothing that is kept.
    topologies: OnceLock<Arc<Topologies>>,
    /// Copied on write only while a plan holds it, so a plan needs no lock.
    pub(super) load: Arc<Load>,
    pub(super) volumes: HashMap<Text, Volume>,
    pub(super) classes: HashMap<Text, Class>,
    namespaces: HashMap<Text, Namespace>,
    interner: Interner,
    changes: u64,
    all_changed_at: u64,
}

impl Index {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn topologies(&self) -> &Arc<Topologies> {
        self.topologies.get_or_init(|| {
            let pools = self.node_pools.values().map(|NodePoolRecord { pool, class }| NodePool {
                class_zones: class.as_ref().and_then(|class| self.node_classes.get(class)).cloned(),
                ..pool.clone()
            });
            Arc::new(Topologies::new(self.nodes.values().cloned(), pools.collect()))
        })
    }

    pub fn has_karpenter_nodes(&self) -> bool {
        self.nodes.values().any(|node| node.labels.get(NODE_POOL_LABEL).is_some())
    }

    pub fn ended_waits(&self, namespace: &str) -> &[EndedWait] {
        self.ended_waits.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// The namespaces that the guard looks after: those that opted in, and those where something of ours is left.
    pub fn guarded_namespaces(&self) -> BTreeSet<&Text> {
        let guarded = self.namespaces().filter(|(_, records)| {
            records.has_opted_in() || records.budgets.values().any(|budget| budget.ours.is_some())
        });
        guarded.map(|(name, _)| name).chain(self.ended_waits.keys()).collect()
    }

    pub fn namespace(&self, name: &str) -> &Namespace {
        self.namespaces.get(name).unwrap_or(&UNKNOWN_NAMESPACE)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = (&Text, &Namespace)> {
        self.namespaces.iter()
    }

    pub fn context(&self, namespace: &str) -> Context<'_> {
        self.namespace(namespace).context(&self.config)
    }

    /// Grows whenever a record of the namespace, a node, a NodePool or the ended waits change.
    pub fn changed_at(&self, namespace: &str) -> u64 {
        self.namespace(namespace).changed_at.max(self.all_changed_at)
    }

    pub fn apply(&mut self, object: Object) {
        self.set(object.resource, &object.namespace, &object.name, object.record);
    }

    pub fn remove(&mut self, resource: Resource, namespace: &str, name: &str) {
        self.set(resource, &namespace.into(), &name.into(), None);
    }

    /// Adds, replaces or, given no record, removes.
    pub fn set(&mut self, resource: Resource, namespace: &Text, name: &Text, mut record: Option<Record>) {
        self.changes += 1;
        let namespace = if resource == Resource::Namespace { name } else { namespace };
        if matches!(resource, Resource::Pod | Resource::Owner(_) | Resource::Claim | Resource::Budget) {
            self.namespaces.entry(namespace.clone()).or_default().quota.admit(resource, name, record.as_mut());
        }
        match (record, resource) {
            (Some(Record::Node(node)), _) => self.set_node(name, Some(node)),
            (None, Resource::Node) => self.set_node(name, None),
            (Some(Record::StorageClass(class)), _) => drop(self.classes.insert(name.clone(), class)),
            (None, Resource::StorageClass) => drop(self.classes.remove(name)),
            (Some(Record::NodePool(pool)), _) => {
                let is_changed = self.node_pools.insert(name.clone(), pool.clone()) != Some(pool);
                self.note_topology(is_changed);
            }
            (None, Resource::NodePool) => {
                let is_changed = self.node_pools.remove(name).is_some();
                self.note_topology(is_changed);
            }
            (Some(Record::NodeClass(zones)), Resource::NodeClass(kind)) => {
                let is_changed = self.node_classes.insert((kind, name.clone()), zones.clone()) != Some(zones);
                self.note_topology(is_changed);
            }
            (None, Resource::NodeClass(kind)) => {
                let is_changed = self.node_classes.remove(&(kind, name.clone())).is_some();
                self.note_topology(is_changed);
            }
            (Some(Record::EndedWaits(waits)), _) => (self.ended_waits, self.all_changed_at) = (waits, self.changes),
            (None, Resource::EndedWaits) => {
                (self.ended_waits, self.all_changed_at) = (HashMap::default(), self.changes);
            }
            (Some(Record::Grants(grants)), _) => drop(self.grants.insert(name.clone(), grants)),
            (Some(Record::Layout(layout)), _) => self.set_layout(name, Some(layout)),
            (None, Resource::Leases) => {
                self.grants.remove(name);
                self.set_layout(name, None);
            }
            (Some(Record::Volume(volume)), _) => {
                let allowed_nodes = volume.allowed_nodes.map(|filter| self.interner.filter(&filter));
                self.volumes.insert(name.clone(), Volume { allowed_nodes, ..volume });
            }
            (None, Resource::Volume) => drop(self.volumes.remove(name)),
            (Some(Record::Namespace(record)), _) => self.edit(namespace, |records, _| records.record = Some(record)),
            (None, Resource::Namespace) => self.edit(namespace, |records, _| records.record = None),
            (Some(Record::Claim(claim)), _) => {
                self.edit(namespace, |records, config| records.set_claim(config, name, Some(claim)));
            }
            (None, Resource::Claim) => self.edit(namespace, |records, config| records.set_claim(config, name, None)),
            (Some(Record::Budget(mut budget)), _) => {
                budget.selector = budget.selector.map(|selector| self.interner.selector(&selector));
                budget.ours = budget.ours.map(|owner| self.interner.text(&owner));
                self.edit(namespace, |records, _| drop(records.budgets.insert(name.clone(), budget)));
            }
            (None, Resource::Budget) => self.edit(namespace, |records, _| drop(records.budgets.remove(name))),
            (Some(Record::Owner(owner)), Resource::Owner(kind)) => self.set_owner(namespace, kind, owner),
            (None, Resource::Owner(kind)) => {
                self.edit(namespace, |records, config| records.set_owner(config, kind, name, None));
            }
            (Some(Record::Owner(_) | Record::NodeClass(_)), _) => {}
            (Some(Record::Pod(pod)), _) => self.set_pod(namespace, name, Some(pod)),
            (None, Resource::Pod) => self.set_pod(namespace, name, None),
        }
    }

    fn edit<T>(&mut self, namespace: &Text, change: impl FnOnce(&mut Namespace, &Config) -> T) -> T {
        let records = self.namespaces.entry(namespace.clone()).or_default();
        records.changed_at = self.changes;
        change(records, &self.config)
    }

    pub fn layout(&self, namespace: &str, workload: &str) -> Option<&Layout> {
        (!self.layouts.is_empty()).then_some(())?;
        Some(&self.layouts.get(self.layout_names.get(&(namespace.into(), workload.into()))?)?.record.layout)
    }

    fn set_layout(&mut self, name: &Text, layout: Option<Stored<LayoutRecord>>) {
        let key = |Stored { record, .. }: &Stored<LayoutRecord>| (record.namespace.clone(), record.workload.clone());
        let (old, new) = (self.layouts.remove(name).as_ref().map(key), layout.as_ref().map(key));
        old.iter().for_each(|old| drop(self.layout_names.remove(old)));
        self.layout_names.extend(new.clone().map(|new| (new, name.clone())));
        self.layouts.extend(layout.map(|layout| (name.clone(), layout)));
        old.iter().chain(&new).for_each(|(namespace, _)| self.edit(namespace, |_, _| {}));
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
        self.note_topology(true);
    }

    fn note_topology(&mut self, is_changed: bool) {
        if is_changed {
            (self.topologies, self.all_changed_at) = (OnceLock::new(), self.changes);
        }
    }

    fn set_owner(&mut self, namespace: &Text, kind: Kind, mut owner: Owner) {
        let name = owner.reference.name.clone();
        let old =
            self.namespace(namespace).owners.get(kind, &name).filter(|old| old.reference.uid == owner.reference.uid);
        if let Some(old) = old {
            if old.shape.has_members()
                && !owner.shape.has_members()
                && owner.fault.is_none()
                && matches!(owner.shape, Shape::Later { shards: 1.., .. })
            {
                owner.fault = Some("its status no longer lists any shard".into());
            }
            if owner.fault.is_some() {
                (owner.shape, owner.set) = (old.shape.clone(), old.set.clone());
            }
            if **old == owner {
                return;
            }
        }
        if let Some(set) = &mut owner.set {
            set.template = self.interner.template(&set.template);
            set.match_labels = self.interner.labels(&set.match_labels);
        }
        self.edit(namespace, |records, config| records.set_owner(config, kind, &name, Some(&Arc::new(owner))));
    }

    fn set_pod(&mut self, namespace: &Text, name: &str, pod: Option<Pod>) {
        if self.namespace(namespace).pod(name).map(AsRef::as_ref) == pod.as_ref() {
            return;
        }
        if let Some(old) = self.edit(namespace, |records, _| records.remove_pod(name)) {
            self.add_load(old.node.as_ref(), Resources::default() - old.template.requests);
        }
        if let Some(pod) = pod {
            let pod = Pod {
                template: self.interner.template(&pod.template),
                our_anti_affinity: pod.our_anti_affinity.map(|terms| self.interner.terms(&terms)),
                node: pod.node.map(|node| self.interner.text(&node)),
                ..pod
            };
            self.add_load(pod.node.as_ref(), pod.template.requests);
            self.edit(namespace, |records, config| records.insert_pod(config, Arc::new(pod)));
        }
    }

    fn add_load(&mut self, node: Option<&Text>, requests: Resources) {
        let Some(node) = node else { return };
        let load = Arc::make_mut(&mut self.load);
        let sum = load.entry(node.clone()).or_default();
        *sum = *sum + requests;
        if sum.pods == 0 {
            load.remove(node);
        }
    }

    /// Removes the records of one kind that a fresh list did not have.
    pub(super) fn retain(&mut self, resource: Resource, is_listed: impl Fn(&str, &str) -> bool) {
        let mut gone = Vec::new();
        let mut check = |namespace: &Text, names: &mut dyn Iterator<Item = &Text>| {
            gone.extend(names.filter(|name| !is_listed(namespace, name)).map(|name| (namespace.clone(), name.clone())));
        };
        let (none, all) = (Text::default(), self.namespaces.iter());
        match resource {
            Resource::Node => check(&none, &mut self.nodes.keys()),
            Resource::NodePool => check(&none, &mut self.node_pools.keys()),
            Resource::NodeClass(wanted) => {
                check(&none, &mut self.node_classes.keys().filter(|(kind, _)| *kind == wanted).map(|(_, name)| name));
            }
            // One object, which the watch removes when it lists none.
            Resource::EndedWaits => {}
            Resource::Leases => check(&none, &mut self.grants.keys().chain(self.layouts.keys())),
            Resource::StorageClass => check(&none, &mut self.classes.keys()),
            Resource::Volume => check(&none, &mut self.volumes.keys()),
            Resource::Namespace => check(&none, &mut self.namespaces.keys()),
            Resource::Claim => all.for_each(|(name, records)| check(name, &mut records.claims.keys())),
            Resource::Budget => all.for_each(|(name, records)| check(name, &mut records.budgets.keys())),
            Resource::Pod => all.for_each(|(name, records)| check(name, &mut records.pods.keys())),
            Resource::Owner(wanted) => all.for_each(|(name, records)| {
                check(
                    name,
                    &mut records
                        .owners
                        .iter()
                        .filter(|(kind, _)| *kind == wanted)
                        .map(|(_, owner)| &owner.reference.name),
                );
            }),
        }
        for (namespace, name) in gone {
            self.set(resource, &namespace, &name, None);
        }
    }

    /// Frees what deletions have left unused.
    pub(super) fn sweep(&mut self) {
        self.namespaces.retain(|_, records| !records.is_empty());
        self.interner.sweep();
    }
}
