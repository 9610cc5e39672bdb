//! A pod's `spec.affinity`, and the node selector that pods and volumes both use.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{NodeTerm, PodTerm, WeightedNodeTerm, WeightedPodTerm};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "Kubernetes' own names")]
pub struct Affinity {
    pub node_affinity: Option<AffinitySection<NodeSelector, Vec<WeightedNodeTerm>>>,
    /// We do not model required pod affinity, and need to know only whether there is any.
    pub pod_affinity: Option<AffinitySection<Vec<IgnoredAny>, Vec<WeightedPodTerm>>>,
    pub pod_anti_affinity: Option<AffinitySection<Vec<PodTerm>, Vec<WeightedPodTerm>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "struct Pair")]
pub struct AffinitySection<Required, Preferred> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<Required>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    pub preferred: Option<Preferred>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeTerm>,
}
