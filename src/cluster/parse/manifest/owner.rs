//! The owners of pods: StatefulSets, Deployments, ReplicaSets and operators' custom resources.
//!
//! An owner that keeps pods from one template is a "set". A custom resource is either a set, such as a StrimziPodSet,
//! or describes a whole database, and then gives the database's shape: its shards and their sizes.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::common::{Manifest, MetaAndRecord, without_nulls};
use super::limited::Limited;
use super::meta::Meta;
use super::pod::PodManifest;
use super::storage::ClaimSpec;
use crate::cluster::resource::Resource;
use crate::model::{
    CustomKind, Labels, MAX_CLAIMS, OverLimit, Owner, OwnerKind, OwnerRef, Replicas, Selector, Set, Shape, Text,
    is_label_value,
};
use crate::workload::{PodSet, ResourceContent};

/// The most values in a custom resource's spec, and in its status. Either may spell out thousands of members.
const MAX_CUSTOM_VALUES: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetSpec {
    replicas: Option<u32>,
    min_ready_seconds: u32,
    selector: Limited<Selector, 1000>,
    template: PodManifest,
    ordinals: Ordinals,
    volume_claim_templates: Limited<Vec<Manifest<ClaimSpec>>, 5000>,
    /// A StrimziPodSet spells out its pods, and has no template.
    pods: Vec<PodManifest>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetStatus {
    observed_generation: Option<u64>,
    replicas: u64,
    updated_replicas: Option<u64>,
    current_revision: Option<Text>,
    update_revision: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CustomResourceManifest {
    api_version: Text,
    metadata: Meta,
    spec: Limited<Value, MAX_CUSTOM_VALUES>,
    status: Limited<Value, MAX_CUSTOM_VALUES>,
}

pub fn read<'de, D: Deserializer<'de>>(kind: OwnerKind, source: D) -> Result<MetaAndRecord<Owner>, D::Error> {
    Ok(match kind {
        OwnerKind::Custom(custom) => read_custom_resource(custom, CustomResourceManifest::deserialize(source)?),
        _ => read_built_in_set(kind, Manifest::deserialize(source)?),
    })
}

fn read_built_in_set(kind: OwnerKind, manifest: Manifest<SetSpec, SetStatus>) -> MetaAndRecord<Owner> {
    let Manifest { metadata, spec, status } = manifest;
    // A Deployment's record stands for its ReplicaSets, of which it keeps ten.
    if kind == OwnerKind::ReplicaSet && controller_kind(&metadata) == Some(OwnerKind::Deployment) {
        return MetaAndRecord::ignored(metadata);
    }
    let mut owner = owner_from_metadata(kind, &metadata, &Text::default());
    owner.set = Some(read_set(kind, &metadata, &spec, &status, &owner.reference));
    MetaAndRecord::kept(metadata, owner)
}

/// A custom resource whose spec or status makes no sense is still kept, with the reason as its `fault`.
fn read_custom_resource(custom: CustomKind, manifest: CustomResourceManifest) -> MetaAndRecord<Owner> {
    let CustomResourceManifest { api_version, metadata, spec, status } = manifest;
    let kind = OwnerKind::Custom(custom);
    let mut owner = owner_from_metadata(kind, &metadata, &api_version);
    // A set can do without its status. A database's status may be what lists its shards.
    let is_database = matches!(custom.content(), Some(ResourceContent::Database(_)));
    let is_over_limit = spec.is_over_limit || (status.is_over_limit && is_database);
    let spec = spec.into_inner();
    let status = status.into_inner();

    let has_nothing_to_read = is_over_limit && spec.is_null();
    let content = if has_nothing_to_read { None } else { custom.content() };
    match content {
        None => {}
        Some(ResourceContent::PodSet(_)) => match SetSpec::deserialize(without_nulls(spec)) {
            Ok(spec) => {
                let status = SetStatus::deserialize(status).unwrap_or_default();
                owner.set = Some(read_set(kind, &metadata, &spec, &status, &owner.reference));
            }
            Err(_) => owner.fault = Some("its spec is not a set of pods".into()),
        },
        Some(ResourceContent::Database(database)) => {
            match (database.shape)(&spec, &status) {
                Ok(shape) => owner.shape = shape,
                Err(fault) => {
                    // Only the status may be at fault, so try the spec alone.
                    owner.shape = (database.shape)(&spec, &Value::Null).unwrap_or_default();
                    owner.fault = Some(fault.into());
                }
            }
            // Whoever switches off the operator's own budgets wants none of ours either, unless an annotation says so.
            let budget_switch = database.budget_switch.and_then(|pointer| spec.pointer(pointer));
            if budget_switch == Some(&Value::Bool(false)) && owner.settings.spelling("budget").is_none() {
                owner.settings = owner.settings.pairs().chain([("budget", "off")]).collect();
            }
        }
    }
    if is_over_limit {
        let fault = format!("its spec or its status has more than the limit of {MAX_CUSTOM_VALUES} values");
        owner.fault = Some(fault.into());
    }
    MetaAndRecord::kept(metadata, owner)
}

/// An owner with no set and no shape yet. An empty `api_version` stands for the kind's first version.
fn owner_from_metadata(kind: OwnerKind, metadata: &Meta, api_version: &Text) -> Owner {
    let first_api = Resource::Owner(kind).apis().next();
    let (first_api_version, kind_name) = first_api.map(|api| (api.api_version, api.kind)).unwrap_or_default();
    let reference = Arc::new(OwnerRef {
        api_version: if api_version.is_empty() { first_api_version.into() } else { api_version.clone() },
        kind: kind_name.into(),
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
    });
    Owner { reference, settings: metadata.settings(), set: None, shape: Shape::Unknown, fault: None }
}

/// None if the object has no controller, or one of a kind that we do not read.
fn controller_kind(metadata: &Meta) -> Option<OwnerKind> {
    metadata.controller().and_then(|controller| OwnerKind::find(&controller.api_version, &controller.kind))
}

fn read_set(kind: OwnerKind, metadata: &Meta, spec: &SetSpec, status: &SetStatus, reference: &Arc<OwnerRef>) -> Set {
    let mut template = spec.pods.first().unwrap_or(&spec.template).template(Some(reference.clone()));
    if spec.volume_claim_templates.is_over_limit || spec.volume_claim_templates.len() > MAX_CLAIMS {
        template = template.truncated(OverLimit::Claims);
    }
    let claim_templates = spec.volume_claim_templates.iter().take(MAX_CLAIMS);
    let count = spec.replicas.unwrap_or(1) as usize;
    let mut replicas = Replicas::Nameless(count);
    if kind == OwnerKind::StatefulSet {
        let claim_templates = claim_templates.clone().map(|claim| claim.metadata.name.clone()).collect();
        replicas = Replicas::Numbered { first: spec.ordinals.start as usize, count, claim_templates };
    } else if let OwnerKind::Custom(custom) = kind
        && let Some(ResourceContent::PodSet(PodSet { lists_pods, pod_labels, .. })) = custom.content()
    {
        if *lists_pods {
            replicas = Replicas::Named(spec.pods.iter().map(|pod| (pod.metadata.name.clone(), pod.claims())).collect());
        }
        // The set's controller adds these labels to each pod, though the template does not show them.
        template.labels = template.labels.pairs().chain(pod_labels.iter().copied()).collect();
    }
    Set {
        match_labels: if kind == OwnerKind::StatefulSet {
            Labels::default()
        } else {
            spec.selector.match_labels.clone()
        },
        replicas,
        storage_classes: claim_templates.map(|claim| claim.spec.storage_class_name.clone()).collect(),
        template: Arc::new(template),
        parent: controller_kind(metadata),
        has_controller: metadata.controller().is_some(),
        unfinished_revision: unfinished_revision(status),
        is_rolling: is_rolling(kind, metadata, status),
        was_edited: metadata.generation > 1,
        min_ready_seconds: spec.min_ready_seconds,
    }
}

/// Only a revision that could be the value of a pod's label is kept, which also bounds its size.
fn unfinished_revision(status: &SetStatus) -> Option<Text> {
    let revision = status.update_revision.as_ref().filter(|revision| is_label_value(revision))?;
    (status.current_revision.as_ref() != Some(revision)).then(|| revision.clone())
}

/// Whether the set's controller has yet to see the latest spec, or to replace some pods.
fn is_rolling(kind: OwnerKind, metadata: &Meta, status: &SetStatus) -> bool {
    if status.observed_generation.is_some_and(|observed| observed < metadata.generation) {
        return true;
    }
    // The built-in controllers leave out a count of zero. Other kinds may not have the field at all.
    let updated_replicas = match (status.updated_replicas, kind) {
        (Some(count), _) => count,
        (None, OwnerKind::StatefulSet | OwnerKind::Deployment) => 0,
        (None, _) => return false,
    };
    updated_replicas < status.replicas
}
