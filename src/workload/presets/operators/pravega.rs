//! Pravega's ZooKeeper operator, which makes one StatefulSet for each ensemble.

use serde_json::{Value, json};

use super::definition::UnwatchedResource;
use super::fields::count_or;
use super::sample::{pod_spec, set_manifest};

pub static CLUSTER: UnwatchedResource =
    UnwatchedResource { group: "zookeeper.pravega.io", kind: "ZookeeperCluster", sets, copies_annotations: false };

fn sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let replicas = count_or(spec, "/replicas", 3)?;
    let labels = json!({"app": name, "release": name, "kind": "ZookeeperMember"});
    let pod = pod_spec(spec.pointer("/pod/resources"), spec.get("pod"));
    Ok(vec![set_manifest("StatefulSet", name, replicas, &labels, spec.pointer("/pod/annotations"), &pod)])
}
