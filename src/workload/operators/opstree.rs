//! OT-CONTAINER-KIT's Redis operator. Its RedisCluster is a set of leaders and a set of followers.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, FormulaInputs, Operator, Unwatched};
use super::fields::count_or;
use super::sample::{numbered_pod, pod_spec, set};
use crate::model::{Labels, Shape};
use crate::workload::sharding::ShardBy;

const GROUP: &str = "redis.redis.opstreelabs.in";

pub static OPERATOR: Operator = Operator {
    reader: Some("ot-redis-cluster"),
    resource: Some(CustomResource {
        api: Api { group: GROUP, versions: &["v1beta2", "v1beta1"], kind: "RedisCluster" },
        content: Content::Database(Database {
            name_of: resource_name,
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

pub static REPLICATION: Unwatched = Unwatched {
    group: GROUP,
    kind: "RedisReplication",
    sets: |name, spec| {
        let mut sets = vec![one_set(name, "replication", count_or(spec, "/clusterSize", 3)?, spec)];
        if let Some(part) = spec.get("sentinel") {
            sets.push(one_set(&format!("{name}-s"), "sentinel", count_or(part, "/size", 0)?, part));
        }
        Ok(sets)
    },
    copies_annotations: true,
};

pub static SENTINEL: Unwatched = Unwatched {
    group: GROUP,
    kind: "RedisSentinel",
    sets: |name, spec| {
        Ok(vec![one_set(&format!("{name}-sentinel"), "sentinel", count_or(spec, "/clusterSize", 3)?, spec)])
    },
    copies_annotations: true,
};

fn one_set(name: &str, role: &str, replicas: usize, part: &Value) -> Value {
    let pod = pod_spec(part.pointer("/kubernetesConfig/resources").or(part.get("resources")), Some(part));
    set("StatefulSet", name, replicas, &json!({"app": name, "redis_setup_type": role, "role": role}), None, &pod)
}

/// The resource's own labels can overwrite those on its pods, but not the sets' names.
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
    ShardBy::Followers { leaders, before: None }
}

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let Shape::Followers { leaders, followers } = shape else { return Vec::new() };
    let mut pods = Vec::new();
    for (role, section, count) in [("leader", "redisLeader", leaders), ("follower", "redisFollower", followers)] {
        let resources = spec.pointer(&format!("/{section}/resources")).or(spec.pointer("/kubernetesConfig/resources"));
        let labels =
            json!({"app": format!("{name}-{role}"), "redis_setup_type": "cluster", "role": role, "cluster": name});
        let spec = pod_spec(resources, spec.get(section));
        pods.extend(
            (0..*count).map(|ordinal| numbered_pod(&format!("{name}-{role}-{ordinal}"), labels.clone(), &spec)),
        );
    }
    pods
}
