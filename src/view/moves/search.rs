//! Searches for the restart that helps a shard most, by supposing that each member in turn is recreated.
//!
//! orders-0, the primary, and orders-1 are both in zone a, and zone b has a free node. Both break the same cap, so
//! the replica is tried first. Without its pod, the plan puts orders-1 in zone b, which leaves nobody over a cap: that
//! is the move. If the volumes of both are in zone a, no restart helps, and we try each again without its volume.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::priority::RestartPriority;
use crate::placement::{NodeId, Problem, Shortage, SlotId, Violation};
use crate::view::{Cause, WorkloadView};

/// The most members that are tried for one move. Each try costs a plan.
const MAX_CANDIDATES: usize = 12;

/// How many slots a command may plan in all, to find moves and members that would not start again. Each of those
/// costs a plan of the whole workload, so a larger workload gets fewer.
const MAX_SLOTS_PLANNED: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    pub slot: SlotId,
    pub from: NodeId,
    pub to: NodeId,
    /// The member's volume would bring it back to where it is, so repair cannot make the move.
    pub needs_new_volume: bool,
}

/// How far a repair is from its goal. Less is nearer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepsLeft {
    pub moves: usize,
    pub failovers: usize,
}

/// A member in a domain that holds too many of its shard.
struct MoveCandidate {
    slot: SlotId,
    node: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VolumeInMove {
    Kept,
    Replaced,
}

impl WorkloadView {
    /// The most moves that a command looks for, and the most crowded members that it looks into.
    pub fn move_limit(&self) -> usize {
        (MAX_SLOTS_PLANNED / self.slot_count().max(1)).max(1)
    }

    /// The restart that helps a shard most.
    pub fn next_move(&self, shard: usize, priority: &impl Fn(SlotId) -> RestartPriority) -> Option<Move> {
        self.next_move_in(&self.problem, shard, priority)
    }

    /// Why a running member would stay Pending if its pod were recreated with our rules. None if it would start.
    pub fn why_would_not_start_again(&self, id: SlotId) -> Option<Shortage> {
        let layout = self.without_pod(&self.problem, id);
        let plan = layout.plan();
        let injection = self.rules_in(&layout, id, Some(&plan))?.injection;
        // The planned node nearly always does, which spares a pass over the cluster.
        let nodes = plan.node(id).into_iter().chain(self.nodes().iter().map(|(node, _)| node));
        let open_node = self.first_open_node(&layout, id, &self.as_admitted(id, &injection)?, &injection.rules, nodes);
        if open_node.is_some() { None } else { Some(layout.shortage(id)) }
    }

    /// At most `limit` moves, in order, that spread every shard that can be spread, and the layout that they leave.
    pub(super) fn moves_for_all_shards(&self, limit: usize, keep_primaries: bool) -> (Vec<Move>, Problem) {
        let priority = |id| match self.restart_priority_by_role(id) {
            RestartPriority::Primary if keep_primaries => RestartPriority::Never,
            priority => priority,
        };
        let mut layout = self.problem.clone();
        let mut moves = Vec::<Move>::new();
        for shard in 0..layout.shards.len() {
            while moves.len() < limit
                && let Some(mut next) = self.next_move_in(&layout, shard, &priority)
            {
                layout.rebind(next.slot, Some(next.to));
                if next.needs_new_volume
                    && let Some(slot) = layout.slot_mut(next.slot)
                {
                    slot.volume = None;
                }
                // A member that moves within its volume's zone first, and out of that zone later, needs only one move.
                if let Some(position) = moves.iter().position(|earlier| earlier.slot == next.slot) {
                    let earlier = moves.remove(position);
                    next.from = earlier.from;
                    next.needs_new_volume |= earlier.needs_new_volume;
                }
                moves.push(next);
            }
        }
        (moves, layout)
    }

