//! The nodes that one kind of slot can use, and the domains that count for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::hosts::Provisioner;
use super::level::{DomainId, Level};
use super::node_pool::Supply;
use super::nodes::Nodes;
use super::{NodeId, NodePool, Policy, Steer};
use crate::model::{Awaited, LevelKind, Node, NodeAvailability, PodNeeds, Text};

/// Nearly every cloud region has this many zones.
const USUAL_ZONES: usize = 3;

/// Why a domain counts.
#[derive(Clone, Debug, PartialEq)]
pub enum WhyDomainCounts {
    UsableNode,
    Declared,
    NodePool(Text),
    Guessed,
}

impl fmt::Display for WhyDomainCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UsableNode => f.write_str("has a usable node"),
            Self::Declared => f.write_str("declared"),
            Self::NodePool(name) => write!(f, "offered by NodePool {name}"),
            Self::Guessed => f.write_str("guessed, as more nodes must come"),
        }
    }
}

/// Whether guessed zones count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guesses {
    Included,
    Excluded,
}

/// Usable nodes that share a domain at every level above the node.
#[derive(Debug, PartialEq)]
pub struct NodeGroup {
    pub path: Vec<Option<DomainId>>,
    pub nodes: usize,
    /// Whether a NodePool can add nodes to the group's zone.
    pub can_grow: bool,
}

/// Where further nodes would come from.
#[derive(Clone, Copy, Debug, PartialEq)]
enum NodeSource {
    Unstated,
    /// Declared zones, or NodePools whose zones are known.
    KnownZones,
    NodePoolWithUnknownZones,
}

#[derive(Debug, PartialEq)]
pub struct UsableNodes {
    availability: Vec<NodeAvailability>,
    /// How much the pod itself likes each node. Empty if it likes all usable ones alike.
    scores: Vec<i32>,
    /// Sorted by path. Nodes in a domain that the workload has given up are left out.
    pub(super) groups: Vec<NodeGroup>,
    /// For each level above the node, the domains that count or may be guessed.
    domains: Vec<BTreeMap<Text, WhyDomainCounts>>,
    source: NodeSource,
    unnamed_zones: usize,
    /// Zones that have usable nodes and were not declared.
    pub(super) undeclared_zones: BTreeSet<Text>,
    pub(super) is_under_karpenter: bool,
    pub(super) may_name_hosts: bool,
}

impl UsableNodes {
    /// Takes the levels above the node.
    pub(super) fn new(nodes: &Nodes, pools: &[NodePool], levels: &[Level], needs: &PodNeeds, policy: &Policy) -> Self {
        let mut availability: Vec<_> = nodes.iter().map(|(_, node)| needs.availability(node)).collect();
        let supplies: Vec<_> = pools.iter().map(|pool| (&pool.name, pool.supply(needs))).collect();
        let mut offered = BTreeMap::new();
        for (pool, supply) in supplies.iter().rev() {
            if let Supply::Zones(zones) = supply {
                offered.extend(zones.iter().map(|zone| (zone.clone(), WhyDomainCounts::NodePool((*pool).clone()))));
            }
        }
        let source = match supplies.iter().any(|(_, supply)| *supply == Supply::UnknownZones) {
            true => NodeSource::NodePoolWithUnknownZones,
            false if offered.is_empty() => NodeSource::Unstated,
            false => NodeSource::KnownZones,
        };
        let (declared, undeclared_zones) = apply_declared(nodes, &mut availability, &mut offered, needs, policy);
        let source = if declared.is_empty() { source } else { NodeSource::KnownZones };

        let usable = nodes.iter().zip(&availability).filter(|(_, found)| **found != NodeAvailability::Unusable);
        let usable: Vec<_> = usable.map(|(node, _)| node).collect();
        let sample = || {
            nodes
                .iter()
                .zip(&availability)
                .filter(|(_, found)| usable.is_empty() || **found != NodeAvailability::Unusable)
                .map(|((_, node), _)| node)
        };
        let is_under_karpenter = supplies.iter().any(|(_, supply)| *supply != Supply::Nothing)
            || Provisioner::Karpenter.serves(needs, sample());
        let may_name_hosts =
            policy.steer != Steer::Zone && !is_under_karpenter && !Provisioner::Gke.serves(needs, sample());

        let mut groups = BTreeMap::<_, usize>::new();
        for (id, node) in &usable {
            let is_given_up =
                |level: &Level| level.name(node).is_some_and(|name| policy.has_given_up(&level.kind, name));
            if !levels.iter().any(is_given_up) && !policy.has_given_up(&LevelKind::Node, &node.name) {
                let path: Vec<_> = levels.iter().map(|level| level.domain(*id)).collect();
                *groups.entry((path, node.zone().is_some_and(|zone| offered.contains_key(zone)))).or_default() += 1;
            }
        }

        let mut unnamed_zones = 0;
        let mut domains_of = |level: &Level| {
            let is_zone = level.kind == LevelKind::Zone;
            let allows =
                |name: &&Text| if is_zone { needs.allows_zone(name) } else { needs.allows_value(&level.key, name) };
            let mut domains = BTreeMap::new();
            if (is_zone && source != NodeSource::KnownZones) || (!is_zone && usable.is_empty()) {
                domains.extend(level.names.iter().filter(allows).map(|name| (name.clone(), WhyDomainCounts::Guessed)));
            }
            if is_zone {
                domains.extend(declared.iter().map(|zone| (zone.clone(), WhyDomainCounts::Declared)));
            }
            let with_nodes: BTreeSet<_> = usable.iter().filter_map(|(_, node)| level.name(node)).collect();
            domains.extend(with_nodes.into_iter().map(|name| (name.clone(), WhyDomainCounts::UsableNode)));
            if is_zone {
                domains.extend(offered.clone());
                let may_guess = source == NodeSource::NodePoolWithUnknownZones
                    && needs.allows_zone("any-other-zone")
                    && !policy.ended_waits.contains(&Awaited::UnnamedZones);
                unnamed_zones = if may_guess { USUAL_ZONES.saturating_sub(domains.len()) } else { 0 };
            }
            domains.retain(|name, _| !policy.has_given_up(&level.kind, name));
            domains
        };
        let domains = levels.iter().map(&mut domains_of).collect();

        let score = |(_, node): (NodeId, &Node)| needs.filter.score(node);
        let has_preference = usable.iter().copied().map(score).collect::<BTreeSet<_>>().len() > 1;
        Self {
            scores: if has_preference { nodes.iter().map(score).collect() } else { Vec::new() },
            groups: groups.into_iter().map(|((path, can_grow), nodes)| NodeGroup { path, nodes, can_grow }).collect(),
            is_under_karpenter,
            may_name_hosts,
            availability,
            domains,
            source,
            unnamed_zones,
            undeclared_zones,
        }
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.availability.get(node.index()).is_some_and(|found| *found != NodeAvailability::Unusable)
    }

