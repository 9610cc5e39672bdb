//! Valkey's own operator. Each pod's labels give its shard and its index there, and index 0 starts as the primary.

use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::{count_or, list, text};
use super::sample::{GridSlot, add_anti_affinity, add_spread, grid_pods, pod_spec, stateful_pod};
use crate::model::{HOSTNAME, Shape, ZONE};

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: Some("valkey"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "valkey.io", versions: &["v1alpha1"], kind: "ValkeyCluster" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("valkey.io/cluster"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(count_or(spec, "/shards", 1)?, count_or(spec, "/replicas", 0)? + 1)),
            sample_pods,
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let scheduling = spec.get("scheduling").unwrap_or(spec);
    grid_pods(shape, |slot| {
        let GridSlot { shard, replica, .. } = slot;
        let labels = json!({
            "app.kubernetes.io/component": "valkey-node", "valkey.io/cluster": name,
            "valkey.io/shard-index": shard, "valkey.io/node-index": replica,
        });
        let mut pod = pod_spec(spec.get("resources"), Some(scheduling));
        add_operator_rules(&mut pod, name, scheduling, slot);
        stateful_pod(&format!("valkey-{name}-{shard}-{replica}-0"), labels, &pod)
    })
}

/// The hard rules that the operator derives from `spec.scheduling`.
fn add_operator_rules(pod: &mut Value, name: &str, scheduling: &Value, slot: &GridSlot<'_>) {
    for (level, topology_key) in [("node", HOSTNAME), ("zone", ZONE)] {
        let is_required = |pods: &str| text(scheduling, &format!("/{level}/spread/{pods}/mode")) == Some("Required");
        if is_required("shard") {
            let shard_labels = json!({"valkey.io/cluster": name, "valkey.io/shard-index": slot.shard});
            if level == "node" {
                add_anti_affinity(pod, topology_key, &shard_labels);
            } else {
                add_spread(pod, topology_key, &shard_labels);
            }
        }
        if is_required("primaries") && slot.position == 0 {
            add_spread(pod, topology_key, &json!({"valkey.io/cluster": name, "valkey.io/node-index": "0"}));
        }
        if is_required("pods") {
            add_spread(pod, topology_key, &json!({"valkey.io/cluster": name}));
        }
    }
    // Pinned members take the listed zones in turn, and each shard starts one zone further on.
    let zones = list(scheduling, "/zone/pinning/zones");
    if let Some(zone) = zones.get((slot.shard_index + slot.position) % zones.len().max(1)) {
        json_patch::merge(pod, &json!({"nodeSelector": {ZONE: zone}}));
    }
}
