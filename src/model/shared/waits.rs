//! What a Pending member waits for, and the record of the waits that have ended.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::model::{LevelKind, Text};

/// What a member can wait for. Shared records store it in this form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Awaited {
    /// A node with room in the named zone or rack, or the named node itself.
    Domain(LevelKind, Text),
    /// A node in any new zone. Such zones are guessed under a NodePool whose zones cannot be read.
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
    /// Reads as the end of "waits for …". Names only the first few.
    pub fn any_of(awaited: &[Self]) -> String {
        const MAX_NAMED: usize = 3;
        let mut text = awaited.iter().take(MAX_NAMED).join(" or ");
        if awaited.len() > MAX_NAMED {
            text.push_str(" or another");
        }
        text
    }
}

/// Something that a workload has stopped waiting for. Shared records store it in this form.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EndedWait {
    pub workload: Text,
    pub awaited: Awaited,
    /// With `position`, the slot that waited. The record is deleted once what was awaited could take that slot.
    pub shard: Text,
    pub position: usize,
    #[serde(default, skip_serializing_if = "WaitScope::is_workload")]
    pub scope: WaitScope,
}

/// Whose wait a record ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitScope {
    /// Every member has the same `wait`, so the others need not each wait in their turn.
    #[default]
    Workload,
    /// The member had a `wait` of its own, as when a person frees one pod. The other shards keep waiting.
    Shard,
}

impl WaitScope {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_workload(&self) -> bool {
        *self == Self::Workload
    }
}

impl EndedWait {
    /// The one shard whose wait has ended. None if that of the whole workload has.
    pub fn only_shard(&self) -> Option<&Text> {
        (self.scope == WaitScope::Shard).then_some(&self.shard)
    }

    /// What the record takes in the ConfigMap, with the comma after it.
    pub fn stored_bytes(&self) -> usize {
        serde_json::to_string(self).map_or(0, |json| json.len() + 1)
    }
}
