//! Valkey's own operator.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::{count_or, list, text};
use super::sample::{GridSlot, grid_pods, keep_apart, numbered_pod, pod_spec, spread};
use crate::model::{HOSTNAME, Shape, ZONE};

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
        add_own_rules(&mut pod, name, scheduling, slot);
        numbered_pod(&format!("valkey-{name}-{shard}-{replica}-0"), labels, &pod)
    })
}

fn add_own_rules(pod: &mut Value, name: &str, scheduling: &Value, slot: &GridSlot<'_>) {
    for (axis, key) in [("node", HOSTNAME), ("zone", ZONE)] {
        let is_required = |what: &str| text(scheduling, &format!("/{axis}/spread/{what}/mode")) == Some("Required");
        if is_required("shard") {
            let add = if axis == "node" { keep_apart } else { spread };
            add(pod, key, &json!({"valkey.io/cluster": name, "valkey.io/shard-index": slot.shard}));
        }
        if is_required("primaries") && slot.position == 0 {
            spread(pod, key, &json!({"valkey.io/cluster": name, "valkey.io/node-index": "0"}));
        }
        if is_required("pods") {
            spread(pod, key, &json!({"valkey.io/cluster": name}));
        }
    }
    let zones = list(scheduling, "/zone/pinning/zones");
    if let Some(zone) = zones.get((slot.shard_index + slot.position) % zones.len().max(1)) {
        json_patch::merge(pod, &json!({"nodeSelector": {ZONE: zone}}));
    }
}
