//! Makes a plan by calling the algorithms in turn, cheapest first.
//!
//! Three shards of two on three empty nodes are planned by first fit alone, with two members on each node. If one of
//! the nodes has room for only one member, no layout is perfectly even. `augment` then finds that 3, 2 and 1 members
//! is the best that exists, and `search` finds the first layout that is as even as that.

use super::draft::DraftPlan;
use super::evenness::Evenness;
use super::relaxation::Relaxation;
use super::result::Plan;
use super::search::first_layout;
use super::setup::{PlanFrom, draft_and_tasks};
use super::task::Task;
use super::{augment, positions};
use crate::placement::problem::Problem;
use crate::placement::tally::UNLIMITED;

/// With up to this many tasks, the search backtracks and tries finer steps of evenness. With more, that costs too much.
const MAX_TASKS_FOR_BACKTRACKING: usize = 64;
/// How often one search may backtrack, which bounds its cost where no layout exists.
const MAX_BACKTRACKS: usize = 3000;
const NO_BACKTRACKS: usize = 0;

impl Problem {
    pub fn plan(&self) -> Plan {
        let problem = self.with_caps_on_data_members();
        problem.followed_or_new_plan(|from| Some(problem.best_plan(from))).unwrap_or(Plan::NO_SLOTS)
    }

    /// The same plan as `plan`, if first fit alone finds it. That costs only a few steps for each slot.
    pub fn quick_plan(&self) -> Option<Plan> {
        let problem = self.with_caps_on_data_members();
        problem.followed_or_new_plan(|from| {
            let strictest = *Relaxation::all_for(&problem).first()?;
            let (mut draft, tasks) = draft_and_tasks(&problem, from, strictest);
            let tasks: Vec<_> = tasks.iter().collect();
            let perfect = Evenness::perfect(&draft, &tasks);
            first_layout(&mut draft, &tasks, &perfect, NO_BACKTRACKS)
        })
    }

    /// A search that ran out of steps might end differently once some members are placed. So the plan from scratch
    /// stands for as long as the workload has followed that plan.
    fn followed_or_new_plan(&self, make_plan: impl Fn(PlanFrom) -> Option<Plan>) -> Option<Plan> {
        let has_started = self.slots().any(|(_, slot)| slot.node.is_some() || slot.volume.is_some());
        if has_started && self.slots().any(|(_, slot)| slot.node.is_none()) {
            let plan_from_scratch = make_plan(PlanFrom::Scratch)?;
            if self.has_followed(&plan_from_scratch) {
                return Some(plan_from_scratch);
            }
        }
        make_plan(PlanFrom::CurrentLayout)
    }

    /// Whether every bound pod is on its planned node, and every other slot's planned node can reach the slot's volume.
    fn has_followed(&self, plan: &Plan) -> bool {
        self.slots().all(|(id, slot)| match (slot.node, &slot.volume) {
            (Some(node), _) => plan.node(id) == Some(node),
            (None, Some(volume)) => plan.node(id).is_some_and(|node| volume.contains(node)),
            (None, None) => true,
        })
    }

    /// The plan of the strictest attempt that places every slot or, failing that, that places the most slots.
    fn best_plan(&self, from: PlanFrom) -> Plan {
        let mut best: Option<Plan> = None;
        for relaxation in Relaxation::all_for(self) {
            let (draft, tasks) = draft_and_tasks(self, from, relaxation);
            let plan = solve(draft, &tasks.iter().collect::<Vec<_>>());
            let unplaced = plan.unplaced_count();
            if unplaced == 0 {
                return plan;
            }
            if best.as_ref().is_none_or(|best| unplaced < best.unplaced_count()) {
                best = Some(plan);
            }
        }
        best.unwrap_or(Plan::NO_SLOTS)
    }
}

/// One attempt at a plan.
fn solve<'t>(mut draft: DraftPlan<'_>, tasks: &[&'t Task<'t>]) -> Plan {
    let perfect = Evenness::perfect(&draft, tasks);
    if let Some(plan) = first_layout(&mut draft, tasks, &perfect, NO_BACKTRACKS) {
        return plan;
    }
    let plan = if tasks.len() <= MAX_TASKS_FOR_BACKTRACKING {
        most_even_layout(&mut draft, tasks, MAX_BACKTRACKS)
    } else {
        let perfect_but_for_positions = perfect.with_position_excess(UNLIMITED, UNLIMITED);
        first_layout(&mut draft, tasks, &perfect_but_for_positions, NO_BACKTRACKS)
            .unwrap_or_else(|| most_even_layout(&mut draft, tasks, NO_BACKTRACKS))
    };

    let mut placed = Vec::new();
    for &task in tasks {
        if let Some(node) = plan.node(task.id) {
            draft.place(task, node);
            placed.push(task);
        }
    }
    positions::even_out(&mut draft, &placed);
    draft.to_plan()
}

/// For when no layout is perfectly even. The draft is left as it was.
fn most_even_layout<'t>(draft: &mut DraftPlan<'_>, tasks: &[&'t Task<'t>], max_backtracks: usize) -> Plan {
    let mut augmented = draft.clone();
    augment::place_all(&mut augmented, tasks);
    let placed: Vec<_> = tasks.iter().copied().filter(|task| augmented.node_of(task).is_some()).collect();
    // Where augmenting paths are not exact, a search may still fit all the tasks.
    if placed.len() < tasks.len()
        && !are_augmenting_paths_exact(tasks)
        && let Some(plan) = first_layout(draft, tasks, &Evenness::any(), max_backtracks)
    {
        return plan;
    }
    // The augmented layout is as even as can be, but only the *first* such layout is stable.
    first_layout_with_even_positions(draft, &placed, &Evenness::of(&augmented), max_backtracks)
        .unwrap_or_else(|| augmented.to_plan())
}

fn are_augmenting_paths_exact(tasks: &[&Task<'_>]) -> bool {
    let Some(first) = tasks.first() else { return true };
    tasks.iter().all(|task| task.is_like(first) && task.own_caps.is_empty())
}

/// The first layout within `evenness` that has the fewest members beyond their position's fair share. The excess on
/// nodes is settled first, and then the excess in zones.
fn first_layout_with_even_positions(
    draft: &mut DraftPlan<'_>,
    tasks: &[&Task<'_>],
    evenness: &Evenness,
    max_backtracks: usize,
) -> Option<Plan> {
    let excesses_to_try: &[usize] = if max_backtracks == NO_BACKTRACKS { &[0] } else { &[0, 1, 2, 4] };
    let mut search_with_excess = |on_nodes, in_zones| {
        first_layout(draft, tasks, &evenness.with_position_excess(on_nodes, in_zones), max_backtracks)
    };
    for &on_nodes in excesses_to_try.iter().chain(&[UNLIMITED]) {
        if let Some(plan) = search_with_excess(on_nodes, UNLIMITED) {
            let more_even_in_zones =
                excesses_to_try.iter().find_map(|&in_zones| search_with_excess(on_nodes, in_zones));
            return Some(more_even_in_zones.unwrap_or(plan));
        }
    }
    None
}
