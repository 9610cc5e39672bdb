//! The nodes that one kind of pod can use, and the domains that count for that kind of pod.
//!
//! A cordoned or unready node is still usable. A member should wait for such a node, and not move in with a sibling.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::domains::{CountedDomains, Guesses, NewNodeZones, StatedZones, WhyDomainCounts, usable_nodes};
use super::level::{DomainId, Level};
use super::node_pool::NodePool;
use super::nodes::{NodeId, Nodes};
use super::policy::{Policy, Steer};
use super::provisioner::{HostNaming, Provisioner};
use crate::model::{LevelKind, Node, NodeAvailability, PodNeeds, Text};

/// The usable nodes that share a domain at every level above the node, such as those of one rack in one zone.
#[derive(Debug, PartialEq)]
pub struct NodeGroup {
    /// The group's domain at each depth. None where its nodes lack the level's label.
    pub path: Vec<Option<DomainId>>,
    pub node_count: usize,
    /// Whether a NodePool can add nodes to the group's zone.
    pub can_grow: bool,
}

#[derive(Debug, PartialEq)]
pub struct UsableNodes {
    availability_by_node: Vec<NodeAvailability>,
    /// How much the pod's own preferences favour each node. Empty if they favour all usable nodes alike.
    score_by_node: Vec<i32>,
    /// Sorted by path. Nodes in a domain that the workload has stopped waiting for are left out.
    pub(in crate::placement) groups: Vec<NodeGroup>,
    counted_domains: CountedDomains,
    new_node_zones: NewNodeZones,
    /// The zones that the pod could have used, had they been declared.
    pub(in crate::placement) undeclared_zones: BTreeSet<Text>,
    pub is_under_karpenter: bool,
    pub(in crate::placement) host_naming: HostNaming,
}

impl UsableNodes {
    /// `levels` are those above the node.
    pub(super) fn new(nodes: &Nodes, pools: &[NodePool], levels: &[Level], needs: &PodNeeds, policy: &Policy) -> Self {
        let mut availability_by_node: Vec<_> = nodes.iter().map(|(_, node)| needs.availability(node)).collect();
        let mut zones = StatedZones::from_node_pools(pools, needs);
        zones.limit_to_declared(nodes, &mut availability_by_node, needs, policy);
        let usable: Vec<_> = usable_nodes(nodes, &availability_by_node).collect();

        let is_served_by = |provisioner: Provisioner| {
            if usable.is_empty() {
                provisioner.serves(needs, nodes.iter().map(|(_, node)| node))
            } else {
                provisioner.serves(needs, usable.iter().map(|(_, node)| *node))
            }
        };
        let is_under_karpenter = zones.has_node_pool || is_served_by(Provisioner::Karpenter);
        let host_naming = if policy.steer == Steer::Zone || is_served_by(Provisioner::Gke) {
            HostNaming::Never
        } else if is_under_karpenter {
            HostNaming::OnlyForAbsentSibling
        } else {
            HostNaming::Always
        };

        let score = |(_, node): (NodeId, &Node)| needs.filter.score(node);
        let favours_all_alike = usable.iter().copied().map(score).all_equal();
        Self {
            score_by_node: if favours_all_alike { Vec::new() } else { nodes.iter().map(score).collect() },
            groups: group_nodes(&usable, levels, &zones, policy),
            counted_domains: CountedDomains::new(levels, &usable, &zones, needs, policy),
            availability_by_node,
            new_node_zones: zones.new_node_zones,
            undeclared_zones: zones.undeclared,
            is_under_karpenter,
            host_naming,
        }
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.availability_by_node.get(node.index()).is_some_and(|availability| availability.is_usable())
    }

    /// Whether the node is usable, and neither cordoned nor down.
    pub fn is_open(&self, node: NodeId) -> bool {
        self.availability_by_node.get(node.index()) == Some(&NodeAvailability::Open)
    }

    /// The number of usable nodes that are cordoned or down.
    pub(in crate::placement) fn paused_count(&self) -> usize {
        self.availability_by_node.iter().filter(|availability| **availability == NodeAvailability::Paused).count()
    }

