//! How far apart a workload asks to be.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{LevelKind, Mode, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mechanism {
    Auto,
    /// No pod anti-affinity where distinct zones imply distinct nodes.
    Spread,
}

/// What a pod's node affinity may say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Steer {
    Auto,
    /// No host, whether preferred or excluded.
    Zone,
    /// No preference.
    Off,
}

/// What a member can wait for. Shared records store it in this form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Awaited {
    Domain(LevelKind, Text),
    /// The zones that are guessed under a NodePool whose own cannot be read.
    UnnamedZones,
    /// One more node in this zone, where the member's volume is and siblings fill every node.
    NodeNearVolume(Text),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(LevelKind::Node, name) => write!(f, "node {name}"),
            Self::Domain(kind, name) => write!(f, "a node in {kind} {name}"),
            Self::UnnamedZones => f.write_str("a node in another zone"),
            Self::NodeNearVolume(zone) => write!(f, "one more node in zone {zone}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub zone: Mode,
    /// Node labels between zone and node, widest first.
    pub levels: Vec<(Text, Mode)>,
    pub node: Mode,
    /// Declared zones. With none, the cluster says which zones count.
    pub zones: Vec<Text>,
    pub max_per_node: Option<usize>,
    pub mechanism: Mechanism,
    pub steer: Steer,
    /// What the workload has stopped waiting for.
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
    pub(super) fn has_given_up(&self, kind: &LevelKind, domain: &Text) -> bool {
        !self.ended_waits.is_empty() && self.ended_waits.contains(&Awaited::Domain(kind.clone(), domain.clone()))
    }
}
