//! KubeBlocks' `InstanceSet`.

use super::definition::{Api, Content, CustomResource, Operator, PodSet};

pub static OPERATOR: Operator = Operator {
    reader: None,
    resource: Some(CustomResource {
        api: Api { group: "workloads.kubeblocks.io", versions: &["v1", "v1alpha1"], kind: "InstanceSet" },
        content: Content::PodSet(PodSet {
            lists_pods: false,
            pod_labels: &[("workloads.kubeblocks.io/managed-by", "InstanceSet")],
            // Under `enableInstanceAPI`, each pod has an Instance of its own.
            set_behind: |kind, labels| {
                let cluster = labels.value("app.kubernetes.io/instance").filter(|_| kind == "Instance")?;
                Some(format!("{cluster}-{}", labels.value("apps.kubeblocks.io/component-name")?))
            },
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};
