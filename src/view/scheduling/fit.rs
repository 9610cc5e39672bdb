//! Whether a pod can run on a node, and if not, what stands in the way.

use std::fmt;
use std::sync::Arc;

use crate::model::{Node, NodeFilter, Resources, Text};
use crate::placement::ClosedDomains;

/// Whose rule keeps a pod off a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleOwner {
    Cluster,
    Pod,
    Ours,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NotSelected,
    Taint {
        key: Text,
        is_temporary: bool,
    },
    NotReady,
    Volume,
    StorageClass,
    Room,
    Excluded(String),
    AntiAffinity(RuleOwner, Text),
    Spread(RuleOwner, Text, usize),
    /// The anti-affinity of the named pod, which binds this one too.
    Repelled(RuleOwner, Text),
}

impl Obstacle {
    pub fn whose(&self) -> RuleOwner {
        match self {
            Self::Taint { .. } | Self::NotReady | Self::Room => RuleOwner::Cluster,
            Self::NotSelected | Self::Volume | Self::StorageClass => RuleOwner::Pod,
            Self::Excluded(_) => RuleOwner::Ours,
            Self::AntiAffinity(whose, _) | Self::Spread(whose, ..) | Self::Repelled(whose, _) => *whose,
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSelected => f.write_str("node selector or node affinity"),
            Self::Taint { key, .. } => write!(f, "taint {key}"),
            Self::NotReady => f.write_str("node is not ready"),
            Self::Volume => f.write_str("volume is elsewhere"),
            Self::StorageClass => f.write_str("storage class cannot make a volume there"),
            Self::Room => f.write_str("not enough CPU, memory, disk or pod slots"),
            Self::Excluded(requirement) => write!(f, "node affinity {requirement}"),
            Self::AntiAffinity(_, key) => write!(f, "anti-affinity on {key}"),
            Self::Spread(_, key, skew) => write!(f, "spread on {key} with maxSkew {skew}"),
            Self::Repelled(_, pod) => write!(f, "anti-affinity of pod {pod}"),
        }
    }
}

/// What a pod asks of a node.
#[derive(Clone, Copy)]
pub(super) struct NodeFit<'a> {
    /// Its node selector, node affinity and tolerations.
    pub filter: &'a NodeFilter,
    /// For each volume that it has, the nodes that can reach the volume.
    pub volumes: &'a [Arc<NodeFilter>],
    /// For each volume that is still to be made, the nodes for which the storage class can make it.
    pub new_volumes: &'a [Arc<NodeFilter>],
    pub requests: Resources,
}

impl NodeFit<'_> {
    /// What keeps the pod off the node, apart from rules about other pods. `free` is the room that the node has left.
    pub fn obstacles(&self, node: &Node, free: Resources) -> Vec<Obstacle> {
        let mut found = Vec::new();
        if !self.filter.selects(node) {
            found.push(Obstacle::NotSelected);
        }
        for taint in self.filter.repelled_by(node) {
            found.push(Obstacle::Taint { key: taint.key.clone(), is_temporary: taint.is_temporary() });
        }
        // A node that is not ready usually has a taint that says so.
        if !node.ready && self.filter.repelled_by(node).next().is_none() {
            found.push(Obstacle::NotReady);
        }
        if !self.volumes.iter().all(|volume| volume.selects(node)) {
            found.push(Obstacle::Volume);
        }
        if !self.new_volumes.iter().all(|class| class.selects(node)) {
            found.push(Obstacle::StorageClass);
        }
        if !self.requests.fits_in(free) {
            found.push(Obstacle::Room);
        }
        found
    }

    /// `closed` has the domains that rules about other pods close to this one.
    pub fn can_run(&self, node: &Node, free: Resources, closed: Option<&ClosedDomains>) -> bool {
        closed.is_none_or(|closed| !closed.contains(node)) && self.obstacles(node, free).is_empty()
    }
}
