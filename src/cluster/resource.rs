//! The kinds of object that are read, and where the API server has them.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, DynamicResourceScope, GroupVersionKind};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::manifest::Object;
use crate::model::{CustomKind, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Node,
    Namespace,
    StorageClass,
    Volume,
    Claim,
    Budget,
    Owner(Kind),
    Pod,
    NodePool,
    NodeClass(NodeClassKind),
    /// One ConfigMap in our own namespace.
    EndedWaits,
    /// The shared records among those in our own namespace.
    Leases,
}

/// The node classes whose status lists subnets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeClassKind {
    Ec2,
    EksAutoMode,
}

impl NodeClassKind {
    pub const ALL: [Self; 2] = [Self::Ec2, Self::EksAutoMode];

    /// Its group and kind.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Ec2 => ("karpenter.k8s.aws", "EC2NodeClass"),
            Self::EksAutoMode => ("eks.amazonaws.com", "NodeClass"),
        }
    }
}

impl Resource {
    /// Owners come before pods, whose membership depends on them.
    pub fn all() -> impl Iterator<Item = Self> {
        let owners = CustomKind::all().map(Kind::Custom).chain([Kind::StatefulSet, Kind::Deployment, Kind::ReplicaSet]);
        let others = [Self::Node, Self::Namespace, Self::StorageClass, Self::Volume, Self::Claim, Self::Budget];
        let pools = NodeClassKind::ALL.map(Self::NodeClass).into_iter().chain([Self::NodePool]);
        others.into_iter().chain(pools).chain(owners.map(Self::Owner)).chain([Self::Pod])
    }

    /// What a replica follows: the cluster's objects, and our own records.
    pub fn watched() -> impl Iterator<Item = Self> {
        Self::all().chain([Self::EndedWaits, Self::Leases])
    }

    fn names(self) -> (&'static str, &'static [&'static str], &'static str) {
        let (group, kind) = match self {
            Self::Node => ("", "Node"),
            Self::Namespace => ("", "Namespace"),
            Self::StorageClass => ("storage.k8s.io", "StorageClass"),
            Self::Volume => ("", "PersistentVolume"),
            Self::Claim => ("", "PersistentVolumeClaim"),
            Self::Budget => ("policy", "PodDisruptionBudget"),
            Self::Owner(Kind::StatefulSet) => ("apps", "StatefulSet"),
            Self::Owner(Kind::Deployment) => ("apps", "Deployment"),
            Self::Owner(Kind::ReplicaSet) => ("apps", "ReplicaSet"),
            Self::Owner(Kind::Custom(custom)) => return (custom.api().group, custom.api().versions, custom.api().kind),
            Self::Pod => ("", "Pod"),
            Self::NodePool => return ("karpenter.sh", &["v1", "v1beta1"], "NodePool"),
            Self::NodeClass(kind) => kind.names(),
            Self::EndedWaits => ("", "ConfigMap"),
            Self::Leases => ("coordination.k8s.io", "Lease"),
        };
        (group, &["v1"], kind)
    }

    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        Self::all().find(|resource| matches!(resource.names(), (known, _, name) if (known, name) == (group, kind)))
    }

    /// One for each version that may be served.
    pub fn apis(self) -> impl Iterator<Item = ApiResource> + Clone {
        let (group, versions, kind) = self.names();
        versions.iter().map(move |version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)))
    }

    pub fn is_custom(self) -> bool {
        matches!(self, Self::Owner(Kind::Custom(_)) | Self::NodePool | Self::NodeClass(_))
    }

    /// Whether a replica can answer reviews without being able to list it.
    pub fn is_optional(self) -> bool {
        self.is_custom() || matches!(self, Self::EndedWaits | Self::Leases)
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Node | Self::Namespace | Self::StorageClass | Self::Volume | Self::NodePool | Self::NodeClass(_)
        )
    }

    /// Finished pods hold no room and no domain.
    pub fn fields(self) -> Option<&'static str> {
        (self == Self::Pod).then_some("status.phase!=Succeeded,status.phase!=Failed")
    }

    pub(super) fn read_raw(self, raw: &Raw) -> serde_json::Result<Object> {
        self.read(&mut serde_json::Deserializer::from_str(raw.json.get()))
    }
}

/// As RBAC and kubectl name it.
impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.apis()
            .take(1)
            .try_for_each(|api| f.write_str(format!("{}.{}", api.plural, api.group).trim_end_matches('.')))
    }
}

/// An object's unparsed text. Building a whole typed pod would cost far more than the fields we use.
#[derive(Clone, Debug)]
pub struct Raw {
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl Raw {
    pub fn key(&self) -> (&str, &str) {
        (self.meta.namespace.as_deref().unwrap_or_default(), self.meta.name.as_deref().unwrap_or_default())
    }
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Key {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Deserialize)]
        struct Head {
            metadata: Key,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata: Key { name, namespace, resource_version } } =
            serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

impl kube::Resource for Raw {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(api: &ApiResource) -> Cow<'_, str> {
        (&api.kind).into()
    }

    fn group(api: &ApiResource) -> Cow<'_, str> {
        (&api.group).into()
    }

    fn version(api: &ApiResource) -> Cow<'_, str> {
        (&api.version).into()
    }

    fn plural(api: &ApiResource) -> Cow<'_, str> {
        (&api.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
