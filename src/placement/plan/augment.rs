//! Places as many members as can be placed, as evenly as they can be, by augmenting paths.
//!
//! A member may take the place of a member that was planned earlier, which takes another's place, and so on until
//! some member moves to a node with room. That chain of moves is a *path*. Take shards A and B of two members each,
//! and nodes that hold 2, 1 and 1. Once A is on the small nodes, B's second member fits only by moving one of A's
//! members to the large node.
//!
//! For members that are alike this is a min-cost flow. So ending each path on the emptiest node within reach, and
//! among those nodes in the emptiest zone, gives the most even layout that exists.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::draft::DraftPlan;
use super::task::Task;
use crate::placement::topology::NodeId;

/// While the tasks times the nodes are no more than this, every path is compared for evenness.
const MAX_SIZE_FOR_EXACT: usize = 100_000;
/// In a larger problem a member takes the emptiest of this many nodes, and a path is sought only if no node fits.
const SAMPLED_NODES: usize = 32;
/// The nodes that may be tried in all, which bounds the running time. Members that are not placed by then get no
/// preferred node. Their hard rules are not affected.
const MAX_STEPS: usize = 2_000_000;

/// One step of a path.
#[derive(Clone, Copy)]
struct PathMove<'t> {
    task: &'t Task<'t>,
    to: NodeId,
}

/// What a search for a path is after.
#[derive(Clone, Copy, PartialEq)]
enum PathGoal {
    AnyNodeWithRoom,
    EmptiestNode,
}

/// Lower is emptier. Nodes are compared first, and then their zones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct NodeFullness {
    members_on_node: usize,
    members_in_zone: usize,
}

/// Puts in the draft every task that a node can be found for.
pub fn place_all<'t>(draft: &mut DraftPlan<'_>, tasks: &[&'t Task<'t>]) {
    // The hardest tasks go first. If some must wait, every shard gets one member before any shard gets a second.
    let mut hardest_first = tasks.to_vec();
    hardest_first.sort_by_key(|task| (task.freedom_of_choice(), Reverse(task.requests), task.id.position));
    let is_exact = tasks.len() * draft.ring.len() <= MAX_SIZE_FOR_EXACT;
    let mut finder = PathFinder { draft, is_exact, movable_by_node: HashMap::default(), steps_left: MAX_STEPS };
    // By shard, the last task that found no node. A sibling that is like that task would find none either.
    let mut failed_by_shard = HashMap::<usize, &Task<'_>>::default();
    for task in hardest_first {
        if finder.steps_left == 0 {
            return;
        }
        if failed_by_shard.get(&task.id.shard).is_some_and(|sibling| sibling.is_like(task)) {
            continue;
        }
        if !finder.try_to_place(task) {
            failed_by_shard.insert(task.id.shard, task);
        }
    }
}

struct PathFinder<'d, 'a, 't> {
    draft: &'d mut DraftPlan<'a>,
    is_exact: bool,
    /// The tasks that have been placed so far. Members that the draft began with cannot move.
    movable_by_node: HashMap<NodeId, Vec<&'t Task<'t>>>,
    steps_left: usize,
}

impl<'t> PathFinder<'_, '_, 't> {
    /// Returns whether the task got a node.
    fn try_to_place(&mut self, task: &'t Task<'t>) -> bool {
        let direct_move = self.emptiest_free_node(task).map(|to| PathMove { task, to });
        // The second half of the steps is kept for fitting members in at all.
        let can_afford_evenness = self.is_exact && self.steps_left > MAX_STEPS / 2;
        let goal = if can_afford_evenness { PathGoal::EmptiestNode } else { PathGoal::AnyNodeWithRoom };
        if (direct_move.is_none() || goal == PathGoal::EmptiestNode)
            && let Some(path) = self.find_path(task, direct_move, goal)
            && self.try_moves(&path)
        {
            return true;
        }
        direct_move.is_some_and(|direct_move| self.try_moves(&[direct_move]))
    }

    fn fullness(&self, node: NodeId) -> NodeFullness {
        NodeFullness {
            members_on_node: self.draft.on_nodes.members.get(&node),
            members_in_zone: self.draft.in_zones.members.get(&self.draft.zone(node)),
        }
    }

