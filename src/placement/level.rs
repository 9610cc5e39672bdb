//! Kinds of failure domain.

use std::collections::BTreeSet;

use super::nodes::{NodeId, Nodes};
use crate::model::{HOSTNAME, LevelKind, Node, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DomainId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Never shares, even if a pod must wait.
    Required,
    /// Shares only as much as the number of domains forces.
    Balanced,
    /// Never blocks.
    Preferred,
    Off,
}

impl Mode {
    pub fn is_hard(self) -> bool {
        matches!(self, Self::Required | Self::Balanced)
    }
}

/// One kind of failure domain. The node level needs no tables: each node is its own domain.
#[derive(Debug)]
pub struct Level {
    pub kind: LevelKind,
    pub key: Text,
    pub mode: Mode,
    /// Sorted. A domain's id is its place here.
    pub names: Vec<Text>,
    by_node: Vec<Option<DomainId>>,
}

impl Level {
    pub fn wide(kind: LevelKind, key: Text, mode: Mode, nodes: &Nodes) -> Self {
        let mut level = Self { kind, key, mode, names: Vec::new(), by_node: Vec::new() };
        let names: BTreeSet<_> = nodes.iter().filter_map(|(_, node)| level.name(node)).collect();
        level.names = names.into_iter().cloned().collect();
        level.by_node = nodes.iter().map(|(_, node)| level.find(nodes, level.name(node)?)).collect();
        level
    }

    pub fn of_nodes(mode: Mode) -> Self {
        Self { kind: LevelKind::Node, key: HOSTNAME.into(), mode, names: Vec::new(), by_node: Vec::new() }
    }

    pub fn find(&self, nodes: &Nodes, name: &Text) -> Option<DomainId> {
        match self.kind {
            LevelKind::Node => self.domain(nodes.find(name)?),
            _ => u32::try_from(self.names.binary_search(name).ok()?).ok().map(DomainId),
        }
    }

    pub fn domain(&self, node: NodeId) -> Option<DomainId> {
        match self.kind {
            LevelKind::Node => Some(DomainId(node.0)),
            _ => self.by_node.get(node.index()).copied().flatten(),
        }
    }

    pub fn name<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        match self.kind {
            LevelKind::Node => Some(&node.name),
            LevelKind::Zone if node.zone().is_none() => None,
            _ => node.labels.get(&self.key),
        }
    }
}
