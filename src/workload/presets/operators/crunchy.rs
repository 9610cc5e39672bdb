//! Crunchy's PGO. Its `PostgresCluster` is one shard. `spec.instances` lists sets of instances, and each instance is a
//! StatefulSet of one pod.

use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::{count_or, list, name_or};
use super::sample::{pod_spec, stateful_pod};
use crate::model::Shape;

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: Some("crunchy"),
    resource: Some(CustomResource {
        api: CustomResourceApi {
            group: "postgres-operator.crunchydata.com",
            versions: &["v1beta1", "v1"],
            kind: "PostgresCluster",
        },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("postgres-operator.crunchydata.com/cluster"),
            cluster_label: None,
            budget_switch: None,
            shape,
            sample_pods,
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn shape(spec: &Value, _status: &Value) -> Result<Shape, String> {
    let set_sizes = list(spec, "/instances").iter().map(|set| count_or(set, "/replicas", 1));
    Ok(Shape::grid(1, set_sizes.sum::<Result<_, _>>()?))
}

fn sample_pods(name: &str, spec: &Value, _shape: &Shape) -> Vec<Value> {
    let key = |key: &str| format!("postgres-operator.crunchydata.com/{key}");
    let mut pods = Vec::new();
    for (index, set) in list(spec, "/instances").iter().enumerate() {
        let set_name = name_or(set, &format!("{index:02}"));
        for member in 0..count_or(set, "/replicas", 1).unwrap_or(0) {
            let instance = format!("{name}-{set_name}-{member:04}");
            let labels = json!({
                key("cluster"): name, key("data"): "postgres", key("instance"): instance, key("instance-set"): set_name,
            });
            pods.push(stateful_pod(&format!("{instance}-0"), labels, &pod_spec(set.get("resources"), Some(set))));
        }
    }
    pods
}
