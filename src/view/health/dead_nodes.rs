//! The pods on nodes that have stopped answering, which is how a zone outage begins.
//!
//! About five minutes after a node falls silent, Kubernetes deletes its pods. Only the kubelet can confirm that, so they
//! stay Terminating, and a StatefulSet makes no replacement. We never force a delete: the old server may still run.

use std::fmt;

use crate::model::{Pod, PodState, Text};
use crate::placement::Nodes;
use crate::view::WorkloadView;

/// Displays as a sentence about the pod.
#[derive(Clone, Debug, PartialEq)]
pub struct OnDeadNode {
    pub pod: Text,
    pub node: Text,
    /// The node's zone, if none of that zone's nodes is Ready.
    pub down_zone: Option<Text>,
    pub is_terminating: bool,
}

impl OnDeadNode {
    /// None for a pod that has no node, or whose node is Ready or has been deleted.
    pub fn of(pod: &Pod, nodes: &Nodes) -> Option<Self> {
        let node = nodes.get(nodes.find(pod.node.as_ref()?)?).filter(|node| !node.ready)?;
        Some(Self {
            pod: pod.name.clone(),
            node: node.name.clone(),
            down_zone: node.zone().filter(|zone| nodes.is_zone_down(zone)).cloned(),
            is_terminating: pod.state == PodState::Terminating,
        })
    }
}

impl fmt::Display for OnDeadNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pod, node, down_zone, is_terminating } = self;
        if let Some(zone) = down_zone {
            write!(f, "zone {zone} is down, and ")?;
        }
        let state = if *is_terminating { "is stuck Terminating" } else { "is" };
        write!(f, "{pod} {state} on node {node}, which is not Ready")
    }
}

impl WorkloadView {
    pub fn pods_on_dead_nodes(&self) -> Vec<OnDeadNode> {
        self.membership.pods().filter_map(|pod| OnDeadNode::of(pod, self.nodes())).collect()
    }
}
