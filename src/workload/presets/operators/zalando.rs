//! Zalando's Postgres operator. Its `postgresql` resource is one shard, in one StatefulSet of the same name.

use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::count_or;
use super::sample::{grid_pods, pod_spec, stateful_pod};
use crate::model::Shape;

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: Some("zalando"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "acid.zalan.do", versions: &["v1"], kind: "postgresql" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("cluster-name"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(1, count_or(spec, "/numberOfInstances", 1)?)),
            sample_pods,
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let labels = json!({"application": "spilo", "cluster-name": name});
    let spec = pod_spec(spec.get("resources"), Some(spec));
    grid_pods(shape, |slot| stateful_pod(&format!("{name}-{}", slot.position), labels.clone(), &spec))
}
