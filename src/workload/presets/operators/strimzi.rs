//! Strimzi's StrimziPodSet, which spells out its pods.

use super::definition::{Api, Content, CustomResource, OperatorDefinition, PodSet};

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: None,
    resource: Some(CustomResource {
        api: Api { group: "core.strimzi.io", versions: &["v1", "v1beta2"], kind: "StrimziPodSet" },
        content: Content::PodSet(PodSet { lists_pods: true, pod_labels: &[], set_behind: |_, _| None }),
    }),
    formula: None,
    is_recognised_by_script: false,
};
