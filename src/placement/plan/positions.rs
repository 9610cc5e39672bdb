//! Evens out the members at one position where the search could not, by swaps inside shards.
//!
//! Two members of a shard that are alike can trade nodes without changing any other count. Take
//! each shard as an arrow from its node for one position to its node for another. Reversing a path
//! of arrows moves one member of the first position from the path's start to its end.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::board::{Board, Task};
use crate::placement::NodeId;

/// Arrows looked at, in all.
const STEPS: usize = 200_000;

type Pair<'t> = (&'t Task<'t>, &'t Task<'t>);

pub fn even_out<'t>(board: &mut Board<'_>, tasks: &[&'t Task<'t>]) {
    let mut by_positions = std::collections::BTreeMap::<_, Vec<Pair<'t>>>::new();
    for shard in tasks.chunk_by(|a, b| a.id.shard == b.id.shard).filter(|shard| shard.len() <= super::board::ROTATED) {
        let pairs = shard.iter().flat_map(|a| shard.iter().map(move |b| (*a, *b)));
        for (a, b) in pairs.filter(|(a, b)| a.id != b.id && a.is_like(b)) {
            by_positions.entry((a.id.position, b.id.position)).or_default().push((a, b));
        }
    }
    let mut steps = STEPS;
    loop {
        let before = board.nodes.doubles;
        for (positions, pairs) in &by_positions {
            while let Some(left) = steps.checked_sub(pairs.len())
                && let Some(path) = find_path(board, *positions, pairs)
            {
                steps = left;
                path.into_iter().for_each(|pair| swap(board, pair));
            }
        }
        if board.nodes.doubles == before {
            return;
        }
    }
}

/// From a node with too many of `first` and room for `second`, to one with room for `first`.
fn find_path<'t>(board: &Board<'_>, (first, second): (usize, usize), pairs: &[Pair<'t>]) -> Option<Vec<Pair<'t>>> {
    let mut arrows = HashMap::<NodeId, Vec<Pair<'t>>>::default();
    let mut reached_by = HashMap::<NodeId, Option<Pair<'t>>>::default();
    let mut queue = VecDeque::new();
    for (node, pair) in pairs.iter().filter_map(|pair| Some((board.node_of(pair.0)?, *pair))) {
        arrows.entry(node).or_default().push(pair);
        if board.nodes.is_doubled(first, node)
            && !board.nodes.would_double(second, node)
            && reached_by.insert(node, None).is_none()
        {
            queue.push_back(node);
        }
    }
    while let Some(node) = queue.pop_front() {
        if !board.nodes.would_double(first, node) {
            let back = |pair: &Pair<'t>| *reached_by.get(&board.node_of(pair.0)?)?;
            return Some(std::iter::successors(*reached_by.get(&node)?, back).collect());
        }
        for pair in arrows.get(&node).into_iter().flatten() {
            if let Some(next) = board.node_of(pair.1).filter(|next| !reached_by.contains_key(next)) {
                reached_by.insert(next, Some(*pair));
                queue.push_back(next);
            }
        }
    }
    None
}

fn swap(board: &mut Board<'_>, (a, b): Pair<'_>) {
    if let Some((of_a, of_b)) = board.node_of(a).zip(board.node_of(b)) {
        board.lift(a);
        board.lift(b);
        board.put(a, of_b);
        board.put(b, of_a);
    }
}
