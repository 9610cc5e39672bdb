//! The model's objects as the API server would send them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::cluster::{Budget, HOST, Labels, Node, Phase, Pod, Volume, ZONE};
use super::history::{Disk, Engine, OwnRule, SUPPLIED_ZONES, ZONES};
use super::polling::StoredLayout;
use super::workload::{Set, Workload};

pub const NAMESPACE: &str = "shop";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn namespace() -> Value {
    let metadata = json!({"name": NAMESPACE, "labels": {"shardspread.io/enabled": "true"}});
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
}

pub fn node_pool() -> Value {
    let requirements = json!([{"key": ZONE, "operator": "In", "values": ZONES[..SUPPLIED_ZONES]}]);
    let spec = json!({"template": {"spec": {"requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec})
}

pub fn waits_record(data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shardspread-waits"}, "data": data})
}

/// Takes each shard's pods, with its primary first.
pub fn reported_shards(shards: &[Vec<String>]) -> Value {
    shards.iter().enumerate().map(|(number, pods)| json!({"name": number.to_string(), "pods": pods})).collect()
}

pub fn layout_record(workload: &Workload, layout: &StoredLayout) -> Value {
    let shards = reported_shards(&layout.shards);
    let fault = if layout.is_confirmed { None } else { Some("no majority of its primaries agrees on a layout") };
    let record = json!({
        "version": 1, "namespace": NAMESPACE, "workload": workload.product_name(),
        "askedAt": layout.asked_at * 1000, "shards": shards, "fault": fault, "sync": {"members": layout.members},
    });
    let metadata = json!({
        "name": workload.name,
        "labels": {"shardspread.io/record": "layout"},
        "annotations": {"shardspread.io/layout": record.to_string()},
    });
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
}

pub fn node(node: &Node) -> Value {
    let taints =
        [("unschedulable", node.is_cordoned), ("unreachable", node.is_down)].into_iter().filter(|(_, is_on)| *is_on);
    let taints: Vec<_> =
        taints.map(|(name, _)| json!({"key": format!("node.kubernetes.io/{name}"), "effect": "NoSchedule"})).collect();
    let room = json!({"cpu": node.cores.to_string(), "memory": "64Gi", "pods": "110"});
    let ready = json!({"type": "Ready", "status": if node.is_down { "Unknown" } else { "True" }});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name, "labels": node.labels},
        "spec": {"unschedulable": node.is_cordoned, "taints": taints},
        "status": {"capacity": room, "allocatable": room, "conditions": [ready]},
    })
}

/// The labels that all of a workload's pods have.
fn workload_labels(workload: &Workload) -> Value {
    match workload.engine {
        Engine::Postgres => json!({"application": "spilo", "cluster-name": workload.name}),
        Engine::Sharded | Engine::Mirrored => json!({"app": workload.name}),
        Engine::ZooKeeper => json!({"app": "zookeeper", "release": workload.name}),
        Engine::AssumedRedis { .. } | Engine::LiveRedis { .. } => {
            json!({"app.kubernetes.io/name": "redis-cluster", "app.kubernetes.io/instance": workload.name})
        }
    }
}

/// Every pod asks for one core.
fn template(workload: &Workload, set: &Set) -> Value {
    let labels = workload_labels(workload);
    let mut container =
        json!({"name": "db", "image": format!("db:{}", set.revision), "resources": {"requests": {"cpu": "1"}}});
    if let Engine::AssumedRedis { replicas } | Engine::LiveRedis { replicas, .. } = workload.engine {
        let peers: Vec<_> = (0..set.replicas).map(|ordinal| set.pod_name(ordinal)).collect();
        container["env"] = json!([{"name": "REDIS_NODES", "value": peers.join(" ")}]);
        container["args"] = json!([format!("export REDIS_CLUSTER_REPLICAS=\"{replicas}\"\n")]);
    }
    let mut spec = json!({"containers": [container]});
    let selector = json!({"matchLabels": labels});
    match workload.own_rule {
        OwnRule::None => {}
        OwnRule::ZoneSpread => {
            let spread = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
            spec["topologySpreadConstraints"] = json!([spread]);
        }
        OwnRule::NodeAntiAffinity => {
            spec["affinity"] =
                json!({"podAntiAffinity": {REQUIRED: [{"topologyKey": HOST, "labelSelector": selector}]}});
        }
    }
    json!({"metadata": {"labels": labels}, "spec": spec})
}

/// `pods` and `updated` are for its status.
pub fn stateful_set(workload: &Workload, set: &Set, pods: usize, updated: usize) -> Value {
    let mut annotations: BTreeMap<_, &str> =
        workload.settings.iter().map(|(name, value)| (format!("shardspread.io/{name}"), *value)).collect();
    if workload.engine == Engine::Mirrored {
        annotations.insert("shardspread.io/group".into(), &workload.name);
    }
    let claims = (workload.disk != Disk::None).then(|| json!({"metadata": {"name": "data"}}));
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": set.name, "namespace": NAMESPACE, "uid": set.name, "generation": set.generation, "annotations": annotations},
        "spec": {"replicas": set.replicas, "template": template(workload, set), "volumeClaimTemplates": claims.as_slice()},
        "status": {"observedGeneration": set.generation, "replicas": pods, "updatedReplicas": updated,
            "currentRevision": set.finished_revision.to_string(), "updateRevision": set.revision.to_string()},
    })
}

