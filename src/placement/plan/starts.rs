//! Says where in the ring each slot starts its walk, and so which node the slot tries first.
//!
//! Each shard gets the next stretch of the ring. With three members a shard and three zones, that alone would put
//! every shard's first member in the same zone. So each stretch is rotated to where each position has been least
//! often: the first shard starts in zones a, b, c, the second in b, c, a, and the third in c, a, b.
//!
//! The starts depend on the workload's shape and the ring, and never on where a member runs, so they stay the same as
//! the members are placed.

use crate::placement::problem::Problem;
use crate::placement::tally::Tally;
use crate::placement::topology::{DomainId, NodeId, Ring};

/// Positions are evened out only in shards up to this size, since the work grows with the square of the size.
pub const MAX_SHARD_TO_EVEN_OUT: usize = 8;
/// The low 24 bits of the seed, which fit a `usize` on any machine and leave room to add to.
const SEED_MASK: u64 = 0xff_ffff;

pub struct RingStarts<'a> {
    problem: &'a Problem,
    ring: &'a Ring,
    next_start: usize,
    /// By position and node: how many slots of the earlier shards start there.
    starts_on_nodes: Tally<(usize, NodeId)>,
    /// The same, by position and zone.
    starts_in_zones: Tally<(usize, Option<DomainId>)>,
}

impl<'a> RingStarts<'a> {
    pub fn new(problem: &'a Problem, ring: &'a Ring) -> Self {
        let next_start = usize::try_from(problem.seed & SEED_MASK).unwrap_or(0);
        Self { problem, ring, next_start, starts_on_nodes: Tally::default(), starts_in_zones: Tally::default() }
    }

    /// The start of each slot of the next shard, by position.
    pub fn next_shard(&mut self, size: usize) -> impl Iterator<Item = usize> + use<> {
        let first_start = self.next_start;
        self.next_start += size;
        let should_rotate = size <= MAX_SHARD_TO_EVEN_OUT && self.problem.shards.len() > 1;
        let rotation = if should_rotate { self.choose_rotation(first_start, size) } else { 0 };
        (0..size).map(move |position| first_start + (position + rotation) % size)
    }

    /// Chooses the rotation that least repeats earlier shards, on nodes first and then in zones, and records it.
    fn choose_rotation(&mut self, first_start: usize, size: usize) -> usize {
        let first_nodes = (first_start..first_start + size).filter_map(|start| self.ring.walk(start).next());
        let stretch: Vec<_> = first_nodes.map(|node| (node, self.problem.topology.zone(node))).collect();
        let by_position = |rotation: usize| stretch.iter().cycle().skip(rotation).take(size).enumerate();
        let repeats = |rotation: &usize| {
            let mut on_nodes = 0;
            let mut in_zones = 0;
            for (position, (node, zone)) in by_position(*rotation) {
                on_nodes += self.starts_on_nodes.get(&(position, *node));
                in_zones += self.starts_in_zones.get(&(position, *zone));
            }
            (on_nodes, in_zones)
        };
        let rotation = (0..size).min_by_key(repeats).unwrap_or(0);
        for (position, (node, zone)) in by_position(rotation) {
            self.starts_on_nodes.add((position, *node));
            self.starts_in_zones.add((position, *zone));
        }
        rotation
    }
}
