//! One kind of failure domain, and the domain of that kind that each node is in.

use std::collections::BTreeSet;

use super::nodes::{NodeId, Nodes};
use super::policy::Mode;
use crate::model::{HOSTNAME, LevelKind, Node, Text};

/// Where a topology has a zone level, that level is the first.
pub const ZONE_DEPTH: usize = 0;

/// A domain's number within its level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DomainId(u32);

/// At the node level each node is its own domain, so `domain_names` and `domain_by_node` stay empty.
#[derive(Debug)]
pub struct Level {
    pub kind: LevelKind,
    /// The node label that a scheduling rule at this level has as its `topologyKey`.
    pub key: Text,
    pub mode: Mode,
    /// Sorted. A domain's id is its index here.
    pub domain_names: Vec<Text>,
    domain_by_node: Vec<Option<DomainId>>,
}

impl Level {
    /// A level that groups nodes by a label, such as the zone or the rack.
    pub fn above_nodes(kind: LevelKind, key: Text, mode: Mode, nodes: &Nodes) -> Self {
        let mut level = Self { kind, key, mode, domain_names: Vec::new(), domain_by_node: Vec::new() };
        let names: BTreeSet<_> = nodes.iter().filter_map(|(_, node)| level.domain_name(node)).collect();
        level.domain_names = names.into_iter().cloned().collect();
        level.domain_by_node =
            nodes.iter().map(|(_, node)| level.find_domain(nodes, level.domain_name(node)?)).collect();
        level
    }

    pub fn of_nodes(mode: Mode) -> Self {
        Self { kind: LevelKind::Node, key: HOSTNAME.into(), mode, domain_names: Vec::new(), domain_by_node: Vec::new() }
    }

    /// The id of the domain with this name. None if no node is in that domain.
    pub fn find_domain(&self, nodes: &Nodes, name: &Text) -> Option<DomainId> {
        if self.kind == LevelKind::Node {
            return self.domain(nodes.find(name)?);
        }
        let index = self.domain_names.binary_search(name).ok()?;
        u32::try_from(index).ok().map(DomainId)
    }

    /// The domain that the node is in. None if the node lacks the level's label.
    pub fn domain(&self, node: NodeId) -> Option<DomainId> {
        match self.kind {
            LevelKind::Node => Some(DomainId(node.0)),
            _ => self.domain_by_node.get(node.index()).copied().flatten(),
        }
    }

    /// The name of the domain that the node is in. None if the node lacks the label, or its zone label is no real zone.
    pub fn domain_name<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        match self.kind {
            LevelKind::Node => Some(&node.name),
            LevelKind::Zone if node.zone().is_none() => None,
            _ => node.labels.get(&self.key),
        }
    }
}
