//! Karpenter's NodePools, and the node classes that say which zones they have subnets in.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::within::or_unreadable;
use super::{Condition, Manifest, Read, Record};
use crate::cluster::resource::NodeClassKind;
use crate::model::{Labels, Operator, Requirement, Taint, Text, milli_units};
use crate::placement::NodePool;

pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// A NodePool before the zones of its node class are looked up.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePoolRecord {
    pub pool: NodePool,
    pub class: Option<(NodeClassKind, Text)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PoolSpec {
    #[serde(deserialize_with = "or_unreadable::<_, _, 10_000>")]
    template: Option<Manifest<ClaimSpec>>,
    replicas: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_unreadable::<_, _, 1000>")]
    limits: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    requirements: Vec<Requirement>,
    taints: Vec<Taint>,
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
    #[serde(deserialize_with = "or_unreadable::<_, _, 2000>")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassStatus {
    #[serde(deserialize_with = "or_unreadable::<_, _, 10_000>")]
    subnets: Vec<Subnet>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Subnet {
    zone: Text,
}

/// A pool that launches nothing for a Pending pod has no record: a static one, one that is not ready,
/// and one that a limit of zero has switched off.
pub fn pool(Manifest { metadata, spec, status }: Manifest<PoolSpec, PoolStatus>) -> Result<Read, &'static str> {
    let Manifest { metadata: of_nodes, spec: claim, .. } = spec.template.ok_or("it has no spec.template")?;
    if claim.requirements.iter().any(|rule| rule.operator == Operator::Unknown) {
        return Err("a requirement has an operator that is not known");
    }
    let launches = spec.replicas.is_none()
        && metadata.deletion_timestamp.is_none()
        && !status.conditions.iter().any(|found| found.r#type == *"Ready" && found.status == *"False")
        && !["cpu", "memory", "nodes"].iter().any(|key| spec.limits.value(key).and_then(milli_units) == Some(0));
    let labels = of_nodes.labels.iter().flat_map(Labels::iter).map(|(key, value)| (key.clone(), value.clone()));
    let pool = NodePool {
        name: metadata.name.clone(),
        labels: labels.chain([(NODE_POOL_LABEL.into(), metadata.name.clone())]).collect(),
        requirements: claim.requirements,
        taints: claim.taints,
        class_zones: None,
    };
    let ClassReference { group, kind, name } = claim.node_class_ref;
    let class = NodeClassKind::ALL.into_iter().find(|known| known.names() == (&group, &kind)).map(|kind| (kind, name));
    Ok((metadata, launches.then_some(Record::NodePool(NodePoolRecord { pool, class }))))
}

/// A class that lists no subnet yet has no record, and its zones are not known.
pub fn class(Manifest { metadata, status, .. }: Manifest<IgnoredAny, ClassStatus>) -> Read {
    let zones: Vec<_> = status.subnets.into_iter().map(|subnet| subnet.zone).filter(|zone| !zone.is_empty()).collect();
    (metadata, (!zones.is_empty()).then_some(Record::NodeClass(zones)))
}