    /// Whether the node is usable, and neither cordoned nor down.
    pub fn is_open(&self, node: NodeId) -> bool {
        self.availability.get(node.index()) == Some(&NodeAvailability::Open)
    }

    pub(super) fn paused(&self) -> usize {
        self.availability.iter().filter(|found| **found == NodeAvailability::Paused).count()
    }

    pub fn count(&self) -> usize {
        self.groups.iter().map(|group| group.nodes).sum()
    }

    pub fn has_preferences(&self) -> bool {
        !self.scores.is_empty()
    }

    pub fn score(&self, node: NodeId) -> i32 {
        self.scores.get(node.index()).copied().unwrap_or(0)
    }

    /// Whether there is a usable node, and `other` can use each one.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        let is_usable = |found: &NodeAvailability| *found != NodeAvailability::Unusable;
        self.availability.iter().any(is_usable)
            && self.availability.iter().zip(&other.availability).all(|(own, other)| !is_usable(own) || is_usable(other))
    }

    /// Whether some NodePool can launch a node for the slot.
    pub fn has_node_pool(&self) -> bool {
        self.source == NodeSource::NodePoolWithUnknownZones || self.groups.iter().any(|group| group.can_grow)
    }

    /// Zones are guessed where more nodes must come, or where a NodePool may add any.
    pub(super) fn guesses(&self, nodes_needed: usize) -> Guesses {
        match self.source == NodeSource::NodePoolWithUnknownZones || self.count() < nodes_needed {
            true => Guesses::Included,
            false => Guesses::Excluded,
        }
    }

    /// The named domains that count at a level above the node.
    pub(super) fn domains(&self, depth: usize, guesses: Guesses) -> impl Iterator<Item = (&Text, &WhyDomainCounts)> {
        let all = self.domains.get(depth).into_iter().flatten();
        all.filter(move |(_, basis)| guesses == Guesses::Included || **basis != WhyDomainCounts::Guessed)
    }

    pub(super) fn basis(&self, depth: usize, domain: &Text, guesses: Guesses) -> Option<&WhyDomainCounts> {
        let basis = self.domains.get(depth)?.get(domain)?;
        (guesses == Guesses::Included || *basis != WhyDomainCounts::Guessed).then_some(basis)
    }

    pub(super) fn unnamed_domains(&self, level: &Level, guesses: Guesses) -> usize {
        if level.kind == LevelKind::Zone && guesses == Guesses::Included { self.unnamed_zones } else { 0 }
    }

    /// The number of domains that count at a level.
    pub(super) fn width(&self, depth: usize, level: &Level, guesses: Guesses) -> usize {
        match level.kind {
            LevelKind::Node => self.count(),
            _ => self.domains(depth, guesses).count() + self.unnamed_domains(level, guesses),
        }
    }
}

/// Takes nodes and offers outside the declared zones out of use. Returns the declared zones that the
/// pod's own rules allow, and the undeclared zones that it could have used.
///
/// If the pod can use some zone and none of them is declared, the names are likely wrong, and are ignored.
fn apply_declared(
    nodes: &Nodes,
    availability: &mut [NodeAvailability],
    offered: &mut BTreeMap<Text, WhyDomainCounts>,
    needs: &PodNeeds,
    policy: &Policy,
) -> (BTreeSet<Text>, BTreeSet<Text>) {
    if policy.zones.is_empty() {
        return Default::default();
    }
    let is_declared = |zone: &Text| policy.zones.iter().any(|name| name.eq_ignore_ascii_case(zone));
    let usable = nodes.iter().zip(availability.iter()).filter(|(_, found)| **found != NodeAvailability::Unusable);
    let within_reach: BTreeSet<_> =
        usable.filter_map(|((_, node), _)| node.zone()).chain(offered.keys()).cloned().collect();
    if !within_reach.is_empty() && !within_reach.iter().any(is_declared) {
        return Default::default();
    }
    for ((_, node), found) in nodes.iter().zip(availability) {
        if node.zone().is_some_and(|zone| !is_declared(zone)) {
            *found = NodeAvailability::Unusable;
        }
    }
    offered.retain(|zone, _| is_declared(zone));
    let spelt = |zone: &Text| {
        let mut known = within_reach.iter().chain(nodes.iter().filter_map(|(_, node)| node.zone()));
        known.find(|known| known.eq_ignore_ascii_case(zone)).unwrap_or(zone).clone()
    };
    let declared = policy.zones.iter().map(spelt).filter(|zone| needs.allows_zone(zone)).collect();
    (declared, within_reach.into_iter().filter(|zone| !is_declared(zone)).collect())
}
