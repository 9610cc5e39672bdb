//! The cluster's failure domains as one workload sees them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::cache::Cache;
use super::level::{DomainId, Level};
use super::nodes::Nodes;
use super::ring::Ring;
use super::usable::Guesses;
use super::{AllowedNodes, Mode, NodeId, NodePool, Policy, UsableNodes};
use crate::model::{LEGACY_ZONE, LevelKind, Node, NodeAvailability, NodeFilter, PodNeeds, Resources, Text, ZONE};

/// The nodes and NodePools at one moment, with the topologies made from them so far.
#[derive(Debug, Default)]
pub struct Topologies {
    pub nodes: Arc<Nodes>,
    pools: Vec<NodePool>,
    /// Every amount of CPU, and of memory, that some node has. Sorted.
    sizes: [Vec<i64>; 2],
    made: Cache<(Vec<PodNeeds>, Policy), Arc<Topology>, 128>,
}

impl Topologies {
    pub fn new(nodes: impl IntoIterator<Item = Arc<Node>>, mut pools: Vec<NodePool>) -> Self {
        let nodes = Nodes::new(nodes);
        pools.sort_by(|a, b| a.name.cmp(&b.name));
        let amounts = |of: fn(Resources) -> i64| {
            Vec::from_iter(nodes.iter().map(|(_, node)| of(node.allocatable)).collect::<BTreeSet<_>>())
        };
        let sizes = [amounts(|size| size.milli_cpu), amounts(|size| size.memory)];
        Self { nodes: Arc::new(nodes), pools, sizes, made: Cache::default() }
    }

    /// Takes the needs of each kind of slot in the workload.
    pub fn topology(&self, mut needs: Vec<PodNeeds>, policy: &Policy) -> Arc<Topology> {
        // Requests are rounded up to a size that exists, so that pods which fit the same nodes share a topology.
        let round = |sizes: &[i64], asked: i64| {
            sizes.get(sizes.partition_point(|size| *size < asked)).copied().unwrap_or(i64::MAX)
        };
        let [cpu, memory] = &self.sizes;
        for PodNeeds { requests, .. } in &mut needs {
            *requests = Resources {
                milli_cpu: round(cpu, requests.milli_cpu),
                memory: round(memory, requests.memory),
                ..Resources::default()
            };
        }
        self.made.get_or_make((needs.clone(), policy.clone()), || Arc::new(Topology::new(self, &needs, policy)))
    }
}

#[derive(Debug)]
pub struct Topology {
    pub nodes: Arc<Nodes>,
    pub policy: Policy,
    /// One for each of the needs that it was made from. Equal ones are the same allocation.
    pub usable: Vec<Arc<UsableNodes>>,
    /// Widest first. The node level is always the last, even when it is off.
    pub(super) levels: Vec<Level>,
    /// Levels that were asked for and that no node has a label for.
    pub(super) unlabelled: Vec<LevelKind>,
    /// Zone labels that the scheduler takes for zones, and we do not.
    pub(super) false_zones: BTreeSet<Text>,
    /// The parts of the ring that the pods themselves prefer, narrowest first.
    pub(super) preferred: Vec<Ring>,
    pub(super) ring: Ring,
    /// The ring with the nodes added that lack a level's label, for when the others do not suffice.
    pub(super) last_resort: Option<Ring>,
    allowed_nodes: Cache<Vec<Arc<NodeFilter>>, Option<Arc<AllowedNodes>>, 1024>,
}