    /// The emptiest node that takes the task with no other member moved. Of equally empty nodes, one where the task's
    /// position stays within its fair share is preferred.
    fn emptiest_free_node(&mut self, task: &Task<'_>) -> Option<NodeId> {
        let draft = &*self.draft;
        let position = task.id.position;
        let sample_size = if self.is_exact { usize::MAX } else { SAMPLED_NODES };
        let mut nodes_tried = 0;
        let free_nodes = draft.ring.walk(task.start).filter(|node| {
            nodes_tried += 1;
            draft.can_place(task, *node)
        });
        let emptiest = free_nodes.take(sample_size).min_by_key(|node| {
            let exceeds_node_share = draft.on_nodes.would_exceed_share(position, *node);
            let exceeds_zone_share = draft.in_zones.would_exceed_share(position, draft.zone(*node));
            (self.fullness(*node), exceeds_node_share, exceeds_zone_share)
        });
        self.steps_left = self.steps_left.saturating_sub(nodes_tried);
        emptiest
    }

    /// Returns the moves that give the task a node, last move first. That is `direct_move` alone if no path is better.
    /// The search is breadth first, since only a shortest path is sure to keep each shard's caps.
    fn find_path(
        &mut self,
        task: &'t Task<'t>,
        direct_move: Option<PathMove<'t>>,
        goal: PathGoal,
    ) -> Option<Vec<PathMove<'t>>> {
        let mut unreached_nodes: Vec<_> = self.draft.ring.walk(task.start).collect();
        self.steps_left = self.steps_left.saturating_sub(unreached_nodes.len());
        let nodes_with_room = unreached_nodes.iter().filter(|node| self.draft.has_room(**node, task.requests));
        let emptiest_possible = nodes_with_room.map(|node| self.fullness(*node)).min()?;

        let mut last_move = direct_move;
        let mut reached_by = HashMap::<NodeId, &Task<'_>>::default();
        let mut seen_slots = HashSet::default();
        let mut queue = VecDeque::from([task]);
        while let Some(mover) = queue.pop_front() {
            let is_goal_reached = last_move
                .is_some_and(|last| goal == PathGoal::AnyNodeWithRoom || self.fullness(last.to) <= emptiest_possible);
            if self.steps_left == 0 || is_goal_reached {
                break;
            }
            self.steps_left = self.steps_left.saturating_sub(unreached_nodes.len() + 1);
            for node in unreached_nodes.extract_if(.., |node| self.draft.allows(mover, *node)) {
                reached_by.insert(node, mover);
                // The path may end on this node.
                if self.draft.has_room(node, mover.requests)
                    && last_move.is_none_or(|last| self.fullness(node) < self.fullness(last.to))
                {
                    last_move = Some(PathMove { task: mover, to: node });
                }
                // Or the mover may take the place of a member on this node, which must then move on.
                for displaced in self.movable_by_node.get(&node).into_iter().flatten() {
                    if self.draft.has_room(node, mover.requests - displaced.requests) && seen_slots.insert(displaced.id)
                    {
                        queue.push_back(displaced);
                    }
                }
            }
        }

        let move_before = |later: &PathMove<'t>| {
            let vacated = self.draft.node_of(later.task)?;
            Some(PathMove { task: reached_by.get(&vacated)?, to: vacated })
        };
        Some(std::iter::successors(Some(last_move?), move_before).collect())
    }

    /// Makes all the moves and returns true. Moves of members that are not alike may turn out to clash, and then the
    /// draft is put back as it was.
    fn try_moves(&mut self, path: &[PathMove<'t>]) -> bool {
        let undo = |step: &PathMove<'t>| Some(PathMove { task: step.task, to: self.draft.node_of(step.task)? });
        let moves_back: Vec<_> = path.iter().filter_map(undo).collect();
        self.unplace_all(path);
        for step in path {
            if !self.draft.can_place(step.task, step.to) {
                self.unplace_all(path);
                for step_back in moves_back {
                    self.place(step_back);
                }
                return false;
            }
            self.place(*step);
        }
        true
    }

    fn place(&mut self, PathMove { task, to }: PathMove<'t>) {
        self.draft.place(task, to);
        self.movable_by_node.entry(to).or_default().push(task);
    }

    fn unplace_all(&mut self, path: &[PathMove<'t>]) {
        for PathMove { task, .. } in path {
            if let Some(movable) = self.draft.node_of(task).and_then(|node| self.movable_by_node.get_mut(&node)) {
                movable.retain(|other| other.id != task.id);
            }
            self.draft.unplace(task);
        }
    }
}
