//! The list of operators that have code, and the kinds of custom resource that we watch for them.

use super::definition::{CustomResource, OperatorDefinition, ResourceContent};
use super::{
    altinity, bitnami, clickhouse, cloudnative_pg, crunchy, ibm, kubeblocks, opstree, strimzi, valkey, zalando,
};
use crate::model::{CustomKind, Labels, OwnerKind, OwnerRef, Text};

pub static OPERATORS: &[&OperatorDefinition] = &[
    &altinity::CLICKHOUSE,
    &altinity::KEEPER,
    &clickhouse::SERVER,
    &clickhouse::KEEPER,
    &zalando::OPERATOR,
    &cloudnative_pg::OPERATOR,
    &crunchy::OPERATOR,
    &ibm::OPERATOR,
    &opstree::OPERATOR,
    &valkey::OPERATOR,
    &bitnami::CHART,
    &strimzi::OPERATOR,
    &kubeblocks::OPERATOR,
];

fn custom_resources() -> impl Iterator<Item = &'static CustomResource> {
    OPERATORS.iter().filter_map(|operator| operator.resource.as_ref())
}

impl OwnerKind {
    /// None for a kind of owner that we do not read. Custom kinds are told apart by their API group too, since two
    /// operators have a `RedisCluster`.
    pub fn find(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version.split('/').next()?, kind) {
            ("apps", "StatefulSet") => Some(Self::StatefulSet),
            ("apps", "Deployment") => Some(Self::Deployment),
            ("apps", "ReplicaSet") => Some(Self::ReplicaSet),
            (group, _) => CustomKind::all()
                .find(|custom| custom.api().group == group && custom.api().kind == kind)
                .map(Self::Custom),
        }
    }
}

impl CustomKind {
    pub fn all() -> impl Iterator<Item = Self> {
        custom_resources().map(|resource| Self(&resource.api))
    }

    /// How a resource of this kind is read. None for a kind that no operator here defines.
    pub fn content(self) -> Option<&'static ResourceContent> {
        custom_resources().find(|resource| resource.api == *self.0).map(|resource| &resource.content)
    }

    /// The set that really keeps a pod, where the pod's controller only stands between the two, as a KubeBlocks
    /// `Instance` does. The set's uid is not known, and is left empty.
    pub fn set_behind(controller: &OwnerRef, labels: &Labels) -> Option<OwnerRef> {
        let group = controller.api_version.split('/').next()?;
        for CustomResource { api, content } in custom_resources() {
            if api.group == group
                && let ResourceContent::PodSet(set) = content
                && let Some(name) = (set.set_behind)(&controller.kind, labels)
            {
                let name = name.into();
                return Some(OwnerRef { kind: api.kind.into(), name, uid: Text::default(), ..controller.clone() });
            }
        }
        None
    }

    /// Whether this is an operator's own kind of StatefulSet.
    pub fn is_set(self) -> bool {
        matches!(self.content(), Some(ResourceContent::PodSet(_)))
    }
}
