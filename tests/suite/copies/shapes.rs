//! Charts' StatefulSets, and what `plan` makes of them.

use serde_json::{Value, json};

use crate::commands::command;
use crate::support::manifests::{labels, merged, stateful_set, template};
use crate::support::{ZONE, text};

/// In `pairs`, `~` stands for `app.kubernetes.io/`.
pub fn set(name: &str, replicas: usize, pairs: &str) -> Value {
    stateful_set(name, replicas, &template(&labels(&pairs.replace('~', "app.kubernetes.io/")), "1"))
}

pub fn in_zone(zone: &str, set: Value) -> Value {
    merged(set, &json!({"spec": {"template": {"spec": {"nodeSelector": {ZONE: zone}}}}}))
}

pub fn with_containers(names: &[&str], set: Value) -> Value {
    let containers: Vec<_> = names.iter().map(|name| json!({"name": name, "image": "db"})).collect();
    merged(set, &json!({"spec": {"template": {"spec": {"containers": containers}}}}))
}

/// What `plan -o json` prints for a cluster of this shape.
pub struct Planned(pub Value);

impl Planned {
    pub fn new(zones: usize, nodes_per_zone: usize, objects: &[Value]) -> Self {
        let arguments = format!("plan -f - -o json --zones {zones} --nodes-per-zone {nodes_per_zone}");
        Self(command(&arguments, json!(objects).to_string()).json())
    }

    fn workloads(&self) -> &[Value] {
        self.0["workloads"].as_array().unwrap()
    }

    /// Each workload as its health and the sizes of its shards, such as `safe 3+2+2`.
    pub fn summary(&self) -> String {
        let of_workload = |workload: &Value| {
            let shards = workload["shards"].as_array().unwrap().iter();
            let sizes: Vec<_> = shards.map(|shard| shard["members"].as_array().unwrap().len().to_string()).collect();
            format!("{} {}", text(&workload["health"]), sizes.join("+"))
        };
        self.workloads().iter().map(of_workload).collect::<Vec<_>>().join(", ")
    }

    pub fn members(&self) -> impl Iterator<Item = &Value> {
        let shards = self.workloads().iter().flat_map(|workload| workload["shards"].as_array().unwrap());
        shards.flat_map(|shard| shard["members"].as_array().unwrap())
    }

    pub fn member(&self, pod: &str) -> &Value {
        self.members().find(|member| member["pod"] == pod).unwrap()
    }

    pub fn has_node_for_all(&self) -> bool {
        self.members().all(|member| member["node"].is_string())
    }
}
