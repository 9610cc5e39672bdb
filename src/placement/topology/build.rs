//! Builds a workload's topology: chooses its levels, finds its usable nodes, and puts the open nodes in rings.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::allowed_nodes::AllowedNodes;
use super::domains::Guesses;
use super::level::{DomainId, Level, ZONE_DEPTH};
use super::memo::Memo;
use super::node_pool::NodePool;
use super::nodes::{NodeId, Nodes};
use super::policy::{Mode, Policy};
use super::ring::Ring;
use super::usable::UsableNodes;
use crate::model::{LEGACY_ZONE, LevelKind, Node, NodeFilter, PodNeeds, Resources, Text, ZONE};

/// These two only bound memory. What is forgotten is worked out again.
const REMEMBERED_TOPOLOGIES: usize = 128;
const REMEMBERED_VOLUME_AFFINITIES: usize = 1024;

/// The nodes and NodePools at one moment, with the topologies that have been made from them so far.
#[derive(Debug, Default)]
pub struct Topologies {
    pub nodes: Arc<Nodes>,
    /// Sorted by name.
    pools: Vec<NodePool>,
    /// Every amount of allocatable CPU that some node has, sorted.
    cpu_sizes: Vec<i64>,
    /// Every amount of allocatable memory that some node has, sorted.
    memory_sizes: Vec<i64>,
    made_so_far: Memo<(Vec<PodNeeds>, Policy), Arc<Topology>, REMEMBERED_TOPOLOGIES>,
}

impl Topologies {
    pub fn new(nodes: impl IntoIterator<Item = Arc<Node>>, mut pools: Vec<NodePool>) -> Self {
        let nodes = Nodes::new(nodes);
        pools.sort_by(|a, b| a.name.cmp(&b.name));
        let cpu_sizes = distinct_sizes(&nodes, |allocatable| allocatable.milli_cpu);
        let memory_sizes = distinct_sizes(&nodes, |allocatable| allocatable.memory);
        Self { nodes: Arc::new(nodes), pools, cpu_sizes, memory_sizes, made_so_far: Memo::default() }
    }

    /// `needs` has one entry for each kind of pod in the workload.
    pub fn topology(&self, mut needs: Vec<PodNeeds>, policy: &Policy) -> Arc<Topology> {
        // Round requests up to the size of some node, so that pods which fit the same nodes share a topology.
        for PodNeeds { requests, .. } in &mut needs {
            *requests = Resources {
                milli_cpu: round_up_to(&self.cpu_sizes, requests.milli_cpu),
                memory: round_up_to(&self.memory_sizes, requests.memory),
                ..Resources::default()
            };
        }
        let make = || Arc::new(Topology::new(&self.nodes, &self.pools, &needs, policy));
        self.made_so_far.get_or_make((needs.clone(), policy.clone()), make)
    }
}

fn distinct_sizes(nodes: &Nodes, amount: fn(Resources) -> i64) -> Vec<i64> {
    let sizes: BTreeSet<_> = nodes.iter().map(|(_, node)| amount(node.allocatable)).collect();
    sizes.into_iter().collect()
}

/// The smallest of the sorted `sizes` that holds the request. A request that no size holds becomes `i64::MAX`.
fn round_up_to(sizes: &[i64], request: i64) -> i64 {
    sizes.get(sizes.partition_point(|size| *size < request)).copied().unwrap_or(i64::MAX)
}

#[derive(Debug)]
pub struct Topology {
    pub nodes: Arc<Nodes>,
    pub policy: Policy,
    /// One entry for each of the needs that the topology was made from. Equal entries are the same allocation, so
    /// `Arc::ptr_eq` says whether two slots can use the same nodes.
    pub usable: Vec<Arc<UsableNodes>>,
    /// Widest first. The node level is always the last, even when its mode is `off`.
    pub(in crate::placement) levels: Vec<Level>,
    /// The levels that the policy asks for, and that no node has a label for.
    pub(in crate::placement) unlabelled_levels: Vec<LevelKind>,
    /// The values of the zone label that the scheduler takes for zones, and we do not. See `Node::has_false_zone`.
    pub(in crate::placement) false_zones: BTreeSet<Text>,
    /// The parts of `ring` that the pods' own preferences favour, narrowest first.
    pub(in crate::placement) preferred_rings: Vec<Ring>,
    /// The nodes that the planner normally chooses from.
    pub(in crate::placement) ring: Ring,
    /// `ring` and also the open nodes that lack a level's label, for when `ring` has too little room. None if `ring`
    /// already has every open node.
    pub(in crate::placement) last_resort_ring: Option<Ring>,
    allowed_nodes: Memo<Vec<Arc<NodeFilter>>, Option<Arc<AllowedNodes>>, REMEMBERED_VOLUME_AFFINITIES>,
}

