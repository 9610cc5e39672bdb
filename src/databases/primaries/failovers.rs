//! Chooses each shard's primary, so that no zone or node holds more primaries than it must.
//!
//! Three shards have members in the zones (a, b), (a, c) and (b, a), with the primary first. Zone a holds two of the
//! three primaries. One failover, in the second shard, leaves one primary in each zone.

use std::collections::BTreeMap;

use super::flow::{FlowNetwork, SINK};
use super::locations::ShardLocations;

/// The most primaries that one zone, and one node, may hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrimaryCaps {
    pub zone: usize,
    pub node: usize,
}

impl ShardLocations {
    /// Returns the position of each shard's best primary, and the most primaries that one zone then holds.
    ///
    /// The first aim is as few primaries in one zone as can be. The second is less than half of them on one node,
    /// where the first allows that. The last is the fewest failovers.
    pub fn spread_primaries(&self) -> (Vec<usize>, usize) {
        let shard_count = self.0.len();
        let choose = |zone, node| self.primaries_within(PrimaryCaps { zone, node });
        let zone_caps: Vec<_> = (1..=shard_count).collect();
        let impossible_caps = zone_caps.partition_point(|cap| choose(*cap, shard_count).is_none());
        let zone_cap = impossible_caps + 1;
        let largest_minority = (shard_count.saturating_sub(1) / 2).max(1);
        let positions = choose(zone_cap, largest_minority)
            .or_else(|| choose(zone_cap, shard_count))
            .unwrap_or_else(|| vec![0; shard_count]);
        (positions, zone_cap)
    }

    /// The position of each shard's primary, with the fewest failovers. None if no choice keeps within the caps.
    pub fn primaries_within(&self, caps: PrimaryCaps) -> Option<Vec<usize>> {
        self.choose_primaries(caps).into_iter().collect()
    }

    /// How many shards are left with no place for their primary within the caps, whatever failovers are made.
    pub fn primaries_without_place(&self, caps: PrimaryCaps) -> usize {
        self.choose_primaries(caps).iter().filter(|position| position.is_none()).count()
    }

    /// Each shard sends one unit of flow through the node of one of its members, and then through that node's zone.
    /// The way through today's primary is free, and the way through a replica costs one failover.
    fn choose_primaries(&self, caps: PrimaryCaps) -> Vec<Option<usize>> {
        let mut network = FlowNetwork::new();
        let mut zone_vertices = BTreeMap::new();
        let mut node_vertices = BTreeMap::new();
        let mut edges_by_shard = Vec::new();
        for members in &self.0 {
            let shard = network.add_supply();
            let mut member_edges = Vec::with_capacity(members.len());
            for (position, place) in members.iter().enumerate() {
                let zone = *zone_vertices.entry(place.zone).or_insert_with(|| network.add_hard_limit(SINK, caps.zone));
                let node = *node_vertices.entry(*place).or_insert_with(|| network.add_hard_limit(zone, caps.node));
                let failovers = i64::from(position > 0);
                member_edges.push(network.add_edge(shard, node, 1, failovers));
            }
            edges_by_shard.push(member_edges);
        }
        network.send_all();
        edges_by_shard.iter().map(|edges| edges.iter().position(|edge| network.is_used(*edge))).collect()
    }
}
