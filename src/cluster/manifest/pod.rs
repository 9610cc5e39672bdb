//! Pods and pod templates.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Condition;
use super::container::{Container, Requirements};
use super::meta::{LONG_NAME, Meta, clipped};
use super::quantities::Quantities;
use super::rules::Affinity;
use super::within::Within;
use crate::model::{
    InjectedRules, Labels, MAX_CLAIMS, MAX_FILTER, MAX_RECORD_BYTES, NodeFilter, OverLimit, OwnerRef, POD_INDEX_LABEL,
    POD_NAME_LABEL, Pod, PodState, Resources, Rules, Spread, Template, Text, Toleration, Uid, Unscheduled,
    estimated_bytes,
};

/// Those that are remembered. A database is among the first, and sidecars follow.
const MAX_CONTAINERS: usize = 8;
/// The values in one part of a pod. Real pods have a twentieth of it.
const PART: usize = 10_000;
/// Beyond this a pod is over the limit. Each container is compared with each status.
const MOST_CONTAINERS: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodManifest {
    pub(super) metadata: Meta,
    pub(super) spec: Option<PodSpec>,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    node_name: Text,
    node_selector: Within<Labels, PART>,
    tolerations: Within<Vec<Toleration>, PART>,
    pub affinity: Within<Option<Affinity>, PART>,
    pub topology_spread_constraints: Within<Option<Vec<Spread>>, PART>,
    containers: Within<Vec<Container>, PART>,
    init_containers: Within<Vec<Container>, PART>,
    pub host_network: bool,
    pub scheduler_name: Text,
    pub resource_claims: Vec<IgnoredAny>,
    resources: Requirements,
    overhead: Quantities,
    pub volumes: Within<Vec<Volume>, PART>,
}

