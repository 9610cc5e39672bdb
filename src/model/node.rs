//! What is kept of a node.

use super::{HOSTNAME, LEGACY_ZONE, Labels, Resources, Taint, Text, ZONE};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub ready: bool,
    pub allocatable: Resources,
    /// Whether the node's zone label is a bare number, while other nodes have zones with names. Azure labels a node
    /// that is in no zone that way. Only the whole list of nodes can tell, so this is set when that list is made.
    pub has_false_zone: bool,
}

impl Node {
    pub fn hostname(&self) -> Option<&Text> {
        self.labels.get(HOSTNAME)
    }

    /// Whether the node is a spot machine that the cloud is about to take back.
    pub fn has_termination_notice(&self) -> bool {
        self.taints.iter().any(Taint::is_termination_notice)
    }

    /// Whether the node is cordoned, or tainted for removal.
    pub fn is_leaving(&self) -> bool {
        self.taints.iter().any(Taint::announces_removal)
    }

    /// None if the node has no zone label, or the label names no real zone.
    pub fn zone(&self) -> Option<&Text> {
        let label = self.labels.get(ZONE).or_else(|| self.labels.get(LEGACY_ZONE))?;
        if label.is_empty() || self.has_false_zone { None } else { Some(label) }
    }
}
