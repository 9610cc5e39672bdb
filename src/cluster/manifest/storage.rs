//! Claims, volumes and storage classes.

use std::sync::Arc;

use serde::Deserialize;

use super::meta::Meta;
use super::rules::NodeSelector;
use super::{Manifest, Read, Record};
use crate::placement::{LEGACY_ZONE, Labels, NodeFilter, NodeTerm, Operator, Requirement, Text, ZONE};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub volume: Option<Text>,
    /// Where the scheduler has asked for its volume to be made.
    pub selected_node: Option<Text>,
    pub class: Option<Text>,
    /// Kept by the index only if they name a member.
    pub labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    volume_name: Text,
    storage_class_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    node_affinity: VolumeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: NodeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Class {
    metadata: Meta,
    volume_binding_mode: Text,
}

pub fn class(Class { metadata, volume_binding_mode }: Class) -> Read {
    (metadata, Some(Record::StorageClass { binds_immediately: volume_binding_mode != *"WaitForFirstConsumer" }))
}

/// A claim that is being deleted ties nothing: its member will get a new one.
pub fn claim(Manifest { mut metadata, spec, .. }: Manifest<ClaimSpec>) -> Read {
    let claim = Claim {
        volume: Some(spec.volume_name).filter(|name| !name.is_empty()),
        selected_node: metadata.annotations.take().and_then(|annotations| annotations.selected_node),
        class: spec.storage_class_name,
        labels: metadata.labels.take().unwrap_or_default(),
    };
    let record = metadata.deletion_timestamp.is_none().then_some(Record::Claim(claim));
    (metadata, record)
}

pub fn volume(Manifest { metadata, spec, .. }: Manifest<VolumeSpec>) -> Read {
    let mut terms = spec.node_affinity.required.node_selector_terms;
    // Older volumes state their zones only in a label, joined by two underscores.
    if let Some(zones) = metadata.label(ZONE).or(metadata.label(LEGACY_ZONE)).filter(|_| terms.is_empty()) {
        let term = |key| NodeTerm::from(Requirement::new(key, Operator::In, zones.split("__").map(Text::from)));
        terms = vec![term(ZONE), term(LEGACY_ZONE)];
    }
    let reach = (!terms.is_empty()).then(|| Arc::new(NodeFilter { terms, ..NodeFilter::default() }));
    (metadata, Some(Record::Volume(reach)))
}
