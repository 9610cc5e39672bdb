//! Altinity's ClickHouse operator, and its Keeper.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::{count_or, list, name_or};
use super::sample::{GridSlot, grid_pods, numbered_pod};
use crate::placement::Text;
use crate::workload::shape::{Grid, GridShard, Shape};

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
    let positions: Vec<Text> = replicas.iter().enumerate().map(|(index, value)| name_or(value, &index)).collect();
    let members = count_or(cluster, "/layout/replicasCount", 0)?.max(replicas.len()).max(1);
    let mut total = count_or(cluster, "/layout/shardsCount", 0)?.max(shards.len()).max(1);
    for replica in replicas {
        total = total.max(count_or(replica, "/shardsCount", 0)?).max(list(replica, "/shards").len());
    }
    let spelt_out = shards.iter().enumerate().map(|(index, shard)| {
        let own = count_or(shard, "/replicasCount", 0)?.max(list(shard, "/replicas").len());
        let members = if own > 0 { own } else { members };
        Ok(GridShard { name: name_or(shard, &index), members, positions: positions.clone() })
    });
    let spelt_out = spelt_out.collect::<Result<_, String>>()?;
    Ok(Grid { cluster: Some(name_or(cluster, &"cluster")), shards: total, members, positions, spelt_out })
}

fn host(group: &str, short: &str, name: &str, spec: &Value, slot: &GridSlot<'_>) -> Value {
    let GridSlot { cluster, shard, replica, .. } = slot;
    let key = |key: &str| format!("{group}/{key}");
    let labels = json!({key("app"): "chop", key(short): name, key("cluster"): cluster, key("shard"): shard, key("replica"): replica});
    numbered_pod(&format!("{short}-{name}-{cluster}-{shard}-{replica}-0"), labels, &pod_template(spec, slot))
}

/// The pod template named by the replica, the cluster or the defaults, in that order.
fn pod_template(spec: &Value, slot: &GridSlot<'_>) -> Value {
    let cluster =
        list(spec, "/configuration/clusters").iter().find(|known| name_or(known, &"cluster") == *slot.cluster);
    let replica = cluster.and_then(|cluster| list(cluster, "/layout/replicas").get(slot.position));
    let chosen =
        [replica, cluster, spec.get("defaults")].into_iter().find_map(|level| level?.pointer("/templates/podTemplate"));
    let template = list(spec, "/templates/podTemplates").iter().find(|template| template.get("name") == chosen);
    template.and_then(|template| template.get("spec")).cloned().unwrap_or_else(|| json!({}))
}
