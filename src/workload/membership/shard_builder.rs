//! Puts one shard's slots in order.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Shard, Slot, Stage};
use crate::model::{Pod, Text};

/// A position label above this is a name that happens to be a number.
const MAX_POSITION: usize = 64;

pub struct RankedSlot {
    pub rank: usize,
    pub position: Option<Text>,
    pub slot: Slot,
}

#[derive(Default)]
pub struct ShardBuilder {
    pub named: HashMap<Text, RankedSlot>,
    /// Slots that owners state without naming them, less the pods that have come for them.
    pub unnamed: Vec<RankedSlot>,
    /// The size that a custom resource or a setting states.
    pub stated: usize,
    pub positions: Arc<[Text]>,
    /// Absent members' claims, by member. They fill free slots, and are otherwise leftovers.
    pub claims: BTreeMap<Text, Vec<Text>>,
    pub outgoing: Vec<Arc<Pod>>,
    pub leftovers: Vec<Box<[Text]>>,
}

impl ShardBuilder {
    pub fn finish(self, name: Text, at_least: usize, stage: Stage) -> Shard {
        let mut entries: Vec<_> = self.named.into_iter().collect();
        entries.sort_by(|(a, x), (b, y)| {
            (x.rank, a.is_empty(), a.natural_order()).cmp(&(y.rank, b.is_empty(), b.natural_order()))
        });
        let entries: Vec<_> = entries.into_iter().map(|(_, entry)| entry).chain(self.unnamed).collect();
        let position = |entry: &RankedSlot| {
            let label = entry.position.as_ref()?;
            self.positions
                .iter()
                .take(MAX_POSITION)
                .position(|name| name == label)
                .or_else(|| label.parse().ok().filter(|number| *number < MAX_POSITION))
        };
        let implied = entries.iter().filter_map(position).max().map_or(0, |last| last + 1);
        let mut slots = vec![None; entries.len().max(implied).max(self.stated).max(at_least)];
        let mut others = Vec::new();
        for entry in entries {
            match position(&entry).and_then(|at| slots.get_mut(at)) {
                Some(free @ None) => *free = Some(entry.slot),
                _ => others.push(entry.slot),
            }
        }
        let mut others = others.into_iter();
        let mut claims = self.claims.into_iter();
        let slots = slots.into_iter().map(|slot| {
            let slot = slot.or_else(|| others.next()).unwrap_or_default();
            match (slot.name.is_none() && slot.pod.is_none()).then(|| claims.next()).flatten() {
                Some((member, claims)) => Slot { name: Some(member), claims: claims.into(), ..slot },
                None => slot,
            }
        });
        let slots = slots.collect();
        let leftovers = self.leftovers.into_iter().chain(claims.map(|(_, claims)| claims.into())).collect();
        Shard { name, members: slots, stage, outgoing: self.outgoing, leftovers, ..Shard::default() }
    }
}
