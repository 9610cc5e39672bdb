//! Mends a layout with no pod moved: by changing who is primary, or who replicates whom.

use std::collections::BTreeMap;

use super::{Network, SINK, SOURCE};
use crate::placement::Tally;

/// Shards whose replicas are exchanged at once. The work grows with the cube of their number.
const MOST_SHARDS: usize = 48;

/// Where a member runs, by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub zone: usize,
    pub node: usize,
}

/// Each shard's members, with its primary first.
pub struct Roles(pub Vec<Vec<Place>>);

/// One replica's change of shard.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exchange {
    pub shard: usize,
    pub position: usize,
    pub to: usize,
}

impl Roles {
    /// For each shard the position of its primary, with the fewest changes that leave as few as can be in one
    /// zone and, where that allows, less than half on one node. Also returns the most in one zone.
    pub fn spread_primaries(&self) -> (Vec<usize>, usize) {
        let count = self.0.len();
        let caps: Vec<_> = (1..=count).collect();
        let zone_cap = 1 + caps.partition_point(|cap| self.primaries_within(*cap, count).is_none());
        let minority = (count.saturating_sub(1) / 2).max(1);
        let found = self.primaries_within(zone_cap, minority).or_else(|| self.primaries_within(zone_cap, count));
        (found.unwrap_or_else(|| vec![0; count]), zone_cap)
    }

    fn primaries_within(&self, zone_cap: usize, node_cap: usize) -> Option<Vec<usize>> {
        let (mut network, mut zones, mut nodes) = (Network::new(), BTreeMap::new(), BTreeMap::new());
        let mut choices = Vec::new();
        for members in &self.0 {
            let shard = network.vertex();
            network.edge(SOURCE, shard, 1, 0);
            let choice = members.iter().enumerate().map(|(position, place)| {
                let zone = *zones.entry(place.zone).or_insert_with(|| leading_to(&mut network, SINK, zone_cap, None));
                let node = *nodes.entry(*place).or_insert_with(|| leading_to(&mut network, zone, node_cap, None));
                network.edge(shard, node, 1, i64::from(position > 0))
            });
            choices.push(choice.collect::<Vec<_>>());
        }
        network.fill();
        choices.iter().map(|edges| edges.iter().position(|edge| network.is_used(*edge))).collect()
    }

    /// The fewest exchanges that leave the fewest members sharing a node, and then over their shard's cap in
    /// a zone. Each shard keeps its size. They are in the order that leaves the fewest primaries alone.
    pub fn exchange_replicas(&self, zone_cap: impl Fn(usize) -> usize) -> Vec<Exchange> {
        const CROWDED_ZONE: i64 = 1 << 16;
        const SHARED_NODE: i64 = 1 << 32;
        let is_crowded = |(index, members): &(usize, &Vec<Place>)| {
            let (zones, nodes): (Tally<_>, Tally<_>) =
                (members.iter().map(|place| place.zone).collect(), members.iter().copied().collect());
            members.iter().any(|place| zones.get(&place.zone) > zone_cap(*index) || nodes.get(place) > 1)
        };
        let (crowded, others): (Vec<_>, Vec<_>) = self.0.iter().enumerate().partition(is_crowded);
        let shards: Vec<_> = crowded.into_iter().chain(others).take(MOST_SHARDS).collect();

        let (mut network, mut replicas, mut choices) = (Network::new(), Vec::new(), Vec::new());
        for (shard, members) in &shards {
            for (position, place) in members.iter().enumerate().skip(1) {
                let vertex = network.vertex();
                network.edge(SOURCE, vertex, 1, 0);
                replicas.push((*shard, position, *place, vertex));
            }
        }
        for (to, members) in &shards {
            let Some((primary, own)) = members.split_first() else { continue };
            let (whole, mut zones, mut nodes) =
                (leading_to(&mut network, SINK, own.len(), None), BTreeMap::new(), BTreeMap::new());
            for &(shard, position, place, vertex) in &replicas {
                let in_zone = zone_cap(*to).saturating_sub((primary.zone == place.zone).into());
                let zone = *zones
                    .entry(place.zone)
                    .or_insert_with(|| leading_to(&mut network, whole, in_zone, Some(CROWDED_ZONE)));
                let on_node = usize::from(*primary != place);
                let node =
                    *nodes.entry(place).or_insert_with(|| leading_to(&mut network, zone, on_node, Some(SHARED_NODE)));
                choices.push((
                    network.edge(vertex, node, 1, i64::from(shard != *to)),
                    Exchange { shard, position, to: *to },
                ));
            }
        }
        network.fill();
        let made =
            choices.into_iter().filter(|(edge, exchange)| network.is_used(*edge) && exchange.shard != exchange.to);
        self.in_safe_order(made.map(|(_, exchange)| exchange).collect())
    }

    /// A replica leaves the shard that has the most, so a shard is left alone only where each has just one.
    fn in_safe_order(&self, mut left: Vec<Exchange>) -> Vec<Exchange> {
        let mut sizes: BTreeMap<_, _> = self.0.iter().map(Vec::len).enumerate().collect();
        let mut ordered = Vec::new();
        while let Some(at) = (0..left.len()).rev().max_by_key(|at| sizes.get(&left.get(*at)?.shard)) {
            let next = left.remove(at);
            sizes.entry(next.shard).and_modify(|size| *size -= 1);
            sizes.entry(next.to).and_modify(|size| *size += 1);
            ordered.push(next);
        }
        ordered
    }
}

/// A new vertex from which `free` units reach another for nothing, and any more at a price, if there is one.
fn leading_to(network: &mut Network, to: usize, free: usize, price: Option<i64>) -> usize {
    let vertex = network.vertex();
    network.edge(vertex, to, free, 0);
    if let Some(price) = price {
        network.edge(vertex, to, usize::MAX / 2, price);
    }
    vertex
}
