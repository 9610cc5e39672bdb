//! Recognises the node provisioners under which a pod's node affinity should not name a host.

use crate::model::{Node, PodNeeds, Text};

/// GKE Autopilot's nodes have names that begin with this.
const AUTOPILOT_NODE_PREFIX: &str = "gk3-";

/// Whether the node affinity that we add may prefer or exclude a host by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HostNaming {
    Always,
    /// Karpenter would launch no node for the pod. So a host is named only to keep it for a sibling that is away.
    OnlyForAbsentSibling,
    Never,
}

#[derive(Clone, Copy)]
pub(super) enum Provisioner {
    /// Karpenter launches no node for a pod that names a host.
    Karpenter,
    /// GKE Autopilot and GKE compute classes refuse a pod that names a host.
    Gke,
}

impl Provisioner {
    fn owns_label(self, key: &Text) -> bool {
        let prefixes: &[&str] = match self {
            Self::Karpenter => &["karpenter."],
            Self::Gke => &["autopilot.gke.io/", "cloud.google.com/compute-class", "cloud.google.com/gke-autopilot"],
        };
        prefixes.iter().any(|prefix| key.starts_with(prefix))
    }

    fn launched(self, node: &Node) -> bool {
        (matches!(self, Self::Gke) && node.name.starts_with(AUTOPILOT_NODE_PREFIX))
            || node.labels.iter().any(|(key, _)| self.owns_label(key))
    }

    /// Whether the pod selects nodes by one of this provisioner's labels, or the provisioner launched one of `nodes`.
    /// Pass the nodes that the pod can use or, if there are none, all nodes.
    pub(super) fn serves<'a>(self, needs: &PodNeeds, mut nodes: impl Iterator<Item = &'a Node>) -> bool {
        needs.filter.keys().any(|key| self.owns_label(key)) || nodes.any(|node| self.launched(node))
    }
}
