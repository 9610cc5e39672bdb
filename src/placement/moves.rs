//! The fewest restarts that bring a shard back under its caps.

use std::cmp::Reverse;

use super::{NodeId, Problem, SlotId};

/// Members tried for one move. Each costs a plan.
const CANDIDATES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    pub slot: SlotId,
    pub from: NodeId,
    pub to: NodeId,
    /// Its volume would bring it back, so the move is for a person to make.
    pub needs_new_volume: bool,
}

/// How gladly a member is restarted, most gladly first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mobility {
    Replica,
    Unknown,
    Primary,
    Fixed,
}

impl Problem {
    /// The restart that helps a shard most, going by the plan that admission would then make.
    pub fn next_move(&self, shard: usize, mobility: &impl Fn(SlotId) -> Mobility) -> Option<Move> {
        let violations = self.violations(shard);
        let breaks = |node: NodeId| {
            let node = self.node(node);
            violations.iter().filter(|found| node.and_then(|node| found.tier.of(node)) == Some(&found.domain)).count()
        };
        let mut candidates: Vec<_> = (self.slots_of(shard))
            .filter_map(|(id, slot)| Some((id, slot.node?, slot.volume.is_some())))
            .filter(|(id, node, _)| breaks(*node) > 0 && mobility(*id) != Mobility::Fixed)
            .collect();
        candidates.sort_by_key(|(id, node, _)| (Reverse(breaks(*node)), mobility(*id), Reverse(id.position)));
        candidates.truncate(CANDIDATES);

        let excess = self.excess(shard);
        let best = |needs_new_volume: bool| {
            let tried = candidates.iter().filter(|(_, _, has_volume)| *has_volume || !needs_new_volume).filter_map(
                |&(slot, from, _)| {
                    let mut after = self.clone();
                    after.rebind(slot, None);
                    if needs_new_volume {
                        after.slot_mut(slot)?.volume = None;
                    }
                    let to = after.plan().node(slot)?;
                    after.rebind(slot, Some(to));
                    Some((after.excess(shard), Move { slot, from, to, needs_new_volume }))
                },
            );
            tried.filter(|(left, _)| *left < excess).min_by_key(|(left, _)| *left).map(|(_, found)| found)
        };
        best(false).or_else(|| best(true))
    }

    /// Moves that mend every shard that can be mended, in order, and at most `limit` of them.
    pub fn moves(&self, mobility: &impl Fn(SlotId) -> Mobility, limit: usize) -> Vec<Move> {
        let mut after = self.clone();
        let mut moves = Vec::<Move>::new();
        for shard in 0..self.shards.len() {
            while let Some(mut next) = (moves.len() < limit).then(|| after.next_move(shard, mobility)).flatten() {
                after.rebind(next.slot, Some(next.to));
                // Moving within its volume's zone first and out of it later is one move, not two.
                if let Some(earlier) = moves.iter().position(|earlier| earlier.slot == next.slot) {
                    let earlier = moves.remove(earlier);
                    next = Move {
                        from: earlier.from,
                        needs_new_volume: earlier.needs_new_volume || next.needs_new_volume,
                        ..next
                    };
                }
                moves.push(next);
            }
        }
        moves
    }
}
