//! CloudNativePG.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::count_or;
use super::sample::{grid_pods, pod, pod_spec};
use crate::workload::shape::Shape;

pub static OPERATOR: Operator = Operator {
    reader: Some("cloudnative-pg"),
    resource: Some(CustomResource {
        api: Api { group: "postgresql.cnpg.io", versions: &["v1"], kind: "Cluster" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("cnpg.io/cluster"),
            cluster_label: None,
            budget_switch: Some("/enablePDB"),
            shape: |spec, _| Ok(Shape::grid(1, count_or(spec, "/instances", 1)?)),
            sample_pods,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let spec = pod_spec(spec.get("resources"), spec.get("affinity"));
    grid_pods(shape, |slot| {
        let instance = format!("{name}-{}", slot.position + 1);
        let labels = json!({"cnpg.io/cluster": name, "cnpg.io/podRole": "instance", "cnpg.io/instanceName": instance});
        pod(&instance, &labels, &spec)
    })
}