impl PodSpec {
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&*self.init_containers)
    }

    fn over_limit(&self) -> Option<OverLimit> {
        let others = [
            self.affinity.is_over,
            self.topology_spread_constraints.is_over,
            self.containers.is_over,
            self.init_containers.is_over,
            self.volumes.is_over,
        ];
        let claims = || self.volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let found = [
            (OverLimit::NodeRules, self.node_selector.is_over || self.tolerations.is_over),
            (OverLimit::Size, others.contains(&true) || self.containers().count() > MOST_CONTAINERS),
            (
                OverLimit::Claims,
                claims().count() > MAX_CLAIMS || claims().any(|claim| claim.claim_name.len() >= LONG_NAME),
            ),
        ];
        found.into_iter().find_map(|(why, applies)| applies.then_some(why))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub host_path: Option<IgnoredAny>,
    pub ephemeral: Option<IgnoredAny>,
    persistent_volume_claim: Option<ClaimSource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimSource {
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Text,
    #[serde(rename = "podIP")]
    pod_ip: Text,
    conditions: Within<Vec<Condition>, 2000>,
    container_statuses: Within<Vec<Container>, PART>,
    init_container_statuses: Within<Vec<Container>, PART>,
}

impl PodManifest {
    pub fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Whether some of its scheduling rules were too large to be read.
    pub fn has_unread_part(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.affinity.is_over || spec.topology_spread_constraints.is_over)
    }

    pub fn has_spec(&self) -> bool {
        self.spec.is_some()
    }

    pub fn names_its_node(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| !spec.node_name.is_empty())
    }

    pub fn is_mirror(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|annotations| annotations.is_mirror)
    }

    pub fn labels(&self) -> Option<&Labels> {
        self.metadata.labels.as_ref()
    }

    /// The size of its annotations other than our decision, if it has the field at all.
    pub fn annotation_bytes(&self) -> Option<usize> {
        self.metadata.annotations.as_ref().map(|annotations| annotations.bytes)
    }

    pub fn decision_text(&self) -> Option<&Text> {
        self.metadata.annotations.as_ref()?.decision.as_ref().map(|(text, _)| text)
    }

    /// Its name, or what that will begin with.
    pub fn display_name(&self) -> &Text {
        if self.metadata.name.is_empty() { &self.metadata.generate_name } else { &self.metadata.name }
    }

    pub(super) fn claims(&self) -> Box<[Text]> {
        let volumes = self.spec.iter().flat_map(|spec| &*spec.volumes);
        volumes
            .filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone()))
            .take(MAX_CLAIMS)
            .collect()
    }

    pub fn pod(&self) -> Pod {
        let Self { metadata, status, .. } = self;
        let condition = |kind: &str, state: &str| {
            status.conditions.iter().find(|found| found.r#type == *kind && found.status == *state)
        };
        let node = self.spec.as_ref().map(|spec| spec.node_name.clone()).filter(|node| !node.is_empty());
        let template = self.template(metadata.controller());
        let ours = if template.over_limit.is_none() { self.rules_in_force() } else { Rules::default() };
        Pod {
            name: metadata.name.clone(),
            uid: Uid::parse(&metadata.uid),
            template: Arc::new(template),
            ip: status.pod_ip.parse().ok(),
            claims: self.claims(),
            state: match (&metadata.deletion_timestamp, condition("Ready", "True")) {
                (Some(_), _) => PodState::Terminating,
                (None, Some(_)) => PodState::Ready,
                (None, None) => PodState::Unready,
            },
            created_at: metadata.created_at(),
            injected: match &ours {
                ours if ours.has_node_rule() => InjectedRules::WithNodeRule,
                ours if ours.is_empty() => InjectedRules::None,
                _ => InjectedRules::WithoutNodeRule,
            },
            our_anti_affinity: (!ours.anti_affinity.is_empty()).then(|| Arc::new(ours.anti_affinity.clone())),
            unscheduled: node.is_none().then(|| {
                Box::new(Unscheduled {
                    ours,
                    resource_version: metadata.resource_version.clone(),
                    refusal: condition("PodScheduled", "False").map(|found| found.message.clone()),
                })
            }),
            node,
        }
    }

    pub(super) fn template(&self, owner: Option<Arc<OwnerRef>>) -> Template {
        let Self { metadata, spec, .. } = self;
        let is_numbered = metadata.label(POD_NAME_LABEL) == Some(&metadata.name)
            || owner.as_ref().is_some_and(|owner| owner.kind == *"StatefulSet");
        let labels = metadata.labels.iter().flat_map(Labels::iter);
        let labels =
            labels.filter(|(key, _)| !(is_numbered && matches!(key.as_str(), POD_NAME_LABEL | POD_INDEX_LABEL)));
        let constraints = self.constraints();
        let filter = spec.as_ref().map(|spec| NodeFilter {
            selector: Labels::clone(&spec.node_selector),
            terms: self.own_terms(),
            tolerations: spec.tolerations.to_vec(),
            preferences: constraints.rules.preferred_nodes.clone(),
        });
        let containers = || spec.iter().flat_map(|spec| &*spec.containers);
        let template = Template {
            labels: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
            settings: metadata.settings(),
            filter: Arc::new(filter.unwrap_or_default()),
            constraints: Arc::new(constraints),
            requests: spec.as_ref().map(|spec| self.requests(spec)).unwrap_or_default(),
            owner,
            is_numbered,
            redis_script: containers().find_map(|container| container.redis_script),
            containers: containers().take(MAX_CONTAINERS).map(|container| container.kept.clone()).collect(),
            over_limit: None,
        };
        let over_limit = spec.as_ref().and_then(PodSpec::over_limit);
        let over_limit = over_limit.or((template.filter.size() > MAX_FILTER).then_some(OverLimit::NodeRules));
        match over_limit.or_else(|| (estimated_bytes(&template) > MAX_RECORD_BYTES).then_some(OverLimit::Size)) {
            Some(why) => template.truncated(why),
            None => template,
        }
    }

    /// As the scheduler counts: sidecars run beside everything after them, other init containers
    /// run alone, a resize in progress counts at its larger size, and pod-level requests override.
    fn requests(&self, spec: &PodSpec) -> Resources {
        let none = Resources::default();
        let asks = |container: &Container| {
            let mut statuses = self
                .status
                .container_statuses
                .iter()
                .chain(&*self.status.init_container_statuses)
                .take(MOST_CONTAINERS);
            let actual = statuses
                .find(|status| status.kept.name == container.kept.name)
                .map_or(none, |status| status.resources.requests.or(none));
            container.resources.requests.or(container.resources.limits.or(none)).larger_of(actual)
        };
        let (mut sidecars, mut peak) = (none, none);
        for container in &*spec.init_containers {
            peak = peak.larger_of(sidecars + asks(container));
            if container.is_sidecar {
                sidecars = sidecars + asks(container);
            }
        }
        let total = spec.containers.iter().map(asks).fold(sidecars, |sum, asked| sum + asked).larger_of(peak);
        Resources { pods: 1, ..spec.resources.requests.or(total) + spec.overhead.or(none) }
    }
}
