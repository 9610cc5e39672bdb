//! Valkey's own operator.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::count_or;
use super::sample::{GridSlot, grid_pods, numbered_pod, pod_spec};
use crate::workload::shape::Shape;

pub static OPERATOR: Operator = Operator {
    reader: Some("valkey"),
    resource: Some(CustomResource {
        api: Api { group: "valkey.io", versions: &["v1alpha1"], kind: "ValkeyCluster" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("valkey.io/cluster"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(count_or(spec, "/shards", 1)?, count_or(spec, "/replicas", 0)? + 1)),
            sample_pods,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let spec = pod_spec(spec.get("resources"), Some(spec));
    grid_pods(shape, |GridSlot { shard, replica, .. }| {
        let labels = json!({
            "app.kubernetes.io/component": "valkey-node", "valkey.io/cluster": name,
            "valkey.io/shard-index": shard, "valkey.io/node-index": replica,
        });
        numbered_pod(&format!("valkey-{name}-{shard}-{replica}-0"), labels, &spec)
    })
}
