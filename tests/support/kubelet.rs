//! Stands in for kubelets and a volume provisioner.

use std::pin::pin;

use futures::StreamExt;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::api::{Api, RUNTIME};
use super::text;

/// A pod with this annotation stays as the test sets it.
pub const HOLD: &str = "test/hold";

/// They run until the result is dropped.
pub fn simulate(api: &Api) -> JoinSet<()> {
    for (name, mode) in [("zonal", "WaitForFirstConsumer"), ("local", "WaitForFirstConsumer"), ("eager", "Immediate")] {
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "provisioner": "test/disk", "volumeBindingMode": mode});
        api.create("", &class);
    }
    let mut tasks = JoinSet::new();
    tasks.spawn_on(follow(api.clone(), "Pod", run_pod), RUNTIME.handle());
    tasks.spawn_on(follow(api.clone(), "PersistentVolumeClaim", provision), RUNTIME.handle());
    tasks
}

async fn follow<F: Future<Output = ()>>(api: Api, kind: &str, handle: fn(Api, Value) -> F) {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind));
    let objects = watcher(kube::Api::<DynamicObject>::all_with(api.0.clone(), &resource), watcher::Config::default());
    let mut objects = pin!(objects.default_backoff().applied_objects());
    while let Some(object) = objects.next().await {
        if let Ok(object) = object {
            handle(api.clone(), json!(object)).await;
        }
    }
}

async fn run_pod(api: Api, pod: Value) {
    let meta = &pod["metadata"];
    let path = format!("/api/v1/namespaces/{}/pods/{}", text(&meta["namespace"]), text(&meta["name"]));
    if pod["spec"]["nodeName"].is_null() || !meta["annotations"][HOLD].is_null() {
        return;
    }
    if !meta["deletionTimestamp"].is_null() {
        api.send(
            "DELETE",
            &path,
            json!({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}).to_string().into(),
        )
        .await;
    } else if pod["status"]["phase"] == "Pending" {
        let conditions = ["PodScheduled", "Ready"].map(|kind| json!({"type": kind, "status": "True"}));
        let change =
            json!({"metadata": {"uid": meta["uid"]}, "status": {"phase": "Running", "conditions": conditions}});
        api.send("PATCH", &format!("{path}/status"), change.to_string().into()).await;
    }
}

/// Volumes name their place under the driver's own labels, as many drivers do. Under the hostname
/// label, the scheduler of 1.29 would take a local volume's host for a node's name.
pub const DRIVER_NODE: &str = "disk.test/node";
pub const DRIVER_ZONE: &str = "disk.test/zone";

async fn provision(api: Api, claim: Value) {
    let (meta, class) = (&claim["metadata"], &claim["spec"]["storageClassName"]);
    let node = text(&meta["annotations"]["volume.kubernetes.io/selected-node"]);
    if node.is_empty() || !claim["spec"]["volumeName"].is_null() {
        return;
    }
    let node: Value = serde_json::from_str(&api.send("GET", &format!("/api/v1/nodes/{node}"), Vec::new()).await.1)
        .unwrap_or_default();
    let key = if class == "local" { DRIVER_NODE } else { DRIVER_ZONE };
    let term =
        json!({"matchExpressions": [{"key": key, "operator": "In", "values": [node["metadata"]["labels"][key]]}]});
    let volume = json!({
        "metadata": {"name": format!("pv-{}", text(&meta["uid"]))},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": class,
            "csi": {"driver": "disk.test", "volumeHandle": meta["uid"]},
            "claimRef": {"namespace": meta["namespace"], "name": meta["name"], "uid": meta["uid"]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    });
    api.send("POST", "/api/v1/persistentvolumes", volume.to_string().into()).await;
}
