//! The model's objects as the API server would send them.

use serde_json::{Value, json};

use super::cluster::{Budget, HOST, Node, Phase, Pod, Set, Volume, ZONE};
use super::history::{Database, Disk, OwnRule, SUPPLIED_ZONES, ZONES};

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

pub fn layout_record(set: &Set) -> Value {
    let primaries = (0..set.replicas).filter(|ordinal| set.is_primary(*ordinal));
    let shards: Vec<_> = primaries
        .map(|primary| json!({"name": primary.to_string(), "pods": ([vec![set.pod_name(primary)], set.siblings(primary)].concat())}))
        .collect();
    let workload = format!("bitnami-redis-cluster.{}_redis-cluster", set.name);
    let record = json!({"version": 1, "namespace": NAMESPACE, "workload": workload, "shards": shards});
    let (labels, annotations) =
        (json!({"shardspread.io/record": "layout"}), json!({"shardspread.io/layout": record.to_string()}));
    let metadata = json!({"name": set.name, "labels": labels, "annotations": annotations});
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

/// Every pod asks for one core.
fn template(set: &Set) -> Value {
    let labels = match set.database {
        Database::Postgres => json!({"application": "spilo", "cluster-name": set.name}),
        Database::Sharded => json!({"app": set.name}),
        Database::Redis { .. } => {
            json!({"app.kubernetes.io/name": "redis-cluster", "app.kubernetes.io/instance": set.name})
        }
    };
    let mut container =
        json!({"name": "db", "image": format!("db:{}", set.revision), "resources": {"requests": {"cpu": "1"}}});
    if let Database::Redis { replicas, .. } = set.database {
        let peers: Vec<_> = (0..set.replicas).map(|ordinal| set.pod_name(ordinal)).collect();
        container["env"] = json!([{"name": "REDIS_NODES", "value": peers.join(" ")}]);
        container["args"] = json!([format!("export REDIS_CLUSTER_REPLICAS=\"{replicas}\"\n")]);
    }
    let (mut spec, selector) = (json!({"containers": [container]}), json!({"matchLabels": labels}));
    match set.own_rule {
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

pub fn stateful_set(set: &Set, pods: usize, updated: usize) -> Value {
    let annotations: Value =
        set.settings.iter().map(|(name, value)| (format!("shardspread.io/{name}"), *value)).collect();
    let claims = (set.disk != Disk::None).then(|| json!({"metadata": {"name": "data"}}));
    json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": set.name, "namespace": NAMESPACE, "uid": set.name, "generation": set.generation, "annotations": annotations},
        "spec": {"replicas": set.replicas, "template": template(set), "volumeClaimTemplates": claims.as_slice()},
        "status": {"observedGeneration": set.generation, "replicas": pods, "updatedReplicas": updated},
    })
}

pub fn own_budget(set: &Set) -> Budget {
    let selector = json!({"matchLabels": template(set)["metadata"]["labels"]});
    let metadata = json!({"name": set.name, "namespace": NAMESPACE});
    let spec = json!({"selector": selector, "minAvailable": 0});
    let object = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec});
    Budget { object, selector: serde_json::from_value(selector).unwrap(), min_available: 0 }
}

pub fn new_pod(set: &Set, ordinal: usize) -> Value {
    let (mut pod, name) = (template(set), set.pod_name(ordinal));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set.name, "uid": set.name, "controller": true});
    let labels =
        json!({"statefulset.kubernetes.io/pod-name": name, "controller-revision-hash": set.revision.to_string()});
    let volumes = (set.disk != Disk::None)
        .then(|| json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]));
    let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": labels, "ownerReferences": [owner]});
    json_patch::merge(
        &mut pod,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"volumes": volumes}}),
    );
    pod
}

pub fn stored_pod(pod: &Pod) -> Value {
    let mut object = Value::clone(&pod.object);
    let conditions = match pod.phase {
        Phase::Refused => json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]),
        Phase::Ready => json!([{"type": "Ready", "status": "True"}]),
        Phase::New | Phase::Starting | Phase::Terminating => json!([]),
    };
    let deleted = (pod.phase == Phase::Terminating).then_some("2026-01-01T00:00:00Z");
    let metadata = json!({"uid": pod.uid, "resourceVersion": pod.version.to_string(), "deletionTimestamp": deleted});
    json_patch::merge(
        &mut object,
        &json!({"metadata": metadata, "spec": {"nodeName": pod.node}, "status": {"conditions": conditions}}),
    );
    object["metadata"]["labels"] = json!(pod.labels);
    object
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
