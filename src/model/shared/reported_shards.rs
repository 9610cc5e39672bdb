//! The shards that a database has reported.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Pod, ROLE_LABEL, SHARD_LABEL, Text};

/// A shard as the database itself reports it. Shared records store it in this form.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct ObservedShard {
    pub name: Text,
    /// The names of the members' pods, the primary first. An empty name stands for a server that matches no pod, such
    /// as a failed server that the database still lists.
    pub pods: Vec<Text>,
    /// The members' IDs in the database, in the order of `pods`, where the IDs are known.
    #[serde(default)]
    pub ids: Vec<Text>,
    /// How many members the shard has lost since it was last whole.
    #[serde(default)]
    pub lacking: usize,
    /// The pods whose servers the database takes for failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Text>,
}

/// The shards of one database, as the leader last learned them. This record is stored in a Lease, which another release
/// of shardspread may read. So fields may be added, but no field may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportedShards {
    /// The last shards that the database's servers agreed on. Empty if the servers have never agreed.
    pub shards: Vec<ObservedShard>,
    /// Why `shards` cannot be confirmed now, and so may be out of date. None while the shards are confirmed.
    pub fault: Option<Text>,
}

impl ReportedShards {
    /// Rebuilds the shards from the labels that we wrote on the pods, for when there is no record to read. None if no
    /// pod has those labels.
    pub fn from_labels<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Option<Self> {
        let mut members: Vec<_> = pods.filter_map(|pod| LabelledMember::of(pod)).collect();
        if members.is_empty() {
            return None;
        }
        // The sort makes each shard's members adjacent for `chunk_by`. False sorts first, so the primary leads them.
        members.sort_by_key(|member| (member.shard.natural_order(), member.is_replica, member.pod.natural_order()));

        let mut shards = Vec::new();
        for members_of_shard in members.chunk_by(|a, b| a.shard == b.shard) {
            let Some(first) = members_of_shard.first() else { continue };
            let mut pods = Vec::new();
            // The first name is the primary's, so a shard with no primary begins with an empty name.
            if first.is_replica {
                pods.push(Text::default());
            }
            pods.extend(members_of_shard.iter().map(|member| member.pod.clone()));
            shards.push(ObservedShard { name: first.shard.clone(), pods, ..ObservedShard::default() });
        }
        let fault = "its record cannot be read, so its shards are taken from its pods' labels";
        Some(Self { shards, fault: Some(fault.into()) })
    }
}

/// What our labels on one pod say.
struct LabelledMember<'a> {
    pod: &'a Text,
    shard: &'a Text,
    is_replica: bool,
}

impl<'a> LabelledMember<'a> {
    fn of(pod: &'a Pod) -> Option<Self> {
        let shard = pod.template.labels.get(SHARD_LABEL)?;
        let is_replica = pod.label(ROLE_LABEL)? != "primary";
        Some(Self { pod: &pod.name, shard, is_replica })
    }
}
