//! Places as many members as can be placed, as evenly as they can be, by augmenting paths.
//!
//! A member may take the place of one that was planned earlier, which takes another's, and so on
//! until one moves to a node with room. With shards A and B of two and nodes that hold 2, 1 and 1:
//! once A is on the small nodes, B's second member fits only by moving one of A's to the large one.
//!
//! For members that are alike this is a min-cost flow, so ending each path on the emptiest node
//! within reach, and among those in the emptiest zone, gives the most even layout that exists.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::board::{Board, Task};
use crate::placement::NodeId;

/// Slots times nodes, up to which every path is weighed for evenness.
const EXACT: usize = 100_000;
/// Beyond that, a member takes the emptiest of this many nodes, and paths serve only to fit it in.
const SAMPLE: usize = 32;
/// Nodes tried in all. Members not placed by then get no steering; their hard rules are unaffected.
const STEPS: usize = 2_000_000;

pub fn place_all<'t>(board: &mut Board<'_>, tasks: &[&'t Task<'t>]) {
    let mut order = tasks.to_vec();
    // The hardest first. If some must wait, every shard gets a member before any gets a second.
    order.sort_by_key(|task| (task.choice(), Reverse(task.requests), task.id.position));
    let is_exact = tasks.len() * board.ring.len() <= EXACT;
    let mut paths = Paths { board, residents: HashMap::default(), steps: STEPS };
    let mut stuck = HashMap::<usize, &Task<'_>>::default();
    for task in order {
        if paths.steps == 0 || stuck.get(&task.id.shard).is_some_and(|sibling| sibling.is_like(task)) {
            continue;
        }
        let direct = paths.direct(task, if is_exact { usize::MAX } else { SAMPLE });
        let may_improve = is_exact && paths.steps > STEPS / 2;
        let path = match direct {
            Some(node) if !may_improve => Some(vec![(task, node)]),
            _ => paths.best(task, direct, may_improve),
        };
        if !path.is_some_and(|path| paths.follow(&path)) && !direct.is_some_and(|node| paths.follow(&[(task, node)])) {
            stuck.insert(task.id.shard, task);
        }
    }
}

type Path<'t> = Vec<(&'t Task<'t>, NodeId)>;

struct Paths<'b, 'a, 't> {
    board: &'b mut Board<'a>,
    /// The members placed here so far, which are the only ones that can move.
    residents: HashMap<NodeId, Vec<&'t Task<'t>>>,
    steps: usize,
}

impl<'t> Paths<'_, '_, 't> {
    fn cost(&self, node: NodeId) -> (usize, usize) {
        (self.board.nodes.members.get(&node), self.board.zones.members.get(&self.board.zone(node)))
    }

    fn direct(&mut self, task: &Task<'_>, sample: usize) -> Option<NodeId> {
        let (board, mut tried) = (&*self.board, 0);
        let open = board.ring.walk(task.start).inspect(|_| tried += 1);
        let open = open.filter(|node| board.allows(task, *node) && board.has_room(*node, task.requests));
        let position = task.id.position;
        let best = open.take(sample).min_by_key(|node| {
            (
                self.cost(*node),
                board.nodes.would_double(position, *node),
                board.zones.would_double(position, board.zone(*node)),
            )
        });
        self.steps = self.steps.saturating_sub(tried);
        best
    }

    /// Breadth first, since only a shortest path is sure to keep each shard's caps.
    fn best(&mut self, task: &'t Task<'t>, direct: Option<NodeId>, weigh_all: bool) -> Option<Path<'t>> {
        let mut unseen: Vec<_> = self.board.ring.walk(task.start).collect();
        self.steps = self.steps.saturating_sub(unseen.len());
        let roomy = unseen.iter().filter(|node| self.board.has_room(**node, task.requests));
        let floor = roomy.map(|node| self.cost(*node)).min()?;
        let mut best = direct.map(|node| (task, node));
        let mut reached_by = HashMap::<NodeId, &Task<'_>>::default();
        let mut queued = HashSet::default();
        let mut queue = VecDeque::from([task]);
        while let Some(mover) = queue.pop_front() {
            if self.steps == 0 || best.is_some_and(|(_, node)| !weigh_all || self.cost(node) <= floor) {
                break;
            }
            self.steps = self.steps.saturating_sub(unseen.len() + 1);
            unseen.retain(|&node| {
                if !self.board.allows(mover, node) {
                    return true;
                }
                reached_by.insert(node, mover);
                if self.board.has_room(node, mover.requests)
                    && best.is_none_or(|(_, end)| self.cost(node) < self.cost(end))
                {
                    best = Some((mover, node));
                }
                let residents = self.residents.get(&node).into_iter().flatten();
                queue.extend(residents.filter(|other| {
                    self.board.has_room(node, mover.requests - other.requests) && queued.insert(other.id)
                }));
                false
            });
        }
        let back = |(mover, _): &(&Task<'_>, NodeId)| {
            let from = self.board.node_of(mover)?;
            Some((*reached_by.get(&from)?, from))
        };
        best.map(|end| std::iter::successors(Some(end), back).collect())
    }

    /// Makes the moves, or none of them if members that are not alike turn out to clash.
    fn follow(&mut self, path: &[(&'t Task<'t>, NodeId)]) -> bool {
        let before: Vec<_> = path.iter().filter_map(|(task, _)| Some((*task, self.board.node_of(task)?))).collect();
        self.lift(path);
        let holds = path.iter().all(|&(task, node)| {
            let fits = self.board.allows(task, node) && self.board.has_room(node, task.requests);
            self.put(task, node);
            fits
        });
        if !holds {
            self.lift(path);
            for (task, node) in before {
                self.put(task, node);
            }
        }
        holds
    }

    fn put(&mut self, task: &'t Task<'t>, node: NodeId) {
        self.board.put(task, node);
        self.residents.entry(node).or_default().push(task);
    }

    fn lift(&mut self, path: &[(&Task<'_>, NodeId)]) {
        for (task, _) in path {
            if let Some(residents) = self.board.node_of(task).and_then(|node| self.residents.get_mut(&node)) {
                residents.retain(|other| other.id != task.id);
            }
            self.board.lift(task);
        }
    }
}
