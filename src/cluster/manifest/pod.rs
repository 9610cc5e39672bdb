//! Pods and pod templates.

use std::sync::Arc;

use serde::Deserialize;

use super::Condition;
use super::meta::Meta;
use super::rules::Affinity;
use crate::placement::{Labels, NodeFilter, Resources, Spread, Text, Toleration, milli_units};
use crate::workload::{
    Life, OwnerRef, POD_INDEX_LABEL, POD_NAME_LABEL, Pod, Protection, RedisScript, Template, Uid, Waiting,
};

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
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Quantities,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    resources: Requirements,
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
struct Requirements {
    requests: Quantities,
    limits: Quantities,
}

#[derive(Default, Deserialize)]
pub struct Quantities {
    cpu: Option<Text>,
    memory: Option<Text>,
    pods: Option<Text>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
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

impl Quantities {
    /// Each quantity that is stated, and `other`'s for the rest.
    fn or(&self, other: Resources) -> Resources {
        let milli = |quantity: &Option<Text>| milli_units(quantity.as_ref()?);
        let whole = |quantity| milli(quantity).map(|milli| milli / 1000 + i64::from(milli % 1000 > 0));
        Resources {
            milli_cpu: milli(&self.cpu).unwrap_or(other.milli_cpu),
            memory: whole(&self.memory).unwrap_or(other.memory),
            pods: whole(&self.pods).unwrap_or(other.pods),
        }
    }

    /// For a node written by hand, which seldom states its size.
    pub fn or_unlimited(&self) -> Resources {
        self.or(Resources::UNLIMITED)
    }
}

impl PodManifest {
    pub fn has_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn has_spec(&self) -> bool {
        self.spec.is_some()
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
            life: match (&metadata.deletion_timestamp, condition("Ready", "True")) {
                (Some(_), _) => Life::Terminating,
                (None, Some(_)) => Life::Ready,
                (None, None) => Life::Unready,
            },
            protection: match &ours {
                ours if ours.keeps_node() => Protection::KeepsNode,
                ours if ours.is_empty() => Protection::None,
                _ => Protection::Rules,
            },
            waiting: node.is_none().then(|| {
                Box::new(Waiting {
                    own: self.own_rules(),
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
        let filter = spec.as_ref().map(|spec| NodeFilter {
            selector: spec.node_selector.clone(),
            terms: self.own_terms(),
            tolerations: spec.tolerations.clone(),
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
            requests: spec.as_ref().map(|spec| self.requests(spec)).unwrap_or_default(),
            owner,
            is_numbered,
            redis_script,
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
