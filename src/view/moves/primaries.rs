//! Spreads the primaries of a database that needs a majority of them, after its shards have been spread.
//!
//! Three shards have their primaries in zones a, a and b, so the loss of zone a would stop every failover. If one of
//! the first two has a replica in zone c, promoting that replica is enough. If not, a replica first moves to zone c.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::search::Move;
use crate::databases::primaries::{MemberLocation, ShardLocations};
use crate::placement::{Problem, Quorum, SlotId};
use crate::view::{Cause, WorkloadView};
use crate::workload::{MembershipSource, ShardStage};

/// The most replicas that are tried for one move that makes room for a primary. Each try costs a plan.
const MAX_REPLICAS_TRIED: usize = 12;

/// No move is added for the primaries once the list is this long, since each takes several plans to find.
const MAX_MOVES: usize = 12;

/// What a person can do to spread a workload. We run none of it.
pub struct LayoutChanges {
    pub moves: Vec<Move>,
    /// The replicas to promote, once the moves are made.
    pub failovers: Vec<SlotId>,
}

/// A shard's slots, with its primary first.
pub(super) type SlotsPrimaryFirst = Vec<SlotId>;

/// How close together the primaries would still be after the best failovers. Less is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PrimaryCrowding {
    most_in_one_zone: usize,
    /// The zones that hold any member. Using one more is progress, even if a further move must follow.
    zones_used: Reverse<usize>,
}

impl WorkloadView {
    /// At most `limit` moves, and the failovers to run after them.
    pub fn layout_changes(&self, limit: usize) -> LayoutChanges {
        let shards = self.shards_with_primary_first();
        // Where the primaries are known they stay. Restarting one only makes another member the primary, wherever
        // that member is.
        let (mut moves, mut layout) = self.moves_for_all_shards(limit, shards.is_some());
        let Some(shards) = shards else { return LayoutChanges { moves, failovers: Vec::new() } };
        while moves.len() < limit.min(MAX_MOVES)
            && let Some(next) = self.move_for_primaries(&layout, &shards, &moves)
        {
            layout.rebind(next.slot, Some(next.to));
            moves.push(next);
        }
        LayoutChanges { moves, failovers: self.failovers(&layout, &shards) }
    }

    pub(in crate::view) fn has_known_primaries(&self) -> bool {
        self.shards_with_primary_first().is_some()
    }

    /// The formed shards. None unless the database needs a majority of primaries, and each shard has exactly one.
    pub(super) fn shards_with_primary_first(&self) -> Option<Vec<SlotsPrimaryFirst>> {
        let are_shards_certain =
            matches!(self.membership.source, MembershipSource::Observed | MembershipSource::Stated);
        if !are_shards_certain || self.quorum() != Quorum::Primaries {
            return None;
        }
        let mut shards = Vec::new();
        for (index, shard) in self.membership.shards.iter().enumerate() {
            if shard.stage == ShardStage::Formed {
                let primary = SlotId { shard: index, position: shard.only_primary()? };
                let replicas = self.membership.members_of(index).map(|(id, _)| id).filter(|id| *id != primary);
                shards.push([primary].into_iter().chain(replicas).collect());
            }
        }
        if shards.is_empty() { None } else { Some(shards) }
    }

    /// Where each member runs. None unless every member is serving, since roles should not change in an outage.
    pub(super) fn member_places(&self, layout: &Problem, shards: &[SlotsPrimaryFirst]) -> Option<ShardLocations> {
        let mut zone_numbers = BTreeMap::new();
        let mut places_by_shard = Vec::with_capacity(shards.len());
        for slots in shards {
            let mut places = Vec::with_capacity(slots.len());
            for &id in slots {
                if !self.member(id)?.is_own_pod_serving() {
                    return None;
                }
                let node = layout.slot(id)?.node?;
                let next_number = zone_numbers.len();
                let zone = *zone_numbers.entry(layout.node(node)?.zone()).or_insert(next_number);
                places.push(MemberLocation { zone, node: node.index() });
            }
            places_by_shard.push(places);
        }
        Some(ShardLocations(places_by_shard))
    }

    fn failovers(&self, layout: &Problem, shards: &[SlotsPrimaryFirst]) -> Vec<SlotId> {
        let Some(places) = self.member_places(layout, shards) else { return Vec::new() };
        let (best_primaries, _) = places.spread_primaries();
        // The member at position 0 is the primary already.
        let changed = shards.iter().zip(best_primaries).filter(|(_, position)| *position > 0);
        changed.filter_map(|(slots, position)| slots.get(position).copied()).collect()
    }

    fn primary_crowding(&self, layout: &Problem, shards: &[SlotsPrimaryFirst]) -> Option<PrimaryCrowding> {
        let places = self.member_places(layout, shards)?;
        let zones: BTreeSet<_> = places.0.iter().flatten().map(|place| place.zone).collect();
        let (_, most_in_one_zone) = places.spread_primaries();
        Some(PrimaryCrowding { most_in_one_zone, zones_used: Reverse(zones.len()) })
    }

    /// A replica's move that helps, where failovers alone would leave half of the primaries or more in one zone.
    fn move_for_primaries(
        &self,
        layout: &Problem,
        shards: &[SlotsPrimaryFirst],
        earlier_moves: &[Move],
    ) -> Option<Move> {
        let crowding = self.primary_crowding(layout, shards)?;
        // With one or two shards, some zone always holds half of the primaries.
        if crowding.most_in_one_zone * 2 < shards.len() || shards.len() <= 2 {
            return None;
        }
        let replicas = shards.iter().flat_map(|slots| slots.iter().skip(1).copied());
        let unmoved = replicas.filter(|id| earlier_moves.iter().all(|earlier| earlier.slot != *id));
        unmoved.take(MAX_REPLICAS_TRIED).find_map(|replica| self.try_moving_replica(layout, shards, replica, &crowding))
    }

    /// The move, if it lessens the crowding of the primaries, does not crowd the replica's shard, and is safe.
    fn try_moving_replica(
        &self,
        layout: &Problem,
        shards: &[SlotsPrimaryFirst],
        slot: SlotId,
        crowding_now: &PrimaryCrowding,
    ) -> Option<Move> {
        let from = layout.slot(slot)?.node?;
        let mut after = self.without_pod(layout, slot);
        after.slot_mut(slot)?.volume = None;
        let to = self.destination(&after, slot)?;
        after.rebind(slot, Some(to));

        let helps = self.primary_crowding(&after, shards)? < *crowding_now
            && after.excess(slot.shard) <= layout.excess(slot.shard);
        let needs_new_volume = self.volume(slot).is_some_and(|volume| !volume.contains(to));
        let is_safe = !needs_new_volume
            || (self.may_take_down(slot, Cause::NewVolume).is_allowed() && self.blocking_claims_are_unshared(slot, to));
        if helps && is_safe { Some(Move { slot, from, to, needs_new_volume }) } else { None }
    }
}
