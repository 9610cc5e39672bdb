//! Pravega's ZooKeeper operator.

use serde_json::json;

use super::definition::Unwatched;
use super::fields::count_or;
use super::sample::{pod_spec, set};

pub static CLUSTER: Unwatched = Unwatched {
    group: "zookeeper.pravega.io",
    kind: "ZookeeperCluster",
    sets: |name, spec| {
        let labels = json!({"app": name, "release": name, "kind": "ZookeeperMember"});
        let pod = pod_spec(spec.pointer("/pod/resources"), spec.get("pod"));
        Ok(vec![set(
            "StatefulSet",
            name,
            count_or(spec, "/replicas", 3)?,
            &labels,
            spec.pointer("/pod/annotations"),
            &pod,
        )])
    },
    copies_annotations: false,
};
