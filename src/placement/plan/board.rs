//! A layout in the making, with the counts that say whether one more member fits.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Plan, Start};
use crate::model::{LevelKind, Resources, Text};
use crate::placement::caps::UNLIMITED;
use crate::placement::level::DomainId;
use crate::placement::ring::Ring;
use crate::placement::tally::Tally;
use crate::placement::{AllowedNodes, ClosedDomains, NodeId, OwnCap, Problem, SlotId, UsableNodes};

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
    volume: Option<&'a AllowedNodes>,
    usable: &'a Arc<UsableNodes>,
    closed: Option<&'a ClosedDomains>,
    caps: Rc<[usize]>,
    /// A bit for each depth at which its domain is counted from the outset, and never refused to it.
    pinned: u64,
    pinned_zone: Option<DomainId>,
    /// A bit for each of the problem's own caps that counts it.
    own_caps: u64,
}

impl Task<'_> {
    /// Lower for a task that has fewer nodes to choose from.
    pub fn choice(&self) -> (bool, usize) {
        (self.volume.is_none() && self.closed.is_none(), self.usable.count())
    }

    pub fn has_own_caps(&self) -> bool {
        self.own_caps != 0
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.requests, self.own_caps) == (other.requests, other.own_caps)
            && (self.volume.is_none() && other.volume.is_none())
            && Arc::ptr_eq(self.usable, other.usable)
            && self.closed.map(std::ptr::from_ref) == other.closed.map(std::ptr::from_ref)
    }

    fn is_pinned(&self, depth: usize) -> bool {
        self.pinned >> depth & 1 == 1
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
    /// By own cap and domain.
    under_own_caps: Tally<(usize, &'a Text)>,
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
            under_own_caps: Tally::default(),
            taken: HashMap::default(),
            layout: Plan(problem.shards.iter().map(|shard| vec![None; shard.slots.len()]).collect()),
        };
        let mut starts = Starts::new(problem, leeway.ring);
        let mut tasks = Vec::new();
        let mut caps_by_size = HashMap::default();
        for (index, shard) in problem.shards.iter().enumerate() {
            for leftover in &shard.leftovers {
                for depth in leeway.leftovers_from..problem.topology.levels.len() {
                    board.hold(index, depth, leftover.pin(depth));
                }
            }
            // Shards that are alike and have no place yet share their caps, which saves most of a first plan.
            let is_blank =
                !shard.is_mixed && shard.slots.iter().all(|slot| slot.node.is_none() && slot.volume.is_none());
            let size = (shard.slots.len(), shard.separation, (!is_blank).then_some(index));
            for ((id, slot), start_at) in problem.slots_of(index).zip(starts.next_shard(shard.slots.len())) {
                let fixed_node = if start == Start::Present { slot.fixed_node() } else { None };
                let caps = caps_by_size
                    .entry((size, Arc::as_ptr(&slot.usable)))
                    .or_insert_with(|| loosened(problem, id, leeway));
                let own_caps = problem.own_caps.iter().take(OwnCap::MOST).enumerate();
                let mut task = Task {
                    id,
                    requests: slot.requests,
                    start: start_at,
                    volume: slot.volume.as_deref().filter(|_| start == Start::Present),
                    usable: &slot.usable,
                    closed: slot.closed.as_deref(),
                    caps: caps.clone(),
                    pinned: 0,
                    pinned_zone: None,
                    own_caps: own_caps.fold(0, |bits, (bit, cap)| bits | u64::from(cap.slots.contains(&id)) << bit),
                };
                if let Some(node) = slot.node {
                    board.take(node, Resources::default() - slot.requests);
                }
                if let Some(node) = fixed_node {
                    // A member with no cap of its own still counts against its siblings' caps.
                    if shard.is_mixed {
                        task.caps = task.caps.iter().map(|cap| (*cap).min(UNLIMITED - 1)).collect();
                    }
                    board.put(&task, node);
                    continue;
                }
                if start == Start::Present || slot.volume.is_none() {
                    board.pin(&mut task);
                }
                tasks.push(task);
            }
        }
        (board, tasks)
    }

    fn pin(&mut self, task: &mut Task<'_>) {
        for (depth, level) in self.problem.topology.levels.iter().enumerate() {
            let pin = self.problem.pin(task.id, depth);
            let domain = self.hold(task.id.shard, depth, pin);
            task.pinned |= u64::from(pin.is_some()) << depth;
            if level.kind == LevelKind::Zone {
                task.pinned_zone = domain;
            }
        }
    }

    fn hold(&mut self, shard: usize, depth: usize, name: Option<&Text>) -> Option<DomainId> {
        let topology = &self.problem.topology;
        let domain = topology.levels.get(depth)?.find(&topology.nodes, name?)?;
        self.siblings.add((shard, depth, domain));
        Some(domain)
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
        let pinned = task.pinned;
        levels
            .filter(move |(depth, (_, cap))| **cap != UNLIMITED && pinned >> depth & 1 == 0)
            .filter_map(move |(depth, (level, cap))| Some((depth, level.domain(node)?, *cap)))
    }

    /// The domains under the pods' own caps that a task would enter on a node, each with its cap.
    fn entered_own(&self, task: &Task<'_>, node: NodeId) -> impl Iterator<Item = ((usize, &'a Text), usize)> + use<'a> {
        let (problem, bits) = (self.problem, task.own_caps);
        let caps = problem.own_caps.iter().take(OwnCap::MOST).enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1);
        caps.filter_map(move |(bit, own)| Some(((bit, problem.node(node)?.labels.get(&own.key)?), own.cap)))
    }

    /// Whether the task may go on a node in this layout, once it has left its present one.
    pub fn allows(&self, task: &Task<'_>, node: NodeId) -> bool {
        let levels = &self.problem.topology.levels;
        let leaves = |depth: usize, domain| {
            self.node_of(task)
                .is_some_and(|from| levels.get(depth).and_then(|level| level.domain(from)) == Some(domain))
        };
        let leaves_own = |domain| {
            self.node_of(task).is_some_and(|from| self.entered_own(task, from).any(|(left, _)| left == domain))
        };
        task.usable.is_open(node)
            && task.volume.is_none_or(|volume| volume.contains(node))
            && task.closed.is_none_or(|closed| self.problem.node(node).is_some_and(|node| !closed.contains(node)))
            && self
                .entered_own(task, node)
                .all(|(domain, cap)| self.under_own_caps.get(&domain) < cap || leaves_own(domain))
            && self.entered(task, node).all(|(depth, domain, cap)| {
                self.siblings.get(&(task.id.shard, depth, domain)) < cap || leaves(depth, domain)
            })
    }

    /// At most how many of these tasks, which are in slot order, their shards' caps let into a zone.
    pub fn intake(&self, zone: Option<DomainId>, tasks: &[&Task<'_>]) -> usize {
        let Some(zone) = zone.filter(|_| self.ring.lanes().len() <= MANY_ZONES) else { return UNLIMITED };
        let of_shard = |tasks: &[&Task<'_>]| {
            let free = tasks.iter().filter(|task| !task.is_pinned(0)).filter_map(|task| {
                Some(task.caps.first()?.saturating_sub(self.siblings.get(&(task.id.shard, 0, zone))))
            });
            let free = free.max();
            let (pinned, loose): (Vec<&Task<'_>>, Vec<_>) = tasks.iter().partition(|task| task.is_pinned(0));
            loose.len().min(free.unwrap_or(0))
                + pinned.into_iter().filter(|task| task.pinned_zone == Some(zone)).count()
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
        for (domain, _) in self.entered_own(task, node) {
            self.under_own_caps.add(domain);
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
        for (domain, _) in self.entered_own(task, node) {
            self.under_own_caps.remove(domain);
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

fn loosened(problem: &Problem, slot: SlotId, leeway: Leeway<'_>) -> Rc<[usize]> {
    let caps = problem.caps(slot).into_iter().zip(&problem.topology.levels);
    caps.map(|(cap, level)| match level.kind {
        _ if level.mode.is_hard() => cap,
        LevelKind::Node => cap.saturating_add(leeway.node_slack),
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
