//! Zalando's Postgres operator.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::count_or;
use super::sample::{grid_pods, numbered_pod, pod_spec};
use crate::model::Shape;

pub static OPERATOR: Operator = Operator {
    reader: Some("zalando"),
    resource: Some(CustomResource {
        api: Api { group: "acid.zalan.do", versions: &["v1"], kind: "postgresql" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("cluster-name"),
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
    grid_pods(shape, |slot| numbered_pod(&format!("{name}-{}", slot.position), labels.clone(), &spec))
}
