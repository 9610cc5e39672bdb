//! Claims, volumes and storage classes.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::meta::{LONG_NAME, Meta, clipped};
use super::rules::NodeSelector;
use super::within::or_unreadable;
use super::{Manifest, Read, Record};
use crate::model::{Claim, Class, LEGACY_ZONE, NodeFilter, NodeTerm, Operator, Requirement, Text, Volume, ZONE};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    volume_name: Text,
    pub storage_class_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    #[serde(deserialize_with = "or_unreadable::<_, _, 10_000>")]
    node_affinity: VolumeAffinity,
    host_path: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VolumeAffinity {
    required: NodeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassManifest {
    metadata: Meta,
    volume_binding_mode: Text,
    #[serde(deserialize_with = "or_unreadable::<_, _, 10_000>")]
    allowed_topologies: Vec<AllowedTopology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AllowedTopology {
    match_label_expressions: Vec<AllowedValues>,
}

#[derive(Deserialize)]
struct AllowedValues {
    key: Text,
    values: Vec<Text>,
}

fn filter_of(terms: Vec<NodeTerm>) -> Option<Arc<NodeFilter>> {
    (!terms.is_empty()).then(|| Arc::new(NodeFilter { terms, ..NodeFilter::default() }))
}

pub fn class(ClassManifest { metadata, volume_binding_mode, allowed_topologies }: ClassManifest) -> Read {
    let terms = allowed_topologies.into_iter().map(|allowed| {
        let requirements = allowed
            .match_label_expressions
            .into_iter()
            .map(|AllowedValues { key, values }| Requirement::new(key, Operator::In, values));
        NodeTerm { match_expressions: requirements.collect(), match_fields: Vec::new() }
    });
    let class = Class {
        binds_immediately: volume_binding_mode != *"WaitForFirstConsumer",
        is_default: metadata.annotations.as_ref().is_some_and(|annotations| annotations.is_default_class),
        created_at: metadata.created_at(),
        allowed_nodes: filter_of(terms.collect()),
    };
    (metadata, Some(Record::StorageClass(class)))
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
    (metadata, Some(Record::Volume(Volume { allowed_nodes: filter_of(terms), is_host_path: spec.host_path.is_some() })))
}
