//! A plan in the making, with the counts that say whether one more member fits on a node.

use foldhash::HashMap;

use super::domain_counts::DomainCounts;
use super::result::Plan;
use super::task::Task;
use crate::model::{Resources, Text};
use crate::placement::problem::{OwnCap, Problem};
use crate::placement::tally::{Tally, UNLIMITED};
use crate::placement::topology::{DomainId, NodeId, Ring, ZONE_DEPTH};

/// With more zones than this, going through every shard for every zone costs more than it saves.
const MANY_ZONES: usize = 16;

/// One domain, as the cap of one shard counts it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ShardDomain {
    shard: usize,
    depth: usize,
    domain: DomainId,
}

/// One domain, as one of the problem's `own_caps` counts it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OwnCapDomain<'a> {
    cap_index: usize,
    name: &'a Text,
}

#[derive(Clone)]
pub struct DraftPlan<'a> {
    problem: &'a Problem,
    /// The nodes that this attempt may choose from.
    pub ring: &'a Ring,
    pub on_nodes: DomainCounts<NodeId>,
    pub in_zones: DomainCounts<Option<DomainId>>,
    under_shard_caps: Tally<ShardDomain>,
    under_own_caps: Tally<OwnCapDomain<'a>>,
    /// The requests that the draft adds to the problem's load on each node.
    added_load: HashMap<NodeId, Resources>,
    plan: Plan,
}

impl<'a> DraftPlan<'a> {
    /// A draft in which no slot has a node.
    pub fn blank(problem: &'a Problem, ring: &'a Ring) -> Self {
        let shard_count = problem.shards.len();
        Self {
            problem,
            ring,
            on_nodes: DomainCounts::new(shard_count, ring.len()),
            in_zones: DomainCounts::new(shard_count, ring.zone_count()),
            under_shard_caps: Tally::default(),
            under_own_caps: Tally::default(),
            added_load: HashMap::default(),
            plan: Plan::blank(problem),
        }
    }

    pub fn to_plan(&self) -> Plan {
        self.plan.clone()
    }

    pub fn zone(&self, node: NodeId) -> Option<DomainId> {
        self.problem.topology.zone(node)
    }

    pub fn node_of(&self, task: &Task<'_>) -> Option<NodeId> {
        self.plan.node(task.id)
    }

    /// Counts one member of the shard in the named domain, though no slot gets a node. Returns the domain's id, or
    /// None if no node is in that domain.
    pub fn reserve_domain(&mut self, shard: usize, depth: usize, name: &Text) -> Option<DomainId> {
        let topology = &self.problem.topology;
        let domain = topology.levels.get(depth)?.find_domain(&topology.nodes, name)?;
        self.under_shard_caps.add(ShardDomain { shard, depth, domain });
        Some(domain)
    }

    fn add_load(&mut self, node: NodeId, requests: Resources) {
        let load = self.added_load.entry(node).or_default();
        *load = *load + requests;
    }

    pub fn remove_load(&mut self, node: NodeId, requests: Resources) {
        self.add_load(node, Resources::default() - requests);
    }

