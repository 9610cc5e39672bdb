//! Spreads the primaries of a database that needs a majority of them, after its shards have been spread.
//!
//! Three shards have their primaries in zones a, a and b, so the loss of zone a would stop every failover. If one of
//! the first two has a replica in zone c, promoting that replica is enough. If not, a replica first moves to zone c.

use std::collections::BTreeMap;

use super::evening::on_fullest_nodes_first;
use super::search::{Move, StepsLeft, VolumeInMove};
use crate::databases::primaries::{MemberLocation, PrimaryCaps, ShardLocations};
use crate::model::LevelKind;
use crate::placement::{Problem, Quorum, SlotId};
use crate::view::WorkloadView;
use crate::workload::{MembershipSource, ShardStage};

/// The most replicas that are tried for one move that makes room for a primary. Each try costs a plan.
const MAX_REPLICAS_TRIED: usize = 12;

/// No move is added for the primaries once the list is this long, since each takes several plans to find.
const MAX_MOVES: usize = 12;

/// What a person can do to spread a workload.
pub struct LayoutChanges {
    pub moves: Vec<Move>,
    /// The replicas to promote, once the moves are made.
    pub failovers: Vec<SlotId>,
}

/// A shard's slots, with its primary first.
pub(super) type SlotsPrimaryFirst = Vec<SlotId>;

/// The next thing that repair does about piled primaries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PrimaryStep {
    /// A replica moves to where a primary is wanted.
    Move(Move),
    Failover {
        primary: SlotId,
        replica: SlotId,
    },
}

impl WorkloadView {
    /// At most `limit` moves, and the failovers to run after them.
    pub fn layout_changes(&self, limit: usize) -> LayoutChanges {
        let shards = self.shards_with_primary_first();
        // Where the primaries are known they stay. Restarting one only makes another member the primary, wherever
        // that member is.
        let (mut moves, mut layout) = self.moves_for_all_shards(limit, shards.is_some());
        let Some(shards) = shards else { return LayoutChanges { moves, failovers: Vec::new() } };
        while moves.len() < limit.min(MAX_MOVES) {
            let is_unmoved = |id| moves.iter().all(|earlier| earlier.slot != id);
            let search = |volume| self.move_for_primaries(&layout, &shards, volume, &is_unmoved);
            let Some(next) = search(VolumeInMove::Kept).or_else(|| search(VolumeInMove::Replaced)) else { break };
            layout.rebind(next.slot, Some(next.to));
            moves.push(next);
        }
        LayoutChanges { moves, failovers: self.failovers(&layout, &shards) }
    }

    /// Moves come first, so that no shard fails over twice. None if nothing helps that needs no new volume.
    pub fn next_step_for_primaries(&self, may_move: &impl Fn(SlotId) -> bool) -> Option<PrimaryStep> {
        let shards = self.shards_with_primary_first()?;
        if let Some(next) = self.move_for_primaries(&self.problem, &shards, VolumeInMove::Kept, may_move) {
            return Some(PrimaryStep::Move(next));
        }
        let places = self.member_places(&self.problem, &shards)?;
        let best_primaries = self.primaries_that_end_a_pile(&places)?;
        let changes = shards.iter().zip(&places.0).zip(best_primaries).filter(|(_, position)| *position > 0);
        // A primary goes first to where there are fewest, so that no step makes a new pile on the way.
        let ((slots, _), position) = changes.min_by_key(|((_, members), position)| {
            let primaries = places.0.iter().filter_map(|members| members.first());
            let near = primaries.filter(|primary| members.get(*position).is_some_and(|to| to.zone == primary.zone));
            (near.clone().filter(|primary| members.get(*position) == Some(primary)).count(), near.count())
        })?;
        Some(PrimaryStep::Failover { primary: *slots.first()?, replica: *slots.get(position)? })
    }

    /// None unless every member serves, and the primaries are known.
    pub fn steps_left_for_primaries(&self) -> Option<StepsLeft> {
        let places = self.member_places(&self.problem, &self.shards_with_primary_first()?)?;
        let positions = self.primaries_that_end_a_pile(&places).unwrap_or_default();
        Some(StepsLeft {
            moves: places.primaries_without_place(self.primary_caps()),
            failovers: positions.iter().filter(|position| **position > 0).count(),
        })
    }

    fn primary_caps(&self) -> PrimaryCaps {
        let cap = |kind| self.primary_cap(&kind).unwrap_or(self.membership.shards.len());
        PrimaryCaps { zone: cap(LevelKind::Zone), node: cap(LevelKind::Node) }
    }

    /// The position of each shard's primary after the fewest failovers. Where volumes keep the primaries piled in a
    /// zone, they may still be parted over its nodes.
    fn primaries_that_end_a_pile(&self, places: &ShardLocations) -> Option<Vec<usize>> {
        let caps = self.primary_caps();
        places.primaries_within(caps).or_else(|| places.primaries_within(PrimaryCaps { zone: places.0.len(), ..caps }))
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

    /// A replica's move that helps, where failovers alone would leave the primaries piled.
    fn move_for_primaries(
        &self,
        layout: &Problem,
        shards: &[SlotsPrimaryFirst],
        volume: VolumeInMove,
        may_move: &impl Fn(SlotId) -> bool,
    ) -> Option<Move> {
        let caps = self.primary_caps();
        let without_place = |layout: &Problem| Some(self.member_places(layout, shards)?.primaries_without_place(caps));
        let before = without_place(layout).filter(|count| *count > 0)?;
        let replicas = shards.iter().flat_map(|slots| slots.iter().skip(1).copied()).filter(|id| may_move(*id));
        on_fullest_nodes_first(layout, replicas).take(MAX_REPLICAS_TRIED).find_map(|replica| {
            let (next, after) = self.try_move(layout, replica, volume)?;
            let helps = without_place(&after)? < before && after.excess(replica.shard) <= layout.excess(replica.shard);
            helps.then_some(next)
        })
    }
}
