//! Who makes a pod's nodes, where that forbids naming a host in its node affinity.

use crate::model::{Node, PodNeeds, Text};

#[derive(Clone, Copy)]
pub(super) enum Provisioner {
    /// It launches nothing for such a pod.
    Karpenter,
    /// Autopilot and compute classes, which refuse the pod.
    Gke,
}

impl Provisioner {
    fn owns(self, label: &Text) -> bool {
        let prefixes: &[&str] = match self {
            Self::Karpenter => &["karpenter."],
            Self::Gke => &["autopilot.gke.io/", "cloud.google.com/compute-class", "cloud.google.com/gke-autopilot"],
        };
        prefixes.iter().any(|prefix| label.starts_with(prefix))
    }

    fn made(self, node: &Node) -> bool {
        (matches!(self, Self::Gke) && node.name.starts_with("gk3-"))
            || node.labels.iter().any(|(key, _)| self.owns(key))
    }

    /// Takes the nodes that the pod can use or, if there are none, all.
    pub(super) fn serves<'a>(self, needs: &PodNeeds, mut nodes: impl Iterator<Item = &'a Node>) -> bool {
        needs.filter.keys().any(|key| self.owns(key)) || nodes.any(|node| self.made(node))
    }
}
