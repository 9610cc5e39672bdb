//! Altinity's ClickHouse operator, and its Keeper.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::{count_or, list, name_or, text};
use super::sample::{GridSlot, REQUIRED, append, grid_pods, keep_apart, numbered_pod};
use crate::model::{Grid, GridShard, HOSTNAME, Shape, ZONE};

const CLICKHOUSE_GROUP: &str = "clickhouse.altinity.com";
const KEEPER_GROUP: &str = "clickhouse-keeper.altinity.com";

pub static CLICKHOUSE: Operator = Operator {
    reader: Some("altinity-clickhouse"),
    resource: Some(CustomResource {
        api: Api { group: CLICKHOUSE_GROUP, versions: &["v1"], kind: "ClickHouseInstallation" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("clickhouse.altinity.com/chi"),
            cluster_label: Some("clickhouse.altinity.com/cluster"),
            budget_switch: None,
            shape,
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| host(CLICKHOUSE_GROUP, "chi", name, spec, slot)),
            unmodelled_rules,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

pub static KEEPER: Operator = Operator {
    reader: Some("altinity-keeper"),
    resource: Some(CustomResource {
        api: Api { group: KEEPER_GROUP, versions: &["v1"], kind: "ClickHouseKeeperInstallation" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("clickhouse-keeper.altinity.com/chk"),
            cluster_label: Some("clickhouse-keeper.altinity.com/cluster"),
            budget_switch: None,
            shape,
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| host(KEEPER_GROUP, "chk", name, spec, slot)),
            unmodelled_rules,
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn shape(spec: &Value, _status: &Value) -> Result<Shape, String> {
    list(spec, "/configuration/clusters").iter().map(grid).collect::<Result<_, _>>().map(Shape::Grids)
}

/// A layout may count shards and replicas, or list them by shard, by replica, or both.
fn grid(cluster: &Value) -> Result<Grid, String> {
    let (shards, replicas) = (list(cluster, "/layout/shards"), list(cluster, "/layout/replicas"));
    let positions = replicas.iter().enumerate().map(|(index, value)| name_or(value, &index)).collect();
    let members = count_or(cluster, "/layout/replicasCount", 0)?.max(replicas.len()).max(1);
    let mut total = count_or(cluster, "/layout/shardsCount", 0)?.max(shards.len()).max(1);
    for replica in replicas {
        total = total.max(count_or(replica, "/shardsCount", 0)?).max(list(replica, "/shards").len());
    }
    let spelt_out = shards.iter().enumerate().map(|(index, shard)| {
        let own = count_or(shard, "/replicasCount", 0)?.max(list(shard, "/replicas").len());
        let members = if own > 0 { own } else { members };
        Ok(GridShard { name: name_or(shard, &index), members })
    });
    let spelt_out = spelt_out.collect::<Result<_, String>>()?;
    Ok(Grid { cluster: Some(name_or(cluster, &"cluster")), shards: total, members, positions, spelt_out })
}

fn host(group: &str, short: &str, name: &str, spec: &Value, slot: &GridSlot<'_>) -> Value {
    let GridSlot { cluster, shard, replica, .. } = slot;
    let own = [("app", "chop"), (short, name), ("cluster", *cluster), ("shard", *shard), ("replica", *replica)];
    let labels = |keys: &[&str]| -> Value {
        own.iter()
            .filter(|(key, _)| keys.contains(key))
            .map(|(key, value)| (format!("{group}/{key}"), *value))
            .collect()
    };
    let template = pod_template(spec, slot).unwrap_or(&Value::Null);
    let mut pod = template.get("spec").cloned().unwrap_or_else(|| json!({}));
    let zones = list(template, "/zone/values");
    if !zones.is_empty() {
        let rule = json!({"key": text(template, "/zone/key").unwrap_or(ZONE), "operator": "In", "values": zones});
        append(
            &mut pod,
            &["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"],
            [json!({"matchExpressions": [rule]})],
        );
    }
    for distribution in list(template, "/podDistribution") {
        let scope: &[&str] = match text(distribution, "/scope") {
            Some("Shard") => &[short, "cluster", "shard"],
            Some("Replica") => &[short, "cluster", "replica"],
            Some("ClickHouseInstallation") => &[short],
            Some("Namespace" | "Global") => &[],
            _ => &[short, "cluster"],
        };
        for same in repelled(distribution) {
            let key = text(distribution, "/topologyKey").unwrap_or(HOSTNAME);
            keep_apart(&mut pod, key, &labels(&[scope, &[same]].concat()));
        }
    }
    let all = labels(&own.map(|(key, _)| key));
    numbered_pod(&format!("{short}-{name}-{cluster}-{shard}-{replica}-0"), all, &pod)
}

/// For each hard anti-affinity term of a `podDistribution`, the label that the pods which it repels share.
fn repelled(distribution: &Value) -> &'static [&'static str] {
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
    let distributions = list(spec, "/templates/podTemplates").iter().flat_map(|it| list(it, "/podDistribution"));
    distributions
        .filter_map(|it| text(it, "/type"))
        .filter(is_hard)
        .map(|kind| format!("podDistribution {kind}"))
        .collect()
}

/// The pod template named by the host, its shard, its replica, the cluster or the defaults, in that order.
fn pod_template<'a>(spec: &'a Value, slot: &GridSlot<'_>) -> Option<&'a Value> {
    let cluster = list(spec, "/configuration/clusters").iter().find(|it| name_or(it, &"cluster") == *slot.cluster)?;
    let (shard, replica) = (slot.shard_index, slot.position);
    let levels = [
        format!("/layout/shards/{shard}/replicas/{replica}"),
        format!("/layout/replicas/{replica}/shards/{shard}"),
        format!("/layout/shards/{shard}"),
        format!("/layout/replicas/{replica}"),
        String::new(),
    ];
    let levels = levels.iter().filter_map(|pointer| cluster.pointer(pointer));
    let chosen = levels.chain(spec.get("defaults")).find_map(|level| text(level, "/templates/podTemplate"))?;
    list(spec, "/templates/podTemplates").iter().find(|template| text(template, "/name") == Some(chosen))
}
