//! Parts of the pods that an operator would make, for planning before it has made them.

use serde_json::{Value, json};

use crate::workload::POD_NAME_LABEL;
use crate::workload::shape::Shape;

/// A pod spec from the scheduling fields that operators copy from `source`.
pub fn pod_spec(resources: Option<&Value>, source: Option<&Value>) -> Value {
    let field = |name: &str| source.and_then(|source| source.get(name));
    let affinity = field("affinity").cloned().unwrap_or_else(|| json!({"nodeAffinity": field("nodeAffinity")}));
    json!({
        "containers": [{"name": "database", "resources": resources}],
        "nodeSelector": field("nodeSelector"), "tolerations": field("tolerations"), "affinity": affinity,
    })
}

pub fn pod(name: &str, labels: &Value, spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

/// A pod that its operator keeps through a StatefulSet.
pub fn numbered_pod(name: &str, mut labels: Value, spec: &Value) -> Value {
    if let Some(labels) = labels.as_object_mut() {
        labels.insert(POD_NAME_LABEL.into(), name.into());
    }
    pod(name, &labels, spec)
}

pub struct GridSlot<'a> {
    pub cluster: &'a str,
    pub shard: &'a str,
    pub position: usize,
    /// The position's name, which is its number unless the resource gives another.
    pub replica: &'a str,
}

/// One pod for each slot of a shape that is made of grids.
pub fn grid_pods(shape: &Shape, make: impl Fn(&GridSlot<'_>) -> Value) -> Vec<Value> {
    let Shape::Grids(grids) = shape else { return Vec::new() };
    let mut pods = Vec::new();
    for grid in grids {
        for shard in grid.shards() {
            for position in 0..shard.members {
                let replica = shard.positions.get(position).map_or_else(|| position.to_string(), ToString::to_string);
                let cluster = grid.cluster.as_deref().unwrap_or_default();
                pods.push(make(&GridSlot { cluster, shard: &shard.name, position, replica: &replica }));
            }
        }
    }
    pods
}
