//! The shards that a database has reported.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Pod, ROLE_LABEL, SHARD_LABEL, Text};

/// A shard as the database itself reports it. Shared records store it in this form.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct ObservedShard {
    pub name: Text,
    /// The primary first. A server that is in no pod has an empty name.
    pub pods: Vec<Text>,
    /// Their node IDs, in the same order, where they are known.
    #[serde(default)]
    pub ids: Vec<Text>,
    /// The members that it has lost, and that it had when it was last whole.
    #[serde(default)]
    pub lacking: usize,
}

/// Records outlive releases: fields may be added, but none may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    /// The last that were agreed on. Empty if none ever were.
    pub shards: Vec<ObservedShard>,
    /// Why they cannot be confirmed now.
    pub fault: Option<Text>,
}

impl Layout {
    /// What the labels that we wrote still say, where there is no record.
    pub fn from_labels<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Option<Self> {
        let mut members: Vec<_> = pods
            .filter_map(|pod| {
                Some((pod.template.labels.get(SHARD_LABEL)?, pod.label(ROLE_LABEL)? != "primary", &pod.name))
            })
            .collect();
        members.sort_by_key(|(shard, is_replica, pod)| (shard.natural_order(), *is_replica, pod.natural_order()));
        let shards = members.chunk_by(|a, b| a.0 == b.0).filter_map(|members| {
            let (name, lacks_primary, _) = members.first()?;
            let pods =
                lacks_primary.then(Text::default).into_iter().chain(members.iter().map(|(.., pod)| (*pod).clone()));
            Some(ObservedShard { name: (*name).clone(), pods: pods.collect(), ..ObservedShard::default() })
        });
        let fault = "its record cannot be read, so its shards are taken from its pods' labels";
        (!members.is_empty()).then(|| Self { shards: shards.collect(), fault: Some(fault.into()) })
    }
}
