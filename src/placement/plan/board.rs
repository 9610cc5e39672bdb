//! A layout in the making, with the counts that say whether one more member fits.

use std::rc::Rc;

use foldhash::HashMap;

use super::{Plan, Start};
use crate::placement::caps::UNLIMITED;
use crate::placement::ring::Ring;
use crate::placement::tally::Tally;
use crate::placement::topology::DomainId;
use crate::placement::{Confinement, NodeId, Problem, Resources, SlotId, Tier};

/// Shards up to this size have their positions rotated for evenness.
pub const ROTATED: usize = 8;
/// Beyond this, going through every shard for every zone costs more than it saves.
const MANY_ZONES: usize = 16;

/// What one attempt at a plan may give up.
#[derive(Clone, Copy)]
pub struct Leeway<'a> {
    pub ring: &'a Ring,
    /// Added to the caps of `preferred` levels above the node.
    pub wide_slack: usize,
    pub node_slack: usize,
    /// Leftover volumes hold their domains at this depth and below.
    pub leftovers_from: usize,
}

/// A slot that needs a node.
pub struct Task<'a> {
    pub id: SlotId,
    pub requests: Resources,
    /// Where its walk of the ring begins.
    pub start: usize,
    volume: Option<&'a Confinement>,
    pool: Option<&'a Confinement>,
    caps: Rc<[usize]>,
}

impl Task<'_> {
    pub fn is_confined(&self) -> bool {
        self.volume.is_some() || self.pool.is_some()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.requests == other.requests && !self.is_confined() && !other.is_confined()
    }

    /// A domain that its volume holds is counted from the outset, and is never refused to it.
    fn is_pinned(&self, depth: usize) -> bool {
        self.volume.is_some_and(|volume| volume.pin(depth).is_some())
    }
}

/// The members in each domain of one kind, and how uneven that is.
#[derive(Clone)]
pub struct Spreading<K> {
    pub members: Tally<K>,
    /// For each count, the domains that hold more than that.
    pub heights: Tally<usize>,
    positions: Tally<(usize, K)>,
    /// A domain's fair share of the members at one position.
    share: usize,
    /// The members beyond that share, in all.
    pub doubles: usize,
}

impl<K: Copy + Eq + std::hash::Hash> Spreading<K> {
    fn new(shards: usize, domains: usize) -> Self {
        let share = shards.div_ceil(domains.max(1));
        Self { members: Tally::default(), heights: Tally::default(), positions: Tally::default(), share, doubles: 0 }
    }

    pub fn is_doubled(&self, position: usize, domain: K) -> bool {
        self.positions.get(&(position, domain)) > self.share
    }

    pub fn would_double(&self, position: usize, domain: K) -> bool {
        self.positions.get(&(position, domain)) >= self.share
    }

    fn add(&mut self, position: usize, domain: K) {
        self.heights.add(self.members.add(domain));
        self.doubles += usize::from(self.positions.add((position, domain)) >= self.share);
    }

    fn remove(&mut self, position: usize, domain: K) {
        self.heights.remove(self.members.remove(domain));
        self.doubles -= usize::from(self.positions.remove((position, domain)) >= self.share);
    }
}

#[derive(Clone)]
pub struct Board<'a> {
    pub problem: &'a Problem,
    pub ring: &'a Ring,
    pub nodes: Spreading<NodeId>,
    pub zones: Spreading<Option<DomainId>>,
    /// By shard, depth and domain.
    siblings: Tally<(usize, usize, DomainId)>,
    /// Requests on top of the cluster's load.
    taken: HashMap<NodeId, Resources>,
    layout: Plan,
}

