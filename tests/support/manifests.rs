//! Objects shaped as real operators and charts make them.

use serde_json::{Value, json};

use super::kubelet::{DRIVER_NODE, DRIVER_ZONE};
use super::{HOST, ZONE, text};

pub fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// `"a=1,b=2"` as labels.
pub fn labels(pairs: &str) -> Value {
    pairs.split(',').filter_map(|pair| pair.trim().split_once('=')).collect()
}

/// `"zone=required repair=on"` as annotations.
pub fn settings(pairs: &str) -> Value {
    pairs
        .split(' ')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (format!("shardspread.io/{name}"), value))
        .collect()
}

/// `a1` is in zone `a`, and `x1` in none. Its hostname differs from its name, as it may on a cloud.
pub fn node(name: &str, cpu: u32) -> Value {
    let zone = Some(&name[..1]).filter(|zone| *zone != "x");
    let room = json!({"cpu": cpu.to_string(), "memory": "64Gi", "pods": "110"});
    merged(
        json!({}),
        &json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": name, "labels": {HOST: format!("{name}.host"), ZONE: zone, DRIVER_ZONE: zone, DRIVER_NODE: name}},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        }),
    )
}

pub fn template(labels: &Value, cpu: &str) -> Value {
    json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db", "resources": {"requests": {"cpu": cpu}}}]}})
}

pub fn pod(name: &str, labels: &Value) -> Value {
    merged(template(labels, "1"), &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}))
}

pub fn owned_by(owner: &Value) -> Value {
    let (meta, uid) = (&owner["metadata"], owner["metadata"]["uid"].as_str().unwrap_or(""));
    json!({"metadata": {"ownerReferences": [{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": uid, "controller": true}]}})
}

pub fn deployment(name: &str, replicas: usize, template: &Value) -> Value {
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": template["metadata"]["labels"]}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

pub fn stateful_set(name: &str, replicas: usize, template: &Value) -> Value {
    merged(
        deployment(name, replicas, template),
        &json!({"kind": "StatefulSet", "spec": {"podManagementPolicy": "Parallel"}}),
    )
}

/// The pod that a StatefulSet's controller would make.
pub fn member(set: &Value, ordinal: usize) -> Value {
    let name = format!("{}-{ordinal}", text(&set["metadata"]["name"]));
    let claims = match set["spec"]["volumeClaimTemplates"] {
        Value::Null => set["spec"]["template"]["spec"]["volumes"].clone(),
        _ => json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]),
    };
    let own = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"statefulset.kubernetes.io/pod-name": name}}, "spec": {"volumes": claims}});
    merged(merged(set["spec"]["template"].clone(), &own), &owned_by(set))
}

pub fn claim(name: &str, class: &str) -> Value {
    let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A claim, and the volume in this zone that it is bound to.
pub fn zonal_volume(name: &str, zone: &str) -> [Value; 2] {
    bound_volume(name, "zonal", ZONE, zone)
}

/// A claim, and the volume on this node's own disk that it is bound to.
pub fn local_volume(name: &str, node: &str) -> [Value; 2] {
    bound_volume(name, "local", HOST, &format!("{node}.host"))
}

fn bound_volume(name: &str, class: &str, key: &str, domain: &str) -> [Value; 2] {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [domain]}]});
    let volume =
        custom("v1", "PersistentVolume", name, &json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}));
    [merged(claim(name, class), &json!({"spec": {"volumeName": name}})), volume]
}

pub fn with_volumes(set: Value, class: &str) -> Value {
    merged(set, &json!({"spec": {"volumeClaimTemplates": [claim("data", class)]}}))
}

pub fn with_settings(owner: Value, pairs: &str) -> Value {
    merged(owner, &json!({"metadata": {"annotations": settings(pairs)}}))
}

