//! Karpenter's NodePools, and the node classes that say in which zones a pool has subnets.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::common::{Condition, Manifest, MetaAndRecord};
use super::limited::fail_if_over;
use crate::cluster::resource::NodeClassKind;
use crate::model::{Labels, Operator, Requirement, Taint, Text, milli_units};
use crate::placement::NodePool;

/// Karpenter puts this label on each node that it launches.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// A NodePool before the zones of its node class are looked up.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePoolRecord {
    pub pool: NodePool,
    /// The kind and name of its node class, if we read that kind.
    pub class: Option<(NodeClassKind, Text)>,
    /// The keys of the taints that its nodes have only while they start.
    pub startup_taints: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PoolSpec {
    #[serde(deserialize_with = "fail_if_over::<_, _, 10_000>")]
    template: Option<Manifest<NodeClaimSpec>>,
    replicas: Option<IgnoredAny>,
    #[serde(deserialize_with = "fail_if_over::<_, _, 1000>")]
    limits: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "struct ClaimSpec")]
struct NodeClaimSpec {
    requirements: Vec<Requirement>,
    taints: Vec<Taint>,
    startup_taints: Vec<Taint>,
    node_class_ref: ClassReference,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClassReference {
    group: Text,
    kind: Text,
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PoolStatus {
    #[serde(deserialize_with = "fail_if_over::<_, _, 2000>")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassStatus {
    #[serde(deserialize_with = "fail_if_over::<_, _, 10_000>")]
    subnets: Vec<Subnet>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subnet {
    zone: Text,
}

/// A pool that would launch no node for a Pending pod has no record.
pub fn read_pool(manifest: Manifest<PoolSpec, PoolStatus>) -> Result<MetaAndRecord<NodePoolRecord>, &'static str> {
    let launches_nodes = launches_nodes_on_demand(&manifest);
    let Manifest { metadata, spec, .. } = manifest;
    let template = spec.template.ok_or("it has no spec.template")?;
    let NodeClaimSpec { requirements, taints, startup_taints, node_class_ref } = template.spec;
    if requirements.iter().any(|requirement| requirement.operator == Operator::Unknown) {
        return Err("a requirement has an operator that is not known");
    }
    if !launches_nodes {
        return Ok(MetaAndRecord::ignored(metadata));
    }
    let node_labels = template.metadata.labels.iter().flat_map(Labels::iter);
    let node_labels = node_labels.map(|(key, value)| (key.clone(), value.clone()));
    let pool = NodePool {
        name: metadata.name.clone(),
        labels: node_labels.chain([(NODE_POOL_LABEL.into(), metadata.name.clone())]).collect(),
        requirements,
        taints,
        class_zones: None,
    };
    let class_kind = NodeClassKind::find(&node_class_ref.group, &node_class_ref.kind);
    let class = class_kind.map(|kind| (kind, node_class_ref.name));
    let startup_taints = startup_taints.into_iter().map(|taint| taint.key).collect();
    Ok(MetaAndRecord::kept(metadata, NodePoolRecord { pool, class, startup_taints }))
}

fn launches_nodes_on_demand(Manifest { metadata, spec, status }: &Manifest<PoolSpec, PoolStatus>) -> bool {
    let has_fixed_size = spec.replicas.is_some();
    let is_being_deleted = metadata.deletion_timestamp.is_some();
    let is_unready = status.conditions.iter().any(|condition| condition.is("Ready", "False"));
    let has_limit_of_zero =
        ["cpu", "memory", "nodes"].iter().any(|key| spec.limits.value(key).and_then(milli_units) == Some(0));
    !(has_fixed_size || is_being_deleted || is_unready || has_limit_of_zero)
}

/// A node class that lists no subnet yet has no record, and its zones are not known.
pub fn read_class_zones(
    Manifest { metadata, status, .. }: Manifest<IgnoredAny, ClassStatus>,
) -> MetaAndRecord<Vec<Text>> {
    let zones: Vec<_> = status.subnets.into_iter().map(|subnet| subnet.zone).filter(|zone| !zone.is_empty()).collect();
    if zones.is_empty() { MetaAndRecord::ignored(metadata) } else { MetaAndRecord::kept(metadata, zones) }
}
