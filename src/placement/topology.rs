//! The cluster's failure domains as one kind of pod sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use super::cache::Cache;
use super::node::Standing;
use super::ring::Ring;
use super::volume::Confinement;
use super::{HOSTNAME, LEGACY_ZONE, Mode, Needs, Node, NodeFilter, Policy, Resources, Text, ZONE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DomainId(u32);

/// Every node, in name order, so that replicas number them alike.
#[derive(Debug, Default)]
pub struct Nodes {
    sorted: Vec<Arc<Node>>,
    by_name: HashMap<Text, NodeId>,
}

impl Nodes {
    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.sorted.get(id.0 as usize).map(AsRef::as_ref)
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> + Clone {
        (0..).map(NodeId).zip(self.sorted.iter().map(AsRef::as_ref))
    }
}

/// The nodes at one moment, with the topologies made from them so far.
#[derive(Debug, Default)]
pub struct Fleet {
    pub nodes: Arc<Nodes>,
    /// Every amount of CPU, and of memory, that some node has. Sorted.
    sizes: [Vec<i64>; 2],
    topologies: Cache<(Needs, Policy), Arc<Topology>, 128>,
}

impl Fleet {
    pub fn new(nodes: impl IntoIterator<Item = Arc<Node>>) -> Self {
        let mut sorted: Vec<_> = nodes.into_iter().collect();
        sorted.sort_by(|a, b| a.name.cmp(&b.name));
        let by_name = sorted.iter().map(|node| node.name.clone()).zip((0..).map(NodeId)).collect();
        let amounts = |of: fn(Resources) -> i64| {
            Vec::from_iter(sorted.iter().map(|node| of(node.allocatable)).collect::<BTreeSet<_>>())
        };
        let sizes = [amounts(|size| size.milli_cpu), amounts(|size| size.memory)];
        Self { nodes: Arc::new(Nodes { sorted, by_name }), sizes, topologies: Cache::default() }
    }

    pub fn topology(&self, needs: Needs, policy: &Policy) -> Arc<Topology> {
        // Rounded up to a size that exists, so that pods which fit the same nodes share a topology.
        let round = |sizes: &[i64], asked: i64| {
            sizes.get(sizes.partition_point(|size| *size < asked)).copied().unwrap_or(i64::MAX)
        };
        let [cpu, memory] = &self.sizes;
        let Resources { milli_cpu: asked_cpu, memory: asked_memory, .. } = needs.requests;
        let requests = Resources { milli_cpu: round(cpu, asked_cpu), memory: round(memory, asked_memory), pods: 0 };
        let needs = Needs { requests, ..needs };
        let key = (needs.clone(), policy.clone());
        self.topologies.get_or_make(key, || Arc::new(Topology::new(self.nodes.clone(), &needs, policy)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tier {
    Zone,
    /// A level from the `levels` setting, by its node label.
    Other(Text),
    Node,
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zone => "zone",
            Self::Other(key) => key,
            Self::Node => "node",
        })
    }
}

impl Tier {
    /// The name of the node's domain at this tier.
    pub fn of<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        match self {
            Self::Zone => node.zone(),
            Self::Other(key) => node.labels.get(node.labels.spelling(key)?),
            Self::Node => Some(&node.name),
        }
    }
}

/// One kind of failure domain. The node level needs no tables: each node is its own domain.
#[derive(Debug)]
pub struct Level {
    pub tier: Tier,
    pub key: Text,
    pub mode: Mode,
    /// Sorted. A domain's id is its place here.
    names: Vec<Text>,
    by_node: Vec<Option<DomainId>>,
    /// The domains that members are expected to use. Empty at the node level.
    pub counted: BTreeSet<Text>,
}

impl Level {
    fn new(tier: Tier, key: Text, mode: Mode, nodes: &Nodes) -> Self {
        let names: BTreeSet<_> = nodes.iter().filter_map(|(_, node)| node.labels.get(&key)).collect();
        let names = names.into_iter().cloned().collect();
        let mut level = Self { tier, key, mode, names, by_node: Vec::new(), counted: BTreeSet::new() };
        level.by_node = nodes.iter().map(|(_, node)| level.id(node.labels.get(&level.key)?)).collect();
        level
    }

    pub fn id(&self, name: &Text) -> Option<DomainId> {
        u32::try_from(self.names.binary_search(name).ok()?).ok().map(DomainId)
    }

    pub fn domain(&self, node: NodeId) -> Option<DomainId> {
        match self.tier {
            Tier::Node => Some(DomainId(node.0)),
            _ => self.by_node.get(node.0 as usize).copied().flatten(),
        }
    }

    pub fn name<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        match self.tier {
            Tier::Node => Some(&node.name),
            _ => node.labels.get(&self.key),
        }
    }
}