pub fn custom(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// One that offers these zones, or whichever its node class has.
pub fn node_pool(name: &str, zones: &str) -> Value {
    let in_zones = json!({"key": ZONE, "operator": "In", "values": zones.split(' ').collect::<Vec<_>>()});
    let requirements = (!zones.is_empty()).then_some(in_zones);
    custom(
        "karpenter.sh/v1",
        "NodePool",
        name,
        &json!({"template": {"spec": {"requirements": requirements.as_slice()}}}),
    )
}

/// A database that no preset knows. Pod `i` is in shard `i mod shards`.
pub fn store(shards: usize, members: usize) -> Value {
    with_settings(
        stateful_set("store", shards * members, &template(&labels("app=store"), "1")),
        &format!("shard-by=ordinal-mod:{shards}"),
    )
}

pub fn postgres(instances: usize) -> Value {
    let set = stateful_set("orders", instances, &template(&labels("application=spilo,cluster-name=orders"), "1"));
    merged(set, &json!({"spec": {"podManagementPolicy": "OrderedReady"}}))
}

pub fn zookeeper() -> [Value; 2] {
    [("pzoo", 3), ("zoo", 2)]
        .map(|(name, size)| stateful_set(name, size, &template(&json!({"app": "zookeeper", "storage": name}), "1")))
}

pub fn clickhouse_installation(shards: usize, replicas: usize) -> Value {
    let cluster = json!({"name": "main", "layout": {"shardsCount": shards, "replicasCount": replicas}});
    custom(
        "clickhouse.altinity.com/v1",
        "ClickHouseInstallation",
        "events",
        &json!({"configuration": {"clusters": [cluster]}}),
    )
}

pub fn clickhouse_host(installation: &Value, shard: usize, replica: usize) -> Value {
    let pairs = format!("@app=chop,@chi=events,@cluster=main,@shard={shard},@replica={replica}")
        .replace('@', "clickhouse.altinity.com/");
    merged(
        stateful_set(&format!("chi-events-main-{shard}-{replica}"), 1, &template(&labels(&pairs), "3")),
        &owned_by(installation),
    )
}

pub fn bitnami_redis(nodes: usize, replicas: usize) -> Value {
    let peers: Vec<_> = (0..nodes).map(|ordinal| format!("cache-{ordinal}.cache-headless")).collect();
    let mut template = template(&labels("app.kubernetes.io/name=redis-cluster,app.kubernetes.io/instance=cache"), "1");
    template["spec"]["containers"][0]["env"] = json!([{"name": "REDIS_NODES", "value": peers.join(" ")}]);
    template["spec"]["containers"][0]["args"] =
        json!([format!("export REDIS_CLUSTER_REPLICAS=\"{replicas}\"\nexec run.sh\n")]);
    stateful_set("cache", nodes, &template)
}

pub fn ibm_cluster(primaries: usize, replicas: usize) -> Value {
    custom(
        "db.ibm.com/v1alpha1",
        "RedisCluster",
        "cache",
        &json!({"numberOfPrimaries": primaries, "replicationFactor": replicas}),
    )
}

pub fn ibm_pod(cluster: &Value) -> Value {
    let nameless = json!({"metadata": {"name": null, "generateName": "rediscluster-cache-"}});
    merged(merged(pod("", &labels("redis-operator.k8s.io/cluster-name=cache")), &nameless), &owned_by(cluster))
}

/// Takes each shard's pods, primary first.
pub fn ibm_status(shards: &[Vec<String>]) -> Value {
    let servers = shards.iter().enumerate().flat_map(|(shard, pods)| {
        pods.iter().map(move |pod| {
            if *pod == pods[0] {
                let slots = format!("{}-{}", shard * 100, shard * 100 + 99);
                json!({"id": pod, "podName": pod, "role": "Primary", "slots": [slots]})
            } else {
                json!({"id": pod, "podName": pod, "role": "Replica", "primaryRef": pods[0]})
            }
        })
    });
    json!({"status": {"cluster": {"nodes": servers.collect::<Vec<_>>()}}})
}

pub fn review(namespace: &str, pod: &Value) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let request = json!({"uid": "review-1", "kind": kind, "operation": "CREATE", "namespace": namespace, "userInfo": {}, "object": pod});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

pub fn eviction(pod: &str) -> Value {
    json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
}

pub fn budget(name: &str, selected: &str, allowance: &Value) -> Value {
    let spec = merged(allowance.clone(), &json!({"selector": {"matchLabels": labels(selected)}}));
    custom("policy/v1", "PodDisruptionBudget", name, &spec)
}
