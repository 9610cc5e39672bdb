//! KubeBlocks' `InstanceSet`, which is its own kind of StatefulSet.

use super::definition::{CustomResource, CustomResourceApi, OperatorDefinition, PodSet, ResourceContent};
use crate::model::Labels;

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: None,
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "workloads.kubeblocks.io", versions: &["v1", "v1alpha1"], kind: "InstanceSet" },
        content: ResourceContent::PodSet(PodSet {
            lists_pods: false,
            pod_labels: &[("workloads.kubeblocks.io/managed-by", "InstanceSet")],
            set_behind,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

/// Under `enableInstanceAPI`, each pod's controller is an `Instance` of its own, which the `InstanceSet` owns.
fn set_behind(controller_kind: &str, labels: &Labels) -> Option<String> {
    if controller_kind != "Instance" {
        return None;
    }
    let cluster = labels.value("app.kubernetes.io/instance")?;
    let component = labels.value("apps.kubeblocks.io/component-name")?;
    Some(format!("{cluster}-{component}"))
}
