//! Bitnami's redis-cluster and valkey-cluster charts, which have no custom resource.

use super::definition::{FormulaInputs, Operator};
use crate::workload::sharding::ShardBy;

pub static CHART: Operator = Operator {
    reader: Some("bitnami-redis-cluster"),
    resource: None,
    formula: Some(formula),
    // `nameOverride` changes the chart's labels, but not its start script.
    is_recognised_by_script: true,
};

fn formula(inputs: &FormulaInputs<'_>) -> ShardBy {
    let pairing = inputs.script.and_then(|script| {
        let nodes = script.nodes.or_else(|| (inputs.replicas_of)(inputs.set_name?))?;
        ShardBy::redis_create(nodes, script.replicas)
    });
    pairing.unwrap_or(ShardBy::Unknown("its start script gives no replica count; set shardspread.io/shard-by"))
}
