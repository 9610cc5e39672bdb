//! Crunchy's PGO.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::{count_or, list, name_or};
use super::sample::{numbered_pod, pod_spec};
use crate::model::Shape;

pub static OPERATOR: Operator = Operator {
    reader: Some("crunchy"),
    resource: Some(CustomResource {
        api: Api { group: "postgres-operator.crunchydata.com", versions: &["v1beta1", "v1"], kind: "PostgresCluster" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("postgres-operator.crunchydata.com/cluster"),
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
    let sets = list(spec, "/instances").iter().map(|set| count_or(set, "/replicas", 1));
    Ok(Shape::grid(1, sets.sum::<Result<_, _>>()?))
}

fn sample_pods(name: &str, spec: &Value, _shape: &Shape) -> Vec<Value> {
    let key = |key: &str| format!("postgres-operator.crunchydata.com/{key}");
    let mut pods = Vec::new();
    for (index, set) in list(spec, "/instances").iter().enumerate() {
        for member in 0..count_or(set, "/replicas", 1).unwrap_or(0) {
            let instance = format!("{name}-{}-{member:04}", name_or(set, &format!("{index:02}")));
            let labels = json!({key("cluster"): name, key("data"): "postgres", key("instance"): instance, key("instance-set"): name_or(set, &format!("{index:02}"))});
            pods.push(numbered_pod(&format!("{instance}-0"), labels, &pod_spec(set.get("resources"), Some(set))));
        }
    }
    pods
}
