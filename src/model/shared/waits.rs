//! What a Pending member waits for, and the record of the waits that have ended.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{LevelKind, Text};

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

impl Awaited {
    pub fn any_of(awaited: &[Self]) -> String {
        const SHOWN: usize = 3;
        let shown: Vec<_> = awaited.iter().take(SHOWN).map(ToString::to_string).collect();
        shown.join(" or ") + if awaited.len() > SHOWN { " or another" } else { "" }
    }
}

/// Something that a workload has stopped waiting for. Shared records store it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EndedWait {
    pub workload: Text,
    pub awaited: Awaited,
    /// The slot that waited. The record goes once what was awaited could take that slot.
    pub shard: Text,
    pub position: usize,
}
