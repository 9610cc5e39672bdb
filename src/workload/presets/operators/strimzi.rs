//! Strimzi's StrimziPodSet, which spells out its pods.

use super::definition::{CustomResource, CustomResourceApi, OperatorDefinition, PodSet, ResourceContent};

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: None,
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "core.strimzi.io", versions: &["v1", "v1beta2"], kind: "StrimziPodSet" },
        content: ResourceContent::PodSet(PodSet { lists_pods: true, pod_labels: &[], set_behind: |_, _| None }),
    }),
    formula: None,
    is_recognised_by_script: false,
};
