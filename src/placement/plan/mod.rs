//! Gives every slot a node.
//!
//! Replicas share no lock, so the plan must be stable under its own execution: placing some members
//! as planned leaves the rest unchanged. It is therefore defined as the *first* layout, in a fixed
//! order of slots and nodes, among the most even ones. Placing a member as planned removes other
//! layouts, but never that one.
//!
//! [`search`] finds the first layout within a given evenness. Perfect evenness is tried first and
//! usually exists. Otherwise [`augment`] finds how even a layout can be, and the search runs again.
//! Both count their steps, so that a plan has a bounded cost and is the same on every machine.

mod augment;
mod board;
mod positions;
mod search;

use self::board::{Board, Leeway, Task};
use self::search::Evenness;
use super::caps::UNLIMITED;
use super::{Mode, NodeId, Problem, SlotId};

/// Up to this many open slots, the search backtracks and tries finer steps of evenness.
const SMALL: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan(Vec<Vec<Option<NodeId>>>);

impl Plan {
    pub fn node(&self, id: SlotId) -> Option<NodeId> {
        *self.0.get(id.shard)?.get(id.position)?
    }

    fn unplaced(&self) -> usize {
        self.0.iter().flatten().filter(|node| node.is_none()).count()
    }
}

impl Problem {
    pub fn plan(&self) -> Plan {
        let problem = self.with_caps_on_copies();
        problem.followed_or_new(|start| Some(problem.plan_from(start))).unwrap_or(Plan(Vec::new()))
    }

    /// The same plan, if first fit alone finds it. That costs a few steps for each slot.
    pub fn quick_plan(&self) -> Option<Plan> {
        let problem = self.with_caps_on_copies();
        problem.followed_or_new(|start| {
            let (mut board, tasks) = Board::new(&problem, start, *problem.leeways().first()?);
            first_fit(&mut board, &tasks.iter().collect::<Vec<_>>())
        })
    }

    /// A search that ran out of steps might end differently once members are placed. So for as long
    /// as the workload has followed the plan for an empty start, that plan stands.
    fn followed_or_new(&self, plan_from: impl Fn(Start) -> Option<Plan>) -> Option<Plan> {
        let is_started = self.slots().any(|(_, slot)| slot.node.is_some() || slot.volume.is_some());
        if is_started && self.slots().any(|(_, slot)| slot.node.is_none()) {
            let original = plan_from(Start::Empty)?;
            let is_followed = self.slots().all(|(id, slot)| match (slot.node, &slot.volume) {
                (Some(node), _) => original.node(id) == Some(node),
                (None, Some(volume)) => original.node(id).is_some_and(|node| volume.contains(node)),
                (None, None) => true,
            });
            if is_followed {
                return Some(original);
            }
        }
        plan_from(Start::Present)
    }

    /// What may be given up, in order: keeping off leftover volumes, off nodes that the pods like less,
    /// off nodes that lack a label, and the caps of `preferred` levels.
    fn leeways(&self) -> Vec<Leeway<'_>> {
        let strict = Leeway { ring: &self.topology.ring, wide_slack: 0, node_slack: 0, leftovers_from: UNLIMITED };
        let mut steps = Vec::new();
        for ring in self.topology.preferred.iter().chain([strict.ring]) {
            if self.shards.iter().any(|shard| !shard.leftovers.is_empty()) {
                let depths = [0, self.topology.levels.len() - 1];
                steps.extend(depths.map(|leftovers_from| Leeway { ring, leftovers_from, ..strict }));
            }
            steps.push(Leeway { ring, ..strict });
        }
        let loose = Leeway { ring: self.topology.last_resort.as_ref().unwrap_or(strict.ring), ..strict };
        steps.extend(self.topology.last_resort.as_ref().map(|_| loose));
        if self.topology.levels.iter().any(|level| level.mode == Mode::Preferred) {
            let slack = [(1, 0), (UNLIMITED, 0), (UNLIMITED, 1), (UNLIMITED, UNLIMITED)];
            steps.extend(slack.map(|(wide_slack, node_slack)| Leeway { wide_slack, node_slack, ..loose }));
        }
        steps
    }

    /// The first complete plan as leeway is taken, or else the fullest.
    fn plan_from(&self, start: Start) -> Plan {
        let mut fullest: Option<Plan> = None;
        for leeway in self.leeways() {
            let plan = solve(Board::new(self, start, leeway));
            if plan.unplaced() == 0 {
                return plan;
            }
            fullest = fullest.filter(|best| best.unplaced() <= plan.unplaced()).or(Some(plan));
        }
        fullest.unwrap_or(Plan(Vec::new()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// As if no member had a pod or a volume yet.
    Empty,
    Present,
}

fn first_fit(board: &mut Board<'_>, tasks: &[&Task<'_>]) -> Option<Plan> {
    search::first(board, tasks, &Evenness::perfect(board, tasks), 0)
}

fn solve((mut board, tasks): (Board<'_>, Vec<Task<'_>>)) -> Plan {
    let all: Vec<_> = tasks.iter().collect();
    let perfect = Evenness::perfect(&board, &all);
    if let Some(plan) = search::first(&mut board, &all, &perfect, 0) {
        return plan;
    }
    let backtracks = if all.len() <= SMALL { search::BACKTRACKS } else { 0 };
    let but_for_positions =
        (backtracks == 0).then(|| search::first(&mut board, &all, &perfect.with_doubles(UNLIMITED, UNLIMITED), 0));
    let plan = but_for_positions.flatten().unwrap_or_else(|| most_even(&mut board, &all, backtracks));

    let mut placed = Vec::new();
    for (task, node) in all.iter().filter_map(|task| Some((*task, plan.node(task.id)?))) {
        board.put(task, node);
        placed.push(task);
    }
    positions::even_out(&mut board, &placed);
    board.plan()
}

fn most_even<'t>(board: &mut Board<'_>, all: &[&'t Task<'t>], backtracks: usize) -> Plan {
    let mut levelled = board.clone();
    augment::place_all(&mut levelled, all);
    let placed: Vec<_> = all.iter().copied().filter(|task| levelled.node_of(task).is_some()).collect();
    // Augmenting paths are exact only for members that are alike. Searching may still fit them all.
    if placed.len() < all.len()
        && !all.iter().all(|task| all.first().is_some_and(|first| task.is_like(first) && !task.has_own_caps()))
        && let Some(plan) = search::first(board, all, &Evenness::any(), backtracks)
    {
        return plan;
    }

    let reached = Evenness::of(&levelled);
    let mut attempt =
        |on_nodes, in_zones| search::first(board, &placed, &reached.with_doubles(on_nodes, in_zones), backtracks);
    let steps: &[usize] = if backtracks > 0 { &[0, 1, 2, 4] } else { &[0] };
    match steps.iter().chain(&[UNLIMITED]).find_map(|doubles| Some((*doubles, attempt(*doubles, UNLIMITED)?))) {
        Some((on_nodes, plan)) => steps.iter().find_map(|in_zones| attempt(on_nodes, *in_zones)).unwrap_or(plan),
        None => levelled.plan(),
    }
}