/// Usable nodes that share a domain at every level above the node.
#[derive(Debug)]
pub struct Group {
    pub path: Vec<Option<DomainId>>,
    pub nodes: usize,
}

#[derive(Debug)]
pub struct Topology {
    pub nodes: Arc<Nodes>,
    pub policy: Policy,
    /// Widest first. The node level is always the last, even when it is off.
    pub(super) levels: Vec<Level>,
    /// Levels that were asked for and that no node has a label for.
    pub(super) unlabelled: Vec<Tier>,
    /// Sorted by path.
    pub(super) groups: Vec<Group>,
    /// Declared zones that have no usable node yet.
    pub(super) awaited_zones: usize,
    /// Zones that have usable nodes and were not declared.
    pub(super) undeclared_zones: BTreeSet<Text>,
    pub(super) ring: Ring,
    /// The ring with the nodes added that lack a level's label, for when the others do not suffice.
    pub(super) last_resort: Option<Ring>,
    /// Karpenter launches nothing for a pod whose node affinity names a host.
    pub(super) may_name_hosts: bool,
    standing: Vec<Standing>,
    pub(super) confinements: Cache<Vec<Arc<NodeFilter>>, Option<Arc<Confinement>>, 1024>,
}

impl Topology {
    fn new(nodes: Arc<Nodes>, needs: &Needs, policy: &Policy) -> Self {
        let mut standing: Vec<_> = nodes.iter().map(|(_, node)| needs.standing(node)).collect();
        let undeclared_zones = set_aside_undeclared(&nodes, &mut standing, &policy.zones);
        let with = |wanted: fn(Standing) -> bool| {
            nodes.iter().zip(&standing).filter(move |(_, s)| wanted(**s)).map(|(node, _)| node)
        };
        let usable: Vec<_> = with(|standing| standing != Standing::Unusable).collect();
        // A pool scaled to zero will come back in the zones that the rest of the cluster has.
        let sample: Vec<_> = if usable.is_empty() { nodes.iter().collect() } else { usable.clone() };

        let (mut levels, unlabelled) = wide_levels(&nodes, &sample, needs, policy);
        let mut awaited_zones = 0;
        if let Some(zones) = levels.first_mut().filter(|level| level.tier == Tier::Zone && !policy.zones.is_empty()) {
            let has_nodes =
                |zone: &Text| usable.iter().any(|(_, node)| node.zone().is_some_and(|z| z.eq_ignore_ascii_case(zone)));
            let awaited: Vec<_> = policy.zones.iter().filter(|zone| !has_nodes(zone)).cloned().collect();
            // If no declared zone has a node while others do, the names are likely wrong: wait for none.
            if usable.is_empty() || awaited.len() < policy.zones.len() {
                zones.counted.retain(|_| !usable.is_empty());
                awaited_zones = awaited.len();
                zones.counted.extend(awaited);
            }
        }

        let mut groups = BTreeMap::<Vec<_>, usize>::new();
        for (id, _) in &usable {
            *groups.entry(levels.iter().map(|level| level.domain(*id)).collect()).or_default() += 1;
        }
        let labelled = |id: NodeId| levels.iter().all(|level| level.domain(id).is_some());
        let zone = |id: NodeId| levels.first().filter(|level| level.tier == Tier::Zone)?.domain(id);
        let open = || with(|standing| standing == Standing::Open).map(|(id, _)| (id, zone(id)));
        let (all, known) = (Ring::new(open()), Ring::new(open().filter(|(id, _)| labelled(*id))));
        // A node with no label may be in a sibling's domain. It is an equal only where the others offer little.
        let known_suffice = known.len() < all.len() && (known.lanes().len() > 1 || known.len() * 2 >= all.len());
        let (ring, last_resort) = if known_suffice { (known, Some(all)) } else { (all, None) };

        let is_karpenter = |key: &Text| key.starts_with("karpenter.");
        let may_name_hosts = !needs.filter.keys().any(is_karpenter)
            && !sample.iter().any(|(_, node)| node.labels.iter().any(|(key, _)| is_karpenter(key)));
        let (names, by_node, counted) = Default::default();
        levels.push(Level { tier: Tier::Node, key: HOSTNAME.into(), mode: policy.node, names, by_node, counted });
        Self {
            groups: groups.into_iter().map(|(path, nodes)| Group { path, nodes }).collect(),
            policy: policy.clone(),
            confinements: Cache::default(),
            nodes,
            levels,
            unlabelled,
            awaited_zones,
            undeclared_zones,
            ring,
            last_resort,
            may_name_hosts,
            standing,
        }
    }

