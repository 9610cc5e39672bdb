//! Evens out the members at each position over the nodes where the search could not, by swaps inside shards.
//!
//! Two members of a shard that are alike can trade nodes without changing any other count. Say node x has the first
//! members of shards A and B, A's second member is on node y, and y has no first member. If A's two members trade
//! nodes, then x and y have one first member each.
//!
//! If y does have its share of first members, one of those must move on in the same way. So take each shard as an
//! arrow from its node for one position to its node for another position. Swapping along a path of arrows moves one
//! member of the first position from the path's start to its end, and leaves the counts in between as they were.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use super::draft::DraftPlan;
use super::starts::MAX_SHARD_TO_EVEN_OUT;
use super::task::Task;
use crate::placement::topology::NodeId;

/// The most arrows that may be looked at in the searches that find a path. This bounds the running time.
const MAX_STEPS: usize = 200_000;

/// Two members of one shard that could trade nodes: an arrow from the node of `first` to the node of `second`.
#[derive(Clone, Copy)]
struct MemberSwap<'t> {
    first: &'t Task<'t>,
    second: &'t Task<'t>,
}

/// `tasks` are in slot order, and each has a node in the draft.
pub fn even_out<'t>(draft: &mut DraftPlan<'_>, tasks: &[&'t Task<'t>]) {
    let swaps_by_positions = possible_swaps(tasks);
    let mut steps_left = MAX_STEPS;
    loop {
        let excess_before = draft.on_nodes.position_excess;
        for (&(first_position, second_position), swaps) in &swaps_by_positions {
            while steps_left >= swaps.len()
                && let Some(path) = find_path(draft, first_position, second_position, swaps)
            {
                steps_left -= swaps.len();
                for swap in path {
                    trade_nodes(draft, swap);
                }
            }
        }
        if draft.on_nodes.position_excess == excess_before {
            return;
        }
    }
}

/// By the positions of the first member and the second member.
fn possible_swaps<'t>(tasks: &[&'t Task<'t>]) -> BTreeMap<(usize, usize), Vec<MemberSwap<'t>>> {
    let mut swaps = BTreeMap::<_, Vec<_>>::new();
    for shard in tasks.chunk_by(|a, b| a.id.shard == b.id.shard).filter(|shard| shard.len() <= MAX_SHARD_TO_EVEN_OUT) {
        for &first in shard {
            for &second in shard {
                if first.id != second.id && first.is_like(second) {
                    swaps
                        .entry((first.id.position, second.id.position))
                        .or_default()
                        .push(MemberSwap { first, second });
                }
            }
        }
    }
    swaps
}

/// Searches breadth first. A path starts on a node that has more than its share of the first position and room for the
/// second position. It ends on a node that has room for the first position.
fn find_path<'t>(
    draft: &DraftPlan<'_>,
    first_position: usize,
    second_position: usize,
    swaps: &[MemberSwap<'t>],
) -> Option<Vec<MemberSwap<'t>>> {
    let counts = &draft.on_nodes;
    let mut swaps_from = HashMap::<NodeId, Vec<MemberSwap<'t>>>::default();
    // For each node that has been reached, the swap that led there. A node where a path starts has None.
    let mut reached_by = HashMap::<NodeId, Option<MemberSwap<'t>>>::default();
    let mut queue = VecDeque::new();
    for swap in swaps {
        let Some(node) = draft.node_of(swap.first) else { continue };
        swaps_from.entry(node).or_default().push(*swap);
        let can_start_here =
            counts.exceeds_share(first_position, node) && !counts.would_exceed_share(second_position, node);
        if can_start_here && reached_by.insert(node, None).is_none() {
            queue.push_back(node);
        }
    }
    while let Some(node) = queue.pop_front() {
        if !counts.would_exceed_share(first_position, node) {
            let swap_before = |swap: &MemberSwap<'t>| *reached_by.get(&draft.node_of(swap.first)?)?;
            return Some(std::iter::successors(*reached_by.get(&node)?, swap_before).collect());
        }
        for swap in swaps_from.get(&node).into_iter().flatten() {
            if let Some(next_node) = draft.node_of(swap.second)
                && !reached_by.contains_key(&next_node)
            {
                reached_by.insert(next_node, Some(*swap));
                queue.push_back(next_node);
            }
        }
    }
    None
}

fn trade_nodes(draft: &mut DraftPlan<'_>, MemberSwap { first, second }: MemberSwap<'_>) {
    let Some((node_of_first, node_of_second)) = draft.node_of(first).zip(draft.node_of(second)) else { return };
    draft.unplace(first);
    draft.unplace(second);
    draft.place(first, node_of_second);
    draft.place(second, node_of_first);
}
