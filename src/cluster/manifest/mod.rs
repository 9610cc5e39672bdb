//! Reads the few fields that we use from API objects, and skips the rest unparsed.

mod meta;
mod owner;
mod pod;
mod rules;
mod storage;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Deserializer};

use self::meta::Meta;
pub use self::pod::PodManifest;
use self::pod::Quantities;
pub use self::rules::RuleList;
pub use self::storage::{Claim, Class};
use super::{MANAGED_BY, Resource};
use crate::placement::{Labels, Node, NodeFilter, Selector, Taint, Text};
use crate::workload::{OPT_IN_LABEL, Owner, OwnerRef, Pod};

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
    Namespace(Profile),
    StorageClass(Class),
    /// The nodes that can reach it, if not all.
    Volume(Option<Arc<NodeFilter>>),
    Claim(Claim),
    Budget(Budget),
    Owner(Owner),
    Pod(Pod),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub has_opted_in: bool,
    pub settings: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub uid: Text,
    /// None selects no pod.
    pub selector: Option<Selector>,
    pub allowance: Allowance,
    /// For one of ours, the uid of its owner.
    pub ours: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    MinAvailable(IntOrString),
    MaxUnavailable(IntOrString),
    Unlimited,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
struct Manifest<Spec, Status = serde::de::IgnoredAny> {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Text,
    status: Text,
    message: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: Option<Quantities>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetSpec {
    selector: Option<Selector>,
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

impl Resource {
    pub fn read<'de, D: Deserializer<'de>>(self, source: D) -> Result<Object, D::Error> {
        let (meta, record) = match self {
            Self::Node => node(Manifest::deserialize(source)?),
            Self::Namespace => namespace(Manifest::deserialize(source)?),
            Self::StorageClass => storage::class(Deserialize::deserialize(source)?),
            Self::Volume => storage::volume(Manifest::deserialize(source)?),
            Self::Claim => storage::claim(Manifest::deserialize(source)?),
            Self::Budget => budget(Manifest::deserialize(source)?),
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
        allocatable: status.allocatable.unwrap_or_default().or_unlimited(),
    };
    (metadata, Some(Record::Node(node)))
}

fn namespace(Manifest { metadata, .. }: Manifest<serde::de::IgnoredAny>) -> Read {
    let profile = Profile { has_opted_in: metadata.label(OPT_IN_LABEL) == Some("true"), settings: metadata.settings() };
    (metadata, Some(Record::Namespace(profile)))
}

fn budget(Manifest { metadata, spec, .. }: Manifest<BudgetSpec>) -> Read {
    let allowance =
        spec.min_available.map(Allowance::MinAvailable).or(spec.max_unavailable.map(Allowance::MaxUnavailable));
    let owner = metadata.owner_references.iter().find(|owner| owner.kind == *"MutatingWebhookConfiguration");
    let ours = (metadata.label(MANAGED_BY.0) == Some(MANAGED_BY.1))
        .then(|| owner.map(|owner| owner.uid.clone()).unwrap_or_default());
    let budget = Budget {
        uid: metadata.uid.clone(),
        selector: spec.selector,
        allowance: allowance.unwrap_or(Allowance::Unlimited),
        ours,
    };
    (metadata, Some(Record::Budget(budget)))
}
