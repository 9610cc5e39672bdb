//! Does the work of controllers and operators: makes the pods that an owner calls for.

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use crate::cluster::{Manifests, Record};
use crate::model::{Kind, Owner, POD_NAME_LABEL, Pod, Replicas, Set, TEMPLATE_HASH_LABEL, stable_hash};
use crate::workload::{Content, MAX_SLOTS};

/// A pod that should exist, with its manifest.
pub type Wanted = (Pod, Option<Value>);

pub fn title(owner: &Owner) -> String {
    format!("{} {}", owner.reference.kind, owner.reference.name)
}

pub fn pods_of(kind: Kind, owner: &Owner, source: &Value) -> anyhow::Result<Vec<Wanted>> {
    let slots = owner.set.as_ref().map_or(owner.shape.slots(), |set| set.replicas.count());
    ensure!(slots <= MAX_SLOTS, "{}: it has more than the limit of {MAX_SLOTS} slots", title(owner));
    let spec = source.get("spec").unwrap_or(&Value::Null);
    let pods = match (&owner.set, kind) {
        (Some(set), _) => pods_of_set(kind, owner, set, spec),
        (None, Kind::Custom(custom)) if let Some(Content::Database(database)) = custom.content() => {
            (database.sample_pods)(&owner.reference.name, spec, &owner.shape)
        }
        (None, _) => Vec::new(),
    };
    let mut wanted = Vec::new();
    for pod in pods {
        for (object, source) in
            Manifests::of(pod).checked().map_err(|fault| anyhow!("{}: {fault}", title(owner)))?.objects
        {
            if let Some(Record::Pod(pod)) = object.record {
                wanted.push((pod, source));
            }
        }
    }
    Ok(wanted)
}

/// The hard rules in a custom resource that its sample pods do not have.
pub fn unmodelled_rules(kind: Kind, source: &Value) -> Vec<String> {
    match (kind, source.get("spec")) {
        (Kind::Custom(custom), Some(spec)) if let Some(Content::Database(database)) = custom.content() => {
            (database.unmodelled_rules)(spec)
        }
        _ => Vec::new(),
    }
}

fn pods_of_set(kind: Kind, owner: &Owner, set: &Set, spec: &Value) -> Vec<Value> {
    let set_name = &owner.reference.name;
    let hash = format!("{:08x}", stable_hash(&[set_name]) >> 32);
    let controller = match kind {
        Kind::Deployment => {
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{set_name}-{hash}"), "controller": true})
        }
        _ => {
            json!({"apiVersion": owner.reference.api_version, "kind": owner.reference.kind, "name": set_name, "controller": true})
        }
    };
    let pod = |template: Option<&Value>, name: &str, additions: Value| {
        let mut pod = template.cloned().unwrap_or_default();
        let head = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": null, "ownerReferences": [controller]}, "spec": {}});
        for patch in [head, additions] {
            json_patch::merge(&mut pod, &patch);
        }
        pod
    };
    let template = spec.get("template");
    match &set.replicas {
        Replicas::Numbered { first, count, claim_templates } => (*first..first + count)
            .map(|ordinal| {
                let name = format!("{set_name}-{ordinal}");
                let claims = claim_templates.iter().map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": format!("{claim}-{name}")}}));
                let own = template.and_then(|template| template.pointer("/spec/volumes")?.as_array()).into_iter().flatten().cloned();
                pod(template, &name, json!({"metadata": {"labels": {POD_NAME_LABEL: name}}, "spec": {"volumes": claims.chain(own).collect::<Vec<_>>()}}))
            })
            .collect(),
        Replicas::Named(pods) => pods.iter().enumerate().map(|(at, (name, _))| pod(spec.pointer(&format!("/pods/{at}")), name, json!({}))).collect(),
        Replicas::Nameless(count) => {
            let labels = if kind == Kind::Deployment { json!({TEMPLATE_HASH_LABEL: hash}) } else { json!(set.template.labels) };
            (0..*count).map(|number| pod(template, &format!("{set_name}-{number}"), json!({"metadata": {"labels": labels}}))).collect()
        }
    }
}