impl Topology {
    fn new(nodes: &Arc<Nodes>, pools: &[NodePool], needs: &[PodNeeds], policy: &Policy) -> Self {
        let (mut levels, unlabelled_levels) = levels_above_nodes(nodes, pools, needs, policy);
        let mut usable = Vec::<Arc<UsableNodes>>::new();
        for pod_needs in needs {
            let for_pod = UsableNodes::new(nodes, pools, &levels, pod_needs, policy);
            let equal = usable.iter().find(|earlier| ***earlier == for_pod).cloned();
            usable.push(equal.unwrap_or_else(|| Arc::new(for_pod)));
        }

        let zone_level = zone_level_of(&levels);
        let zone_of = |id: NodeId| zone_level?.domain(id);
        let ring_of = |ids: &[NodeId]| Ring::new(ids.iter().map(|id| (*id, zone_of(*id))));
        let open: Vec<_> =
            nodes.iter().map(|(id, _)| id).filter(|id| usable.iter().any(|for_pod| for_pod.is_open(*id))).collect();
        let labelled: Vec<_> =
            open.iter().copied().filter(|id| levels.iter().all(|level| level.domain(*id).is_some())).collect();
        // A node with no label may really be in a sibling's domain, so such nodes are a last resort. They are used
        // freely only if the labelled nodes are a minority and all in one zone.
        let are_labelled_in_one_zone = labelled.iter().map(|id| zone_of(*id)).all_equal();
        let are_labelled_too_few = are_labelled_in_one_zone && labelled.len() * 2 < open.len();
        let avoids_unlabelled = labelled.len() < open.len() && !are_labelled_too_few;
        let ring_nodes = if avoids_unlabelled { &labelled } else { &open };
        let last_resort_ring = avoids_unlabelled.then(|| ring_of(&open));
        let preferred_rings = preferred_subsets(ring_nodes, &usable, zone_of).iter().map(|ids| ring_of(ids)).collect();
        let ring = ring_of(ring_nodes);

        let without_zone = nodes.iter().filter(|(_, node)| node.zone().is_none());
        let false_zones = without_zone.filter_map(|(_, node)| node.labels.get(&zone_level?.key)).cloned().collect();
        levels.push(Level::of_nodes(policy.node));
        Self {
            nodes: nodes.clone(),
            policy: policy.clone(),
            usable,
            levels,
            unlabelled_levels,
            false_zones,
            preferred_rings,
            ring,
            last_resort_ring,
            allowed_nodes: Memo::default(),
        }
    }

    pub(in crate::placement) fn zone_level(&self) -> Option<&Level> {
        zone_level_of(&self.levels)
    }

    pub(in crate::placement) fn zone(&self, node: NodeId) -> Option<DomainId> {
        self.zone_level()?.domain(node)
    }

    pub(in crate::placement) fn node_depth(&self) -> usize {
        self.levels.len() - 1
    }

    pub(in crate::placement) fn depth_of(&self, kind: &LevelKind) -> Option<usize> {
        self.levels.iter().position(|level| level.kind == *kind)
    }

    /// The nodes that can reach volumes with these node affinities. None if the volumes confine nothing.
    pub fn allowed_nodes(&self, filters: &[Arc<NodeFilter>]) -> Option<Arc<AllowedNodes>> {
        if filters.is_empty() {
            return None;
        }
        self.allowed_nodes
            .get_or_make(filters.to_vec(), || AllowedNodes::new(&self.nodes, &self.levels, filters).map(Arc::new))
    }
}

fn zone_level_of(levels: &[Level]) -> Option<&Level> {
    levels.get(ZONE_DEPTH).filter(|level| level.kind == LevelKind::Zone)
}

/// The nodes that the pods' own preferences favour most: first in the whole cluster, and then in each zone. A subset
/// that has all of `ids` is left out.
fn preferred_subsets(
    ids: &[NodeId],
    usable: &[Arc<UsableNodes>],
    zone_of: impl Fn(NodeId) -> Option<DomainId>,
) -> Vec<Vec<NodeId>> {
    if !usable.iter().any(|for_pod| for_pod.has_preferences()) {
        return Vec::new();
    }
    let mut subsets = vec![best_scoring(ids, usable, |_| None), best_scoring(ids, usable, zone_of)];
    subsets.dedup();
    subsets.retain(|subset| subset.len() < ids.len());
    subsets
}

