//! Divides nodes into the fewest waves that can each be drained together. This is graph colouring, so
//! the search is bounded, and starts from the answer that is nearly always best: a wave for each zone.

use std::cmp::Reverse;
use std::collections::VecDeque;

use foldhash::HashMap;

/// Waves tried for nodes in the search for fewer waves, in all.
const EFFORT: usize = 2_000_000;

/// Pods of which only so many may be away at once.
#[derive(Clone, Debug)]
pub struct Limit {
    /// The node of each, as a place in the list of nodes.
    pub nodes: Vec<usize>,
    pub at_once: usize,
}

#[derive(Debug)]
pub struct Waves {
    /// The wave of each node, counted from 0 with no gaps.
    pub of_node: Vec<usize>,
    /// Whether it is certain that no fewer would do.
    pub is_fewest: bool,
}

struct Board<'a> {
    limits: &'a [Limit],
    /// By node: each limit that it is under and its pods there, the largest limit first.
    shares: Vec<Vec<(usize, usize)>>,
    /// The pods away, by limit and wave.
    away: HashMap<(usize, usize), usize>,
    waves: Vec<Option<usize>>,
    effort: usize,
}

impl Waves {
    /// Takes each node's zone, as a small number. A node that is over a limit by itself shares its wave
    /// with no other node under that limit.
    pub fn new(zones: &[usize], limits: &[Limit]) -> Self {
        let mut board = Board::new(zones.len(), limits);
        let mut by_zone: Vec<_> = zones.iter().copied().zip(0..).collect();
        by_zone.sort_unstable();
        let mut count = board.fill(by_zone.iter().map(|(_, node)| (*node, 0)), usize::MAX).unwrap_or(0);
        let (mut best, parts, mut is_fewest) = (board.take(), board.parts(), true);
        while count > board.lower_bound() {
            if !parts.iter().all(|part| board.search(part, count - 1)) {
                is_fewest = board.effort < EFFORT;
                board.take();
                break;
            }
            (best, count) = (board.take(), count - 1);
        }
        // Among equally few waves, those that follow the zones leave the most room for what is evicted.
        if board.fill(by_zone.iter().map(|(zone, node)| (*node, zone % count.max(1))), count) == Some(count) {
            best = board.take();
        }
        Self { of_node: best, is_fewest }
    }
}

impl<'a> Board<'a> {
    fn new(nodes: usize, limits: &'a [Limit]) -> Self {
        let mut shares = vec![Vec::<(usize, usize)>::new(); nodes];
        let mut largest_first: Vec<_> = limits.iter().enumerate().collect();
        largest_first.sort_by_key(|(_, limit)| Reverse(limit.nodes.len()));
        for (place, limit) in largest_first.into_iter().filter(|(_, limit)| limit.nodes.len() > limit.at_once) {
            for node in &limit.nodes {
                let Some(own) = shares.get_mut(*node) else { continue };
                match own.last_mut() {
                    Some((last, pods)) if *last == place => *pods += 1,
                    _ => own.push((place, 1)),
                }
            }
        }
        Self { limits, shares, away: HashMap::default(), waves: vec![None; nodes], effort: 0 }
    }

    fn shares(&self, node: usize) -> &[(usize, usize)] {
        self.shares.get(node).map_or(&[], Vec::as_slice)
    }

    fn at_once(&self, limit: usize) -> usize {
        self.limits.get(limit).map_or(1, |limit| limit.at_once.max(1))
    }

    fn fits(&self, node: usize, wave: usize) -> bool {
        self.shares(node).iter().all(|(limit, pods)| {
            self.away.get(&(*limit, wave)).is_none_or(|away| *away == 0 || away + pods <= self.at_once(*limit))
        })
    }

    /// Returns the wave that the node was in.
    fn put(&mut self, node: usize, wave: Option<usize>) -> Option<usize> {
        let before = std::mem::replace(self.waves.get_mut(node)?, wave);
        for (limit, pods) in self.shares.get(node)? {
            before.inspect(|before| *self.away.entry((*limit, *before)).or_default() -= pods);
            wave.inspect(|wave| *self.away.entry((*limit, *wave)).or_default() += pods);
        }
        before
    }

    /// Empties the board, and returns each node's wave.
    fn take(&mut self) -> Vec<usize> {
        self.away.clear();
        self.waves.iter_mut().map(|wave| wave.take().unwrap_or(0)).collect()
    }

    /// Puts each node in the wave given with it, or else the first that fits. Returns how many are used.
    fn fill(&mut self, nodes: impl Iterator<Item = (usize, usize)>, most: usize) -> Option<usize> {
        let mut used = foldhash::HashSet::default();
        for (node, wish) in nodes {
            let wave = [wish].into_iter().chain(0..most).find(|wave| self.fits(node, *wave))?;
            self.put(node, Some(wave));
            used.insert(wave);
        }
        Some(used.len())
    }

    fn lower_bound(&self) -> usize {
        let mut pods = HashMap::<usize, usize>::default();
        for (limit, on_node) in self.shares.iter().flatten() {
            *pods.entry(*limit).or_default() += self.at_once(*limit).min(*on_node);
        }
        pods.iter().map(|(limit, pods)| pods.div_ceil(self.at_once(*limit))).max().unwrap_or(1)
    }

    /// The sets of nodes that limits join, each breadth first, so that a bad choice soon shows.
    fn parts(&self) -> Vec<Vec<usize>> {
        let (mut seen, mut followed) = (vec![false; self.waves.len()], vec![false; self.limits.len()]);
        let is_new = |seen: &mut [bool], at: usize| seen.get_mut(at).is_some_and(|seen| !std::mem::replace(seen, true));
        let mut parts = Vec::new();
        for first in 0..self.waves.len() {
            let (mut part, mut queue) = (Vec::new(), VecDeque::from([first]));
            while let Some(node) = queue.pop_front() {
                if is_new(&mut seen, node) {
                    part.push(node);
                    let limits = self.shares(node).iter().filter(|(limit, _)| is_new(&mut followed, *limit));
                    queue
                        .extend(limits.filter_map(|(limit, _)| self.limits.get(*limit)).flat_map(|limit| &limit.nodes));
                }
            }
            parts.extend(Some(part).filter(|part| !part.is_empty()));
        }
        parts
    }

    /// Backtracks. Waves are alike, so a node never opens any but the next.
    fn search(&mut self, nodes: &[usize], most: usize) -> bool {
        // For each node that has a wave, how many waves it and those before it use.
        let mut opened = Vec::<usize>::new();
        while let Some(&node) = nodes.get(opened.len()) {
            let (first, before) = (self.put(node, None).map_or(0, |tried| tried + 1), opened.last().map_or(0, |n| *n));
            let choices = first..most.min(before + 1);
            self.effort += choices.len() + 1;
            match choices.into_iter().find(|wave| self.fits(node, *wave)) {
                _ if self.effort >= EFFORT => return false,
                Some(wave) => {
                    self.put(node, Some(wave));
                    opened.push(before.max(wave + 1));
                }
                None if opened.pop().is_none() => return false,
                None => {}
            }
        }
        true
    }
}
