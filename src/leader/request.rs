//! Each write as the API server takes it. One that changes or removes an object names the uid that
//! it means, so it cannot hit a successor.

use serde_json::{Value, json};

use super::decide::{NewBudget, Write};
use crate::cluster::{MANAGED_BY, NO_BACKUP, waits_entry};
use crate::model::{Labels, OwnerRef};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    /// With a JSON merge patch.
    PatchPod,
    EvictPod,
    ApplyBudget,
    /// With the preconditions.
    DeleteBudget,
    /// With a JSON merge patch, for a ConfigMap that may not exist yet.
    PatchWaits,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Verb,
    pub name: String,
    pub body: Value,
}

pub fn owner_references(owner: Option<&OwnerRef>) -> Value {
    let reference = |OwnerRef { api_version, kind, name, uid }: &OwnerRef| json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": uid});
    owner.into_iter().map(reference).collect()
}

impl Write {
    pub fn request(&self, namespace: &str) -> Request {
        let (verb, body) = match self {
            Self::Label { pod, changes } => {
                let labels: Value = changes.iter().map(|(key, value)| (*key, json!(value))).collect();
                (Verb::PatchPod, json!({"metadata": {"uid": pod.uid.to_string(), "labels": labels}}))
            }
            Self::PutBudget(budget) => {
                let NewBudget { name, labels, selector, min_available, owner, .. } = &**budget;
                let labels: Labels = labels.pairs().chain([MANAGED_BY, NO_BACKUP]).collect();
                // `maxUnavailable` is measured against the whole StatefulSet, and would allow no eviction.
                let budget = json!({
                    "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                    "metadata": {"name": name, "labels": labels, "ownerReferences": owner_references(Some(owner))},
                    "spec": {"selector": selector, "minAvailable": min_available, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
                });
                (Verb::ApplyBudget, budget)
            }
            Self::DropBudget { uid, .. } => (Verb::DeleteBudget, json!({"uid": uid})),
            Self::Evict(eviction) => {
                let pod = &eviction.pod;
                // A pod that was Pending must not have been scheduled since.
                let version = pod.unscheduled.as_ref().map(|unscheduled| &unscheduled.resource_version);
                let body = json!({
                    "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name, "namespace": namespace},
                    "deleteOptions": {"preconditions": {"uid": pod.uid.to_string(), "resourceVersion": version}},
                });
                (Verb::EvictPod, body)
            }
            Self::RecordWaits { waits, .. } => (Verb::PatchWaits, json!({"data": {namespace: waits_entry(waits)}})),
        };
        Request { verb, name: self.name().to_string(), body }
    }
}
