//! A workload's shards and their slots, whether or not each has a pod.

mod draft;
mod later;

use std::sync::Arc;

use super::{Identity, Owner, Pod, Shape, ShardBy};
use crate::placement::{Labels, SlotId, Text};

pub const MAX_SLOTS: usize = 20_000;

/// How much of a workload is seated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Workload,
    /// The newcomer's shard, which is all that its hard rules depend on.
    Shard,
}

/// Everything known to belong to one workload.
pub struct Census<'a> {
    pub pods: Vec<&'a Arc<Pod>>,
    pub sets: Vec<&'a Arc<Owner>>,
    /// Claims that name their member in a label.
    pub claims: Vec<(&'a Text, &'a Labels)>,
    pub scope: Scope,
    pub has_claim: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Role {
    Primary,
    Replica,
    #[default]
    Unknown,
}

/// A slot, with who fills it.
#[derive(Clone, Debug, Default)]
pub struct Seat {
    /// None where the pod's name cannot be known in advance.
    pub name: Option<Text>,
    pub pod: Option<Arc<Pod>>,
    pub set: Option<Arc<Owner>>,
    pub claims: Box<[Text]>,
    pub role: Role,
    /// Whether its name is a StatefulSet pod's, and so a label too.
    pub is_numbered: bool,
    /// Whether its shard is deduced from a gap, and the database has yet to confirm it.
    pub is_presumed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ShardRoll {
    pub name: Text,
    pub seats: Vec<Seat>,
    pub stage: Stage,
    /// The claims of each member that a scale-down removed.
    pub leftovers: Vec<Box<[Text]>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    #[default]
    Formed,
    /// Pods that are expected to become one shard.
    Forming,
    /// Pods that will become several.
    Undivided,
}

/// How far the division into shards can be relied on.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Certainty {
    #[default]
    Stated,
    /// From a preset's formula, which a scale-out or a replica's migration makes wrong.
    Assumed,
    /// The last that was known, with why it is not known now.
    Outdated(Text),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the workload has more than {MAX_SLOTS} slots, so it is only reported")]
    TooManySlots,
    #[error("its node selector, node affinity and tolerations have more than {0} entries")]
    FilterTooLarge(usize),
    #[error("its shard cannot be told: {0}")]
    UnknownShard(String),
    #[error("its owner's template sets the shardspread.io labels, which are ours to write; remove them there")]
    LabelsTaken,
}

#[derive(Clone, Debug, Default)]
pub struct Roster {
    pub shards: Vec<ShardRoll>,
    pub certainty: Certainty,
    pub newcomer: Option<SlotId>,
    /// An earlier pod in the newcomer's slot that the cache still shows.
    pub replaced: Option<Arc<Pod>>,
    /// Pods that belong to the workload but fill no slot: their shard is unknown, or they are leaving.
    pub unseated: Vec<Arc<Pod>>,
    /// Whether an owner or a setting states the size, which otherwise follows the pods that exist.
    pub is_size_stated: bool,
    /// Whether the newcomer is more than its owners account for, so that they may be stale.
    pub is_outgrown: bool,
    pub sets: usize,
}

impl Roster {
    /// Seats the workload as `identity` describes it, with or without a pod that is being admitted.
    pub fn new(identity: &Identity, census: &Census<'_>, newcomer: Option<&Arc<Pod>>) -> Result<Self, Refusal> {
        if census.size(identity) > MAX_SLOTS {
            return Err(Refusal::TooManySlots);
        }
        let shape = identity.lineage.resource.as_ref().map(|resource| &resource.shape);
        let mut roster = match (&identity.settings.shard_by, shape) {
            (ShardBy::Later, Some(Shape::Later { shards, members, live })) => {
                later::seat(census, newcomer, (*shards, *members), live.as_deref().unwrap_or_default())
            }
            _ => draft::seat(identity, census, newcomer)?,
        };
        roster.sets = census.sets.len();
        if let Some(fault) = identity.lineage.resource.as_ref().and_then(|resource| resource.fault.clone()) {
            roster.certainty = Certainty::Outdated(fault);
        }
        let is_newcomer =
            |seat: &Seat| seat.pod.as_ref().zip(newcomer).is_some_and(|(pod, newcomer)| Arc::ptr_eq(pod, newcomer));
        let found = roster.seats().find(|(_, seat)| is_newcomer(seat)).map(|(id, _)| id);
        roster.newcomer = found;
        Ok(roster)
    }

    pub fn seats(&self) -> impl Iterator<Item = (SlotId, &Seat)> {
        let shards = self.shards.iter().enumerate();
        shards.flat_map(|(shard, roll)| {
            roll.seats.iter().enumerate().map(move |(position, seat)| (SlotId { shard, position }, seat))
        })
    }

    pub fn seat(&self, id: SlotId) -> Option<&Seat> {
        self.shards.get(id.shard)?.seats.get(id.position)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.seats().filter_map(|(_, seat)| seat.pod.as_ref()).chain(&self.unseated)
    }
}

impl Census<'_> {
    /// At least how many slots there are. It costs the same for any counts that owners state.
    pub fn size(&self, identity: &Identity) -> usize {
        let of_sets = self.sets.iter().filter_map(|owner| owner.set.as_ref()).map(|set| set.replicas.count()).sum();
        let of_resource = match identity.lineage.resource.as_ref().map(|resource| &resource.shape) {
            Some(Shape::Grids(_)) => draft::grid(identity).map_or(0, super::operators::Grid::slots),
            other => other.map_or(0, Shape::slots),
        };
        let stated = identity.settings.shards.unwrap_or(1) * identity.settings.members.unwrap_or(1);
        [self.pods.len(), of_sets, of_resource, stated].into_iter().max().unwrap_or(0)
    }
}

impl Seat {
    fn of(pod: &Arc<Pod>) -> Self {
        let name = Some(pod.name.clone()).filter(|name| !name.is_empty());
        Self {
            name,
            pod: Some(pod.clone()),
            claims: pod.claims.clone(),
            is_numbered: pod.template.is_numbered,
            ..Self::default()
        }
    }
}
