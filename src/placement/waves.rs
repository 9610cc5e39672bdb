//! Divides nodes into the fewest waves, where all the nodes of one wave can be drained together.
//!
//! Shard A has members on nodes 0 and 1, shard B on nodes 1 and 2, and each may lose one member at a time. Then nodes
//! 0 and 2 can be drained together, and node 1 needs a wave of its own.
//!
//! This is graph colouring, for which no fast exact method is known. So we start with a greedy pass over the nodes in
//! zone order, since a wave for each zone is nearly always best. A search with a bounded number of steps then tries
//! for one wave fewer, again and again. A node is known here only by its index in the caller's list of nodes.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

/// The most times, in all, that the search may consider a wave for a node. This bounds its running time.
const MAX_STEPS: usize = 2_000_000;

/// A group of pods of which only so many may be down at once.
#[derive(Clone, Debug)]
pub struct PodsDownLimit {
    /// The node of each pod. A node with two of the pods is listed twice.
    pub nodes: Vec<usize>,
    pub at_once: usize,
}

#[derive(Debug)]
pub struct Waves {
    /// The wave of each node, counted from 0 with no gaps.
    pub of_node: Vec<usize>,
    /// Whether it is certain that no fewer waves would do. False if the search ran out of steps.
    pub is_fewest: bool,
}

impl Waves {
    /// `zones` has each node's zone, as a small number. A node that is over a limit by itself shares its wave with no
    /// other node under that limit.
    pub fn new(zones: &[usize], limits: &[PodsDownLimit]) -> Self {
        let mut draft = DraftWaves::new(zones.len(), limits);
        let mut zones_and_nodes: Vec<_> = zones.iter().copied().zip(0..).collect();
        zones_and_nodes.sort_unstable();

        let all_in_first_wave = zones_and_nodes.iter().map(|(_, node)| (*node, 0));
        let mut wave_count = draft.fill_greedily(all_in_first_wave, usize::MAX).unwrap_or(0);
        let mut best = draft.take_waves();
        let mut is_fewest = true;
        let connected_sets = draft.connected_sets();
        while wave_count > draft.fewest_conceivable() {
            let fits_in_fewer = connected_sets.iter().all(|nodes| draft.search(nodes, wave_count - 1));
            let waves = draft.take_waves();
            if !fits_in_fewer {
                is_fewest = draft.steps_taken < MAX_STEPS;
                break;
            }
            best = waves;
            wave_count -= 1;
        }

        // Among equally few waves, those that follow the zones leave the most room for the evicted pods.
        let wave_for_each_zone = zones_and_nodes.iter().map(|(zone, node)| (*node, zone % wave_count.max(1)));
        if draft.fill_greedily(wave_for_each_zone, wave_count) == Some(wave_count) {
            best = draft.take_waves();
        }
        Self { of_node: best, is_fewest }
    }
}

/// The pods that one node has under one limit.
#[derive(Clone, Copy)]
struct PodsUnderLimit {
    /// An index into the list of limits.
    limit: usize,
    pods: usize,
}

/// Waves in the making, in which some nodes have a wave.
struct DraftWaves<'a> {
    limits: &'a [PodsDownLimit],
    /// For each node, the limit with the most pods comes first. Limits that can never be exceeded are left out.
    limits_by_node: Vec<Vec<PodsUnderLimit>>,
    /// By limit and wave: how many of the limit's pods that wave takes down.
    pods_down: HashMap<(usize, usize), usize>,
    wave_by_node: Vec<Option<usize>>,
    steps_taken: usize,
}

impl<'a> DraftWaves<'a> {
    fn new(node_count: usize, limits: &'a [PodsDownLimit]) -> Self {
        let mut limits_by_node = vec![Vec::<PodsUnderLimit>::new(); node_count];
        let mut largest_first: Vec<_> = limits.iter().enumerate().collect();
        largest_first.sort_by_key(|(_, limit)| Reverse(limit.nodes.len()));
        for (index, limit) in largest_first.into_iter().filter(|(_, limit)| limit.nodes.len() > limit.at_once) {
            for node in &limit.nodes {
                let Some(on_node) = limits_by_node.get_mut(*node) else { continue };
                match on_node.last_mut() {
                    Some(last) if last.limit == index => last.pods += 1,
                    _ => on_node.push(PodsUnderLimit { limit: index, pods: 1 }),
                }
            }
        }
        Self {
            limits,
            limits_by_node,
            pods_down: HashMap::default(),
            wave_by_node: vec![None; node_count],
            steps_taken: 0,
        }
    }

    fn limits_on(&self, node: usize) -> &[PodsUnderLimit] {
        self.limits_by_node.get(node).map_or(&[], Vec::as_slice)
    }

    /// At least one, or a node under a limit of zero would fit in no wave.
    fn allowed_at_once(&self, limit: usize) -> usize {
        self.limits.get(limit).map_or(1, |limit| limit.at_once.max(1))
    }

