//! Spreads the shards of a database that pairs its own pods, by giving replicas to other primaries.
//!
//! Shard 1 has both of its members in zone a, and shard 2 has both in zone b. Their volumes hold all four where they
//! are. If the two replicas exchange primaries, each shard spans both zones, and no pod has moved.

use super::primaries::PrimaryFirst;
use crate::databases::primaries::ReplicaExchange;
use crate::model::{LevelKind, ObservedShard, Text};
use crate::placement::SlotId;
use crate::view::WorkloadView;
use crate::workload::MembershipSource;

pub struct NewPairs {
    /// In the order in which to make them.
    pub replications: Vec<Replication>,
    /// The shards as the database would report them afterwards.
    pub shards_after: Vec<ObservedShard>,
}

/// A replica that is to follow another primary.
pub struct Replication {
    pub pod: Text,
    /// The database's own ID for the new primary.
    pub primary_id: Text,
}

impl WorkloadView {
    /// None if at most `limit` moves spread every shard with no new volume, or if no exchange of replicas helps.
    pub fn new_pairs(&self, limit: usize) -> Option<NewPairs> {
        if self.membership.source != MembershipSource::Observed {
            return None;
        }
        let shards = self.shards_with_primary_first()?;
        if self.are_restarts_enough(&shards, limit) {
            return None;
        }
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
            replications.push(Replication { pod, primary_id: new_shard.ids.first()?.clone() });
        }
        if replications.is_empty() { None } else { Some(NewPairs { replications, shards_after }) }
    }

    fn are_restarts_enough(&self, shards: &[PrimaryFirst], limit: usize) -> bool {
        let keep_primaries = true;
        let (moves, layout) = self.moves_for_all_shards(limit, keep_primaries);
        let is_still_crowded = |slots: &PrimaryFirst| slots.first().is_some_and(|id| layout.excess(id.shard) > 0);
        !moves.iter().any(|next| next.needs_new_volume) && !shards.iter().any(is_still_crowded)
    }

    /// The shard as its database reports it now. None if the ID of its primary is not known.
    fn as_observed(&self, slots: &[SlotId]) -> Option<ObservedShard> {
        let shard = self.membership.shards.get(slots.first()?.shard)?;
        Some(ObservedShard {
            name: shard.name.clone(),
            pods: slots.iter().filter_map(|id| self.slot_name(*id)).collect(),
            ids: vec![shard.primary_id.clone()?],
            lacking: 0,
        })
    }

    fn slot_name(&self, id: SlotId) -> Option<Text> {
        self.member(id)?.slot.name.clone()
    }
}
