//! Moves the nodes that have primaries into late waves, without adding a wave.
//!
//! A primary that is drained last hands its role to a sibling whose node is done, so it moves only once.
//!
//! Take two waves, and the nodes in them that limits connect. If those nodes all change places, the earlier ones going
//! to the later wave and the later ones to the earlier, every limit still holds. So we make each such exchange that
//! puts more primaries later, until there is none.

use foldhash::HashMap;

use super::{PodsDownLimit, Waves};

/// Each pass tries every pair of waves. Two or three nearly always reach the end, and this bounds the time.
const MAX_PASSES: usize = 8;

struct Exchanges<'a> {
    /// For each node, the indexes of the limits that it is under.
    limits_by_node: Vec<Vec<usize>>,
    primaries_by_node: &'a [usize],
    max_nodes: usize,
}

impl Waves {
    /// `limits` must not include `max_nodes`, which would connect every node.
    pub fn put_primaries_late(&mut self, limits: &[PodsDownLimit], primaries_by_node: &[usize], max_nodes: usize) {
        let mut limits_by_node = vec![Vec::new(); self.of_node.len()];
        for (index, limit) in limits.iter().enumerate().filter(|(_, limit)| limit.nodes.len() > limit.at_once) {
            for node in &limit.nodes {
                if let Some(of_node) = limits_by_node.get_mut(*node) {
                    of_node.push(index);
                }
            }
        }
        let exchanges = Exchanges { limits_by_node, primaries_by_node, max_nodes };
        let mut waves = vec![Vec::new(); self.of_node.iter().max().map_or(0, |last| last + 1)];
        for (node, wave) in self.of_node.iter().enumerate() {
            if let Some(nodes) = waves.get_mut(*wave) {
                nodes.push(node);
            }
        }
        for _ in 0..MAX_PASSES {
            if !exchanges.pass(&mut waves) {
                break;
            }
        }
        waves.retain(|nodes| !nodes.is_empty());
        for (wave, nodes) in waves.iter().enumerate() {
            for node in nodes {
                if let Some(of_node) = self.of_node.get_mut(*node) {
                    *of_node = wave;
                }
            }
        }
    }
}

impl Exchanges<'_> {
    fn primaries(&self, nodes: &[usize]) -> usize {
        nodes.iter().filter_map(|node| self.primaries_by_node.get(*node)).sum()
    }

    /// Returns whether anything has moved.
    fn pass(&self, waves: &mut [Vec<usize>]) -> bool {
        let mut has_moved = false;
        let mut unvisited = waves;
        while let Some((late, earlier_waves)) = unvisited.split_last_mut() {
            for early in earlier_waves.iter_mut().filter(|early| self.primaries(early) > 0) {
                has_moved |= self.exchange(early, late);
            }
            unvisited = earlier_waves;
        }
        has_moved
    }

    fn exchange(&self, early: &mut Vec<usize>, late: &mut Vec<usize>) -> bool {
        let mut has_moved = false;
        // Where waves are full, connected nodes of unequal number cannot change places, and whole waves still can.
        if self.primaries(early) > self.primaries(late) {
            std::mem::swap(early, late);
            has_moved = true;
        }
        for connected in self.connected_sets(early.iter().chain(late.iter()).copied()) {
            let (from_early, from_late): (Vec<_>, Vec<_>) = connected.iter().partition(|node| early.contains(node));
            let has_room = |wave: &[usize], leaving: &[usize], coming: &[usize]| {
                wave.len() - leaving.len() + coming.len() <= self.max_nodes
            };
            if self.primaries(&from_early) > self.primaries(&from_late)
                && has_room(early, &from_early, &from_late)
                && has_room(late, &from_late, &from_early)
            {
                early.retain(|node| !from_early.contains(node));
                late.retain(|node| !from_late.contains(node));
                early.extend(from_late);
                late.extend(from_early);
                has_moved = true;
            }
        }
        has_moved
    }

    fn connected_sets(&self, nodes: impl Iterator<Item = usize> + Clone) -> Vec<Vec<usize>> {
        let limits_of = |node: usize| self.limits_by_node.get(node).into_iter().flatten();
        let mut nodes_by_limit = HashMap::<usize, Vec<usize>>::default();
        for node in nodes.clone() {
            for limit in limits_of(node) {
                nodes_by_limit.entry(*limit).or_default().push(node);
            }
        }
        let mut seen = foldhash::HashSet::default();
        let mut sets = Vec::new();
        for first in nodes {
            let (mut set, mut to_visit) = (Vec::new(), vec![first]);
            while let Some(node) = to_visit.pop() {
                if seen.insert(node) {
                    set.push(node);
                    to_visit.extend(limits_of(node).filter_map(|limit| nodes_by_limit.remove(limit)).flatten());
                }
            }
            if self.primaries(&set) > 0 {
                sets.push(set);
            }
        }
        sets
    }
}
