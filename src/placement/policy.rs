//! How far apart a workload asks to be.

use std::collections::BTreeSet;

use super::Mode;
use crate::model::{Awaited, LevelKind, Text};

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
