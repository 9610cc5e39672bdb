//! Puts one shard's slots in order.
//!
//! A slot whose position is known goes there. The other slots fill the gaps, by rank and then by name. Say a shard
//! states three members, and has only a pod whose position label is `2`. That pod gets the last slot, and keeps it
//! when its two siblings come.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::shards::{Shard, ShardStage, Slot};
use crate::model::{Pod, Text};

/// A position label of this number or more is a name that happens to be a number.
const MAX_POSITION: usize = 64;

/// A slot, with what decides its place in the shard.
pub struct RankedSlot {
    /// As `ShardBy::locate` gives it.
    pub rank: usize,
    /// A number, or one of the shard's `position_names`.
    pub position_label: Option<Text>,
    pub slot: Slot,
}

#[derive(Default)]
pub struct ShardBuilder {
    /// By member name.
    pub named_slots: HashMap<Text, RankedSlot>,
    /// The slots that a set such as a Deployment states without naming them, and that no pod has filled.
    pub unnamed_slots: Vec<RankedSlot>,
    /// The size that a custom resource states.
    pub stated_members: usize,
    /// The names that a custom resource gives to the first positions.
    pub position_names: Arc<[Text]>,
    /// The claims of members that have no pod, by member name. They fill free slots, and are otherwise leftovers.
    pub claims_of_absent: BTreeMap<Text, Vec<Text>>,
    pub outgoing: Vec<Arc<Pod>>,
    pub leftovers: Vec<Box<[Text]>>,
}

impl ShardBuilder {
    pub fn finish(self, name: Text, min_members: usize, stage: ShardStage) -> Shard {
        let mut named: Vec<_> = self.named_slots.into_iter().collect();
        named.sort_by(|(a_name, a), (b_name, b)| sort_key(a_name, a).cmp(&sort_key(b_name, b)));
        let ranked_slots = named.into_iter().map(|(_, ranked)| ranked).chain(self.unnamed_slots).collect();
        let mut members = arrange(ranked_slots, &self.position_names, self.stated_members.max(min_members));

        let mut absent_members = self.claims_of_absent.into_iter();
        for slot in members.iter_mut().filter(|slot| slot.name.is_none() && slot.pod.is_none()) {
            let Some((member_name, claims)) = absent_members.next() else { break };
            slot.name = Some(member_name);
            slot.claims = claims.into();
        }
        let mut leftovers = self.leftovers;
        leftovers.extend(absent_members.map(|(_, claims)| claims.into()));
        Shard { name, members, stage, outgoing: self.outgoing, leftovers, ..Shard::default() }
    }
}

/// A new pod that has no name yet comes last in its rank.
fn sort_key<'a>(name: &'a Text, ranked: &RankedSlot) -> impl Ord + use<'a> {
    (ranked.rank, name.is_empty(), name.natural_order())
}

fn position_of(ranked: &RankedSlot, position_names: &[Text]) -> Option<usize> {
    let label = ranked.position_label.as_ref()?;
    let by_name = position_names.iter().take(MAX_POSITION).position(|name| name == label);
    by_name.or_else(|| label.parse().ok().filter(|number| *number < MAX_POSITION))
}

/// Puts each slot at its position, or else in the first gap. Any gaps that remain become empty slots.
fn arrange(ranked_slots: Vec<RankedSlot>, position_names: &[Text], min_members: usize) -> Vec<Slot> {
    let last_position = ranked_slots.iter().filter_map(|ranked| position_of(ranked, position_names)).max();
    let size = ranked_slots.len().max(last_position.map_or(0, |last| last + 1)).max(min_members);
    let mut by_position = vec![None; size];
    let mut without_position = Vec::new();
    for ranked in ranked_slots {
        match position_of(&ranked, position_names).and_then(|position| by_position.get_mut(position)) {
            Some(free @ None) => *free = Some(ranked.slot),
            _ => without_position.push(ranked.slot),
        }
    }
    let mut without_position = without_position.into_iter();
    by_position.into_iter().map(|slot| slot.or_else(|| without_position.next()).unwrap_or_default()).collect()
}
