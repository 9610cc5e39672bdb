//! Whether a shard can spare a member.

use super::WorkloadView;
use crate::placement::Quorum;
use crate::workload::{PodState, Shard, Stage};

fn is_whole(shard: &Shard) -> bool {
    shard.stage == Stage::Formed
        && shard.slots.iter().all(|slot| !slot.is_presumed && slot.pod.as_ref().is_some_and(|pod| pod.is_ready()))
}

/// A rollout deletes pods without asking any budget, and a shard looks whole between two of its steps.
fn is_rolling(shard: &Shard) -> bool {
    let mut sets = shard.slots.iter().filter_map(|slot| slot.set.as_ref()?.set.as_ref());
    !shard.outgoing.is_empty() || sets.any(|set| set.is_rolling)
}

impl WorkloadView {
    /// Every member is ready, none is being replaced, and no pod of the workload is leaving.
    pub fn can_spare_member(&self, shard: usize) -> bool {
        let shards = &self.membership.shards;
        // Redis Cluster promotes a replica only while most primaries are up.
        let needed =
            if self.quorum() == Quorum::Primaries { Some(shards.as_slice()) } else { shards.get(shard..=shard) };
        needed.is_some_and(|needed| needed.iter().all(|shard| is_whole(shard) && !is_rolling(shard)))
            && self.membership.without_slot.iter().all(|pod| pod.state != PodState::Terminating)
    }
}