    fn fits(&self, node: usize, wave: usize) -> bool {
        self.limits_on(node).iter().all(|on_node| {
            let already_down = self.pods_down.get(&(on_node.limit, wave)).copied().unwrap_or(0);
            already_down == 0 || already_down + on_node.pods <= self.allowed_at_once(on_node.limit)
        })
    }

    /// Moves the node to a wave, or out of all waves. Returns the wave that the node was in.
    fn set_wave(&mut self, node: usize, new_wave: Option<usize>) -> Option<usize> {
        let old_wave = std::mem::replace(self.wave_by_node.get_mut(node)?, new_wave);
        for on_node in self.limits_by_node.get(node)? {
            if let Some(wave) = old_wave {
                *self.pods_down.entry((on_node.limit, wave)).or_default() -= on_node.pods;
            }
            if let Some(wave) = new_wave {
                *self.pods_down.entry((on_node.limit, wave)).or_default() += on_node.pods;
            }
        }
        old_wave
    }

    /// Returns each node's wave, and leaves the draft empty.
    fn take_waves(&mut self) -> Vec<usize> {
        self.pods_down.clear();
        self.wave_by_node.iter_mut().map(|wave| wave.take().unwrap_or(0)).collect()
    }

    /// Takes pairs of a node and its preferred wave. Puts each node in that wave, or else in the first wave that it
    /// fits. Returns how many waves are used, or None if some node fits none of the first `max_waves`.
    fn fill_greedily(&mut self, nodes: impl Iterator<Item = (usize, usize)>, max_waves: usize) -> Option<usize> {
        let mut used_waves = HashSet::default();
        for (node, preferred_wave) in nodes {
            let wave = [preferred_wave].into_iter().chain(0..max_waves).find(|wave| self.fits(node, *wave))?;
            self.set_wave(node, Some(wave));
            used_waves.insert(wave);
        }
        Some(used_waves.len())
    }

    /// The waves that the most demanding limit needs by itself. Five pods on five nodes, two at once, need three.
    fn fewest_conceivable(&self) -> usize {
        let mut pods_by_limit = HashMap::<usize, usize>::default();
        for on_node in self.limits_by_node.iter().flatten() {
            *pods_by_limit.entry(on_node.limit).or_default() += self.allowed_at_once(on_node.limit).min(on_node.pods);
        }
        pods_by_limit.iter().map(|(limit, pods)| pods.div_ceil(self.allowed_at_once(*limit))).max().unwrap_or(1)
    }

    /// The sets of nodes that limits connect, each of which can be searched alone. A set is in breadth-first order,
    /// so that a bad choice in the search soon shows.
    fn connected_sets(&self) -> Vec<Vec<usize>> {
        let mut seen_nodes = vec![false; self.wave_by_node.len()];
        let mut seen_limits = vec![false; self.limits.len()];
        let mut sets = Vec::new();
        for first_node in 0..self.wave_by_node.len() {
            let mut set = Vec::new();
            let mut queue = VecDeque::from([first_node]);
            while let Some(node) = queue.pop_front() {
                if !mark_seen(&mut seen_nodes, node) {
                    continue;
                }
                set.push(node);
                for on_node in self.limits_on(node) {
                    if mark_seen(&mut seen_limits, on_node.limit)
                        && let Some(limit) = self.limits.get(on_node.limit)
                    {
                        queue.extend(&limit.nodes);
                    }
                }
            }
            if !set.is_empty() {
                sets.push(set);
            }
        }
        sets
    }

    /// Tries to put the nodes in at most `max_waves` waves, by backtracking. Empty waves are all alike, so a node is
    /// tried in the waves that are in use and in just one new wave.
    fn search(&mut self, nodes: &[usize], max_waves: usize) -> bool {
        // For each node that has a wave so far: how many waves that node and the nodes before it use.
        let mut waves_in_use = Vec::<usize>::new();
        while let Some(&node) = nodes.get(waves_in_use.len()) {
            let first_untried = self.set_wave(node, None).map_or(0, |tried| tried + 1);
            let used_by_earlier_nodes = waves_in_use.last().copied().unwrap_or(0);
            let mut choices = first_untried..max_waves.min(used_by_earlier_nodes + 1);
            self.steps_taken += choices.len() + 1;
            if self.steps_taken >= MAX_STEPS {
                return false;
            }
            if let Some(wave) = choices.find(|wave| self.fits(node, *wave)) {
                self.set_wave(node, Some(wave));
                waves_in_use.push(used_by_earlier_nodes.max(wave + 1));
            } else if waves_in_use.pop().is_none() {
                return false;
            }
        }
        true
    }
}

/// Returns whether the index is seen for the first time.
fn mark_seen(seen: &mut [bool], index: usize) -> bool {
    seen.get_mut(index).is_some_and(|was_seen| !std::mem::replace(was_seen, true))
}
