//! ClickHouse's own operator, and its Keeper.

use serde_json::{Value, json};

use super::definition::{Api, Content, CustomResource, Database, Operator};
use super::fields::{count_or, text};
use super::sample::{GridSlot, grid_pods, keep_apart, numbered_pod, pod_spec};
use crate::model::Shape;

pub static SERVER: Operator = Operator {
    reader: Some("clickhouse"),
    resource: Some(CustomResource {
        api: Api { group: "clickhouse.com", versions: &["v1alpha1"], kind: "ClickHouseCluster" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("app")?.strip_suffix("-clickhouse"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(count_or(spec, "/shards", 1)?, count_or(spec, "/replicas", 3)?)),
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| server(name, spec, slot)),
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

pub static KEEPER: Operator = Operator {
    reader: Some("clickhouse-keeper"),
    resource: Some(CustomResource {
        api: Api { group: "clickhouse.com", versions: &["v1alpha1"], kind: "KeeperCluster" },
        content: Content::Database(Database {
            name_of: |labels, _| labels.value("app")?.strip_suffix("-keeper"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(1, count_or(spec, "/replicas", 3)?)),
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| keeper(name, spec, slot)),
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn server(name: &str, spec: &Value, GridSlot { shard, replica, .. }: &GridSlot<'_>) -> Value {
    let labels = json!({
        "app": format!("{name}-clickhouse"), "clickhouse.com/role": "clickhouse-server",
        "clickhouse.com/shard-id": shard, "clickhouse.com/replica-id": replica,
    });
    let (app, role) = (format!("{name}-clickhouse"), "clickhouse-server");
    let pod = pod_template(
        spec,
        &json!({"app": app, "clickhouse.com/role": role}),
        &json!({"app": app, "clickhouse.com/shard-id": shard}),
    );
    numbered_pod(&format!("{name}-clickhouse-{shard}-{replica}-0"), labels, &pod)
}

fn keeper(name: &str, spec: &Value, slot: &GridSlot<'_>) -> Value {
    let labels = json!({"app": format!("{name}-keeper"), "clickhouse.com/role": "clickhouse-keeper"});
    numbered_pod(&format!("{name}-keeper-{}-0", slot.replica), labels.clone(), &pod_template(spec, &labels, &labels))
}

/// `all` and `shard` are the labels of the cluster's pods, and of this one's shard.
fn pod_template(spec: &Value, all: &Value, shard: &Value) -> Value {
    let mut pod = pod_spec(spec.pointer("/containerTemplate/resources"), spec.get("podTemplate"));
    for (pointer, labels) in [("/podTemplate/topologyZoneKey", shard), ("/podTemplate/nodeHostnameKey", all)] {
        text(spec, pointer).inspect(|key| keep_apart(&mut pod, key, labels));
    }
    pod
}