    /// The domains of a node in which the task would count against its shard's cap, each with that cap. Pinned depths
    /// are left out, since the task is counted there already.
    fn shard_domains<'t>(
        &self,
        task: &'t Task<'_>,
        node: NodeId,
    ) -> impl Iterator<Item = (ShardDomain, usize)> + use<'a, 't> {
        let shard = task.id.shard;
        let pinned_depths = task.pinned_depths;
        let levels = self.problem.topology.levels.iter().zip(task.caps.iter()).enumerate();
        levels.filter_map(move |(depth, (level, &cap))| {
            if cap == UNLIMITED || pinned_depths.contains(depth) {
                return None;
            }
            Some((ShardDomain { shard, depth, domain: level.domain(node)? }, cap))
        })
    }

    /// The domains of a node in which the task would count against one of the pods' own caps, each with that cap.
    fn own_cap_domains(
        &self,
        task: &Task<'_>,
        node: NodeId,
    ) -> impl Iterator<Item = (OwnCapDomain<'a>, usize)> + use<'a> {
        let problem = self.problem;
        let caps_of_task = task.own_caps;
        problem.own_caps.iter().take(OwnCap::MOST).enumerate().filter_map(move |(cap_index, own_cap)| {
            if !caps_of_task.contains(cap_index) {
                return None;
            }
            let name = problem.node(node)?.labels.get(&own_cap.key)?;
            Some((OwnCapDomain { cap_index, name }, own_cap.cap))
        })
    }

    /// Whether the task may go on a node, room aside. A task that has a node may move within a full domain, since
    /// leaving its present node makes a place there.
    pub fn allows(&self, task: &Task<'_>, node: NodeId) -> bool {
        task.usable.is_open(node)
            && task.volume.is_none_or(|volume| volume.contains(node))
            && task.closed.is_none_or(|closed| self.problem.node(node).is_some_and(|node| !closed.contains(node)))
            && self.keeps_own_caps(task, node)
            && self.keeps_shard_caps(task, node)
    }

    fn keeps_own_caps(&self, task: &Task<'_>, node: NodeId) -> bool {
        let is_already_in = |domain: OwnCapDomain<'_>| {
            let Some(present_node) = self.node_of(task) else { return false };
            self.own_cap_domains(task, present_node).any(|(present, _)| present == domain)
        };
        self.own_cap_domains(task, node)
            .all(|(domain, cap)| self.under_own_caps.get(&domain) < cap || is_already_in(domain))
    }

    fn keeps_shard_caps(&self, task: &Task<'_>, node: NodeId) -> bool {
        let is_already_in = |ShardDomain { depth, domain, .. }| {
            let Some(present_node) = self.node_of(task) else { return false };
            self.problem.topology.levels.get(depth).and_then(|level| level.domain(present_node)) == Some(domain)
        };
        self.shard_domains(task, node)
            .all(|(domain, cap)| self.under_shard_caps.get(&domain) < cap || is_already_in(domain))
    }

    /// Whether a node can take these requests, within `max-per-node`. Where one member takes another's place, the
    /// requests are the difference between the two, which counts no pod.
    pub fn has_room(&self, node: NodeId, requests: Resources) -> bool {
        let keeps_max_per_node = |max_per_node| requests.pods == 0 || self.on_nodes.members.get(&node) < max_per_node;
        self.problem.topology.policy.max_per_node.is_none_or(keeps_max_per_node)
            && requests.fits_in(self.problem.free_room(node) - self.added_load.get(&node).copied().unwrap_or_default())
    }

    pub fn can_place(&self, task: &Task<'_>, node: NodeId) -> bool {
        self.allows(task, node) && self.has_room(node, task.requests)
    }

    /// An upper bound on how many of these tasks their shards' caps let into a zone. The tasks are in slot order.
    pub fn most_that_can_enter(&self, zone: Option<DomainId>, tasks: &[&Task<'_>]) -> usize {
        let Some(zone) = zone else { return UNLIMITED };
        if self.ring.zone_count() > MANY_ZONES {
            return UNLIMITED;
        }
        let by_shard = tasks.chunk_by(|a, b| a.id.shard == b.id.shard);
        by_shard.map(|tasks_of_shard| self.most_of_shard_that_can_enter(zone, tasks_of_shard)).sum()
    }

    fn most_of_shard_that_can_enter(&self, zone: DomainId, tasks: &[&Task<'_>]) -> usize {
        let mut pinned_here = 0;
        let mut unpinned = 0;
        let mut free_places = 0;
        for task in tasks {
            if task.pinned_depths.contains(ZONE_DEPTH) {
                pinned_here += usize::from(task.pinned_zone == Some(zone));
                continue;
            }
            unpinned += 1;
            if let Some(cap) = task.caps.get(ZONE_DEPTH) {
                let in_zone =
                    self.under_shard_caps.get(&ShardDomain { shard: task.id.shard, depth: ZONE_DEPTH, domain: zone });
                free_places = cap.saturating_sub(in_zone).max(free_places);
            }
        }
        pinned_here + free_places.min(unpinned)
    }

    /// Gives a node to a task that has none. This checks nothing.
    pub fn place(&mut self, task: &Task<'_>, node: NodeId) {
        for (domain, _) in self.shard_domains(task, node) {
            self.under_shard_caps.add(domain);
        }
        for (domain, _) in self.own_cap_domains(task, node) {
            self.under_own_caps.add(domain);
        }
        self.on_nodes.add(task.id.position, node);
        self.in_zones.add(task.id.position, self.zone(node));
        self.add_load(node, task.requests);
        self.plan.set_node(task.id, Some(node));
    }

    /// Takes the task off its node, if it has one.
    pub fn unplace(&mut self, task: &Task<'_>) {
        let Some(node) = self.node_of(task) else { return };
        for (domain, _) in self.shard_domains(task, node) {
            self.under_shard_caps.remove(domain);
        }
        for (domain, _) in self.own_cap_domains(task, node) {
            self.under_own_caps.remove(domain);
        }
        self.on_nodes.remove(task.id.position, node);
        self.in_zones.remove(task.id.position, self.zone(node));
        self.remove_load(node, task.requests);
        self.plan.set_node(task.id, None);
    }
}
