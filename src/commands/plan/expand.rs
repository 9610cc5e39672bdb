//! Does the work of controllers and operators: makes the pods that a set or a custom resource calls for.

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use crate::cluster::{Manifests, ObjectInFile, PlaceInFile, Record};
use crate::model::{Owner, OwnerKind, POD_NAME_LABEL, Pod, Replicas, Set, TEMPLATE_HASH_LABEL, Text, stable_hash};
use crate::workload::{MAX_SLOTS, ResourceContent};

/// A pod that should exist.
pub struct DesiredPod {
    pub pod: Pod,
    /// What the webhook would be sent for the pod.
    pub manifest: Option<Value>,
}

/// As in "StatefulSet orders".
pub fn kind_and_name(owner: &Owner) -> String {
    format!("{} {}", owner.reference.kind, owner.reference.name)
}

pub fn desired_pods(
    kind: OwnerKind,
    owner: &Owner,
    owner_manifest: &Value,
    place: &PlaceInFile,
) -> anyhow::Result<Vec<DesiredPod>> {
    let slots = owner.set.as_ref().map_or(owner.shape.slots(), |set| set.replicas.count());
    ensure!(slots <= MAX_SLOTS, "{place}: {}: it has more than the limit of {MAX_SLOTS} slots", kind_and_name(owner));
    let spec = owner_manifest.get("spec").unwrap_or(&Value::Null);
    let pod_manifests = match (&owner.set, kind) {
        (Some(set), _) => SetController::new(kind, owner, spec).pod_manifests(set),
        (None, OwnerKind::Custom(custom)) if let Some(ResourceContent::Database(database)) = custom.content() => {
            (database.sample_pods)(&owner.reference.name, spec, &owner.shape)
        }
        (None, _) => Vec::new(),
    };

    let mut pods = Vec::new();
    for pod_manifest in pod_manifests {
        let parsed = Manifests::of_sample(pod_manifest, place);
        for ObjectInFile { object, manifest, .. } in parsed.map_err(|error| anyhow!("{}: {error}", place.file))? {
            if let Some(Record::Pod(pod)) = object.record {
                pods.push(DesiredPod { pod, manifest });
            }
        }
    }
    Ok(pods)
}

/// The hard rules in a custom resource that our samples of its pods do not have.
pub fn rules_missing_from_samples(kind: OwnerKind, owner_manifest: &Value) -> Vec<String> {
    if let OwnerKind::Custom(custom) = kind
        && let Some(ResourceContent::Database(database)) = custom.content()
        && let Some(spec) = owner_manifest.get("spec")
    {
        return (database.unmodelled_rules)(spec);
    }
    Vec::new()
}

/// Makes the manifests of one set's pods.
struct SetController<'a> {
    kind: OwnerKind,
    set_name: &'a Text,
    spec: &'a Value,
    /// Stands for a Deployment's `pod-template-hash`.
    made_up_hash: String,
    owner_reference: Value,
}

impl<'a> SetController<'a> {
    fn new(kind: OwnerKind, owner: &'a Owner, spec: &'a Value) -> Self {
        let set_name = &owner.reference.name;
        let made_up_hash = format!("{:08x}", stable_hash(&[set_name]) >> 32);
        let owner_reference = if kind == OwnerKind::Deployment {
            let name = format!("{set_name}-{made_up_hash}");
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true})
        } else {
            let set = &owner.reference;
            json!({"apiVersion": set.api_version, "kind": set.kind, "name": set_name, "controller": true})
        };
        Self { kind, set_name, spec, made_up_hash, owner_reference }
    }

    fn pod_manifests(&self, set: &Set) -> Vec<Value> {
        let mut pods = Vec::new();
        match &set.replicas {
            Replicas::Numbered { first, count, claim_templates } => {
                for ordinal in *first..first + count {
                    pods.push(self.stateful_set_pod(&format!("{}-{ordinal}", self.set_name), claim_templates));
                }
            }
            // Such a set, like a StrimziPodSet, lists each of its pods in full.
            Replicas::Named(listed) => {
                for (index, (name, _)) in listed.iter().enumerate() {
                    pods.push(self.pod(self.spec.pointer(&format!("/pods/{index}")), name, &json!({})));
                }
            }
            Replicas::Nameless(count) => {
                let labels = if self.kind == OwnerKind::Deployment {
                    json!({TEMPLATE_HASH_LABEL: self.made_up_hash})
                } else {
                    json!(set.template.labels)
                };
                let additions = json!({"metadata": {"labels": labels}});
                for number in 0..*count {
                    pods.push(self.pod(self.spec.get("template"), &format!("{}-{number}", self.set_name), &additions));
                }
            }
        }
        pods
    }

    /// A StatefulSet's pod also gets a label with its own name, and a claim from each claim template.
    fn stateful_set_pod(&self, name: &str, claim_templates: &[Text]) -> Value {
        let mut volumes = Vec::new();
        for claim in claim_templates {
            volumes.push(json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}}));
        }
        if let Some(Value::Array(in_template)) = self.spec.pointer("/template/spec/volumes") {
            volumes.extend(in_template.iter().cloned());
        }
        let additions = json!({"metadata": {"labels": {POD_NAME_LABEL: name}}, "spec": {"volumes": volumes}});
        self.pod(self.spec.get("template"), name, &additions)
    }

    fn pod(&self, template: Option<&Value>, name: &str, additions: &Value) -> Value {
        let mut pod = template.cloned().unwrap_or_default();
        // In a merge patch, null removes the template's own namespace.
        let metadata = json!({"name": name, "namespace": null, "ownerReferences": [self.owner_reference]});
        json_patch::merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}}));
        json_patch::merge(&mut pod, additions);
        pod
    }
}
