//! The kinds of object that are read, and where the API server serves them.

use std::fmt;

use kube::core::{ApiResource, GroupVersionKind};

use crate::model::{CustomKind, CustomResourceApi, OwnerKind};

/// A kind of Kubernetes object that shardspread reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Node,
    Namespace,
    StorageClass,
    Volume,
    Claim,
    Budget,
    /// A controller of pods, or an operator's custom resource.
    Owner(OwnerKind),
    Pod,
    NodePool,
    NodeClass(NodeClassKind),
    /// The one ConfigMap, in our own namespace, that records the waits which have ended.
    EndedWaits,
    /// Those Leases in our own namespace that hold records shared between shardspread pods.
    Leases,
}

/// The kinds of Karpenter node class whose status lists subnets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeClassKind {
    Ec2,
    EksAutoMode,
}

impl NodeClassKind {
    const ALL: [Self; 2] = [Self::Ec2, Self::EksAutoMode];

    pub fn find(group: &str, kind: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|class| Resource::NodeClass(*class).has_group_and_kind(group, kind))
    }
}

impl Resource {
    /// The cluster's objects, without our own records. Owners come before pods, whose workload depends on their owners.
    pub fn all() -> impl Iterator<Item = Self> {
        let built_in = [Self::Node, Self::Namespace, Self::StorageClass, Self::Volume, Self::Claim, Self::Budget];
        let karpenter = NodeClassKind::ALL.map(Self::NodeClass).into_iter().chain([Self::NodePool]);
        let owners = CustomKind::all().map(OwnerKind::Custom).chain([
            OwnerKind::StatefulSet,
            OwnerKind::Deployment,
            OwnerKind::ReplicaSet,
        ]);
        built_in.into_iter().chain(karpenter).chain(owners.map(Self::Owner)).chain([Self::Pod])
    }

    /// What a shardspread pod watches: the cluster's objects, and our own records.
    pub fn watched() -> impl Iterator<Item = Self> {
        Self::all().chain([Self::EndedWaits, Self::Leases])
    }

    fn served_at(self) -> CustomResourceApi {
        let v1 = |group, kind| CustomResourceApi { group, versions: &["v1"], kind };
        match self {
            Self::Node => v1("", "Node"),
            Self::Namespace => v1("", "Namespace"),
            Self::StorageClass => v1("storage.k8s.io", "StorageClass"),
            Self::Volume => v1("", "PersistentVolume"),
            Self::Claim => v1("", "PersistentVolumeClaim"),
            Self::Budget => v1("policy", "PodDisruptionBudget"),
            Self::Owner(OwnerKind::StatefulSet) => v1("apps", "StatefulSet"),
            Self::Owner(OwnerKind::Deployment) => v1("apps", "Deployment"),
            Self::Owner(OwnerKind::ReplicaSet) => v1("apps", "ReplicaSet"),
            Self::Owner(OwnerKind::Custom(custom)) => CustomResourceApi { ..*custom.api() },
            Self::Pod => v1("", "Pod"),
            Self::NodePool => {
                CustomResourceApi { group: "karpenter.sh", versions: &["v1", "v1beta1"], kind: "NodePool" }
            }
            Self::NodeClass(NodeClassKind::Ec2) => v1("karpenter.k8s.aws", "EC2NodeClass"),
            Self::NodeClass(NodeClassKind::EksAutoMode) => v1("eks.amazonaws.com", "NodeClass"),
            Self::EndedWaits => v1("", "ConfigMap"),
            Self::Leases => v1("coordination.k8s.io", "Lease"),
        }
    }

    fn has_group_and_kind(self, group: &str, kind: &str) -> bool {
        let api = self.served_at();
        api.group == group && api.kind == kind
    }

    /// Looks among `all`, and ignores the version.
    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        Self::all().find(|resource| resource.has_group_and_kind(group, kind))
    }

    /// One `ApiResource` for each version that the API server may serve, in the order in which to try them.
    pub fn apis(self) -> impl Iterator<Item = ApiResource> + Clone {
        let CustomResourceApi { group, versions, kind } = self.served_at();
        versions.iter().map(move |version| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)))
    }

    /// Whether the kind comes from a `CustomResourceDefinition`, which a cluster may not have.
    pub fn is_custom(self) -> bool {
        matches!(self, Self::Owner(OwnerKind::Custom(_)) | Self::NodePool | Self::NodeClass(_))
    }

    /// Whether a shardspread pod can answer reviews without being able to list this kind.
    pub fn is_optional(self) -> bool {
        self.is_custom() || matches!(self, Self::EndedWaits | Self::Leases)
    }

    /// Whether nothing may be evicted or written while the records of this kind are out of date. What we keep of a
    /// volume or a storage class never changes, and one that we have yet to see is already treated with caution.
    pub fn must_be_current(self) -> bool {
        !self.is_optional() && !matches!(self, Self::StorageClass | Self::Volume)
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::Node | Self::Namespace | Self::StorageClass | Self::Volume | Self::NodePool | Self::NodeClass(_)
        )
    }

    /// Finished pods are not listed, since they take no room on a node and count in no failure domain.
    pub(super) fn field_selector(self) -> Option<String> {
        match self {
            Self::Pod => Some("status.phase!=Succeeded,status.phase!=Failed".into()),
            _ => None,
        }
    }
}

/// The name that RBAC and kubectl use, such as `pods` or `statefulsets.apps`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(api) = self.apis().next() else { return Ok(()) };
        if api.group.is_empty() { f.write_str(&api.plural) } else { write!(f, "{}.{}", api.plural, api.group) }
    }
}
