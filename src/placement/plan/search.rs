//! Finds the first layout that is within a given evenness: first fit, with backtracking.
//!
//! Each task in turn walks the ring from its own start, and takes the first node that it may. If the third task finds
//! no node, the search *backtracks*: the second task gives up its node and walks on from there, and then the third
//! task starts its walk again.

use super::draft::DraftPlan;
use super::evenness::Evenness;
use super::result::Plan;
use super::task::Task;

/// A step is one node that is tried for one task. A search may take this many steps, and `STEPS_PER_TASK` for each
/// task, and enough for two whole walks of the ring. That bounds the cost of a search for a layout that does not exist.
const BASE_STEPS: usize = 30_000;
const STEPS_PER_TASK: usize = 40;

/// None if there is no such layout, or the steps or backtracks ran out first. The draft is left as it was.
pub fn first_layout(
    draft: &mut DraftPlan<'_>,
    tasks: &[&Task<'_>],
    evenness: &Evenness,
    max_backtracks: usize,
) -> Option<Plan> {
    let is_complete = place_in_order(draft, tasks, evenness, max_backtracks);
    let plan = is_complete.then(|| draft.to_plan());
    for task in tasks {
        draft.unplace(task);
    }
    plan
}

/// Returns whether every task got a node.
fn place_in_order(draft: &mut DraftPlan<'_>, tasks: &[&Task<'_>], evenness: &Evenness, max_backtracks: usize) -> bool {
    let ring = draft.ring;
    let mut steps_left = BASE_STEPS + 2 * ring.len() + STEPS_PER_TASK * tasks.len();
    let mut backtracks_left = max_backtracks;
    // For each task up to the current task, the nodes that it has yet to try.
    let mut walks = Vec::new();
    let mut current = 0;
    while let Some(task) = tasks.get(current) {
        if walks.len() == current {
            walks.push(ring.walk(task.start));
        }
        let Some(walk) = walks.last_mut() else { return false };
        draft.unplace(task);
        let next_node = walk.find(|node| {
            steps_left = steps_left.saturating_sub(1);
            evenness.allows(draft, task, *node) && draft.can_place(task, *node)
        });
        if steps_left == 0 {
            return false;
        }
        if let Some(node) = next_node {
            draft.place(task, node);
            current += 1;
        } else if current > 0 && backtracks_left > 0 {
            walks.pop();
            current -= 1;
            backtracks_left -= 1;
        } else {
            return false;
        }
    }
    true
}
