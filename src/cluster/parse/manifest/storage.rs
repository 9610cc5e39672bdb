//! Claims, volumes and storage classes.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::affinity::NodeSelector;
use super::common::{Manifest, MetaAndRecord};
use super::limited::{MAX_NAME_BYTES, fail_if_over, text_prefix};
use super::meta::Meta;
use crate::model::{
    Claim, ClaimName, LEGACY_ZONE, NodeFilter, NodeTerm, Operator, Requirement, StorageClass, Text, Volume,
    VolumeClaimRef, ZONE,
};

#[derive(Debug)]
pub struct VolumeRecord {
    pub volume: Volume,
    /// To save memory, the index keeps this only for volumes that are reserved.
    pub claim_ref: Option<VolumeClaimRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    volume_name: Text,
    pub storage_class_name: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    #[serde(deserialize_with = "fail_if_over::<_, _, 10_000>")]
    node_affinity: VolumeNodeAffinity,
    host_path: Option<IgnoredAny>,
    claim_ref: Option<ClaimRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClaimRef {
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    namespace: Text,
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    name: Text,
    uid: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    phase: Text,
}

impl ClaimRef {
    /// None if the claim has been deleted. Kubernetes then keeps the `claimRef`, and binds the volume to nothing else.
    fn unless_released(self, status: &VolumeStatus) -> Option<VolumeClaimRef> {
        let Self { namespace, name, uid } = self;
        let has_uid = uid.is_some_and(|uid| !uid.is_empty());
        let has_lost_claim = has_uid && matches!(status.phase.as_str(), "Released" | "Failed");
        (!has_lost_claim).then_some(VolumeClaimRef { claim: ClaimName { namespace, name }, has_uid })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "struct VolumeAffinity")]
struct VolumeNodeAffinity {
    required: NodeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClassManifest {
    metadata: Meta,
    volume_binding_mode: Text,
    #[serde(deserialize_with = "fail_if_over::<_, _, 10_000>")]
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

impl AllowedTopology {
    fn into_node_term(self) -> NodeTerm {
        let expressions = self.match_label_expressions.into_iter();
        let requirements = expressions.map(|AllowedValues { key, values }| Requirement::new(key, Operator::In, values));
        NodeTerm { match_expressions: requirements.collect(), match_fields: Vec::new() }
    }
}

/// None if there are no terms, which allows every node.
fn allowed_nodes(terms: Vec<NodeTerm>) -> Option<Arc<NodeFilter>> {
    if terms.is_empty() {
        return None;
    }
    Some(Arc::new(NodeFilter { terms, ..NodeFilter::default() }))
}

pub fn read_class(manifest: StorageClassManifest) -> MetaAndRecord<StorageClass> {
    let StorageClassManifest { metadata, volume_binding_mode, allowed_topologies } = manifest;
    let class = StorageClass {
        binds_immediately: volume_binding_mode != *"WaitForFirstConsumer",
        is_default: metadata.annotations.as_ref().is_some_and(|annotations| annotations.is_default_class),
        created_at: metadata.created_at(),
        allowed_nodes: allowed_nodes(allowed_topologies.into_iter().map(AllowedTopology::into_node_term).collect()),
    };
    MetaAndRecord::kept(metadata, class)
}

pub fn read_claim(Manifest { mut metadata, spec, .. }: Manifest<ClaimSpec>) -> MetaAndRecord<Claim> {
    let claim = Claim {
        volume: if spec.volume_name.is_empty() { None } else { Some(spec.volume_name) },
        selected_node: metadata.annotations.take().and_then(|annotations| annotations.selected_node),
        class: spec.storage_class_name,
        labels: metadata.labels.take().unwrap_or_default(),
        is_being_deleted: metadata.deletion_timestamp.is_some(),
    };
    MetaAndRecord::kept(metadata, claim)
}

pub fn read_volume(
    Manifest { metadata, spec, status }: Manifest<VolumeSpec, VolumeStatus>,
) -> MetaAndRecord<VolumeRecord> {
    let mut terms = spec.node_affinity.required.node_selector_terms;
    // Older volumes state their zones only in a label, joined by two underscores: `eu-1a__eu-1b`.
    if terms.is_empty()
        && let Some(zones) = metadata.label(ZONE).or(metadata.label(LEGACY_ZONE))
    {
        let in_zones = |key| NodeTerm::from(Requirement::new(key, Operator::In, zones.split("__").map(Text::from)));
        terms = vec![in_zones(ZONE), in_zones(LEGACY_ZONE)];
    }
    let volume = Volume { allowed_nodes: allowed_nodes(terms), is_host_path: spec.host_path.is_some() };
    let claim_ref = spec.claim_ref.and_then(|claim_ref| claim_ref.unless_released(&status));
    MetaAndRecord::kept(metadata, VolumeRecord { volume, claim_ref })
}
