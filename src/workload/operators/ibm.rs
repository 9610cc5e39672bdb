//! IBM's operator records the real shards in its resource's status, and nowhere else.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::count_or;
use super::sample::pod;
use crate::model::{ObservedShard, Shape, Text};

const CLUSTER_LABEL: &str = "redis-operator.k8s.io/cluster-name";

pub static OPERATOR: Operator = Operator {
    reader: Some("ibm-redis"),
    resource: Some(CustomResource {
        api: Api { group: "db.ibm.com", versions: &["v1alpha1"], kind: "RedisCluster" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value(CLUSTER_LABEL),
            cluster_label: None,
            budget_switch: None,
            shape,
            sample_pods,
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn shape(spec: &Value, status: &Value) -> Result<Shape, String> {
    Ok(Shape::Later {
        shards: count_or(spec, "/numberOfPrimaries", 3)?,
        members: count_or(spec, "/replicationFactor", 1)? + 1,
        observed: observed_shards(status)?,
    })
}

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let spec = spec.pointer("/podTemplate/spec").cloned().unwrap_or_else(|| json!({}));
    let labels = json!({CLUSTER_LABEL: name});
    let Shape::Later { shards, members, .. } = shape else { return Vec::new() };
    (0..shards * members).map(|index| pod(&format!("rediscluster-{name}-{index}"), &labels, &spec)).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Server {
    id: Text,
    role: Text,
    pod_name: Text,
    primary_ref: Text,
    slots: Option<Vec<Text>>,
}

/// Each shard is named by its lowest hash slot, which unlike the primary's id survives a failover.
fn observed_shards(status: &Value) -> Result<Vec<ObservedShard>, String> {
    let Some(servers) = status.pointer("/cluster/nodes").filter(|nodes| !nodes.is_null()) else {
        return Ok(Vec::new());
    };
    let servers = Vec::<Server>::deserialize(servers).map_err(|_| "status.cluster.nodes is not a list of servers")?;
    let mut pods = BTreeSet::new();
    if !servers.iter().all(|server| !server.pod_name.is_empty() && pods.insert(&server.pod_name)) {
        return Err("its status lists a pod twice, or a server with no pod".into());
    }
    let with_role = |role: &'static str| servers.iter().filter(move |server| server.role.eq_ignore_ascii_case(role));
    let mut by_id = std::collections::BTreeMap::new();
    for primary in with_role("Primary") {
        let firsts = primary.slots.iter().flatten().map(|range| range.split('-').next()?.trim().parse::<u16>().ok());
        let lowest =
            firsts.collect::<Option<Vec<_>>>().ok_or("its status has a hash slot that is no number")?.into_iter().min();
        by_id.insert(&primary.id, (lowest, vec![primary.pod_name.clone()]));
    }
    for replica in with_role("Replica") {
        let (_, pods) =
            by_id.get_mut(&replica.primary_ref).ok_or("its status has a replica whose primary is not listed")?;
        pods.push(replica.pod_name.clone());
    }
    // A primary with no slots is a pod that has not been given a shard.
    let mut shards: Vec<_> = by_id.into_values().filter_map(|(lowest, pods)| Some((lowest?, pods))).collect();
    shards.sort();
    if shards.windows(2).any(|pair| matches!(pair, [(a, _), (b, _)] if a == b)) {
        return Err("its status gives one hash slot to two primaries".into());
    }
    let ids: std::collections::BTreeMap<_, _> = servers.iter().map(|server| (&server.pod_name, &server.id)).collect();
    let shard = |(lowest, pods): (u16, Vec<Text>)| ObservedShard {
        name: lowest.to_string().into(),
        ids: pods.iter().filter_map(|pod| ids.get(pod).copied().cloned()).collect(),
        pods,
        lacking: 0,
    };
    Ok(shards.into_iter().map(shard).collect())
}
