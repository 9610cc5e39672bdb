//! Altinity's ClickHouse operator, and its Keeper.
//!
//! One custom resource holds several clusters, each a grid of shards and replicas. Altinity calls each member a "host",
//! and gives each host a StatefulSet of one pod.

use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::{count_or, list, name_or, text};
use super::sample::{GridSlot, REQUIRED, add_anti_affinity, append, grid_pods, stateful_pod};
use crate::model::{Grid, GridShard, HOSTNAME, Shape, ZONE};

const CLICKHOUSE_GROUP: &str = "clickhouse.altinity.com";
const KEEPER_GROUP: &str = "clickhouse-keeper.altinity.com";

/// How the operator names the pods and labels of one kind of custom resource.
struct HostNaming {
    /// The API group, which is also the prefix of every label.
    group: &'static str,
    /// The kind's short name. It begins each pod's name, and is the label that holds the resource's name.
    short_kind: &'static str,
}

const CLICKHOUSE_NAMING: HostNaming = HostNaming { group: CLICKHOUSE_GROUP, short_kind: "chi" };
const KEEPER_NAMING: HostNaming = HostNaming { group: KEEPER_GROUP, short_kind: "chk" };

pub static CLICKHOUSE: OperatorDefinition = OperatorDefinition {
    reader_name: Some("altinity-clickhouse"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: CLICKHOUSE_GROUP, versions: &["v1"], kind: "ClickHouseInstallation" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("clickhouse.altinity.com/chi"),
            cluster_label: Some("clickhouse.altinity.com/cluster"),
            budget_switch: None,
            shape,
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| host_pod(&CLICKHOUSE_NAMING, name, spec, slot)),
            unmodelled_rules,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

pub static KEEPER: OperatorDefinition = OperatorDefinition {
    reader_name: Some("altinity-keeper"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: KEEPER_GROUP, versions: &["v1"], kind: "ClickHouseKeeperInstallation" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("clickhouse-keeper.altinity.com/chk"),
            cluster_label: Some("clickhouse-keeper.altinity.com/cluster"),
            budget_switch: None,
            shape,
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| host_pod(&KEEPER_NAMING, name, spec, slot)),
            unmodelled_rules,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn shape(spec: &Value, _status: &Value) -> Result<Shape, String> {
    list(spec, "/configuration/clusters").iter().map(grid).collect::<Result<_, _>>().map(Shape::Grids)
}

/// A layout may count shards and replicas, or list them by shard, by replica, or both. The largest number wins.
fn grid(cluster: &Value) -> Result<Grid, String> {
    let listed_shards = list(cluster, "/layout/shards");
    let listed_replicas = list(cluster, "/layout/replicas");
    let positions = listed_replicas.iter().enumerate().map(|(index, replica)| name_or(replica, &index)).collect();
    let default_members = count_or(cluster, "/layout/replicasCount", 0)?.max(listed_replicas.len()).max(1);
    let mut shards = count_or(cluster, "/layout/shardsCount", 0)?.max(listed_shards.len()).max(1);
    for replica in listed_replicas {
        shards = shards.max(count_or(replica, "/shardsCount", 0)?).max(list(replica, "/shards").len());
    }
    let mut spelt_out = Vec::new();
    for (index, shard) in listed_shards.iter().enumerate() {
        let stated_members = count_or(shard, "/replicasCount", 0)?.max(list(shard, "/replicas").len());
        let members = if stated_members > 0 { stated_members } else { default_members };
        spelt_out.push(GridShard { name: name_or(shard, &index), members });
    }
    Ok(Grid { cluster: Some(name_or(cluster, &"cluster")), shards, members: default_members, positions, spelt_out })
}

fn host_pod(naming: &HostNaming, name: &str, spec: &Value, slot: &GridSlot<'_>) -> Value {
    let HostNaming { group, short_kind } = *naming;
    let GridSlot { cluster, shard, replica, .. } = *slot;
    let host_labels =
        [("app", "chop"), (short_kind, name), ("cluster", cluster), ("shard", shard), ("replica", replica)];
    let labels_with_keys = |keys: &[&str]| -> Value {
        let wanted = host_labels.iter().filter(|(key, _)| keys.contains(key));
        wanted.map(|(key, value)| (format!("{group}/{key}"), *value)).collect()
    };

    let template = pod_template(spec, slot).unwrap_or(&Value::Null);
    let mut pod_spec = template.get("spec").cloned().unwrap_or_else(|| json!({}));
    add_zone_affinity(&mut pod_spec, template);
    for distribution in list(template, "/podDistribution") {
        // The scope limits a rule to the pods that share these labels with this host.
        let scope_keys: &[&str] = match text(distribution, "/scope") {
            Some("Shard") => &[short_kind, "cluster", "shard"],
            Some("Replica") => &[short_kind, "cluster", "replica"],
            Some("ClickHouseInstallation") => &[short_kind],
            Some("Namespace" | "Global") => &[],
            _ => &[short_kind, "cluster"],
        };
        let topology_key = text(distribution, "/topologyKey").unwrap_or(HOSTNAME);
        for key in anti_affinity_keys(distribution) {
            add_anti_affinity(&mut pod_spec, topology_key, &labels_with_keys(&[scope_keys, &[key]].concat()));
        }
    }
    let all_labels = labels_with_keys(&host_labels.map(|(key, _)| key));
    stateful_pod(&format!("{short_kind}-{name}-{cluster}-{shard}-{replica}-0"), all_labels, &pod_spec)
}

/// The operator turns a pod template's `zone` into required node affinity.
fn add_zone_affinity(pod_spec: &mut Value, template: &Value) {
    let zones = list(template, "/zone/values");
    if zones.is_empty() {
        return;
    }
    let requirement = json!({"key": text(template, "/zone/key").unwrap_or(ZONE), "operator": "In", "values": zones});
    let term = json!({"matchExpressions": [requirement]});
    append(pod_spec, &["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"], [term]);
}

/// One label for each required anti-affinity term that a `podDistribution` gives. The term keeps the host away from
/// the pods that have the same value of that label.
fn anti_affinity_keys(distribution: &Value) -> &'static [&'static str] {
    match text(distribution, "/type") {
        Some("ClickHouseAntiAffinity" | "OnePerHost") => &["app"],
        Some("ShardAntiAffinity") => &["shard"],
        Some("ReplicaAntiAffinity") => &["replica"],
        Some("CircularReplication") => &["shard", "replica"],
        _ => &[],
    }
}

fn unmodelled_rules(spec: &Value) -> Vec<String> {
    let is_hard = |kind: &&str| {
        kind.starts_with("Another")
            || ["MaxNumberPerNode", "PreviousTailAffinity", "CircularReplication"].contains(kind)
    };
    let templates = list(spec, "/templates/podTemplates");
    let distributions = templates.iter().flat_map(|template| list(template, "/podDistribution"));
    let kinds = distributions.filter_map(|distribution| text(distribution, "/type"));
    kinds.filter(is_hard).map(|kind| format!("podDistribution {kind}")).collect()
}

/// The pod template named by the host, its shard, its replica, the cluster or the defaults, in that order.
fn pod_template<'a>(spec: &'a Value, slot: &GridSlot<'_>) -> Option<&'a Value> {
    let clusters = list(spec, "/configuration/clusters");
    let cluster = clusters.iter().find(|cluster| name_or(cluster, &"cluster") == *slot.cluster)?;
    let GridSlot { shard_index: shard, position: replica, .. } = slot;
    let pointers = [
        format!("/layout/shards/{shard}/replicas/{replica}"),
        format!("/layout/replicas/{replica}/shards/{shard}"),
        format!("/layout/shards/{shard}"),
        format!("/layout/replicas/{replica}"),
        String::new(),
    ];
    let sections = pointers.iter().filter_map(|pointer| cluster.pointer(pointer));
    let chosen = sections.chain(spec.get("defaults")).find_map(|section| text(section, "/templates/podTemplate"))?;
    list(spec, "/templates/podTemplates").iter().find(|template| text(template, "/name") == Some(chosen))
}