impl<'a> Board<'a> {
    /// The board with the members that have their place, and the tasks that remain, in slot order.
    pub fn new(problem: &'a Problem, start: Start, leeway: Leeway<'a>) -> (Self, Vec<Task<'a>>) {
        let shards = problem.shards.len();
        let mut board = Self {
            problem,
            ring: leeway.ring,
            nodes: Spreading::new(shards, leeway.ring.len()),
            zones: Spreading::new(shards, leeway.ring.lanes().len()),
            siblings: Tally::default(),
            taken: HashMap::default(),
            layout: Plan(problem.shards.iter().map(|shard| vec![None; shard.slots.len()]).collect()),
        };
        let mut caps_by_size = HashMap::default();
        let mut starts = Starts::new(problem, leeway.ring);
        let mut tasks = Vec::new();
        for (index, shard) in problem.shards.iter().enumerate() {
            let size = (shard.slots.len(), shard.is_undivided);
            let caps = caps_by_size.entry(size).or_insert_with(|| loosened(problem, index, leeway));
            for leftover in &shard.leftovers {
                board.hold(index, leftover, leeway.leftovers_from);
            }
            for ((id, slot), start_at) in problem.slots_of(index).zip(starts.next_shard(shard.slots.len())) {
                let (requests, pool) = (slot.requests, slot.pool.as_deref());
                let mut task = Task { id, requests, start: start_at, volume: None, pool, caps: caps.clone() };
                if let Some(node) = slot.node {
                    board.take(node, Resources::default() - requests);
                }
                match (start, slot.fixed_node(), slot.volume.as_deref()) {
                    (Start::Present, Some(node), _) => board.put(&task, node),
                    (Start::Present, None, Some(volume)) => {
                        board.hold(index, volume, 0);
                        task.volume = Some(volume);
                        tasks.push(task);
                    }
                    _ => tasks.push(task),
                }
            }
        }
        (board, tasks)
    }

    fn hold(&mut self, shard: usize, volume: &Confinement, from_depth: usize) {
        for (depth, level) in self.problem.topology.levels.iter().enumerate().skip(from_depth) {
            if let Some(domain) = volume.pin(depth).and_then(|_| level.domain(*volume.nodes.first()?)) {
                self.siblings.add((shard, depth, domain));
            }
        }
    }

    fn take(&mut self, node: NodeId, requests: Resources) {
        let taken = self.taken.entry(node).or_default();
        *taken = *taken + requests;
    }

    pub fn zone(&self, node: NodeId) -> Option<DomainId> {
        self.problem.topology.zone(node)
    }

    pub fn node_of(&self, task: &Task<'_>) -> Option<NodeId> {
        self.layout.node(task.id)
    }

