//! StatefulSets, Deployments, ReplicaSets and operators' custom resources.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::meta::Meta;
use super::storage::ClaimSpec;
use super::within::Within;
use super::{Manifest, PodManifest, Read, Record, Resource, without_nulls};
use crate::model::{Kind, Labels, MAX_CLAIMS, OverLimit, Owner, OwnerRef, Replicas, Selector, Set, Shape, Text};
use crate::workload::{Content, PodSet};

/// The values in a custom resource's spec, and in its status.
const CUSTOM: usize = 100_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetSpec {
    replicas: Option<u32>,
    selector: Within<Selector, 1000>,
    template: PodManifest,
    ordinals: Ordinals,
    volume_claim_templates: Within<Vec<Manifest<ClaimSpec>>, 5000>,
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
    spec: Within<Value, CUSTOM>,
    status: Within<Value, CUSTOM>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SetStatus {
    observed_generation: Option<u64>,
    replicas: u64,
    updated_replicas: Option<u64>,
}

pub fn read<'de, D: Deserializer<'de>>(kind: Kind, source: D) -> Result<Read, D::Error> {
    let owner = |meta: &Meta, api_version: &Text| {
        let reference = Resource::Owner(kind).reference(meta, api_version);
        Owner { reference, settings: meta.settings(), set: None, shape: Shape::Unknown, fault: None }
    };
    let Kind::Custom(custom) = kind else {
        let Manifest::<SetSpec, SetStatus> { metadata, spec, status } = Manifest::deserialize(source)?;
        // A Deployment speaks for its ReplicaSets, of which it keeps ten.
        let is_redundant = kind == Kind::ReplicaSet && parent(&metadata) == Some(Kind::Deployment);
        let record = (!is_redundant).then(|| owner(&metadata, &Text::default())).map(|owner| {
            Record::Owner(Owner { set: Some(set(kind, &metadata, &spec, &status, &owner.reference)), ..owner })
        });
        return Ok((metadata, record));
    };
    // Custom resources are read loosely: one that makes no sense is kept, with its fault.
    let Custom { api_version, metadata, spec, status } = Custom::deserialize(source)?;
    let mut owner = owner(&metadata, &api_version);
    let is_over = spec.is_over || (status.is_over && matches!(custom.content(), Some(Content::Database(_))));
    let (spec, status) = (spec.into_inner(), status.into_inner());
    match custom.content() {
        _ if spec.is_null() && is_over => {}
        None => {}
        Some(Content::PodSet(_)) => match SetSpec::deserialize(without_nulls(spec)) {
            Ok(spec) => {
                let status = SetStatus::deserialize(status).unwrap_or_default();
                owner.set = Some(set(kind, &metadata, &spec, &status, &owner.reference));
            }
            Err(_) => owner.fault = Some("its spec is not a set of pods".into()),
        },
        Some(Content::Database(database)) => {
            match (database.shape)(&spec, &status) {
                Ok(shape) => owner.shape = shape,
                Err(fault) => {
                    owner.shape = (database.shape)(&spec, &Value::Null).unwrap_or_default();
                    owner.fault = Some(fault.into());
                }
            }
            let wants_no_budget = database.budget_switch.is_some_and(|at| spec.pointer(at) == Some(&false.into()));
            if wants_no_budget && owner.settings.spelling("budget").is_none() {
                owner.settings = owner.settings.pairs().chain([("budget", "off")]).collect();
            }
        }
    }
    if is_over {
        owner.fault = Some(format!("its spec or its status has more than the limit of {CUSTOM} values").into());
    }
    Ok((metadata, Some(Record::Owner(owner))))
}

fn parent(meta: &Meta) -> Option<Kind> {
    meta.controller().and_then(|parent| Kind::find(&parent.api_version, &parent.kind))
}

fn set(kind: Kind, meta: &Meta, spec: &SetSpec, status: &SetStatus, reference: &Arc<OwnerRef>) -> Set {
    let count = spec.replicas.unwrap_or(1) as usize;
    let mut template = spec.pods.first().unwrap_or(&spec.template).template(Some(reference.clone()));
    let claim_templates = spec.volume_claim_templates.iter().take(MAX_CLAIMS);
    if spec.volume_claim_templates.is_over || spec.volume_claim_templates.len() > MAX_CLAIMS {
        template = template.truncated(OverLimit::Claims);
    }
    let mut replicas = Replicas::Nameless(count);
    if kind == Kind::StatefulSet {
        let claim_templates = claim_templates.clone().map(|claim| claim.metadata.name.clone()).collect();
        replicas = Replicas::Numbered { first: spec.ordinals.start as usize, count, claim_templates };
    } else if let Kind::Custom(custom) = kind
        && let Some(Content::PodSet(PodSet { lists_pods, pod_labels, .. })) = custom.content()
    {
        if *lists_pods {
            replicas = Replicas::Named(spec.pods.iter().map(|pod| (pod.metadata.name.clone(), pod.claims())).collect());
        }
        let labels = template.labels.pairs();
        template.labels = labels.chain(pod_labels.iter().copied()).collect();
    }
    // The built-in controllers leave out a count of zero. Other kinds may not have the field at all.
    let updated = status.updated_replicas.or(matches!(kind, Kind::StatefulSet | Kind::Deployment).then_some(0));
    Set {
        match_labels: if kind == Kind::StatefulSet { Labels::default() } else { spec.selector.match_labels.clone() },
        replicas,
        storage_classes: claim_templates.map(|claim| claim.spec.storage_class_name.clone()).collect(),
        template: Arc::new(template),
        parent: parent(meta),
        is_rolling: status.observed_generation.is_some_and(|observed| observed < meta.generation)
            || updated.is_some_and(|updated| updated < status.replicas),
        was_edited: meta.generation > 1,
    }
}
