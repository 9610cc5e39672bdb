//! Every record of the cluster, and the totals over them.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::HashMap;

use super::callers::Callers;
use super::intern::Interner;
use super::namespace::NamespaceIndex;
use crate::cluster::api::now;
use crate::cluster::parse::{DatabaseRecord, NODE_POOL_LABEL, NodePoolRecord, Stored};
use crate::cluster::resource::NodeClassKind;
use crate::model::{
    EndedWait, Grants, Node, ObservedShard, Pod, ReportedShards, Reservation, StorageClass, SyncReport, Taint, Text,
    UnixMillis, Volume, VolumeClaimRef,
};
use crate::placement::{Load, NodePool, Topologies};
use crate::workload::{Config, IdentityContext};

/// About 6,000 records. A ConfigMap holds 1 MiB, and the rest is for namespaces that write at the same moment.
const MAX_ENDED_WAIT_BYTES: usize = 600 << 10;
/// Enough for the most nodes that one member can wait for.
const MIN_ROOM_FOR_ENDED_WAITS: usize = 12 << 10;

static EMPTY_NAMESPACE: LazyLock<NamespaceIndex> = LazyLock::new(NamespaceIndex::default);

/// What the rest of the cluster says about whether a pod's address may be dialled.
#[derive(Clone, Copy)]
pub struct PodSurroundings {
    pub is_node_ready: bool,
    pub is_address_shared: bool,
}

#[derive(Default)]
pub struct Index {
    pub(super) config: Config,
    pub(super) nodes: HashMap<Text, Arc<Node>>,
    pub(super) node_pools: HashMap<Text, NodePoolRecord>,
    /// By the kind and name of a node class.
    pub(super) node_class_zones: HashMap<(NodeClassKind, Text), Vec<Text>>,
    /// By namespace.
    pub(super) ended_waits: HashMap<Text, Vec<EndedWait>>,
    /// By namespace, how many bytes those take in their ConfigMap.
    pub(super) ended_wait_bytes: HashMap<Text, usize>,
    /// By the name of their Lease.
    pub grants: HashMap<Text, Stored<Grants>>,
    /// By the name of their Lease.
    pub databases: HashMap<Text, Stored<DatabaseRecord>>,
    /// By namespace and workload, the name of the Lease that has the workload's layout.
    pub(super) database_lease_names: HashMap<(Text, Text), Text>,
    /// Built when first asked for after a node, a NodePool or a node class has changed. A node's heartbeat changes
    /// nothing that we keep, so it costs no rebuild.
    pub(super) topologies: OnceLock<Arc<Topologies>>,
    /// The requests of the pods on each node. A view holds the `Arc` and so needs no lock. A write copies the map only
    /// while a view still holds it.
    pub(in crate::cluster) load: Arc<Load>,
    pub(super) volumes: HashMap<Text, Volume>,
    /// The `claimRef` of each volume that is reserved.
    pub(super) reservation_by_volume: HashMap<Text, VolumeClaimRef>,
    /// The same volumes, under their claims' namespaces.
    pub(super) reservations_by_namespace: HashMap<Text, BTreeSet<Reservation>>,
    pub(super) storage_classes: HashMap<Text, StorageClass>,
    pub(super) namespaces: HashMap<Text, NamespaceIndex>,
    pub(super) interner: Interner,
    pub callers: Callers,
    /// The time that a test has set. None stands for the system's clock.
    pub stated_time: Option<UnixMillis>,
    /// How many updates there have been. This is the clock that `changed_at` is read on.
    pub(super) update_count: u64,
    /// The `update_count` of the last change that concerns every namespace.
    pub(super) all_changed_at: u64,
}

impl Index {
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Pods in `kube-system` and in these namespaces may call the webhook.
    #[must_use]
    pub fn with_trusted_callers(self, namespaces: Vec<Text>) -> Self {
        Self { callers: Callers::trusting(namespaces), ..self }
    }

