//! The fields that are read from a pod or a pod template.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::container::{ContainerSummary, Requirements};
use crate::cluster::parse::manifest::affinity::Affinity;
use crate::cluster::parse::manifest::common::Condition;
use crate::cluster::parse::manifest::limited::{Limited, MAX_NAME_BYTES, text_prefix};
use crate::cluster::parse::manifest::meta::{DecisionAnnotation, Meta};
use crate::cluster::parse::manifest::quantities::Quantities;
use crate::model::{Addresses, Labels, MAX_CLAIMS, OverLimit, Spread, Text, Toleration};

/// A pod with more containers is over the limit, since each container is compared with each container status.
pub const MAX_CONTAINERS: usize = 256;

/// One part of a pod. Real pods have a twentieth as many values in any part.
type PodPart<T> = Limited<T, 10_000>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodManifest {
    pub(in crate::cluster) metadata: Meta,
    pub(super) spec: Option<PodSpec>,
    pub(super) status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    pub node_name: Text,
    pub node_selector: PodPart<Labels>,
    pub tolerations: PodPart<Vec<Toleration>>,
    pub affinity: PodPart<Option<Affinity>>,
    pub topology_spread_constraints: PodPart<Option<Vec<Spread>>>,
    pub containers: PodPart<Vec<ContainerSummary>>,
    pub init_containers: PodPart<Vec<ContainerSummary>>,
    pub host_network: bool,
    pub scheduler_name: Text,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub resource_claims: Vec<IgnoredAny>,
    pub resources: Requirements,
    pub overhead: Quantities,
    pub volumes: PodPart<Vec<PodVolume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "struct Volume")]
pub struct PodVolume {
    pub host_path: Option<IgnoredAny>,
    pub empty_dir: Option<IgnoredAny>,
    pub ephemeral: Option<IgnoredAny>,
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    phase: Text,
    #[serde(rename = "podIP")]
    pod_ip: Text,
    #[serde(rename = "podIPs")]
    pod_ips: Limited<Vec<PodIp>, 16>,
    conditions: Limited<Vec<Condition>, 2000>,
    pub container_statuses: PodPart<Vec<ContainerSummary>>,
    pub init_container_statuses: PodPart<Vec<ContainerSummary>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: Text,
}

impl PodSpec {
    /// The containers, and then the init containers.
    pub fn all_containers(&self) -> impl Iterator<Item = &ContainerSummary> {
        self.containers.iter().chain(&*self.init_containers)
    }

    fn claim_names(&self) -> impl Iterator<Item = &Text> {
        self.volumes.iter().filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name))
    }

    /// The first limit that the spec exceeds.
    pub fn exceeded_limit(&self) -> Option<OverLimit> {
        if self.node_selector.is_over_limit || self.tolerations.is_over_limit {
            return Some(OverLimit::NodeRules);
        }
        if self.affinity.is_over_limit
            || self.topology_spread_constraints.is_over_limit
            || self.containers.is_over_limit
            || self.init_containers.is_over_limit
            || self.volumes.is_over_limit
            || self.all_containers().count() > MAX_CONTAINERS
        {
            return Some(OverLimit::Size);
        }
        // A name of the greatest length may have been cut short as it was read.
        if self.claim_names().count() > MAX_CLAIMS || self.claim_names().any(|name| name.len() >= MAX_NAME_BYTES) {
            return Some(OverLimit::Claims);
        }
        None
    }
}

impl PodStatus {
    pub fn addresses(&self) -> Addresses {
        let texts = [&self.pod_ip].into_iter().chain(self.pod_ips.iter().map(|entry| &entry.ip));
        texts.filter_map(|text| text.parse().ok()).collect()
    }

    pub fn is_running(&self) -> bool {
        self.phase == *"Running"
    }

    pub fn find_condition(&self, r#type: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.is(r#type, status))
    }
}

impl PodManifest {
    pub fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether some of the pod's scheduling rules were too large to be read.
    pub fn has_unread_rules(&self) -> bool {
        let Some(spec) = &self.spec else { return false };
        spec.affinity.is_over_limit || spec.topology_spread_constraints.is_over_limit
    }

    pub fn has_scheduling_gate(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| !spec.scheduling_gates.is_empty())
    }

    pub fn has_spec(&self) -> bool {
        self.spec.is_some()
    }

    /// Whether `spec.nodeName` is set. A pod that is created so never meets the scheduler.
    pub fn names_its_node(&self) -> bool {
        self.node_name().is_some()
    }

    pub(super) fn node_name(&self) -> Option<&Text> {
        let name = &self.spec.as_ref()?.node_name;
        if name.is_empty() { None } else { Some(name) }
    }

    /// Whether the pod is the mirror of a kubelet's static pod.
    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|annotations| annotations.is_mirror)
    }

    pub fn labels(&self) -> Option<&Labels> {
        self.metadata.labels.as_ref()
    }

    /// The size of the pod's annotations other than our decision. None if it has no `annotations` field at all.
    pub fn annotation_bytes(&self) -> Option<usize> {
        self.metadata.annotations.as_ref().map(|annotations| annotations.bytes)
    }

    pub(super) fn decision_annotation(&self) -> Option<&DecisionAnnotation> {
        self.metadata.annotations.as_ref()?.decision.as_ref()
    }

    pub fn decision_text(&self) -> Option<&Text> {
        self.decision_annotation().map(|annotation| &annotation.text)
    }

    /// The pod's name or, until it has a name, its `generateName`.
    pub fn display_name(&self) -> &Text {
        if self.metadata.name.is_empty() { &self.metadata.generate_name } else { &self.metadata.name }
    }

    /// The names of the claims that the pod mounts.
    pub(in crate::cluster) fn claims(&self) -> Box<[Text]> {
        self.spec.iter().flat_map(PodSpec::claim_names).take(MAX_CLAIMS).cloned().collect()
    }
}
