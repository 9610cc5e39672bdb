//! ClickHouse's own operator, and its Keeper.

use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::{count_or, text};
use super::sample::{GridSlot, add_anti_affinity, grid_pods, pod_spec, stateful_pod};
use crate::model::Shape;

pub static SERVER: OperatorDefinition = OperatorDefinition {
    reader_name: Some("clickhouse"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "clickhouse.com", versions: &["v1alpha1"], kind: "ClickHouseCluster" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("app")?.strip_suffix("-clickhouse"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(count_or(spec, "/shards", 1)?, count_or(spec, "/replicas", 3)?)),
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| server_pod(name, spec, slot)),
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

pub static KEEPER: OperatorDefinition = OperatorDefinition {
    reader_name: Some("clickhouse-keeper"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "clickhouse.com", versions: &["v1alpha1"], kind: "KeeperCluster" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("app")?.strip_suffix("-keeper"),
            cluster_label: None,
            budget_switch: None,
            shape: |spec, _| Ok(Shape::grid(1, count_or(spec, "/replicas", 3)?)),
            sample_pods: |name, spec, shape| grid_pods(shape, |slot| keeper_pod(name, spec, slot)),
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn server_pod(name: &str, spec: &Value, slot: &GridSlot<'_>) -> Value {
    let GridSlot { shard, replica, .. } = slot;
    let app = format!("{name}-clickhouse");
    let labels = json!({
        "app": app, "clickhouse.com/role": "clickhouse-server",
        "clickhouse.com/shard-id": shard, "clickhouse.com/replica-id": replica,
    });
    let cluster_labels = json!({"app": app, "clickhouse.com/role": "clickhouse-server"});
    let shard_labels = json!({"app": app, "clickhouse.com/shard-id": shard});
    stateful_pod(&format!("{app}-{shard}-{replica}-0"), labels, &member_spec(spec, &cluster_labels, &shard_labels))
}

fn keeper_pod(name: &str, spec: &Value, slot: &GridSlot<'_>) -> Value {
    let labels = json!({"app": format!("{name}-keeper"), "clickhouse.com/role": "clickhouse-keeper"});
    let pod = member_spec(spec, &labels, &labels);
    stateful_pod(&format!("{name}-keeper-{}-0", slot.replica), labels, &pod)
}

/// `topologyZoneKey` keeps apart the pods of one shard, and `nodeHostnameKey` all the pods of the cluster.
fn member_spec(spec: &Value, cluster_labels: &Value, shard_labels: &Value) -> Value {
    let mut pod = pod_spec(spec.pointer("/containerTemplate/resources"), spec.get("podTemplate"));
    if let Some(topology_key) = text(spec, "/podTemplate/topologyZoneKey") {
        add_anti_affinity(&mut pod, topology_key, shard_labels);
    }
    if let Some(topology_key) = text(spec, "/podTemplate/nodeHostnameKey") {
        add_anti_affinity(&mut pod, topology_key, cluster_labels);
    }
    pod
}
