//! The part of the cluster that a member's volumes confine it to.

use std::sync::Arc;

use super::NodeId;
use super::level::Level;
use super::nodes::Nodes;
use crate::model::{LevelKind, NodeFilter, Operator, Text, is_zone_key};

#[derive(Debug, PartialEq)]
pub struct AllowedNodes {
    /// Sorted, and usable or not.
    pub(super) nodes: Vec<NodeId>,
    /// For each level, the one domain that holds all of those nodes.
    pins: Vec<(LevelKind, Option<Text>)>,
    /// Whether the volumes name only zones and regions, so that any new node there can reach them.
    is_zonal: bool,
}

impl AllowedNodes {
    /// The nodes that all of these filters select.
    ///
    /// Drivers name zones and hosts under labels of their own, so the domains are read from the
    /// nodes that match. A volume whose node is gone confines nothing: the pod may bind a new one.
    pub(super) fn new(all: &Nodes, levels: &[Level], filters: &[Arc<NodeFilter>]) -> Option<Self> {
        let rules = || filters.iter().flat_map(|filter| filter.requirements());
        let is_zonal = rules().all(|rule| is_zone_key(&rule.key) || rule.key.ends_with("region"));
        let mut zones = rules()
            .filter(|rule| is_zone_key(&rule.key) && rule.operator == Operator::In)
            .flat_map(|rule| &rule.values);
        let named_zone = zones.next().filter(|first| is_zonal && zones.all(|zone| zone == *first));

        let nodes: Vec<_> = all.iter().filter(|(_, node)| filters.iter().all(|filter| filter.selects(node))).collect();
        let pin = |level: &Level| match nodes.split_first() {
            Some(((_, first), rest)) => {
                level.name(first).filter(|name| rest.iter().all(|(_, node)| level.name(node) == Some(name)))
            }
            None if level.kind == LevelKind::Zone => named_zone,
            None => None,
        };
        let pins: Vec<_> = levels.iter().map(|level| (level.kind.clone(), pin(level).cloned())).collect();
        let confines = !nodes.is_empty() || pins.iter().any(|(_, pin)| pin.is_some());
        confines.then(|| Self { nodes: nodes.iter().map(|(id, _)| *id).collect(), pins, is_zonal })
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }

    pub fn only_node(&self) -> Option<NodeId> {
        if let [node] = self.nodes.as_slice() { Some(*node) } else { None }
    }

    /// The domains that hold all of the nodes, widest first.
    pub fn places(&self) -> impl Iterator<Item = (&LevelKind, &Text)> {
        self.pins.iter().filter_map(|(kind, pin)| Some((kind, pin.as_ref()?)))
    }

    pub(super) fn zone(&self) -> Option<&Text> {
        self.places().find(|(kind, _)| **kind == LevelKind::Zone).map(|(_, zone)| zone)
    }

    pub(super) fn pin(&self, depth: usize) -> Option<&Text> {
        self.pins.get(depth)?.1.as_ref()
    }

    /// Whether the domain at this depth stays the only one when nodes are added. A zonal volume in
    /// a zone of one node pins that node, and does not fix it.
    pub(super) fn fixes(&self, depth: usize) -> bool {
        self.pins.get(depth).is_some_and(|(kind, pin)| pin.is_some() && (!self.is_zonal || *kind == LevelKind::Zone))
    }
}