    /// The capped domains that a task would enter on a node, each with its cap.
    fn entered<'t>(
        &self,
        task: &'t Task<'_>,
        node: NodeId,
    ) -> impl Iterator<Item = (usize, DomainId, usize)> + use<'a, 't> {
        let levels = self.problem.topology.levels.iter().zip(task.caps.iter()).enumerate();
        let pinned = (0..task.caps.len()).fold(0_u64, |mask, depth| mask | u64::from(task.is_pinned(depth)) << depth);
        levels
            .filter(move |(depth, (_, cap))| **cap != UNLIMITED && pinned >> depth & 1 == 0)
            .filter_map(move |(depth, (level, cap))| Some((depth, level.domain(node)?, *cap)))
    }

    /// Whether the task's volume and siblings let it onto a node, once it has left its present one.
    pub fn allows(&self, task: &Task<'_>, node: NodeId) -> bool {
        let levels = &self.problem.topology.levels;
        let leaves = |depth: usize, domain| {
            self.node_of(task)
                .is_some_and(|from| levels.get(depth).and_then(|level| level.domain(from)) == Some(domain))
        };
        [task.volume, task.pool].into_iter().flatten().all(|confinement| confinement.contains(node))
            && self.entered(task, node).all(|(depth, domain, cap)| {
                self.siblings.get(&(task.id.shard, depth, domain)) < cap || leaves(depth, domain)
            })
    }

    /// At most how many of these tasks, which are in slot order, their shards' caps let into a zone.
    pub fn intake(&self, zone: Option<DomainId>, tasks: &[&Task<'_>]) -> usize {
        let Some(zone) = zone.filter(|_| self.ring.lanes().len() <= MANY_ZONES) else { return UNLIMITED };
        let of_shard = |tasks: &[&Task<'_>]| {
            let free = tasks
                .first()
                .and_then(|task| Some(task.caps.first()?.saturating_sub(self.siblings.get(&(task.id.shard, 0, zone)))));
            let is_tied_here =
                |task: &Task<'_>| task.volume.and_then(|volume| self.zone(*volume.nodes.first()?)) == Some(zone);
            let (pinned, loose): (Vec<&Task<'_>>, Vec<_>) = tasks.iter().partition(|task| task.is_pinned(0));
            loose.len().min(free.unwrap_or(0)) + pinned.into_iter().filter(|task| is_tied_here(task)).count()
        };
        tasks.chunk_by(|a, b| a.id.shard == b.id.shard).map(of_shard).sum()
    }

    /// Whether a node can take these requests. Those of a swap count no pod.
    pub fn has_room(&self, node: NodeId, requests: Resources) -> bool {
        let is_under_cap = |cap| requests.pods == 0 || self.nodes.members.get(&node) < cap;
        self.problem.topology.policy.max_per_node.is_none_or(is_under_cap)
            && requests.fits_in(self.problem.free(node) - self.taken.get(&node).copied().unwrap_or_default())
    }

    pub fn put(&mut self, task: &Task<'_>, node: NodeId) {
        for (depth, domain, _) in self.entered(task, node) {
            self.siblings.add((task.id.shard, depth, domain));
        }
        self.nodes.add(task.id.position, node);
        self.zones.add(task.id.position, self.zone(node));
        self.take(node, task.requests);
        self.record(task, Some(node));
    }

    pub fn lift(&mut self, task: &Task<'_>) {
        let Some(node) = self.node_of(task) else { return };
        for (depth, domain, _) in self.entered(task, node) {
            self.siblings.remove((task.id.shard, depth, domain));
        }
        self.nodes.remove(task.id.position, node);
        self.zones.remove(task.id.position, self.zone(node));
        self.take(node, Resources::default() - task.requests);
        self.record(task, None);
    }

    fn record(&mut self, task: &Task<'_>, node: Option<NodeId>) {
        if let Some(entry) = self.layout.0.get_mut(task.id.shard).and_then(|shard| shard.get_mut(task.id.position)) {
            *entry = node;
        }
    }

    pub fn plan(&self) -> Plan {
        self.layout.clone()
    }
}

fn loosened(problem: &Problem, shard: usize, leeway: Leeway<'_>) -> Rc<[usize]> {
    let caps = problem.caps(shard).into_iter().zip(&problem.topology.levels);
    caps.map(|(cap, level)| match level.tier {
        _ if level.mode.is_hard() => cap,
        Tier::Node => cap.saturating_add(leeway.node_slack),
        _ => cap.saturating_add(leeway.wide_slack),
    })
    .collect()
}

/// Hands each shard the next stretch of the ring. This depends on the workload's shape alone.
struct Starts<'a> {
    problem: &'a Problem,
    ring: &'a Ring,
    next: usize,
    on_nodes: Tally<(usize, NodeId)>,
    in_zones: Tally<(usize, Option<DomainId>)>,
}

impl<'a> Starts<'a> {
    fn new(problem: &'a Problem, ring: &'a Ring) -> Self {
        let next = usize::try_from(problem.seed & 0xff_ffff).unwrap_or(0);
        Self { problem, ring, next, on_nodes: Tally::default(), in_zones: Tally::default() }
    }

    /// Three members over three zones would put every first member in one zone, so the stretch is
    /// rotated to where each position has been least often.
    fn next_shard(&mut self, size: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.next;
        self.next += size;
        let mut turn = 0;
        if size <= ROTATED && self.problem.shards.len() > 1 {
            let homes = (first..first + size).filter_map(|start| self.ring.walk(start).next());
            let homes: Vec<_> = homes.map(|node| (node, self.problem.topology.zone(node))).collect();
            let turned = |turn: usize| homes.iter().cycle().skip(turn).take(size).enumerate();
            let repeats = |turn: &usize| {
                turned(*turn).fold((0, 0), |(nodes, zones), (position, (node, zone))| {
                    (nodes + self.on_nodes.get(&(position, *node)), zones + self.in_zones.get(&(position, *zone)))
                })
            };
            turn = (0..size).min_by_key(repeats).unwrap_or(0);
            for (position, (node, zone)) in turned(turn) {
                self.on_nodes.add((position, *node));
                self.in_zones.add((position, *zone));
            }
        }
        (0..size).map(move |position| first + (position + turn) % size)
    }
}
