//! Pods and pod templates.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Condition;
use super::meta::Meta;
use super::quantities::Quantities;
use super::rules::Affinity;
use crate::placement::{Labels, NodeFilter, Resources, Spread, Text, Toleration};
use crate::workload::{
    self, InjectedRules, OwnerRef, POD_INDEX_LABEL, POD_NAME_LABEL, Pod, PodState, RedisScript, Template, Uid,
    Unscheduled,
};

/// Those that are remembered. A database is among the first, and sidecars follow.
const MAX_CONTAINERS: usize = 8;
const MAX_PORTS: usize = 8;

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
    node_name: Text,
    node_selector: Labels,
    tolerations: Vec<Toleration>,
    pub affinity: Option<Affinity>,
    pub topology_spread_constraints: Option<Vec<Spread>>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub host_network: bool,
    pub scheduler_name: Text,
    pub resource_claims: Vec<IgnoredAny>,
    resources: Requirements,
    overhead: Quantities,
    pub volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    name: Text,
    pub resources: Requirements,
    pub ports: Vec<Port>,
    restart_policy: Option<Text>,
    env: Vec<Variable>,
    command: Vec<Text>,
    args: Vec<Text>,
}

#[derive(Default, Deserialize)]
struct Variable {
    name: Option<Text>,
    value: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requirements {
    pub requests: Quantities,
    pub limits: Quantities,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    #[serde(rename = "hostPort")]
    pub on_host: i64,
    name: Text,
    #[serde(rename = "containerPort")]
    number: i64,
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
    claim_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    phase: Text,
    #[serde(rename = "podIP")]
    pod_ip: Text,
    conditions: Vec<Condition>,
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
}

impl PodManifest {
    pub fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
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
        let volumes = self.spec.iter().flat_map(|spec| &spec.volumes);
        volumes.filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone())).collect()
    }

    pub fn pod(&self) -> Pod {
        let Self { metadata, status, .. } = self;
        let condition = |kind: &str, state: &str| {
            status.conditions.iter().find(|found| found.r#type == *kind && found.status == *state)
        };
        let node = self.spec.as_ref().map(|spec| spec.node_name.clone()).filter(|node| !node.is_empty());
        let ours = self.rules_in_force();
        Pod {
            name: metadata.name.clone(),
            uid: Uid::parse(&metadata.uid),
            template: Arc::new(self.template(metadata.controller())),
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
            selector: spec.node_selector.clone(),
            terms: self.own_terms(),
            tolerations: spec.tolerations.clone(),
            preferences: constraints.rules.preferred_nodes.clone(),
        });
        let redis_script = spec.iter().flat_map(|spec| &spec.containers).find_map(|container| {
            let env = container
                .env
                .iter()
                .filter_map(|variable| Some((variable.name.as_deref()?, variable.value.as_deref()?)));
            RedisScript::read(env, container.command.iter().chain(&container.args).map(Text::as_str))
        });
        Template {
            labels: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
            settings: metadata.settings(),
            filter: Arc::new(filter.unwrap_or_default()),
            constraints: Arc::new(constraints),
            requests: spec.as_ref().map(|spec| self.requests(spec)).unwrap_or_default(),
            owner,
            is_numbered,
            redis_script,
            containers: (spec.iter().flat_map(|spec| &spec.containers).take(MAX_CONTAINERS))
                .map(|container| workload::Container {
                    name: container.name.clone(),
                    ports: (container.ports.iter().take(MAX_PORTS))
                        .filter_map(|port| Some((port.name.clone(), port.number.try_into().ok()?)))
                        .collect(),
                })
                .collect(),
        }
    }

    /// As the scheduler counts: sidecars run beside everything after them, other init containers
    /// run alone, a resize in progress counts at its larger size, and pod-level requests override.
    fn requests(&self, spec: &PodSpec) -> Resources {
        let none = Resources::default();
        let asks = |container: &Container| {
            let mut statuses = self.status.container_statuses.iter().chain(&self.status.init_container_statuses);
            let actual = statuses
                .find(|status| status.name == container.name)
                .map_or(none, |status| status.resources.requests.or(none));
            container.resources.requests.or(container.resources.limits.or(none)).larger_of(actual)
        };
        let (mut sidecars, mut peak) = (none, none);
        for container in &spec.init_containers {
            peak = peak.larger_of(sidecars + asks(container));
            if container.restart_policy.as_deref() == Some("Always") {
                sidecars = sidecars + asks(container);
            }
        }
        let total = spec.containers.iter().map(asks).fold(sidecars, |sum, asked| sum + asked).larger_of(peak);
        Resources { pods: 1, ..spec.resources.requests.or(total) + spec.overhead.or(none) }
    }
}
