//! Spreads the shards of a database that pairs its own pods, by giving replicas to other primaries.
//!
//! Shard 1 has both of its members in zone a, and shard 2 has both in zone b. Their volumes hold all four where they
//! are. If the two replicas exchange primaries, each shard spans both zones, and no pod has moved.

use super::primaries::SlotsPrimaryFirst;
use crate::databases::primaries::ReplicaExchange;
use crate::model::{LevelKind, ObservedShard, Text};
use crate::placement::SlotId;
use crate::view::WorkloadView;
use crate::workload::MembershipSource;

pub struct NewPairs {
    /// In the order in which to make them.
    pub replications: Vec<Reassignment>,
    /// The shards as the database would report them afterwards.
    pub shards_after: Vec<ObservedShard>,
}

/// A replica that is to follow another primary.
pub struct Reassignment {
    pub pod: Text,
    /// The database's own ID for the new primary.
    pub primary_id: Text,
}

impl WorkloadView {
    /// The replicas to give to other primaries. None in any of these cases:
    ///
    /// - The database has not reported its shards, or some member is not serving.
    /// - At most `max_moves` restarts would spread every shard, with no new volume.
    /// - No exchange of replicas helps.
    pub fn new_pairs(&self, max_moves: usize) -> Option<NewPairs> {
        if self.membership.source != MembershipSource::Observed {
            return None;
        }
        let shards = self.shards_with_primary_first()?;
        if self.are_restarts_enough(&shards, max_moves) {
            return None;
        }
        // A shard without a cap gets the number of slots as its cap, which it can never exceed.
        let zone_cap = |index: usize| {
            let primary = shards.get(index).and_then(|slots| slots.first());
            primary.map_or(usize::MAX, |id| self.problem.cap_at(*id, &LevelKind::Zone)).min(self.slot_count())
        };
        let exchanges = self.member_places(&self.problem, &shards)?.exchange_replicas(zone_cap);

        let mut shards_after = shards.iter().map(|slots| self.as_observed(slots)).collect::<Option<Vec<_>>>()?;
        let mut replications = Vec::new();
        for ReplicaExchange { shard: from, position, to } in exchanges {
            let pod = self.slot_name(*shards.get(from)?.get(position)?)?;
            shards_after.get_mut(from)?.pods.retain(|other| *other != pod);
            let new_shard = shards_after.get_mut(to)?;
            new_shard.pods.push(pod.clone());
            let primary_id = new_shard.ids.first()?.clone();
            replications.push(Reassignment { pod, primary_id });
        }
        if replications.is_empty() { None } else { Some(NewPairs { replications, shards_after }) }
    }

    fn are_restarts_enough(&self, shards: &[SlotsPrimaryFirst], max_moves: usize) -> bool {
        let keep_primaries = true;
        let (moves, layout) = self.moves_for_all_shards(max_moves, keep_primaries);
        let is_still_crowded = |slots: &SlotsPrimaryFirst| slots.first().is_some_and(|id| layout.excess(id.shard) > 0);
        !moves.iter().any(|next| next.needs_new_volume) && !shards.iter().any(is_still_crowded)
    }

    /// The shard as its database reports it now, with only its primary's ID. None if that ID is not known.
    fn as_observed(&self, slots: &[SlotId]) -> Option<ObservedShard> {
        let shard = self.membership.shards.get(slots.first()?.shard)?;
        Some(ObservedShard {
            name: shard.name.clone(),
            pods: slots.iter().filter_map(|id| self.slot_name(*id)).collect(),
            ids: vec![shard.primary_id.clone()?],
            // `lacking` counts the members that the shard has lost. Pairs change only while every member serves.
            lacking: 0,
            failed: Vec::new(),
        })
    }

    fn slot_name(&self, id: SlotId) -> Option<Text> {
        self.member(id)?.slot.name.clone()
    }
}
