//! Bitnami's redis-cluster and valkey-cluster charts, which have no custom resource.

use super::definition::{FormulaInputs, OperatorDefinition};
use crate::databases::redis::CreatedCluster;
use crate::workload::settings::ShardBy;

pub static CHART: OperatorDefinition = OperatorDefinition {
    reader_name: Some("bitnami-redis-cluster"),
    resource: None,
    formula: Some(formula),
    // `nameOverride` changes the chart's labels, but not its start script.
    is_recognised_by_script: true,
};

fn formula(inputs: &FormulaInputs<'_>) -> ShardBy {
    match created_cluster(inputs) {
        Some(cluster) => ShardBy::RedisCreate(cluster),
        None => ShardBy::Unknown("its start script gives no replica count; set shardspread.io/shard-by"),
    }
}

/// With external access the pod's environment lists no servers, and the StatefulSet's size stands in for their number.
fn created_cluster(inputs: &FormulaInputs<'_>) -> Option<CreatedCluster> {
    let script = inputs.script?;
    let servers = script.nodes.or_else(|| (inputs.replicas_of)(inputs.set_name?))?;
    CreatedCluster::new(servers, script.replicas)
}
