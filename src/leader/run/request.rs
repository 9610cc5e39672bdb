//! Each write as the API server takes it. One that changes or removes an object names the uid that
//! it means, so it cannot hit a successor.

use serde_json::{Value, json};

use crate::cluster::api::owner_references;
use crate::cluster::{MANAGED_BY, NO_BACKUP, waits_entry};
use crate::leader::decide::{NewBudget, Write, WriteKind as Verb};
use crate::model::Labels;

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: Verb,
    pub name: String,
    pub body: Value,
}

impl Write {
    pub fn request(&self, namespace: &str) -> Request {
        let (verb, body) = match self {
            Self::LabelPod { pod, labels: changes } => {
                let labels: Value = changes.iter().map(|(key, value)| (*key, json!(value))).collect();
                (Verb::PatchPod, json!({"metadata": {"uid": pod.uid.to_string(), "labels": labels}}))
            }
            Self::ApplyBudget(budget) => {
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
            Self::DeleteBudget { uid, .. } => (Verb::DeleteBudget, json!({"uid": uid})),
            Self::EvictPod(eviction) => {
                let pod = &eviction.pod;
                // A pod that was Pending must not have been scheduled since.
                let version = pod.unscheduled.as_ref().map(|unscheduled| &unscheduled.resource_version);
                let body = json!({
                    "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name, "namespace": namespace},
                    "deleteOptions": {"preconditions": {"uid": pod.uid.to_string(), "resourceVersion": version}},
                });
                (Verb::EvictPod, body)
            }
            Self::StoreEndedWaits { waits, .. } => (Verb::PatchWaits, json!({"data": {namespace: waits_entry(waits)}})),
        };
        Request { verb, name: self.object_name().to_string(), body }
    }
}
