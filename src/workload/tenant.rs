//! vCluster copies the pods of all of a virtual cluster's namespaces into one namespace of the host cluster.
//!
//! The copies keep their labels, so two tenants' databases of the same name look alike. Only the two labels
//! that vCluster adds tell them apart, and so those go into every workload name and every selector.

use crate::model::{Labels, Operator, POD_NAME_LABEL, Requirement, Selector, Template, Text, split_ordinal};

const VIRTUAL_CLUSTER_LABEL: &str = "vcluster.loft.sh/managed-by";
const VIRTUAL_NAMESPACE_LABEL: &str = "vcluster.loft.sh/namespace";

/// The cluster, host or virtual, that a pod really belongs to.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Tenant {
    /// The namespace holds no virtual cluster's pods.
    #[default]
    NotShared,
    /// The pod is the host cluster's own, in a namespace that also holds a virtual cluster's.
    Host,
    /// The pod is a copy of one in this namespace of this virtual cluster.
    Virtual { cluster: Option<Text>, namespace: Text },
}

impl Tenant {
    pub fn of(labels: &Labels, namespace_has_virtual_pods: bool) -> Self {
        match labels.get(VIRTUAL_NAMESPACE_LABEL) {
            Some(namespace) => {
                Self::Virtual { cluster: labels.get(VIRTUAL_CLUSTER_LABEL).cloned(), namespace: namespace.clone() }
            }
            None if namespace_has_virtual_pods => Self::Host,
            None => Self::NotShared,
        }
    }

    /// `zalando-postgres.orders` in the namespace `shop` of the virtual cluster `dev` is
    /// `zalando-postgres.orders_shop_dev`.
    pub fn workload_name(&self, name: Text) -> Text {
        match self {
            Self::NotShared | Self::Host => name,
            Self::Virtual { cluster: Some(cluster), namespace } => format!("{name}_{namespace}_{cluster}").into(),
            Self::Virtual { cluster: None, namespace } => format!("{name}_{namespace}").into(),
        }
    }

    /// Narrows a selector to this tenant's pods.
    pub fn narrow(&self, selector: Selector) -> Selector {
        let label_is = |key: &str, value: Option<&Text>| match value {
            Some(value) => Requirement::new(key, Operator::In, [value.clone()]),
            None => Requirement::new(key, Operator::DoesNotExist, []),
        };
        match self {
            Self::NotShared => selector,
            Self::Host => selector.and(label_is(VIRTUAL_NAMESPACE_LABEL, None)),
            Self::Virtual { cluster, namespace } => selector
                .and(label_is(VIRTUAL_NAMESPACE_LABEL, Some(namespace)))
                .and(label_is(VIRTUAL_CLUSTER_LABEL, cluster.as_ref())),
        }
    }
}

/// A copy is named `orders-0-x-shop-x-dev`. Its StatefulSet's label still has the original name, `orders-0`.
/// None for a pod that is no copy.
pub(super) fn original_pod_name(labels: &Labels) -> Option<&str> {
    if labels.get(VIRTUAL_NAMESPACE_LABEL).is_some() { labels.value(POD_NAME_LABEL) } else { None }
}

impl Template {
    pub fn is_in_virtual_cluster(&self) -> bool {
        self.labels.get(VIRTUAL_NAMESPACE_LABEL).is_some()
    }

    /// Whether the pod's real owners are inside a virtual cluster, where we cannot read them. vCluster makes
    /// its own Service the owner of every copy.
    pub(super) fn is_copy_of_virtual_pod(&self) -> bool {
        self.is_in_virtual_cluster() && (self.owner.is_none() || self.is_owned_by("Service"))
    }

    /// The name of the StatefulSet that made the pod inside its virtual cluster.
    pub(super) fn virtual_set_name(&self) -> Option<&str> {
        let (set, _) = split_ordinal(original_pod_name(&self.labels)?)?;
        Some(set)
    }
}
