//! The part of the cluster that a member's volumes confine it to.
//!
//! An EBS volume in zone a allows every node of zone a, so it *pins* the member's zone. A local volume allows one
//! node, so it pins the member's zone, rack and node.

use std::sync::Arc;

use itertools::Itertools;

use super::level::Level;
use super::nodes::{NodeId, Nodes};
use crate::model::{LevelKind, Node, NodeFilter, Operator, Requirement, Text, is_zone_key};

#[derive(Debug, PartialEq)]
pub struct AllowedNodes {
    /// The nodes that can reach the volumes, whether or not the pod can use them. Sorted.
    pub(in crate::placement) nodes: Vec<NodeId>,
    /// By depth: the level's kind, and the domain that holds all of `nodes`, if a single domain does.
    pinned_domains: Vec<(LevelKind, Option<Text>)>,
    /// Whether the volumes name only zones and regions, so that any new node there can reach them.
    is_zonal: bool,
}

impl AllowedNodes {
    /// The nodes that all of these filters select.
    ///
    /// Storage drivers name zones and hosts under labels of their own, so the domains are read from the nodes that
    /// match. Returns None for a volume whose node is gone. That volume confines nothing: the pod may bind a new one.
    pub(super) fn new(all_nodes: &Nodes, levels: &[Level], filters: &[Arc<NodeFilter>]) -> Option<Self> {
        let requirements = || filters.iter().flat_map(|filter| filter.requirements());
        let is_zonal = requirements().all(|rule| is_zone_key(&rule.key) || rule.key.ends_with("region"));
        let named_zone = if is_zonal { only_zone_named(requirements()) } else { None };

        let candidates = candidates(all_nodes, filters).into_iter().filter_map(|id| Some((id, all_nodes.get(id)?)));
        let nodes: Vec<_> = candidates.filter(|(_, node)| filters.iter().all(|filter| filter.selects(node))).collect();
        let mut pinned_domains = Vec::with_capacity(levels.len());
        for level in levels {
            // A zone that has no node now may get one, so a zonal volume still pins the zone that it names.
            let is_empty_zone = nodes.is_empty() && level.kind == LevelKind::Zone;
            let domain = if is_empty_zone { named_zone } else { common_domain(level, &nodes) };
            pinned_domains.push((level.kind.clone(), domain.cloned()));
        }
        if nodes.is_empty() && pinned_domains.iter().all(|(_, domain)| domain.is_none()) {
            return None;
        }
        Some(Self { nodes: nodes.iter().map(|(id, _)| *id).collect(), pinned_domains, is_zonal })
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }

    pub fn only_node(&self) -> Option<NodeId> {
        if let [node] = self.nodes.as_slice() { Some(*node) } else { None }
    }

    /// Whether the volumes are on one node's own disks.
    pub fn is_local(&self) -> bool {
        !self.is_zonal && self.only_node().is_some()
    }

    /// The domains that hold all of the nodes, widest first.
    pub fn pinned_domains(&self) -> impl Iterator<Item = (&LevelKind, &Text)> {
        self.pinned_domains.iter().filter_map(|(kind, domain)| Some((kind, domain.as_ref()?)))
    }

    pub(in crate::placement) fn pinned_zone(&self) -> Option<&Text> {
        self.pinned_domains().find(|(kind, _)| **kind == LevelKind::Zone).map(|(_, zone)| zone)
    }

    /// The domain at this depth that holds all of the nodes, if a single domain does.
    pub(in crate::placement) fn pinned_domain(&self, depth: usize) -> Option<&Text> {
        let (_, domain) = self.pinned_domains.get(depth)?;
        domain.as_ref()
    }

    /// Whether the pinned domain at this depth stays the only choice when nodes are added. A zonal volume in a zone of
    /// one node pins that node, but only until the zone gets a second node.
    pub(in crate::placement) fn pins_permanently(&self, depth: usize) -> bool {
        let Some((kind, domain)) = self.pinned_domains.get(depth) else { return false };
        domain.is_some() && (!self.is_zonal || *kind == LevelKind::Zone)
    }
}

/// Sorted. Each local volume names its own node, so a pass over all nodes for each would cost nodes times members.
fn candidates(all_nodes: &Nodes, filters: &[Arc<NodeFilter>]) -> Vec<NodeId> {
    let only_terms = filters.iter().filter_map(|filter| filter.terms.iter().exactly_one().ok());
    let mut rules = only_terms.flat_map(|term| &term.match_expressions);
    let Some(rule) = rules.find(|rule| rule.operator == Operator::In) else {
        return all_nodes.iter().map(|(id, _)| id).collect();
    };
    let by_value = all_nodes.by_label(&rule.key);
    rule.values.iter().filter_map(|value| by_value.get(value)).flatten().copied().sorted().dedup().collect()
}

/// The zone that the `In` requirements name, if they name exactly one.
fn only_zone_named<'a>(requirements: impl Iterator<Item = &'a Requirement>) -> Option<&'a Text> {
    let zone_lists = requirements.filter(|rule| is_zone_key(&rule.key) && rule.operator == Operator::In);
    let mut zones = zone_lists.flat_map(|rule| &rule.values);
    let first = zones.next()?;
    if zones.all(|zone| zone == first) { Some(first) } else { None }
}

/// The domain that every one of the nodes is in.
fn common_domain<'a>(level: &Level, nodes: &[(NodeId, &'a Node)]) -> Option<&'a Text> {
    let ((_, first), rest) = nodes.split_first()?;
    let domain = level.domain_name(first)?;
    if rest.iter().all(|(_, node)| level.domain_name(node) == Some(domain)) { Some(domain) } else { None }
}