    /// The time by which the age of a record is judged.
    pub fn now(&self) -> UnixMillis {
        self.stated_time.unwrap_or_else(now)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn topologies(&self) -> &Arc<Topologies> {
        self.topologies.get_or_init(|| {
            let pools = self.node_pools.values().map(|NodePoolRecord { pool, class, .. }| NodePool {
                class_zones: class.as_ref().and_then(|class| self.node_class_zones.get(class)).cloned(),
                ..pool.clone()
            });
            Arc::new(Topologies::new(self.nodes.values().map(|node| self.with_declared_taints(node)), pools.collect()))
        })
    }

    /// Marks the node's taints that the config or its NodePool declares to be temporary.
    fn with_declared_taints(&self, node: &Arc<Node>) -> Arc<Node> {
        let pool = || self.node_pools.get(node.labels.get(NODE_POOL_LABEL)?);
        let is_declared = |taint: &Taint| {
            self.config.temporary_taints.iter().any(|key| key.eq_ignore_ascii_case(&taint.key))
                || pool().is_some_and(|pool| pool.startup_taints.contains(&taint.key))
        };
        if !node.taints.iter().any(is_declared) {
            return node.clone();
        }
        let taints =
            node.taints.iter().map(|taint| Taint { is_declared_temporary: is_declared(taint), ..taint.clone() });
        Arc::new(Node { taints: taints.collect(), ..Node::clone(node) })
    }

    pub fn has_karpenter_nodes(&self) -> bool {
        self.nodes.values().any(|node| node.labels.get(NODE_POOL_LABEL).is_some())
    }

    pub fn ended_waits(&self, namespace: &str) -> &[EndedWait] {
        self.ended_waits.get(namespace).map_or(&[], Vec::as_slice)
    }

    /// All namespaces share one ConfigMap, so each gets an equal share of it, as far as the others have left that free.
    /// One that finds no room may still store a few records. The others then see it, and shrink to their share.
    pub fn room_for_ended_waits(&self, namespace: &str) -> usize {
        let others = || self.ended_wait_bytes.iter().filter(|(name, _)| *name != namespace).map(|(_, bytes)| *bytes);
        let share = MAX_ENDED_WAIT_BYTES / (others().count() + 1);
        share.min(MAX_ENDED_WAIT_BYTES.saturating_sub(others().sum())).max(MIN_ROOM_FOR_ENDED_WAITS)
    }

    /// The namespaces that the leader looks after: those that opted in, and those where a PodDisruptionBudget or an
    /// ended wait of ours is left to clean up.
    pub fn guarded_namespaces(&self) -> BTreeSet<&Text> {
        let guarded = self.namespaces().filter(|(_, records)| records.has_opted_in() || records.has_budget_of_ours());
        guarded.map(|(name, _)| name).chain(self.ended_waits.keys()).collect()
    }

    /// A namespace that is not known reads as an empty one.
    pub fn namespace(&self, name: &str) -> &NamespaceIndex {
        self.namespaces.get(name).unwrap_or(&EMPTY_NAMESPACE)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = (&Text, &NamespaceIndex)> {
        self.namespaces.iter()
    }

    /// What is needed to tell which workload a pod of this namespace belongs to.
    pub fn context(&self, namespace: &str) -> IdentityContext<'_> {
        self.namespace(namespace).context(&self.config)
    }

    /// A number that grows whenever a record of the namespace, a node, a NodePool or the ended waits change.
    pub fn changed_at(&self, namespace: &str) -> u64 {
        self.namespace(namespace).changed_at.max(self.all_changed_at)
    }

    /// What the next question to a database starts from. The last known shards come from its Lease or, if there is
    /// none, from the labels that we put on the pods.
    pub fn pods_and_last_shards(&self, namespace: &str, workload: &str) -> (Vec<Arc<Pod>>, Vec<ObservedShard>) {
        let pods: Vec<_> = self.namespace(namespace).members(workload).cloned().collect();
        let last_shards = match self.database(namespace, workload) {
            Some(record) => record.layout.shards.clone(),
            None => ReportedShards::from_labels(pods.iter()).unwrap_or_default().shards,
        };
        (pods, last_shards)
    }

    /// What the workload's database last said of its members. None if that is too old to count.
    pub fn sync_report(&self, namespace: &str, workload: &str) -> Option<&Arc<SyncReport>> {
        let record = self.database(namespace, workload)?;
        if record.is_outdated(self.now()) { None } else { Some(&record.sync) }
    }

    /// Whether the pod's node is Ready, and whether any other pod has the pod's address.
    pub fn surroundings(&self, namespace: &str, pod: &Pod) -> PodSurroundings {
        let is_node_ready = pod.node.as_ref().and_then(|name| self.nodes.get(name)).is_some_and(|node| node.ready);
        let Some(address) = pod.addresses.first() else {
            return PodSurroundings { is_node_ready, is_address_shared: false };
        };
        // All the pods on a host's network have its address, and are told apart by their ports.
        let is_address_shared = if pod.template.is_on_host_network {
            self.callers.has_untrusted_pod_at(address)
        } else {
            let cached = self.namespace(namespace).pod(&pod.name);
            let is_counted_itself = cached.is_some_and(|cached| cached.addresses.first() == Some(address));
            self.callers.pods_at(address) > u32::from(is_counted_itself)
        };
        PodSurroundings { is_node_ready, is_address_shared }
    }

    /// What the workload's database last reported, however long ago.
    pub fn database(&self, namespace: &str, workload: &str) -> Option<&DatabaseRecord> {
        // Building the key allocates, which a cluster with no such records is spared.
        if self.databases.is_empty() {
            return None;
        }
        let lease_name = self.database_lease_names.get(&(namespace.into(), workload.into()))?;
        Some(&self.databases.get(lease_name)?.record)
    }
}