    /// The number of usable nodes, less those that the workload has stopped waiting for.
    pub fn count(&self) -> usize {
        self.groups.iter().map(|group| group.node_count).sum()
    }

    /// Whether the pod's own preferences favour some usable nodes over others.
    pub fn has_preferences(&self) -> bool {
        !self.score_by_node.is_empty()
    }

    pub fn score(&self, node: NodeId) -> i32 {
        self.score_by_node.get(node.index()).copied().unwrap_or(0)
    }

    /// Whether there is at least one usable node here, and `other` has every one of these nodes too.
    pub(in crate::placement) fn is_subset_of(&self, other: &Self) -> bool {
        let mut pairs = self.availability_by_node.iter().zip(&other.availability_by_node);
        self.availability_by_node.iter().any(|availability| availability.is_usable())
            && pairs.all(|(here, there)| !here.is_usable() || there.is_usable())
    }

    /// Whether some NodePool can launch a node for the pod.
    pub fn has_node_pool(&self) -> bool {
        self.new_node_zones == NewNodeZones::UnknownUnderNodePool || self.groups.iter().any(|group| group.can_grow)
    }

    /// Guessed zones count where more nodes must come anyway, or where a NodePool may add a node in any zone.
    pub(in crate::placement) fn guesses(&self, nodes_needed: usize) -> Guesses {
        if self.new_node_zones == NewNodeZones::UnknownUnderNodePool || self.count() < nodes_needed {
            Guesses::Included
        } else {
            Guesses::Excluded
        }
    }

    /// The groups of nodes in one domain of the level at this depth.
    pub(in crate::placement) fn groups_in(
        &self,
        depth: usize,
        domain: Option<DomainId>,
    ) -> impl Iterator<Item = &NodeGroup> {
        self.groups.iter().filter(move |group| group.path.get(depth) == Some(&domain))
    }

    /// The domains that count at a level above the node and that have a name, in order of name.
    pub(in crate::placement) fn domains(
        &self,
        depth: usize,
        guesses: Guesses,
    ) -> impl Iterator<Item = (&Text, &WhyDomainCounts)> {
        let domains = self.counted_domains.by_depth.get(depth).into_iter().flatten();
        domains.filter(move |(_, why)| guesses.let_count(why))
    }

    /// None if the domain does not count.
    pub(in crate::placement) fn why_counts(
        &self,
        depth: usize,
        domain: &Text,
        guesses: Guesses,
    ) -> Option<&WhyDomainCounts> {
        self.counted_domains.by_depth.get(depth)?.get(domain).filter(|why| guesses.let_count(why))
    }

    pub(in crate::placement) fn unnamed_domain_count(&self, level: &Level, guesses: Guesses) -> usize {
        if level.kind == LevelKind::Zone && guesses == Guesses::Included {
            self.counted_domains.unnamed_zones
        } else {
            0
        }
    }

    /// The number of domains that count at a level, whether or not they have a name.
    pub(in crate::placement) fn domain_count(&self, depth: usize, level: &Level, guesses: Guesses) -> usize {
        match level.kind {
            LevelKind::Node => self.count(),
            _ => self.domains(depth, guesses).count() + self.unnamed_domain_count(level, guesses),
        }
    }
}

fn group_nodes(usable: &[(NodeId, &Node)], levels: &[Level], zones: &StatedZones, policy: &Policy) -> Vec<NodeGroup> {
    let mut node_counts = BTreeMap::<_, usize>::new();
    for (id, node) in usable {
        let has_ended_wait = |level: &Level| {
            level.domain_name(node).is_some_and(|name| policy.has_stopped_waiting_for(&level.kind, name))
        };
        if levels.iter().any(has_ended_wait) || policy.has_stopped_waiting_for(&LevelKind::Node, &node.name) {
            continue;
        }
        let path: Vec<_> = levels.iter().map(|level| level.domain(*id)).collect();
        let can_grow = node.zone().is_some_and(|zone| zones.offered.contains_key(zone));
        *node_counts.entry((path, can_grow)).or_default() += 1;
    }
    node_counts.into_iter().map(|((path, can_grow), node_count)| NodeGroup { path, node_count, can_grow }).collect()
}
