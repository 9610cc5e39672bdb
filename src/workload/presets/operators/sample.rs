//! Builds samples of the pods and sets that an operator would make, so that `plan` can judge a custom resource before
//! it is applied. A sample has only the fields that bear on scheduling.

use serde_json::{Value, json};

use super::fields::list;
use crate::model::{POD_NAME_LABEL, Shape};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
/// The path to the required anti-affinity terms in a pod spec.
pub const ANTI_AFFINITY: [&str; 3] = ["affinity", "podAntiAffinity", REQUIRED];

/// A pod spec from the scheduling fields that operators copy from `source`, which is a part of a custom resource.
pub fn pod_spec(resources: Option<&Value>, source: Option<&Value>) -> Value {
    let field = |name: &str| source.and_then(|source| source.get(name));
    let affinity = field("affinity").cloned().unwrap_or_else(|| json!({"nodeAffinity": field("nodeAffinity")}));
    json!({
        "containers": [{"name": "database", "resources": resources}],
        "nodeSelector": field("nodeSelector"), "tolerations": field("tolerations"), "affinity": affinity,
        "topologySpreadConstraints": field("topologySpreadConstraints"), "schedulerName": field("schedulerName"),
    })
}

/// Adds to the list at this path below a pod's spec, and makes what is missing of the path.
pub fn append(spec: &mut Value, path: &[&str], items: impl IntoIterator<Item = Value>) {
    let existing = list(spec, &format!("/{}", path.join("/")));
    let all: Vec<_> = existing.iter().cloned().chain(items).collect();
    if all.is_empty() {
        return;
    }
    let mut nested = Value::from(all);
    for key in path.iter().rev() {
        nested = json!({*key: nested});
    }
    json_patch::merge(spec, &nested);
}

/// Adds required anti-affinity to the pods that have these labels.
pub fn add_anti_affinity(spec: &mut Value, topology_key: &str, labels: &Value) {
    append(spec, &ANTI_AFFINITY, [json!({"topologyKey": topology_key, "labelSelector": {"matchLabels": labels}})]);
}

/// Adds a hard topology spread constraint over the pods that have these labels.
pub fn add_spread(spec: &mut Value, topology_key: &str, labels: &Value) {
    let selector = json!({"matchLabels": labels});
    let spread = json!({
        "topologyKey": topology_key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector,
    });
    append(spec, &["topologySpreadConstraints"], [spread]);
}

/// A StatefulSet or a Deployment.
pub fn set_manifest(
    kind: &str,
    name: &str,
    replicas: usize,
    labels: &Value,
    annotations: Option<&Value>,
    spec: &Value,
) -> Value {
    let template = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn pod_manifest(name: &str, labels: &Value, spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

/// A pod that its operator keeps through a StatefulSet, and that so has its own name as a label.
pub fn stateful_pod(name: &str, mut labels: Value, spec: &Value) -> Value {
    if let Some(labels) = labels.as_object_mut() {
        labels.insert(POD_NAME_LABEL.into(), name.into());
    }
    pod_manifest(name, &labels, spec)
}

/// One member of a custom resource that lays out its pods by shard and replica.
pub struct GridSlot<'a> {
    pub cluster: &'a str,
    pub shard: &'a str,
    pub shard_index: usize,
    pub position: usize,
    /// The position's name, which is its number unless the resource gives another.
    pub replica: &'a str,
}

/// One pod for each slot of a shape that is made of grids.
pub fn grid_pods(shape: &Shape, make_pod: impl Fn(&GridSlot<'_>) -> Value) -> Vec<Value> {
    let Shape::Grids(grids) = shape else { return Vec::new() };
    let mut pods = Vec::new();
    for grid in grids {
        for (shard_index, shard) in grid.shards().enumerate() {
            for position in 0..shard.members {
                let replica = grid.positions.get(position).map_or_else(|| position.to_string(), ToString::to_string);
                let cluster = grid.cluster.as_deref().unwrap_or_default();
                pods.push(make_pod(&GridSlot {
                    cluster,
                    shard: &shard.name,
                    shard_index,
                    position,
                    replica: &replica,
                }));
            }
        }
    }
    pods
}
