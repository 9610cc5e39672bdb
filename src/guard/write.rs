//! The writes that the leader makes. Each names the uid that it means, so it cannot hit a successor.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod as ApiPod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::cluster::MANAGED_BY;
use crate::placement::{Labels, Text};
use crate::telemetry::{MoveCause, Notice};
use crate::workload::{OwnerRef, Pod, SHARD_LABEL, WORKLOAD_LABEL};

pub enum Write {
    /// Any label of ours that is not given is removed.
    Label {
        pod: Arc<Pod>,
        labels: Labels,
    },
    PutBudget {
        name: Text,
        selector: Labels,
        min_available: usize,
        owner: OwnerRef,
    },
    Evict(Box<Eviction>),
    DropBudget {
        name: Text,
        uid: Text,
    },
}

pub struct Eviction {
    pub pod: Arc<Pod>,
    pub cause: MoveCause,
    pub notice: Notice,
    /// For a repair: the workload, the shard, and how many members it has over its caps.
    pub attempt: Option<(Text, Text, usize)>,
}

impl Write {
    /// A pod under two budgets cannot be evicted at all, so removing ours comes first.
    pub fn urgency(&self) -> u8 {
        match self {
            Self::DropBudget { .. } => 3,
            Self::Evict(_) => 2,
            // Before budgets, which block drains for as long as their members lack labels.
            Self::Label { .. } => 1,
            Self::PutBudget { .. } => 0,
        }
    }

    pub fn name(&self) -> &Text {
        match self {
            Self::Label { pod, .. } => &pod.name,
            Self::Evict(eviction) => &eviction.pod.name,
            Self::PutBudget { name, .. } | Self::DropBudget { name, .. } => name,
        }
    }

    pub async fn make(&self, client: &Client, namespace: &str) -> kube::Result<()> {
        let pods = Api::<ApiPod>::namespaced(client.clone(), namespace);
        let budgets = Api::<PodDisruptionBudget>::namespaced(client.clone(), namespace);
        match self {
            Self::Label { pod, labels } => {
                let labels = json!({WORKLOAD_LABEL: labels.get(WORKLOAD_LABEL), SHARD_LABEL: labels.get(SHARD_LABEL)});
                let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid.to_string(), "labels": labels}}));
                let params = PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() };
                pods.patch_metadata(&pod.name, &params, &patch).await.map(drop)
            }
            Self::PutBudget { name, selector, min_available, owner } => {
                let OwnerRef { api_version, kind, name: owner, uid } = owner;
                let labels: Labels =
                    selector.iter().map(|(key, value)| (key.as_str(), value.as_str())).chain([MANAGED_BY]).collect();
                // `maxUnavailable` is measured against the whole StatefulSet, and would allow no eviction.
                let budget = json!({
                    "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                    "metadata": {"name": name, "labels": labels, "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": owner, "uid": uid}]},
                    "spec": {"selector": {"matchLabels": selector}, "minAvailable": min_available, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
                });
                budgets
                    .patch_metadata(name, &PatchParams::apply(MANAGED_BY.1).force(), &Patch::Apply(budget))
                    .await
                    .map(drop)
            }
            Self::DropBudget { name, uid } => {
                let params = DeleteParams::default()
                    .preconditions(Preconditions { uid: Some(uid.to_string()), resource_version: None });
                budgets.delete(name, &params).await.map(drop)
            }
            Self::Evict(eviction) => {
                let pod = &eviction.pod;
                // A pod that was Pending must not have been scheduled since.
                let version = pod.waiting.as_ref().map(|waiting| &waiting.resource_version);
                let body = json!({
                    "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name, "namespace": namespace},
                    "deleteOptions": {"preconditions": {"uid": pod.uid.to_string(), "resourceVersion": version}},
                });
                pods.create_subresource::<_, IgnoredAny>("eviction", &pod.name, &PostParams::default(), &body)
                    .await
                    .map(drop)
            }
        }
    }
}
