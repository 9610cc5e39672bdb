//! Every node of the cluster, numbered.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Node, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// In name order, so that replicas number the nodes alike.
#[derive(Debug, Default)]
pub struct Nodes {
    sorted: Vec<Arc<Node>>,
    by_name: HashMap<Text, NodeId>,
}

impl Nodes {
    pub(super) fn new(nodes: impl IntoIterator<Item = Arc<Node>>) -> Self {
        let mut sorted: Vec<_> = nodes.into_iter().collect();
        sorted.sort_by(|a, b| a.name.cmp(&b.name));
        // Azure labels a node that has no zone with its fault domain, such as `0`.
        let is_number = |zone: &Text| zone.chars().all(|c| c.is_ascii_digit());
        if sorted.iter().any(|node| node.zone().is_some_and(|zone| !is_number(zone))) {
            for node in sorted.iter_mut().filter(|node| node.zone().is_some_and(is_number)) {
                Arc::make_mut(node).has_false_zone = true;
            }
        }
        let by_name = sorted.iter().map(|node| node.name.clone()).zip((0..).map(NodeId)).collect();
        Self { sorted, by_name }
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.sorted.get(id.index()).map(AsRef::as_ref)
    }

    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> + Clone {
        (0..).map(NodeId).zip(self.sorted.iter().map(AsRef::as_ref))
    }
}
