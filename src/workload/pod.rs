//! What is kept of a pod.

use std::net::IpAddr;
use std::sync::Arc;

use super::{OwnerRef, POD_INDEX_LABEL, POD_NAME_LABEL, RedisScript, TEMPLATE_HASH_LABEL};
use crate::placement::{
    Candidate, Labels, Neighbour, NodeFilter, NodeId, Obstacle, Problem, Resources, Rules, SlotId, Text,
};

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
    pub requests: Resources,
    /// Whether it is named `SET-ORDINAL` and carries that name as a label.
    pub is_numbered: bool,
    pub redis_script: Option<RedisScript>,
}

impl Template {
    pub fn is_owned_by(&self, kind: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.kind == *kind)
    }

    /// The revision of a Deployment's pod.
    pub fn revision(&self) -> Option<&Text> {
        self.labels.get(TEMPLATE_HASH_LABEL).filter(|_| self.is_owned_by("ReplicaSet"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Life {
    #[default]
    Unready,
    Ready,
    Terminating,
}

/// What a pod carries of our rules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Protection {
    #[default]
    None,
    Rules,
    /// Rules that include anti-affinity on its node.
    KeepsNode,
}

/// Kept only while a pod has no node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Waiting {
    pub own: Rules,
    pub ours: Rules,
    pub resource_version: Text,
    /// The scheduler's words, once it has found no node.
    pub refusal: Option<Text>,
}

/// A UUID as a number, which is a fifth of its size as text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Uid([u8; 16]);

impl Uid {
    /// A pod that is being admitted has none yet.
    pub fn parse(text: &str) -> Self {
        Self(u128::from_str_radix(&text.replace('-', ""), 16).unwrap_or(0).to_be_bytes())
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
    pub life: Life,
    pub protection: Protection,
    pub waiting: Option<Box<Waiting>>,
}

impl Pod {
    pub fn state(&self) -> &'static str {
        match self.life {
            Life::Terminating => "terminating",
            _ if self.node.is_none() => "pending",
            Life::Ready => "ready",
            Life::Unready => "not ready",
        }
    }

    /// What keeps it off each node if it carries these rules of ours. None once it has a node.
    pub fn obstacles(
        &self,
        problem: &Problem,
        slot: SlotId,
        ours: &Rules,
        neighbours: &[Arc<Self>],
    ) -> Option<Vec<(NodeId, Vec<Obstacle>)>> {
        let (own, neighbours) = (&self.waiting.as_ref()?.own, neighbours.iter().map(AsRef::as_ref).collect());
        Some(problem.obstacles(&Candidate { pod: self, slot, filter: &self.template.filter, own, ours, neighbours }))
    }

    /// How many pods its set has at least, going by its name.
    pub fn implied_size(&self) -> usize {
        split_ordinal(&self.name).filter(|_| self.template.is_numbered).map_or(1, |(_, ordinal)| ordinal + 1)
    }
}

impl Neighbour for Pod {
    fn label(&self, key: &str) -> Option<&str> {
        match key {
            POD_NAME_LABEL if self.template.is_numbered => Some(&self.name),
            POD_INDEX_LABEL if self.template.is_numbered => self.name.rsplit('-').next(),
            _ => self.template.labels.value(key),
        }
    }

    fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }

    fn is_terminating(&self) -> bool {
        self.life == Life::Terminating
    }
}

/// `db-3` is ordinal 3 of the set `db`.
pub fn split_ordinal(name: &str) -> Option<(&str, usize)> {
    let (set, ordinal) = name.rsplit_once('-')?;
    Some((set, ordinal.parse::<u32>().ok()? as usize))
}
