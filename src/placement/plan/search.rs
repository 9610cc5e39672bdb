//! First fit with backtracking, within a fixed evenness.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::hash::Hash;

use super::Plan;
use super::board::{Board, Spreading, Task};
use crate::placement::NodeId;
use crate::placement::caps::UNLIMITED;
use crate::placement::tally::Tally;

pub const BACKTRACKS: usize = 3000;
/// Nodes tried in one search, besides two walks of the ring and a share for each slot.
const STEPS: usize = 30_000;
const STEPS_PER_SLOT: usize = 40;

/// Limits that only tighten as members are placed, which is what makes first fit stable.
#[derive(Clone)]
pub struct Evenness {
    nodes: Limit,
    zones: Limit,
}

#[derive(Clone)]
struct Limit {
    /// For each count, how many domains may hold more than that.
    heights: Option<Tally<usize>>,
    doubles: usize,
}

impl Evenness {
    /// What filling the emptiest node, in the emptiest zone that can take more, would give. No layout
    /// is more even, so one that reaches this needs no proof.
    pub fn perfect(board: &Board<'_>, tasks: &[&Task<'_>]) -> Self {
        // For each zone: how many of its nodes hold each count.
        let mut lanes: BTreeMap<_, _> =
            board.ring.lanes().map(|(zone, nodes)| (zone, BTreeMap::from([(0, nodes)]))).collect();
        for (node, count) in
            board.nodes.members.iter().filter(|(node, count)| *count > 0 && board.ring.contains(**node))
        {
            if let Some(lane) = lanes.get_mut(&board.zone(*node)) {
                raise(lane, count);
            }
        }
        let lowest = |lane: &BTreeMap<usize, usize>| lane.keys().next().copied().unwrap_or(0);
        let entries = lanes.iter().map(|(zone, lane)| {
            Reverse((lowest(lane), board.zones.members.get(zone), *zone, board.intake(*zone, tasks)))
        });
        let mut emptiest: BinaryHeap<_> = entries.filter(|Reverse((.., intake))| *intake > 0).collect();
        let mut perfect = Self::of(board).with_doubles(0, 0);
        for _ in tasks {
            let Some(Reverse((on_node, in_zone, zone, intake))) = emptiest.pop() else { break };
            perfect.nodes.heights.get_or_insert_default().add(on_node);
            perfect.zones.heights.get_or_insert_default().add(in_zone);
            if let Some(lane) = lanes.get_mut(&zone).filter(|_| intake > 1) {
                raise(lane, on_node + 1);
                emptiest.push(Reverse((lowest(lane), in_zone + 1, zone, intake - 1)));
            }
        }
        perfect
    }

    pub fn of(board: &Board<'_>) -> Self {
        let limit = |heights: &Tally<usize>| Limit { heights: Some(heights.clone()), doubles: UNLIMITED };
        Self { nodes: limit(&board.nodes.heights), zones: limit(&board.zones.heights) }
    }

    pub fn any() -> Self {
        let limit = Limit { heights: None, doubles: UNLIMITED };
        Self { nodes: limit.clone(), zones: limit }
    }

    pub fn with_doubles(&self, on_nodes: usize, in_zones: usize) -> Self {
        Self {
            nodes: Limit { doubles: on_nodes, ..self.nodes.clone() },
            zones: Limit { doubles: in_zones, ..self.zones.clone() },
        }
    }

    fn admits(&self, board: &Board<'_>, task: &Task<'_>, node: NodeId) -> bool {
        self.nodes.admits(&board.nodes, task.id.position, node)
            && self.zones.admits(&board.zones, task.id.position, board.zone(node))
    }
}

/// Moves one of a zone's emptiest nodes up to this count.
fn raise(lane: &mut BTreeMap<usize, usize>, to: usize) {
    if let Some(mut emptiest) = lane.first_entry() {
        *emptiest.get_mut() -= 1;
        if *emptiest.get() == 0 {
            emptiest.remove();
        }
    }
    *lane.entry(to).or_default() += 1;
}

impl Limit {
    fn admits<K: Copy + Eq + Hash>(&self, present: &Spreading<K>, position: usize, domain: K) -> bool {
        let height = present.members.get(&domain);
        self.heights.as_ref().is_none_or(|heights| present.heights.get(&height) < heights.get(&height))
            && present.doubles + usize::from(present.would_double(position, domain)) <= self.doubles
    }
}

/// The first layout of these tasks within the evenness. The board is left as it was.
pub fn first(board: &mut Board<'_>, tasks: &[&Task<'_>], evenness: &Evenness, mut backtracks: usize) -> Option<Plan> {
    let ring = board.ring;
    let mut steps = STEPS + 2 * ring.len() + STEPS_PER_SLOT * tasks.len();
    let mut walks = Vec::new();
    let mut depth = 0;
    let plan = loop {
        let Some(task) = tasks.get(depth) else { break Some(board.plan()) };
        if walks.len() == depth {
            walks.push(ring.walk(task.start));
        }
        board.lift(task);
        let found = walks.last_mut()?.find(|node| {
            steps = steps.saturating_sub(1);
            evenness.admits(board, task, *node) && board.allows(task, *node) && board.has_room(*node, task.requests)
        });
        match found {
            _ if steps == 0 => break None,
            Some(node) => {
                board.put(task, node);
                depth += 1;
            }
            None if depth == 0 || backtracks == 0 => break None,
            None => {
                walks.pop();
                depth -= 1;
                backtracks -= 1;
            }
        }
    };
    for task in tasks {
        board.lift(task);
    }
    plan
}