/// The nodes that have the best score for some kind of pod, among the nodes for which `group_of` is the same.
fn best_scoring(
    ids: &[NodeId],
    usable: &[Arc<UsableNodes>],
    group_of: impl Fn(NodeId) -> Option<DomainId>,
) -> Vec<NodeId> {
    let mut best_nodes = BTreeSet::new();
    for for_pod in usable {
        let open_nodes = || ids.iter().copied().filter(|id| for_pod.is_open(*id));
        let mut best_scores = HashMap::default();
        for id in open_nodes() {
            let best_score = best_scores.entry(group_of(id)).or_insert(i32::MIN);
            *best_score = for_pod.score(id).max(*best_score);
        }
        best_nodes.extend(open_nodes().filter(|id| best_scores.get(&group_of(*id)) == Some(&for_pod.score(*id))));
    }
    best_nodes.into_iter().collect()
}

/// Returns the levels above the node that have domains, and the kinds of those that were asked for and have none.
fn levels_above_nodes(
    nodes: &Nodes,
    pools: &[NodePool],
    needs: &[PodNeeds],
    policy: &Policy,
) -> (Vec<Level>, Vec<LevelKind>) {
    let sample = nodes_to_read_labels_from(nodes, needs);
    let mut levels = Vec::new();
    let mut unlabelled = Vec::new();

    if policy.zone != Mode::Off {
        let level = Level::above_nodes(LevelKind::Zone, zone_key(&sample).into(), policy.zone, nodes);
        let has_declared_zones = !policy.zones.is_empty() && (sample.is_empty() || !level.domain_names.is_empty());
        if is_on_some_node(&level, &sample)
            || has_declared_zones
            || can_karpenter_add_zones(&level, nodes, pools, needs, policy)
        {
            levels.push(level);
        } else if policy.zone == Mode::Required || !policy.zones.is_empty() {
            // Under the default settings a cluster with no zones at all is ordinary, and is worth no warning.
            unlabelled.push(LevelKind::Zone);
        }
    }

    for (key, mode) in policy.levels.iter().filter(|(_, mode)| *mode != Mode::Off) {
        let key = sample.iter().find_map(|node| node.labels.spelling(key)).unwrap_or(key);
        let level = Level::above_nodes(LevelKind::Other(key.clone()), key.clone(), *mode, nodes);
        if is_on_some_node(&level, &sample) {
            levels.push(level);
        } else {
            unlabelled.push(level.kind);
        }
    }
    (levels, unlabelled)
}

/// The nodes that some pod of the workload can use or, if there are none, all nodes. A node pool that is scaled to
/// zero will come back with the labels that the rest of the cluster has.
fn nodes_to_read_labels_from<'a>(nodes: &'a Nodes, needs: &[PodNeeds]) -> Vec<&'a Node> {
    let all_nodes = || nodes.iter().map(|(_, node)| node);
    let is_usable = |node: &&Node| needs.iter().any(|pod_needs| pod_needs.availability(node).is_usable());
    let usable: Vec<_> = all_nodes().filter(is_usable).collect();
    if usable.is_empty() { all_nodes().collect() } else { usable }
}

/// The deprecated zone label is used only where more nodes have it than have the current label.
fn zone_key(sample: &[&Node]) -> &'static str {
    let nodes_with = |key: &str| sample.iter().filter(|node| node.labels.get(key).is_some()).count();
    if nodes_with(LEGACY_ZONE) > nodes_with(ZONE) { LEGACY_ZONE } else { ZONE }
}

fn is_on_some_node(level: &Level, sample: &[&Node]) -> bool {
    sample.iter().any(|node| level.domain_name(node).is_some())
}

/// Whether Karpenter serves some pod of the workload, and at least one zone would count for that pod.
fn can_karpenter_add_zones(
    zone_level: &Level,
    nodes: &Nodes,
    pools: &[NodePool],
    needs: &[PodNeeds],
    policy: &Policy,
) -> bool {
    !pools.is_empty()
        && needs.iter().any(|pod_needs| {
            let usable = UsableNodes::new(nodes, pools, std::slice::from_ref(zone_level), pod_needs, policy);
            usable.is_under_karpenter && usable.domain_count(ZONE_DEPTH, zone_level, Guesses::Included) > 0
        })
}
