//! OT-CONTAINER-KIT's Redis operator. Its RedisCluster is a set of leaders and a set of followers.

use serde_json::{Value, json};

use super::definition::{
    CustomResource, CustomResourceApi, DatabaseResource, FormulaInputs, OperatorDefinition, ResourceContent,
    UnwatchedResource,
};
use super::fields::count_or;
use super::sample::{pod_spec, set_manifest, stateful_pod};
use crate::model::{Labels, Shape};
use crate::workload::settings::ShardBy;

const GROUP: &str = "redis.redis.opstreelabs.in";

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: Some("ot-redis-cluster"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: GROUP, versions: &["v1beta2", "v1beta1"], kind: "RedisCluster" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name,
            cluster_label: None,
            budget_switch: None,
            shape,
            sample_pods,
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: Some(formula),
    is_recognised_by_script: false,
};

pub static REPLICATION: UnwatchedResource =
    UnwatchedResource { group: GROUP, kind: "RedisReplication", sets: replication_sets, copies_annotations: true };

pub static SENTINEL: UnwatchedResource =
    UnwatchedResource { group: GROUP, kind: "RedisSentinel", sets: sentinel_sets, copies_annotations: true };

fn replication_sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let mut sets = vec![stateful_set(name, "replication", count_or(spec, "/clusterSize", 3)?, spec)];
    if let Some(sentinel) = spec.get("sentinel") {
        sets.push(stateful_set(&format!("{name}-s"), "sentinel", count_or(sentinel, "/size", 0)?, sentinel));
    }
    Ok(sets)
}

fn sentinel_sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    Ok(vec![stateful_set(&format!("{name}-sentinel"), "sentinel", count_or(spec, "/clusterSize", 3)?, spec)])
}

/// `section` is the part of the custom resource that describes the set's pods.
fn stateful_set(name: &str, role: &str, replicas: usize, section: &Value) -> Value {
    let pod = pod_spec(section.pointer("/kubernetesConfig/resources").or(section.get("resources")), Some(section));
    let labels = json!({"app": name, "redis_setup_type": role, "role": role});
    set_manifest("StatefulSet", name, replicas, &labels, None, &pod)
}

/// The resource's own labels can overwrite those on its pods, but not the sets' names, so those are tried first.
fn resource_name<'a>(labels: &'a Labels, set: Option<&'a str>) -> Option<&'a str> {
    set.and_then(|set| set.strip_suffix("-leader").or(set.strip_suffix("-follower"))).or(labels.value("cluster"))
}

fn shape(spec: &Value, _status: &Value) -> Result<Shape, String> {
    let size = count_or(spec, "/clusterSize", 3)?;
    Ok(Shape::Followers {
        leaders: count_or(spec, "/redisLeader/replicas", size)?,
        followers: count_or(spec, "/redisFollower/replicas", size)?,
    })
}

fn formula(inputs: &FormulaInputs<'_>) -> ShardBy {
    let leaders = match inputs.shape {
        Some(Shape::Followers { leaders, .. }) => Some(*leaders),
        _ => inputs.resource_name.and_then(|name| (inputs.replicas_of)(&format!("{name}-leader"))),
    };
    ShardBy::Followers { leaders, before_resize: None }
}

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let Shape::Followers { leaders, followers } = shape else { return Vec::new() };
    let mut pods = Vec::new();
    for (role, section, count) in [("leader", "redisLeader", leaders), ("follower", "redisFollower", followers)] {
        let resources = spec.pointer(&format!("/{section}/resources")).or(spec.pointer("/kubernetesConfig/resources"));
        let labels =
            json!({"app": format!("{name}-{role}"), "redis_setup_type": "cluster", "role": role, "cluster": name});
        let spec = pod_spec(resources, spec.get(section));
        for ordinal in 0..*count {
            pods.push(stateful_pod(&format!("{name}-{role}-{ordinal}"), labels.clone(), &spec));
        }
    }
    pods
}