impl Topology {
    fn new(Topologies { nodes, pools, .. }: &Topologies, needs: &[PodNeeds], policy: &Policy) -> Self {
        let (mut levels, unlabelled) = wide_levels(nodes, pools, needs, policy);
        let mut usable = Vec::<Arc<UsableNodes>>::new();
        for needs in needs {
            let made = UsableNodes::new(nodes, pools, &levels, needs, policy);
            let equal = usable.iter().find(|known| ***known == made).cloned();
            usable.push(equal.unwrap_or_else(|| Arc::new(made)));
        }

        let zone_level = levels.first().filter(|level| level.kind == LevelKind::Zone);
        let zone = |id: NodeId| zone_level?.domain(id);
        let ring_of = |ids: &[NodeId]| Ring::new(ids.iter().map(|id| (*id, zone(*id))));
        let open: Vec<_> =
            nodes.iter().map(|(id, _)| id).filter(|id| usable.iter().any(|one| one.is_open(*id))).collect();
        let labelled: Vec<_> =
            open.iter().copied().filter(|id| levels.iter().all(|level| level.domain(*id).is_some())).collect();
        // A node with no label may be in a sibling's domain. Use such nodes freely only if the
        // labelled nodes are a minority and all in one zone.
        let is_in_several_zones = labelled.windows(2).any(|pair| matches!(pair, [a, b] if zone(*a) != zone(*b)));
        let labelled_suffice = labelled.len() < open.len() && (is_in_several_zones || labelled.len() * 2 >= open.len());
        let (in_ring, last_resort) = if labelled_suffice { (&labelled, Some(ring_of(&open))) } else { (&open, None) };

        let mut preferred = Vec::new();
        if usable.iter().any(|one| one.has_preferences()) {
            preferred.extend([best_liked(in_ring, &usable, |_| None), best_liked(in_ring, &usable, zone)]);
            preferred.dedup();
            preferred.retain(|ids| ids.len() < in_ring.len());
        }
        let preferred = preferred.iter().map(|ids| ring_of(ids)).collect();
        let ring = ring_of(in_ring);
        let without_zone = nodes.iter().filter(|(_, node)| node.zone().is_none());
        let false_zones = without_zone.filter_map(|(_, node)| node.labels.get(&zone_level?.key)).cloned().collect();
        levels.push(Level::of_nodes(policy.node));
        Self {
            nodes: nodes.clone(),
            policy: policy.clone(),
            allowed_nodes: Cache::default(),
            usable,
            levels,
            unlabelled,
            false_zones,
            preferred,
            ring,
            last_resort,
        }
    }

    pub(super) fn zone_level(&self) -> Option<&Level> {
        self.levels.first().filter(|level| level.kind == LevelKind::Zone)
    }

    pub(super) fn zone(&self, node: NodeId) -> Option<DomainId> {
        self.zone_level()?.domain(node)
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

/// The nodes that some kind of slot likes best among those of the same `part`.
fn best_liked(ids: &[NodeId], usable: &[Arc<UsableNodes>], part: impl Fn(NodeId) -> Option<DomainId>) -> Vec<NodeId> {
    let mut liked = BTreeSet::new();
    for one in usable {
        let open = || ids.iter().copied().filter(|id| one.is_open(*id));
        let mut best = HashMap::default();
        for id in open() {
            let score = best.entry(part(id)).or_insert(i32::MIN);
            *score = one.score(id).max(*score);
        }
        liked.extend(open().filter(|id| best.get(&part(*id)) == Some(&one.score(*id))));
    }
    liked.into_iter().collect()
}

/// The levels above the node that have domains, and those that were asked for and have none.
fn wide_levels(nodes: &Nodes, pools: &[NodePool], needs: &[PodNeeds], policy: &Policy) -> (Vec<Level>, Vec<LevelKind>) {
    let is_usable = |node: &&Node| needs.iter().any(|needs| needs.availability(node) != NodeAvailability::Unusable);
    let mut sample: Vec<_> = nodes.iter().map(|(_, node)| node).filter(is_usable).collect();
    // A pool that is scaled to zero will come back with the labels that the rest of the cluster has.
    if sample.is_empty() {
        sample.extend(nodes.iter().map(|(_, node)| node));
    }
    let coverage = |key: &str| sample.iter().filter(|node| node.labels.get(key).is_some()).count();
    let zone_key = if coverage(LEGACY_ZONE) > coverage(ZONE) { LEGACY_ZONE } else { ZONE };
    let others = policy.levels.iter().map(|(key, mode)| {
        let key = sample.iter().find_map(|node| node.labels.spelling(key)).unwrap_or(key);
        (LevelKind::Other(key.clone()), key.clone(), *mode)
    });
    let (mut levels, mut unlabelled) = (Vec::new(), Vec::new());
    for (kind, key, mode) in [(LevelKind::Zone, zone_key.into(), policy.zone)].into_iter().chain(others) {
        if mode == Mode::Off {
            continue;
        }
        let level = Level::wide(kind, key, mode, nodes);
        let is_zone = level.kind == LevelKind::Zone;
        let is_declared = !policy.zones.is_empty() && (sample.is_empty() || !level.names.is_empty());
        let is_offered = || {
            let mut each =
                needs.iter().map(|needs| UsableNodes::new(nodes, pools, std::slice::from_ref(&level), needs, policy));
            !pools.is_empty()
                && each.any(|usable| usable.is_under_karpenter && usable.width(0, &level, Guesses::Included) > 0)
        };
        if sample.iter().any(|node| level.name(node).is_some()) || (is_zone && (is_declared || is_offered())) {
            levels.push(level);
        } else if !is_zone || mode == Mode::Required || !policy.zones.is_empty() {
            // A cluster with no zones at all is ordinary, and worth no warning by default.
            unlabelled.push(level.kind);
        }
    }
    (levels, unlabelled)
}
