//! Evens out the nodes after a repair.
//!
//! Three nodes hold two members each, and one of those pairs is a whole shard. Parting it leaves the nodes with three,
//! two and one. One more move, of a replica from the first node to the last, gives each two again.

use std::cmp::Reverse;

use itertools::Itertools;

use super::search::{Move, VolumeInMove};
use crate::placement::{NodeId, Problem, SlotId, Tally};
use crate::view::WorkloadView;

/// The most members that are tried for one move. Each try costs a plan.
const MAX_MEMBERS_TRIED: usize = 12;

fn members_by_node(layout: &Problem) -> Tally<NodeId> {
    layout.slots().filter_map(|(_, slot)| slot.node).collect()
}

impl WorkloadView {
    /// How many of the workload's members run on this node.
    pub fn members_on(&self, node: NodeId) -> usize {
        self.problem.slots().filter(|(_, slot)| slot.node == Some(node)).count()
    }

    /// A move to a node that has at least two members fewer, which crowds no shard and needs no new volume.
    pub fn move_to_even_out_nodes(&self, may_move: &impl Fn(SlotId) -> bool) -> Option<Move> {
        let layout = &self.problem;
        let members = members_by_node(layout);
        let sharing = layout.slots().filter(|(_, slot)| slot.node.is_some_and(|node| members.get(&node) > 1));
        let movable = sharing.map(|(id, _)| id).filter(|id| may_move(*id));
        on_fullest_nodes_first(layout, movable).take(MAX_MEMBERS_TRIED).find_map(|id| {
            let (next, after) = self.try_move(layout, id, VolumeInMove::Kept)?;
            let is_more_even = members.get(&next.to) + 2 <= members.get(&next.from);
            (is_more_even && after.excess(id.shard) <= layout.excess(id.shard)).then_some(next)
        })
    }
}

pub(super) fn on_fullest_nodes_first(
    layout: &Problem,
    slots: impl Iterator<Item = SlotId>,
) -> impl Iterator<Item = SlotId> {
    let members = members_by_node(layout);
    slots.sorted_by_key(|id| Reverse(layout.slot(*id).and_then(|slot| slot.node).map(|node| members.get(&node))))
}
