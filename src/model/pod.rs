//! What is kept of a pod.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Constraints, Labels, NodeFilter, OverLimit, POD_INDEX_LABEL, POD_NAME_LABEL, PodTerm, Resources, Rules,
    SMALL_RECORD_BYTES, TEMPLATE_HASH_LABEL, Text, Unmodelled, estimated_bytes, split_ordinal,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Text,
}

/// What the pods of one controller have in common. The index keeps one copy of each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    /// Without the two labels that repeat a StatefulSet pod's name.
    pub labels: Labels,
    /// Our annotations, less their prefix.
    pub settings: Labels,
    pub owner: Option<Arc<OwnerRef>>,
    /// The pod's own: without any requirement that we added.
    pub filter: Arc<NodeFilter>,
    pub constraints: Arc<Constraints>,
    pub requests: Resources,
    /// Whether it is named `SET-ORDINAL` and carries that name as a label.
    pub is_numbered: bool,
    pub redis_script: Option<RedisScript>,
    pub containers: Arc<[Container]>,
    pub over_limit: Option<OverLimit>,
}

/// The size of a cluster, as a container's environment and start script state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RedisScript {
    /// Absent with external access.
    pub nodes: Option<usize>,
    pub replicas: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Text,
    /// Each with its name.
    pub ports: Box<[(Text, u16)]>,
}

impl Template {
    /// Keeps what says whose pod it is and how much room it takes.
    #[must_use]
    pub fn truncated(&self, why: OverLimit) -> Self {
        let if_light = |labels: &Labels| {
            Some(labels.clone()).filter(|labels| estimated_bytes(labels) <= SMALL_RECORD_BYTES / 2).unwrap_or_default()
        };
        Self {
            labels: if_light(&self.labels),
            settings: if_light(&self.settings),
            filter: Arc::default(),
            constraints: Arc::new(Constraints { unmodelled: vec![Unmodelled::OverLimit], ..Constraints::default() }),
            over_limit: Some(why),
            ..self.clone()
        }
    }

    /// A label of the pod that has this name and is made from this template.
    pub fn label<'a>(&'a self, name: &'a str, key: &str) -> Option<&'a str> {
        match key {
            POD_NAME_LABEL if self.is_numbered => Some(name),
            POD_INDEX_LABEL if self.is_numbered => name.rsplit('-').next(),
            _ => self.labels.value(key),
        }
    }

    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == *kind)
    }

    /// The name of a Deployment, from that of its ReplicaSet, which is NAME-HASH.
    pub fn deployment(&self) -> Option<&str> {
        self.owner.as_ref()?.name.strip_suffix(self.revision()?.as_str())?.strip_suffix('-')
    }

    /// The revision of a Deployment's pod.
    pub fn revision(&self) -> Option<&Text> {
        self.labels.get(TEMPLATE_HASH_LABEL).filter(|_| self.is_owned_by("ReplicaSet"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodState {
    #[default]
    Unready,
    Ready,
    Terminating,
}

/// What a pod carries of our rules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum InjectedRules {
    #[default]
    None,
    WithoutNodeRule,
    WithNodeRule,
}

/// Kept only while a pod has no node.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Unscheduled {
    pub ours: Rules,
    pub resource_version: Text,
    /// The scheduler's words, once it has found no node.
    pub refusal: Option<Text>,
}

/// A UUID as a number, which is a fifth of its size as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Uid([u8; 16]);

impl Uid {
    /// A pod that is being admitted has none yet.
    pub fn parse(text: &str) -> Self {
        Self(u128::from_str_radix(&text.replace('-', ""), 16).unwrap_or(0).to_be_bytes())
    }
}

impl From<String> for Uid {
    fn from(text: String) -> Self {
        Self::parse(&text)
    }
}

impl From<Uid> for String {
    fn from(uid: Uid) -> Self {
        uid.to_string()
    }
}

impl std::fmt::Display for Uid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(at, byte)| write!(f, "{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" }))
    }
}

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Empty while a pod with `generateName` is being admitted.
    pub name: Text,
    pub uid: Uid,
    pub template: Arc<Template>,
    pub node: Option<Text>,
    pub ip: Option<IpAddr>,
    pub claims: Box<[Text]>,
    pub state: PodState,
    /// In seconds since 1970. A pod that is being admitted is the newest.
    pub created_at: u32,
    pub injected: InjectedRules,
    /// The required anti-affinity among our rules, which binds other pods for as long as this one runs.
    pub our_anti_affinity: Option<Arc<Vec<PodTerm>>>,
    pub unscheduled: Option<Box<Unscheduled>>,
}

impl Pod {
    pub fn state_name(&self) -> &'static str {
        match self.state {
            PodState::Terminating => "terminating",
            _ if self.node.is_none() => "pending",
            PodState::Ready => "ready",
            PodState::Unready => "not ready",
        }
    }

    /// Whether the API server has it. A pod that is being admitted has no uid yet.
    pub fn is_stored(&self) -> bool {
        self.uid != Uid::default()
    }

    pub fn has_our_rules(&self) -> bool {
        self.injected != InjectedRules::None
    }

    pub fn is_ready(&self) -> bool {
        self.state == PodState::Ready && self.node.is_some()
    }

    /// Its StatefulSet and ordinal. Other controllers copy the StatefulSet's labels, and number pods their own way.
    pub fn ordinal(&self) -> Option<(&str, usize)> {
        if self.template.is_owned_by("StatefulSet") { split_ordinal(&self.name) } else { None }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.template.label(&self.name, key)
    }

    /// All of its required anti-affinity: its own, then ours.
    pub fn anti_affinity(&self) -> impl Iterator<Item = &PodTerm> {
        self.template.constraints.anti_affinity().iter().chain(self.our_terms())
    }

    pub fn our_terms(&self) -> &[PodTerm] {
        self.our_anti_affinity.as_deref().map_or(&[], Vec::as_slice)
    }
}