pub fn own_budget(workload: &Workload) -> Budget {
    let selector = json!({"matchLabels": workload_labels(workload)});
    let metadata = json!({"name": workload.name, "namespace": NAMESPACE});
    let spec = json!({"selector": selector, "minAvailable": 0});
    let object = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec});
    Budget { object, selector: serde_json::from_value(selector).unwrap(), min_available: 0 }
}

pub fn new_pod(workload: &Workload, set: &Set, ordinal: usize) -> Value {
    let mut pod = template(workload, set);
    let name = set.pod_name(ordinal);
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set.name, "uid": set.name, "controller": true});
    let labels =
        json!({"statefulset.kubernetes.io/pod-name": name, "controller-revision-hash": set.revision.to_string()});
    let volumes = (workload.disk != Disk::None)
        .then(|| json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]));
    let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": labels, "ownerReferences": [owner]});
    json_patch::merge(
        &mut pod,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"volumes": volumes}}),
    );
    pod
}

/// A pod's JSON. It borrows from the admitted object, since copying that for each change takes most of a run's time.
pub fn stored_pod(pod: &Pod) -> String {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata<'a> {
        name: &'a str,
        namespace: &'a str,
        uid: &'a str,
        resource_version: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        deletion_timestamp: Option<&'a str>,
        labels: &'a Labels,
        #[serde(skip_serializing_if = "Value::is_null")]
        annotations: &'a Value,
        owner_references: &'a Value,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Spec<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        node_name: Option<&'a str>,
        #[serde(flatten)]
        admitted: &'a Value,
    }
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct StoredPod<'a> {
        api_version: &'a str,
        kind: &'a str,
        metadata: Metadata<'a>,
        spec: Spec<'a>,
        status: Value,
    }
    let conditions = match pod.phase {
        Phase::Refused => json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]),
        Phase::Ready => json!([{"type": "Ready", "status": "True"}]),
        Phase::New | Phase::Starting | Phase::Terminating => json!([]),
    };
    let metadata = Metadata {
        name: &pod.name,
        namespace: NAMESPACE,
        uid: &pod.uid,
        resource_version: pod.version.to_string(),
        deletion_timestamp: (pod.phase == Phase::Terminating).then_some("2026-01-01T00:00:00Z"),
        labels: &pod.labels,
        annotations: &pod.object["metadata"]["annotations"],
        owner_references: &pod.object["metadata"]["ownerReferences"],
    };
    let spec = Spec { node_name: pod.node.as_deref(), admitted: &pod.object["spec"] };
    let status = json!({"conditions": conditions});
    serde_json::to_string(&StoredPod { api_version: "v1", kind: "Pod", metadata, spec, status }).unwrap()
}

/// `node` is where the scheduler has asked for its volume.
pub fn claim(pod: &str, node: Option<&str>, is_bound: bool) -> Value {
    let mut claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"});
    let annotations = json!({"volume.kubernetes.io/selected-node": node});
    let metadata = json!({"name": format!("data-{pod}"), "namespace": NAMESPACE, "annotations": annotations});
    let spec = json!({"volumeName": is_bound.then(|| format!("pv-{pod}"))});
    json_patch::merge(&mut claim, &json!({"metadata": metadata, "spec": spec}));
    claim
}

pub fn volume(pod: &str, volume: &Volume) -> Value {
    let term = json!({"matchExpressions": [{"key": volume.key, "operator": "In", "values": [volume.domain]}]});
    let spec = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("pv-{pod}")}, "spec": spec})
}
