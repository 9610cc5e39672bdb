//! StatefulSets, Deployments, ReplicaSets and operators' custom resources.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::meta::Meta;
use super::storage::ClaimSpec;
use super::{Manifest, PodManifest, Read, Record, Resource};
use crate::placement::Text;
use crate::workload::{CustomKind, Kind, Owner, OwnerRef, Replicas, Set, Shape};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetSpec {
    replicas: Option<u32>,
    template: PodManifest,
    ordinals: Ordinals,
    volume_claim_templates: Vec<Manifest<ClaimSpec>>,
    /// A StrimziPodSet spells out its pods.
    pods: Vec<PodManifest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Custom {
    api_version: Text,
    metadata: Meta,
    spec: Value,
    status: Value,
}

pub fn read<'de, D: Deserializer<'de>>(kind: Kind, source: D) -> Result<Read, D::Error> {
    let owner = |meta: &Meta, api_version: &Text| {
        let reference = Resource::Owner(kind).reference(meta, api_version);
        Owner { reference, settings: meta.settings(), set: None, shape: Shape::Unknown, fault: None }
    };
    let Kind::Custom(custom) = kind else {
        let Manifest::<SetSpec> { metadata, spec, .. } = Manifest::deserialize(source)?;
        // A Deployment speaks for its ReplicaSets, of which it keeps ten.
        let is_redundant = kind == Kind::ReplicaSet && parent(&metadata) == Some(Kind::Deployment);
        let record = (!is_redundant)
            .then(|| owner(&metadata, &Text::default()))
            .map(|owner| Record::Owner(Owner { set: Some(set(kind, &metadata, &spec, &owner.reference)), ..owner }));
        return Ok((metadata, record));
    };
    // Custom resources are read loosely: one that makes no sense is kept, with its fault.
    let Custom { api_version, metadata, spec, status } = Custom::deserialize(source)?;
    let mut owner = owner(&metadata, &api_version);
    if custom.is_set() {
        match SetSpec::deserialize(super::super::files::without_nulls(spec)) {
            Ok(spec) => owner.set = Some(set(kind, &metadata, &spec, &owner.reference)),
            Err(_) => owner.fault = Some("its spec is not a set of pods".into()),
        }
    } else {
        match custom.shape(&spec, &status) {
            Ok(shape) => owner.shape = shape,
            Err(fault) => {
                (owner.shape, owner.fault) =
                    (custom.shape(&spec, &Value::Null).unwrap_or_default(), Some(fault.into()));
            }
        }
    }
    Ok((metadata, Some(Record::Owner(owner))))
}

fn parent(meta: &Meta) -> Option<Kind> {
    meta.controller().and_then(|parent| Kind::find(&parent.api_version, &parent.kind))
}

fn set(kind: Kind, meta: &Meta, spec: &SetSpec, reference: &Arc<OwnerRef>) -> Set {
    let count = spec.replicas.unwrap_or(1) as usize;
    let mut template = spec.pods.first().unwrap_or(&spec.template).template(Some(reference.clone()));
    let replicas = match kind {
        Kind::StatefulSet => {
            let claim_templates = spec.volume_claim_templates.iter().map(|claim| claim.metadata.name.clone()).collect();
            Replicas::Numbered { first: spec.ordinals.start as usize, count, claim_templates }
        }
        Kind::Custom(CustomKind::StrimziPodSet) => {
            Replicas::Named(spec.pods.iter().map(|pod| (pod.metadata.name.clone(), pod.claims())).collect())
        }
        _ => Replicas::Nameless(count),
    };
    if kind == Kind::Custom(CustomKind::InstanceSet) {
        // Its controller adds this label to each pod, and the preset goes by it.
        let labels = template.labels.iter().map(|(key, value)| (key.clone(), value.clone()));
        template.labels = labels.chain([("workloads.kubeblocks.io/managed-by".into(), "InstanceSet".into())]).collect();
    }
    let storage_classes =
        spec.volume_claim_templates.iter().map(|claim| claim.spec.storage_class_name.clone()).collect();
    Set { replicas, storage_classes, template: Arc::new(template), parent: parent(meta) }
}
