//! Every node of the cluster, numbered.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::memo::Memo;
use crate::model::{Node, Text};

/// Spreads and volumes name only a few label keys between them.
const REMEMBERED_LABEL_KEYS: usize = 8;

/// For each value of one label, the nodes that have it, sorted.
pub type NodesByValue = HashMap<Text, Vec<NodeId>>;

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
    zones: BTreeMap<Text, ZoneState>,
    by_label: Memo<Text, Arc<NodesByValue>, REMEMBERED_LABEL_KEYS>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ZoneState {
    Up,
    /// The zone has nodes, and none of them is Ready.
    Down,
}

impl Nodes {
    pub(super) fn new(nodes: impl IntoIterator<Item = Arc<Node>>) -> Self {
        let mut sorted: Vec<_> = nodes.into_iter().collect();
        sorted.sort_by(|a, b| a.name.cmp(&b.name));
        mark_false_zones(&mut sorted);
        let by_name = sorted.iter().map(|node| node.name.clone()).zip((0..).map(NodeId)).collect();
        let mut zones = BTreeMap::new();
        for node in &sorted {
            let Some(zone) = node.zone() else { continue };
            let state = zones.entry(zone.clone()).or_insert(ZoneState::Down);
            if node.ready {
                *state = ZoneState::Up;
            }
        }
        Self { sorted, by_name, zones, by_label: Memo::default() }
    }

    /// Every zone that has a node.
    pub fn zones(&self) -> &BTreeMap<Text, ZoneState> {
        &self.zones
    }

    pub fn is_zone_down(&self, zone: &str) -> bool {
        self.zones.get(zone) == Some(&ZoneState::Down)
    }

    /// Lets a question about a few domains do without a pass over all nodes.
    pub fn by_label(&self, key: &Text) -> Arc<NodesByValue> {
        self.by_label.get_or_make(key.clone(), || {
            let mut by_value = NodesByValue::default();
            for (id, node) in self.iter() {
                if let Some(value) = node.labels.get(key) {
                    by_value.entry(value.clone()).or_default().push(id);
                }
            }
            Arc::new(by_value)
        })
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
