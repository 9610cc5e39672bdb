//! The order in which the planner tries nodes for a slot.
//!
//! With nodes a1 and a2 in zone a, and b1 and b2 in zone b, a walk from start 0 is a1, b1, a2, b2, and a walk from
//! start 1 is b1, a2, b2, a1. Consecutive starts fall in consecutive zones and, inside a zone, on consecutive nodes. So
//! slots with consecutive starts are already spread evenly before any cap is consulted.

use std::collections::BTreeMap;

use super::level::DomainId;
use super::nodes::NodeId;

/// Open nodes, in an order that has no first node: a walk may start anywhere, and wraps around.
///
/// A node is open if it is Ready, is not cordoned, and suits at least one of the workload's slots.
#[derive(Debug, Default)]
pub struct Ring {
    /// Each zone's nodes, sorted. The nodes that have no zone are under None.
    nodes_by_zone: Vec<(Option<DomainId>, Vec<NodeId>)>,
    largest_zone_size: usize,
    len: usize,
}

impl Ring {
    /// Takes the nodes in ascending order, each with its zone. `contains` needs that order for its binary search.
    pub fn new(nodes: impl Iterator<Item = (NodeId, Option<DomainId>)>) -> Self {
        let mut nodes_by_zone = BTreeMap::<_, Vec<_>>::new();
        for (node, zone) in nodes {
            nodes_by_zone.entry(zone).or_default().push(node);
        }
        let largest_zone_size = nodes_by_zone.values().map(Vec::len).max().unwrap_or(0);
        let len = nodes_by_zone.values().map(Vec::len).sum();
        Self { nodes_by_zone: nodes_by_zone.into_iter().collect(), largest_zone_size, len }
    }

    /// The number of nodes.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn zone_count(&self) -> usize {
        self.nodes_by_zone.len()
    }

    /// Each zone, with its number of nodes.
    pub fn zone_sizes(&self) -> impl Iterator<Item = (Option<DomainId>, usize)> {
        self.nodes_by_zone.iter().map(|(zone, nodes)| (*zone, nodes.len()))
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.nodes_by_zone.iter().any(|(_, nodes)| nodes.binary_search(&node).is_ok())
    }

    /// Gives every node once. Each round takes one node from each zone that still has a node to give.
    pub fn walk(&self, start: usize) -> impl Iterator<Item = NodeId> {
        let zone_count = self.zone_count();
        (0..zone_count * self.largest_zone_size).filter_map(move |step| {
            let (_, nodes) = self.nodes_by_zone.get((start + step) % zone_count)?;
            let round = step / zone_count;
            if round >= nodes.len() {
                return None;
            }
            // The quotient grows by one in each round, so the zone gives its nodes in turn. The quotient is used
            // instead of `round` so that `start` also chooses the zone's first node.
            nodes.get((start + step) / zone_count % nodes.len()).copied()
        })
    }
}