    /// The node that the webhook would plan for a slot's next pod, if that pod could run there.
    fn destination(&self, layout: &Problem, id: SlotId) -> Option<NodeId> {
        let plan = layout.plan();
        let planned_node = plan.node(id)?;
        let injection = self.rules_in(layout, id, Some(&plan))?.injection;
        self.first_open_node(
            layout,
            id,
            &self.as_admitted(id, &injection)?,
            &injection.rules,
            [planned_node].into_iter(),
        )
    }

    fn next_move_in(
        &self,
        layout: &Problem,
        shard: usize,
        priority: &impl Fn(SlotId) -> RestartPriority,
    ) -> Option<Move> {
        let candidates = self.move_candidates(layout, shard, priority);
        let excess = layout.excess(shard);
        self.best_move(layout, &candidates, excess, VolumeInMove::Kept)
            .or_else(|| self.best_move(layout, &candidates, excess, VolumeInMove::Replaced))
    }

    /// First come the members that break the most caps, then those that we would rather restart, then the last ones.
    fn move_candidates(
        &self,
        layout: &Problem,
        shard: usize,
        priority: &impl Fn(SlotId) -> RestartPriority,
    ) -> Vec<MoveCandidate> {
        let violations = layout.violations(shard);
        let mut candidates = Vec::new();
        for (id, slot) in layout.slots_of(shard) {
            let Some(node) = slot.node else { continue };
            if count_violations_at(layout, &violations, node) > 0
                && priority(id) != RestartPriority::Never
                && self.may_take_down(id, Cause::Move).is_allowed()
            {
                candidates.push(MoveCandidate { slot: id, node });
            }
        }
        candidates.sort_by_key(|candidate| {
            let broken_caps = count_violations_at(layout, &violations, candidate.node);
            (Reverse(broken_caps), priority(candidate.slot), Reverse(candidate.slot.position))
        });
        candidates.truncate(MAX_CANDIDATES);
        candidates
    }

    /// The first move that leaves the fewest members over their caps, if that is fewer than `excess_now`.
    fn best_move(
        &self,
        layout: &Problem,
        candidates: &[MoveCandidate],
        excess_now: usize,
        volume: VolumeInMove,
    ) -> Option<Move> {
        let mut best = None;
        let mut least_excess = excess_now;
        for (next, after) in candidates.iter().filter_map(|candidate| self.try_move(layout, candidate.slot, volume)) {
            let excess = after.excess(next.slot.shard);
            if excess < least_excess {
                least_excess = excess;
                best = Some(next);
            }
        }
        best
    }

    /// Where the member would go if its pod were recreated, and the layout after that. None if it would not start, or
    /// if it may not give up a volume that it would have to.
    pub(super) fn try_move(&self, layout: &Problem, slot: SlotId, volume: VolumeInMove) -> Option<(Move, Problem)> {
        let from = layout.slot(slot)?.node?;
        let mut after = self.without_pod(layout, slot);
        let moved = after.slot_mut(slot)?;
        // The planner is told of volumes only in shards that are crowded or short of a pod.
        if self.problem.slot(slot)?.volume.is_none() {
            moved.volume = self.volume(slot);
        }
        let needs_new_volume = volume == VolumeInMove::Replaced;
        if needs_new_volume
            && (moved.volume.take().is_none() || !self.may_take_down(slot, Cause::NewVolume).is_allowed())
        {
            return None;
        }
        let to = self.destination(&after, slot).filter(|to| self.blocking_claims_are_unshared(slot, *to))?;
        after.rebind(slot, Some(to));
        Some((Move { slot, from, to, needs_new_volume }, after))
    }
}

/// How many of the violations are in a domain that the node is in.
fn count_violations_at(layout: &Problem, violations: &[Violation], node: NodeId) -> usize {
    let Some(node) = layout.node(node) else { return 0 };
    violations.iter().filter(|violation| violation.kind.of(node) == Some(&violation.domain)).count()
}
