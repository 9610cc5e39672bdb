//! Does the work of controllers and operators: makes the pods that the manifests call for.

use std::sync::Arc;

use anyhow::{bail, ensure};
use serde_json::{Value, json};

use super::Sandbox;
use crate::cluster::{Manifests, Object, Record, Resource};
use crate::placement::{Text, stable_hash};
use crate::workload::{
    Content, Kind, MAX_SLOTS, Owner, POD_NAME_LABEL, Recognition, Replicas, Set, TEMPLATE_HASH_LABEL,
};

const MAX_PODS: usize = 200_000;

impl Sandbox {
    /// Returns the namespaces of the objects.
    pub(super) fn load(
        &mut self,
        mut objects: Vec<(Object, Option<Value>)>,
        default: &Text,
    ) -> anyhow::Result<Vec<Text>> {
        // Owners first, as in a cluster, and sets before resources, whose pods they may already make.
        objects.sort_by_key(|(object, _)| match object.resource {
            Resource::Owner(Kind::Custom(custom)) if !custom.is_set() => 1,
            Resource::Pod => 2,
            _ => 0,
        });
        let (mut namespaces, mut owners) = (Vec::new(), Vec::new());
        for (object, source) in objects {
            let object = object.or_in(default);
            namespaces.push(object.namespace.clone());
            match (object.resource, source) {
                (Resource::Owner(kind), Some(source)) => {
                    owners.push((object.namespace.clone(), kind, object.name.clone(), source));
                    self.index.apply(object);
                }
                (_, source) => self.add(object, source),
            }
        }
        let mut made = 0;
        for (namespace, kind, name, source) in owners {
            let Some(owner) = self.index.context(&namespace).owners.get(kind, &name).cloned() else { continue };
            let pods = self.pods_of(&namespace, kind, &owner, &source)?;
            made += pods.len();
            ensure!(made <= MAX_PODS, "the manifests call for more than {MAX_PODS} members");
            for (object, source) in pods {
                self.add(object.or_in(&namespace), source);
            }
        }
        Ok(namespaces)
    }

    fn add(&mut self, object: Object, source: Option<Value>) {
        if let Some((manifests, source)) = self.manifests.as_mut().zip(source) {
            manifests.insert((object.namespace.clone(), object.name.clone()), source);
        }
        self.index.apply(object);
    }

    fn pods_of(
        &mut self,
        namespace: &Text,
        kind: Kind,
        owner: &Arc<Owner>,
        source: &Value,
    ) -> anyhow::Result<Vec<(Object, Option<Value>)>> {
        let (context, records) = (self.index.context(namespace), self.index.namespace(namespace));
        let title = format!("{} {}", owner.reference.kind, owner.reference.name);
        if let Some(fault) = owner.fault.as_ref().filter(|_| owner.shape.slots() == 0) {
            bail!("{title}: {fault}");
        }
        let within_limit = |slots: usize| {
            ensure!(slots <= MAX_SLOTS, "{title}: it has more than the limit of {MAX_SLOTS} slots");
            Ok(())
        };
        let spec = source.get("spec").unwrap_or(&Value::Null);
        let pods = match (&owner.set, kind) {
            (Some(set), _) => match context.identify("", &set.template) {
                Recognition::Member(identity) => {
                    within_limit(set.replicas.count())?;
                    let is_its = |pod: &&Arc<crate::workload::Pod>| {
                        context.origin(&pod.name, &pod.template).set.is_some_and(|set| Arc::ptr_eq(&set, owner))
                    };
                    let present = if matches!(set.replicas, Replicas::Nameless(_)) {
                        records.members(&identity.workload).filter(is_its).count()
                    } else {
                        0
                    };
                    pods_of_set(kind, owner, set, spec, present)
                }
                Recognition::NonMember(faults) => {
                    self.planned.warnings.extend(faults.iter().map(|fault| format!("{title}: {fault}")));
                    Vec::new()
                }
            },
            (None, Kind::Custom(custom)) if let Content::Database(database) = custom.content() => {
                within_limit(owner.shape.slots())?;
                (database.sample_pods)(&owner.reference.name, spec, &owner.shape)
            }
            (None, _) => Vec::new(),
        };
        let mut made = Vec::new();
        for pod in pods {
            made.extend(Manifests::of(pod).checked().map_err(|fault| anyhow::anyhow!("{title}: {fault}"))?.objects);
        }
        made.retain(|(object, _)| {
            let Some(Record::Pod(pod)) = &object.record else { return false };
            let is_made = || {
                context
                    .workload(&pod.name, &pod.template)
                    .is_some_and(|workload| records.members(&workload).next().is_some())
            };
            records.pod(&pod.name).is_none() && (owner.set.is_some() || !is_made())
        });
        Ok(made)
    }
}

fn pods_of_set(kind: Kind, owner: &Owner, set: &Set, spec: &Value, present: usize) -> Vec<Value> {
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
            (present..*count).map(|number| pod(template, &format!("{set_name}-{number}"), json!({"metadata": {"labels": labels}}))).collect()
        }
    }
}
