//! The order in which a slot tries nodes.

use std::collections::BTreeMap;

use super::level::DomainId;
use super::nodes::NodeId;

/// Open nodes in one lane for each zone. Consecutive starts fall in consecutive zones and, inside a
/// zone, on consecutive nodes, so numbered slots spread evenly before any cap is consulted.
#[derive(Debug, Default)]
pub struct Ring {
    lanes: Vec<(Option<DomainId>, Vec<NodeId>)>,
    longest: usize,
    len: usize,
}

impl Ring {
    /// Takes nodes in ascending order, each with its zone.
    pub fn new(nodes: impl Iterator<Item = (NodeId, Option<DomainId>)>) -> Self {
        let mut lanes = BTreeMap::<_, Vec<_>>::new();
        for (node, zone) in nodes {
            lanes.entry(zone).or_default().push(node);
        }
        let longest = lanes.values().map(Vec::len).max().unwrap_or(0);
        let len = lanes.values().map(Vec::len).sum();
        Self { lanes: lanes.into_iter().collect(), longest, len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Each zone, with its number of nodes.
    pub fn lanes(&self) -> impl ExactSizeIterator<Item = (Option<DomainId>, usize)> {
        self.lanes.iter().map(|(zone, nodes)| (*zone, nodes.len()))
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.lanes.iter().any(|(_, lane)| lane.binary_search(&node).is_ok())
    }

    /// Every node once.
    pub fn walk(&self, start: usize) -> impl Iterator<Item = NodeId> {
        let width = self.lanes.len();
        (0..width * self.longest).filter_map(move |step| {
            let (_, lane) = self.lanes.get((start + step) % width)?;
            lane.get((start + step) / width % lane.len()).copied().filter(|_| step / width < lane.len())
        })
    }
}
