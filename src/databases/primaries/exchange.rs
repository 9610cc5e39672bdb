//! Gives replicas to other shards, so that members of one shard no longer share a node or a zone.
//!
//! One shard has both of its members in zone a, and another has both in zone b. If the two replicas change shards,
//! each shard has a member in each zone, and no pod has moved.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::flow::{FlowNetwork, SINK, VertexId};
use super::locations::{MemberLocation, ShardLocations};
use crate::placement::Tally;

/// The most shards whose replicas are exchanged at once. The work grows with the cube of their number.
const MAX_EXCHANGING_SHARDS: usize = 48;
/// An exchange costs 1, so one member too many in a zone outweighs any number of exchanges.
const CROWDED_ZONE_COST: i64 = 1 << 16;
/// One shared node outweighs any number of crowded zones.
const SHARED_NODE_COST: i64 = 1 << 32;

/// The replica at `position` in `shard` starts to follow the primary of the shard `to`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ReplicaExchange {
    pub shard: usize,
    pub position: usize,
    pub to: usize,
}

/// A replica that may be given to any shard.
struct MovableReplica {
    shard: usize,
    position: usize,
    place: MemberLocation,
    vertex: VertexId,
}

impl ShardLocations {
    /// The fewest exchanges that leave the fewest members on a sibling's node, and then the fewest over their
    /// shard's cap in a zone. Each shard keeps its size. `zone_cap` takes a shard's index.
    ///
    /// Each replica sends one unit of flow to a shard, through that shard's vertices for the replica's node and zone.
    pub fn exchange_replicas(&self, zone_cap: impl Fn(usize) -> usize) -> Vec<ReplicaExchange> {
        let (crowded, others): (Vec<_>, Vec<_>) =
            self.0.iter().enumerate().partition(|(shard, members)| is_crowded(members, zone_cap(*shard)));
        let shards: Vec<_> = crowded.into_iter().chain(others).take(MAX_EXCHANGING_SHARDS).collect();

        let mut network = FlowNetwork::new();
        let mut replicas = Vec::new();
        for &(shard, members) in &shards {
            for (position, &place) in members.iter().enumerate().skip(1) {
                replicas.push(MovableReplica { shard, position, place, vertex: network.add_supply() });
            }
        }

        let mut choices = Vec::new();
        for &(to, members) in &shards {
            let Some((primary, current_replicas)) = members.split_first() else { continue };
            let shard_vertex = network.add_hard_limit(SINK, current_replicas.len());
            let mut zone_vertices = BTreeMap::new();
            let mut node_vertices = BTreeMap::new();
            for &MovableReplica { shard, position, place, vertex } in &replicas {
                // The primary stays, and takes up room in its own zone and on its own node.
                let room_in_zone = zone_cap(to).saturating_sub(usize::from(primary.zone == place.zone));
                let room_on_node = usize::from(*primary != place);
                let zone = *zone_vertices
                    .entry(place.zone)
                    .or_insert_with(|| network.add_soft_limit(shard_vertex, room_in_zone, CROWDED_ZONE_COST));
                let node = *node_vertices
                    .entry(place)
                    .or_insert_with(|| network.add_soft_limit(zone, room_on_node, SHARED_NODE_COST));
                let edge = network.add_edge(vertex, node, 1, i64::from(shard != to));
                choices.push((edge, ReplicaExchange { shard, position, to }));
            }
        }
        network.send_all();

        let mut exchanges = Vec::new();
        for (edge, exchange) in choices {
            if network.is_used(edge) && exchange.shard != exchange.to {
                exchanges.push(exchange);
            }
        }
        self.in_safe_order(exchanges)
    }

    /// Exchanges are made one by one, and this order leaves the fewest primaries without a replica meanwhile. The
    /// largest shard always gives up a replica next, so a primary is left alone only where each shard has just one.
    fn in_safe_order(&self, mut remaining: Vec<ReplicaExchange>) -> Vec<ReplicaExchange> {
        let mut shard_sizes: BTreeMap<_, _> = self.0.iter().map(Vec::len).enumerate().collect();
        let mut ordered = Vec::new();
        while let Some(index) = remaining.iter().position_min_by_key(|next| Reverse(shard_sizes.get(&next.shard))) {
            let next = remaining.remove(index);
            shard_sizes.entry(next.shard).and_modify(|size| *size -= 1);
            shard_sizes.entry(next.to).and_modify(|size| *size += 1);
            ordered.push(next);
        }
        ordered
    }
}

/// Whether two members of a shard share a node, or a zone holds more than `zone_cap` of them.
fn is_crowded(members: &[MemberLocation], zone_cap: usize) -> bool {
    let by_zone: Tally<_> = members.iter().map(|place| place.zone).collect();
    let by_node: Tally<_> = members.iter().copied().collect();
    members.iter().any(|place| by_zone.get(&place.zone) > zone_cap || by_node.get(place) > 1)
}
