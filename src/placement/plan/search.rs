//! First fit with backtracking, within a fixed evenness.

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
    /// What filling the emptiest node and the emptiest zone each time would give.
    pub fn perfect(board: &Board<'_>, tasks: usize) -> Self {
        let on_nodes =
            board.nodes.members.iter().filter(|(node, _)| board.ring.contains(**node)).map(|(_, count)| count);
        let in_zones = board.ring.zones().map(|zone| board.zones.members.get(&zone));
        Self {
            nodes: Limit::filled(&board.nodes, on_nodes.collect(), board.ring.len(), tasks),
            zones: Limit::filled(&board.zones, in_zones.collect(), board.ring.zones().len(), tasks),
        }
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

impl Limit {
    /// Pours `tasks` members over `domains`, of which those not in `counts` are empty.
    fn filled<K>(present: &Spreading<K>, mut counts: Vec<usize>, domains: usize, mut tasks: usize) -> Self {
        counts.sort_unstable();
        let mut heights = present.heights.clone();
        let mut height = 0;
        while tasks > 0 && domains > 0 {
            let higher = counts.len() - counts.partition_point(|count| *count <= height);
            for _ in 0..tasks.min(domains - higher) {
                heights.add(height);
                tasks -= 1;
            }
            height += 1;
        }
        Self { heights: Some(heights), doubles: 0 }
    }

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
