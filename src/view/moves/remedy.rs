//! What mends a workload: moves of pods and, in a Redis Cluster, commands for the database. We run none of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::databases::redis::{Exchange, Place, Roles};
use crate::model::{LevelKind, ObservedShard, Text};
use crate::placement::{Problem, Quorum, SlotId};
use crate::view::{Cause, Member, Move, WorkloadView};
use crate::workload::{MembershipSource, Stage};

/// Replicas tried for each move that makes room for a primary, and the most such moves. Each try costs a plan.
const TRIES: usize = 12;

pub struct Remedy {
    pub moves: Vec<Move>,
    /// The replicas to promote, once the moves are made.
    pub failovers: Vec<SlotId>,
}

pub struct NewPairs {
    /// In order: a replica's pod, and the node ID of its new primary.
    pub replications: Vec<(Text, Text)>,
    pub after: Vec<ObservedShard>,
}

impl WorkloadView {
    /// Each formed shard's slots, primary first. None unless it needs its primaries, and each shard has just one.
    fn by_role(&self) -> Option<Vec<Vec<SlotId>>> {
        let is_known = matches!(self.membership.source, MembershipSource::Observed | MembershipSource::Stated);
        (is_known && self.quorum() == Quorum::Primaries).then_some(())?;
        let formed = self.membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed);
        let ordered = formed.map(|(index, shard)| {
            let primary = SlotId { shard: index, position: shard.only_primary()? };
            let replicas = self.membership.members_of(index).map(|(id, _)| id).filter(|id| *id != primary);
            Some([primary].into_iter().chain(replicas).collect())
        });
        ordered.collect::<Option<Vec<_>>>().filter(|shards| !shards.is_empty())
    }

    pub(in crate::view) fn has_known_primaries(&self) -> bool {
        self.by_role().is_some()
    }

    /// None unless every member serves: a change of roles is no thing to do in an outage.
    fn roles(&self, problem: &Problem, shards: &[Vec<SlotId>]) -> Option<Roles> {
        let mut zones = BTreeMap::new();
        let mut place = |id: &SlotId| {
            let node = problem.slot(*id)?.node.filter(|_| self.member(*id).is_some_and(Member::is_own_pod_serving))?;
            let next = zones.len();
            Some(Place { zone: *zones.entry(problem.node(node)?.zone()).or_insert(next), node: node.index() })
        };
        shards.iter().map(|slots| slots.iter().map(&mut place).collect()).collect::<Option<_>>().map(Roles)
    }

    /// At most `limit` moves.
    pub fn remedy(&self, limit: usize) -> Remedy {
        let (mut moves, mut after) = self.moves(limit);
        let Some(shards) = self.by_role() else { return Remedy { moves, failovers: Vec::new() } };
        while moves.len() < limit.min(TRIES)
            && let Some(next) = self.move_for_primaries(&after, &shards, &moves)
        {
            after.rebind(next.slot, Some(next.to));
            moves.push(next);
        }
        let primaries = self.roles(&after, &shards).map(|roles| roles.spread_primaries().0).unwrap_or_default();
        let promoted = shards.iter().zip(primaries).filter(|(_, position)| *position > 0);
        Remedy { moves, failovers: promoted.filter_map(|(slots, position)| slots.get(position).copied()).collect() }
    }

    /// Where no failovers leave less than half of the primaries in each zone, a replica's move that helps.
    fn move_for_primaries(&self, problem: &Problem, shards: &[Vec<SlotId>], made: &[Move]) -> Option<Move> {
        let piled = |problem: &Problem| {
            let roles = self.roles(problem, shards)?;
            let used: BTreeSet<_> = roles.0.iter().flatten().map(|place| place.zone).collect();
            Some((roles.spread_primaries().1, std::cmp::Reverse(used.len())))
        };
        let before = piled(problem).filter(|(most, _)| most * 2 >= shards.len() && shards.len() > 2)?;
        let replicas = shards.iter().flat_map(|slots| slots.iter().skip(1).copied());
        replicas.filter(|id| made.iter().all(|other| other.slot != *id)).take(TRIES).find_map(|slot| {
            let (from, mut after) = (problem.slot(slot)?.node?, self.without_pod(problem, slot));
            after.slot_mut(slot)?.volume = None;
            let to = self.destination(&after, slot)?;
            after.rebind(slot, Some(to));
            let needs_new_volume = self.volume(slot).is_some_and(|volume| !volume.contains(to));
            let helps = piled(&after)? < before && after.excess(slot.shard) <= problem.excess(slot.shard);
            let is_safe = !needs_new_volume
                || (self.may_take_down(slot, Cause::NewVolume).is_allowed()
                    && self.blocking_claims_are_unshared(slot, to));
            (helps && is_safe).then_some(Move { slot, from, to, needs_new_volume })
        })
    }

    /// For members that no move parts without a new volume, the changes of primary that part them where they are.
    pub fn new_pairs(&self, limit: usize) -> Option<NewPairs> {
        let shards = self.by_role().filter(|_| self.membership.source == MembershipSource::Observed)?;
        let (moves, layout) = self.moves(limit);
        let is_left = |slots: &Vec<SlotId>| slots.first().is_some_and(|id| layout.excess(id.shard) > 0);
        (moves.iter().any(|next| next.needs_new_volume) || shards.iter().any(is_left)).then_some(())?;
        let zone_cap = |index: usize| {
            let primary = shards.get(index).and_then(|slots| slots.first());
            primary.map_or(usize::MAX, |id| self.problem.cap_at(*id, &LevelKind::Zone)).min(self.slot_count())
        };
        let exchanges = self.roles(&self.problem, &shards)?.exchange_replicas(zone_cap);
        let name = |id: &SlotId| self.membership.member(*id)?.slot.name.clone();
        let shard = |slots: &Vec<SlotId>| {
            let shard = self.membership.shards.get(slots.first()?.shard)?;
            let (pods, ids) = (slots.iter().filter_map(name).collect(), vec![shard.primary_id.clone()?]);
            Some(ObservedShard { name: shard.name.clone(), pods, ids, lacking: 0 })
        };
        let (mut after, mut replications) = (shards.iter().map(shard).collect::<Option<Vec<_>>>()?, Vec::new());
        for Exchange { shard, position, to } in exchanges {
            let pod = name(shards.get(shard)?.get(position)?)?;
            after.get_mut(shard)?.pods.retain(|other| *other != pod);
            after.get_mut(to)?.pods.push(pod.clone());
            replications.push((pod, after.get(to)?.ids.first()?.clone()));
        }
        (!replications.is_empty()).then_some(NewPairs { replications, after })
    }
}
