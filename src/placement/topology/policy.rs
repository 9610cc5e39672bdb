//! A workload's settings for how far apart its members must be.

use std::collections::BTreeSet;

use crate::model::{Awaited, LevelKind, Text};

/// How strictly the members of a shard are kept apart at one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Members never share a domain, even if a pod must stay Pending.
    Required,
    /// Members share a domain only as much as the number of domains forces them to.
    Balanced,
    /// Members prefer different domains, and no pod stays Pending for that.
    Preferred,
    Off,
}

impl Mode {
    /// Whether the mode's rules can leave a pod Pending.
    pub fn is_hard(self) -> bool {
        matches!(self, Self::Required | Self::Balanced)
    }
}

/// The `mechanism` setting: which kinds of hard rule a pod may be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mechanism {
    Auto,
    /// Leave out pod anti-affinity where distinct zones imply distinct nodes.
    Spread,
}

/// The `steer` setting: what the node affinity that we add to a pod may say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Steer {
    Auto,
    /// Never name a host, whether to prefer it or to exclude it.
    Zone,
    /// Add no preferred node affinity.
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub zone: Mode,
    /// The node labels of the levels between zone and node, such as a rack's, widest first.
    pub levels: Vec<(Text, Mode)>,
    pub node: Mode,
    /// The zones that the user has declared. If there are none, the nodes and NodePools say which zones count.
    pub zones: Vec<Text>,
    /// The most pods of the whole workload that one node may hold.
    pub max_per_node: Option<usize>,
    pub mechanism: Mechanism,
    pub steer: Steer,
    /// What the workload has stopped waiting for. Those domains no longer count.
    pub ended_waits: BTreeSet<Awaited>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            zone: Mode::Balanced,
            levels: Vec::new(),
            node: Mode::Required,
            zones: Vec::new(),
            max_per_node: None,
            mechanism: Mechanism::Auto,
            steer: Steer::Auto,
            ended_waits: BTreeSet::new(),
        }
    }
}

impl Policy {
    pub(in crate::placement) fn has_stopped_waiting_for(&self, kind: &LevelKind, domain: &Text) -> bool {
        !self.ended_waits.is_empty() && self.ended_waits.contains(&Awaited::Domain(kind.clone(), domain.clone()))
    }
}