    pub(super) fn is_usable(&self, node: NodeId) -> bool {
        self.standing.get(node.0 as usize).is_some_and(|standing| *standing != Standing::Unusable)
    }

    pub(super) fn usable_nodes(&self) -> usize {
        self.groups.iter().map(|group| group.nodes).sum()
    }

    pub(super) fn zone_level(&self) -> Option<&Level> {
        self.levels.first().filter(|level| level.tier == Tier::Zone)
    }

    pub(super) fn zone(&self, node: NodeId) -> Option<DomainId> {
        self.zone_level()?.domain(node)
    }

    /// The number of domains that count at a level.
    pub(super) fn width(&self, level: &Level) -> usize {
        if level.tier == Tier::Node { self.usable_nodes() } else { level.counted.len() }
    }
}

/// Makes the nodes outside the declared zones unusable, unless that leaves none. Returns their zones.
fn set_aside_undeclared(nodes: &Nodes, standing: &mut [Standing], declared: &[Text]) -> BTreeSet<Text> {
    let is_declared = |zone: &Text| declared.iter().any(|name| name.eq_ignore_ascii_case(zone));
    let mut usable: Vec<_> = (nodes.iter().zip(standing))
        .filter(|(_, standing)| **standing != Standing::Unusable)
        .filter_map(|((_, node), standing)| Some((node.zone()?, standing)))
        .collect();
    if !usable.iter().any(|(zone, _)| is_declared(zone)) {
        return BTreeSet::new();
    }
    usable.retain(|(zone, _)| !is_declared(zone));
    let set_aside = usable.into_iter().map(|(zone, standing)| {
        *standing = Standing::Unusable;
        zone.clone()
    });
    set_aside.collect()
}

/// The levels above the node that the sampled nodes have labels for, and those that they lack.
fn wide_levels(nodes: &Nodes, sample: &[(NodeId, &Node)], needs: &Needs, policy: &Policy) -> (Vec<Level>, Vec<Tier>) {
    let coverage = |key: &str| sample.iter().filter(|(_, node)| node.labels.get(key).is_some()).count();
    let zone_key = if coverage(LEGACY_ZONE) > coverage(ZONE) { LEGACY_ZONE } else { ZONE };
    let others = policy.levels.iter().map(|(key, mode)| {
        let key = sample.iter().find_map(|(_, node)| node.labels.spelling(key)).unwrap_or(key);
        (Tier::Other(key.clone()), key.clone(), *mode)
    });
    let (mut levels, mut unlabelled) = (Vec::new(), Vec::new());
    for (tier, key, mode) in [(Tier::Zone, zone_key.into(), policy.zone)].into_iter().chain(others) {
        if mode == Mode::Off {
            continue;
        }
        let mut level = Level::new(tier, key, mode, nodes);
        let values: BTreeSet<_> = sample.iter().filter_map(|(_, node)| node.labels.get(&level.key)).collect();
        level.counted = values.into_iter().filter(|value| needs.allows_value(&level.key, value)).cloned().collect();
        let is_declared = level.tier == Tier::Zone
            && !policy.zones.is_empty()
            && (nodes.sorted.is_empty() || !level.names.is_empty());
        if !level.counted.is_empty() || is_declared {
            levels.push(level);
        } else if level.tier != Tier::Zone || mode == Mode::Required || !policy.zones.is_empty() {
            // A cluster with no zones at all is ordinary, and worth no remark by default.
            unlabelled.push(level.tier);
        }
    }
    (levels, unlabelled)
}
