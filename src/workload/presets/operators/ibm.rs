//! IBM's operator for Redis Cluster. It records the real shards in its resource's status, and nowhere else.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::count_or;
use super::sample::pod_manifest;
use crate::model::{ObservedShard, Shape, Text};

const CLUSTER_LABEL: &str = "redis-operator.k8s.io/cluster-name";

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: Some("ibm-redis"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "db.ibm.com", versions: &["v1alpha1"], kind: "RedisCluster" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value(CLUSTER_LABEL),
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
    (0..shards * members).map(|index| pod_manifest(&format!("rediscluster-{name}-{index}"), &labels, &spec)).collect()
}

/// One entry of `status.cluster.nodes`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServerStatus {
    id: Text,
    role: Text,
    pod_name: Text,
    /// The ID of a replica's primary.
    primary_ref: Text,
    /// A primary's hash slots, each a number or a range such as `0-5460`.
    slots: Option<Vec<Text>>,
}

impl ServerStatus {
    fn lowest_hash_slot(&self) -> Result<Option<u16>, &'static str> {
        let mut range_starts = Vec::new();
        for range in self.slots.iter().flatten() {
            let start = range.split('-').next().unwrap_or_default();
            range_starts.push(start.trim().parse::<u16>().or(Err("its status has a hash slot that is no number"))?);
        }
        Ok(range_starts.into_iter().min())
    }
}

/// A primary and its replicas, with the primary first.
struct PrimaryWithReplicas<'a> {
    lowest_hash_slot: Option<u16>,
    servers: Vec<&'a ServerStatus>,
}

/// Each shard is named by its lowest hash slot, which unlike the primary's ID survives a failover.
fn observed_shards(status: &Value) -> Result<Vec<ObservedShard>, String> {
    let Some(servers) = status.pointer("/cluster/nodes").filter(|nodes| !nodes.is_null()) else {
        return Ok(Vec::new());
    };
    let servers =
        Vec::<ServerStatus>::deserialize(servers).map_err(|_| "status.cluster.nodes is not a list of servers")?;
    let mut pod_names = servers.iter().map(|server| &server.pod_name);
    if pod_names.clone().any(|name| name.is_empty()) || !pod_names.all_unique() {
        return Err("its status lists a pod twice, or a server with no pod".into());
    }

    let mut by_hash_slot = BTreeMap::new();
    for group in group_by_primary(&servers)?.into_values() {
        // A primary with no hash slots is a pod that has not been given a shard.
        let Some(hash_slot) = group.lowest_hash_slot else { continue };
        let shard = ObservedShard {
            name: hash_slot.to_string().into(),
            pods: group.servers.iter().map(|server| server.pod_name.clone()).collect(),
            ids: group.servers.iter().map(|server| server.id.clone()).collect(),
            ..ObservedShard::default()
        };
        if by_hash_slot.insert(hash_slot, shard).is_some() {
            return Err("its status gives one hash slot to two primaries".into());
        }
    }
    Ok(by_hash_slot.into_values().collect())
}

/// By the primary's ID.
fn group_by_primary(servers: &[ServerStatus]) -> Result<BTreeMap<&Text, PrimaryWithReplicas<'_>>, &'static str> {
    let with_role = |role: &'static str| servers.iter().filter(move |server| server.role.eq_ignore_ascii_case(role));
    let mut groups = BTreeMap::new();
    for primary in with_role("Primary") {
        let lowest_hash_slot = primary.lowest_hash_slot()?;
        groups.insert(&primary.id, PrimaryWithReplicas { lowest_hash_slot, servers: vec![primary] });
    }
    for replica in with_role("Replica") {
        let group =
            groups.get_mut(&replica.primary_ref).ok_or("its status has a replica whose primary is not listed")?;
        group.servers.push(replica);
    }
    Ok(groups)
}
