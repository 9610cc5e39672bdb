//! Reads the few fields that we use from API objects, and skips the rest unparsed.

mod budget;
mod constraints;
mod container;
mod leases;
mod meta;
mod node_pool;
mod owner;
mod pod;
mod quantities;
mod rules;
mod storage;
mod waits;
mod within;

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

pub use self::leases::{LayoutRecord, RECORD_LABEL, Stored};
use self::meta::{Meta, clipped};
pub use self::node_pool::{NODE_POOL_LABEL, NodePoolRecord};
pub use self::pod::PodManifest;
use self::quantities::Quantities;
pub use self::rules::RuleList;
pub use self::waits::waits_entry;
use self::within::or_unreadable;
use super::Resource;
use crate::model::{
    Budget, Claim, Class, EndedWait, Grants, Labels, Node, ON_FAILURE_LABEL, OPT_IN_LABEL, Owner, OwnerRef, Pod,
    Resources, Taint, Text, Volume,
};

#[derive(Debug)]
pub struct Object {
    pub resource: Resource,
    /// Empty for a kind that has none.
    pub namespace: Text,
    pub name: Text,
    /// None for an object that no longer matters, such as a finished pod.
    pub record: Option<Record>,
}

impl Object {
    /// A manifest may leave its namespace to the command line.
    #[must_use]
    pub fn or_in(self, namespace: &Text) -> Self {
        if self.namespace.is_empty() { Self { namespace: namespace.clone(), ..self } } else { self }
    }
}

#[derive(Debug)]
pub enum Record {
    Node(Node),
    Namespace(NamespaceRecord),
    StorageClass(Class),
    Volume(Volume),
    Claim(Claim),
    Budget(Budget),
    Owner(Owner),
    Pod(Pod),
    NodePool(NodePoolRecord),
    /// The zones of its subnets.
    NodeClass(Vec<Text>),
    /// By namespace.
    EndedWaits(HashMap<Text, Vec<EndedWait>>),
    Grants(Stored<Grants>),
    Layout(Stored<LayoutRecord>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceRecord {
    pub has_opted_in: bool,
    pub fails_closed: bool,
    pub settings: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
pub(super) struct Manifest<Spec, Status = serde::de::IgnoredAny> {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Text,
    status: Text,
    #[serde(deserialize_with = "clipped::<_, 2048>")]
    message: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(deserialize_with = "or_unreadable::<_, _, 1000>")]
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Option<Quantities>,
    #[serde(deserialize_with = "or_unreadable::<_, _, 2000>")]
    conditions: Vec<Condition>,
}

impl Resource {
    pub fn read<'de, D: Deserializer<'de>>(self, source: D) -> Result<Object, D::Error> {
        let (meta, record) = match self {
            Self::Node => node(Manifest::deserialize(source)?),
            Self::Namespace => namespace(Manifest::deserialize(source)?),
            Self::StorageClass => storage::class(Deserialize::deserialize(source)?),
            Self::Volume => storage::volume(Manifest::deserialize(source)?),
            Self::Claim => storage::claim(Manifest::deserialize(source)?),
            Self::Budget => budget::read(Manifest::deserialize(source)?),
            Self::NodePool => node_pool::pool(Manifest::deserialize(source)?).map_err(de::Error::custom)?,
            Self::NodeClass(_) => node_pool::class(Manifest::deserialize(source)?),
            Self::EndedWaits => waits::read(Deserialize::deserialize(source)?),
            Self::Leases => leases::read(Deserialize::deserialize(source)?),
            Self::Owner(kind) => owner::read(kind, source)?,
            Self::Pod => {
                let manifest = PodManifest::deserialize(source)?;
                let record = (!manifest.has_finished()).then(|| Record::Pod(manifest.pod()));
                (manifest.metadata, record)
            }
        };
        Ok(Object { resource: self, namespace: meta.namespace, name: meta.name, record })
    }

    fn reference(self, meta: &Meta, api_version: &Text) -> Arc<OwnerRef> {
        let (known, kind) = self.apis().next().map(|api| (api.api_version, api.kind)).unwrap_or_default();
        let api_version = if api_version.is_empty() { known.into() } else { api_version.clone() };
        Arc::new(OwnerRef { api_version, kind: kind.into(), name: meta.name.clone(), uid: meta.uid.clone() })
    }
}

type Read = (Meta, Option<Record>);

fn node(Manifest { mut metadata, mut spec, status }: Manifest<NodeSpec, NodeStatus>) -> Read {
    if spec.unschedulable && !spec.taints.contains(&Taint::cordon()) {
        spec.taints.push(Taint::cordon());
    }
    let node = Node {
        name: metadata.name.clone(),
        labels: metadata.labels.take().unwrap_or_default(),
        taints: spec.taints,
        ready: status.conditions.iter().all(|condition| condition.r#type != *"Ready" || condition.status == *"True"),
        // A node that is written by hand seldom states its size.
        allocatable: status.allocatable.unwrap_or_default().or(Resources::UNLIMITED),
        has_false_zone: false,
    };
    (metadata, Some(Record::Node(node)))
}

fn namespace(Manifest { metadata, .. }: Manifest<serde::de::IgnoredAny>) -> Read {
    let record = NamespaceRecord {
        has_opted_in: metadata.label(OPT_IN_LABEL) == Some("true"),
        fails_closed: metadata.label(ON_FAILURE_LABEL) == Some("fail"),
        settings: metadata.settings(),
    };
    (metadata, Some(Record::Namespace(record)))
}

/// Templates leave `annotations:` and the like with nothing after them, which means absent.
pub(super) fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(without_nulls).collect(),
        other => other,
    }
}
