//! Every node of the cluster, numbered.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Node, Text};

/// A node's index in [`Nodes`]. It means nothing in a list that was made at another moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(super) u32);

impl NodeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The nodes are sorted by name, so that every shardspread pod gives a node the same number.
#[derive(Debug, Default)]
pub struct Nodes {
    sorted: Vec<Arc<Node>>,
    by_name: HashMap<Text, NodeId>,
}

impl Nodes {
    pub(super) fn new(nodes: impl IntoIterator<Item = Arc<Node>>) -> Self {
        let mut sorted: Vec<_> = nodes.into_iter().collect();
        sorted.sort_by(|a, b| a.name.cmp(&b.name));
        mark_false_zones(&mut sorted);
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

/// On a node that is in no zone, Azure puts the fault domain in the zone label, such as `0`. So where other nodes have
/// zones with names, a bare number is not a zone.
fn mark_false_zones(nodes: &mut [Arc<Node>]) {
    let is_number = |zone: &Text| zone.chars().all(|c| c.is_ascii_digit());
    let has_named_zones = nodes.iter().any(|node| node.zone().is_some_and(|zone| !is_number(zone)));
    if !has_named_zones {
        return;
    }
    for node in nodes {
        if node.zone().is_some_and(is_number) {
            Arc::make_mut(node).has_false_zone = true;
        }
    }
}
