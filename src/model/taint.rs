//! Taints and tolerations.

use serde::Deserialize;

use super::Text;

/// The beginnings of the keys of taints that mark a cordon, an outage, or a node that is starting or leaving.
const TEMPORARY_TAINT_PREFIXES: [&str; 13] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "readiness.k8s.io/",
    "node.cluster.x-k8s.io/",
    "remediator.kubernetes.azure.com/unschedulable",
];
/// The taints by which a node is told that the cloud will take its machine within a minute or two.
const TERMINATION_NOTICE_TAINTS: [&str; 2] =
    ["aws-node-termination-handler/spot-itn", "cloud.google.com/impending-node-termination"];
/// EKS taints a node with this key and value before it replaces the node. With any other value, the key is a user's.
const EKS_UPDATE_TAINT: (&str, &str) = ("eks.amazonaws.com/nodegroup", "unschedulable");
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// The beginnings of the keys of taints that are set before a node is drained or taken away.
const REMOVAL_TAINT_PREFIXES: [&str; 5] = [
    CORDON_TAINT,
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupt",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Text,
    /// Whether the config, or the `startupTaints` of the node's NodePool, says that the taint will pass.
    #[serde(skip)]
    pub is_declared_temporary: bool,
}

impl Taint {
    /// The taint that the scheduler takes `spec.unschedulable` to mean.
    pub fn cordon() -> Self {
        Self { key: CORDON_TAINT.into(), effect: "NoSchedule".into(), ..Self::default() }
    }

    pub(super) fn is_termination_notice(&self) -> bool {
        TERMINATION_NOTICE_TAINTS.contains(&self.key.as_str())
    }

    pub(super) fn announces_removal(&self) -> bool {
        REMOVAL_TAINT_PREFIXES.iter().any(|prefix| self.key.starts_with(prefix))
    }

    /// Whether the taint marks a temporary state. Any other taint is taken to reserve the node for other pods.
    pub fn is_temporary(&self) -> bool {
        self.is_declared_temporary
            || TEMPORARY_TAINT_PREFIXES.iter().any(|prefix| self.key.starts_with(prefix))
            || (self.key.as_str(), self.value.as_str()) == EKS_UPDATE_TAINT
            || self.key.ends_with("/agent-not-ready")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Text,
    pub operator: Text,
    pub value: Text,
    pub effect: Text,
}

impl Toleration {
    pub(super) fn tolerates(&self, taint: &Taint) -> bool {
        let matches_effect = self.effect.is_empty() || self.effect == taint.effect;
        let matches_key = self.key.is_empty() || self.key == taint.key;
        if !matches_effect || !matches_key {
            return false;
        }
        let value_and_bound = || Some((taint.value.parse::<i64>().ok()?, self.value.parse::<i64>().ok()?));
        match self.operator.as_str() {
            "Exists" => true,
            "Gt" => value_and_bound().is_some_and(|(value, bound)| value > bound),
            "Lt" => value_and_bound().is_some_and(|(value, bound)| value < bound),
            _ => self.value == taint.value,
        }
    }
}
