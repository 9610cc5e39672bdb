//! Builders that fit a cluster and a workload on one line each.

mod failure;
mod plan;
mod pools;
mod properties;
mod rules;
mod waves;

use std::sync::Arc;

use super::*;
use crate::model::*;

pub const RACK: &str = "example.com/rack";
const POD: Resources = Resources { milli_cpu: 1000, memory: 0, ephemeral_storage: 0, pods: 1 };

/// `a1` is in zone `a`, and `x1` in none. `a1/r2` is in rack `r2`, `a1*3` has room for three pods,
/// `a1!` is cordoned, and `a1#` has a lasting taint.
pub fn node(text: &str) -> Node {
    let plain = text.trim_end_matches(['!', '#']);
    let (plain, room) = plain.split_once('*').map_or((plain, 100), |(name, room)| (name, room.parse().unwrap()));
    let (name, rack) = plain.split_once('/').map_or((plain, None), |(name, rack)| (name, Some(rack)));
    let zone = if name.starts_with('x') { None } else { Some(&name[..1]) };
    let labels =
        [(HOSTNAME, Some(name)), (ZONE, zone), (RACK, rack)].into_iter().filter_map(|(key, value)| Some((key, value?)));
    let taints = match text.chars().last() {
        Some('!') => vec![Taint::cordon()],
        Some('#') => vec![Taint { key: "gpu".into(), ..Taint::cordon() }],
        _ => Vec::new(),
    };
    Node {
        name: name.into(),
        labels: labels.collect(),
        taints,
        ready: true,
        allocatable: Resources { milli_cpu: room * 1000, pods: 110, ..POD },
        has_false_zone: false,
    }
}

fn volume(topology: &Topology, place: &str) -> Option<Arc<AllowedNodes>> {
    let key = if place.len() == 1 { ZONE } else { HOSTNAME };
    let terms = vec![Requirement::new(key, Operator::In, [place.into()]).into()];
    topology.allowed_nodes(&[Arc::new(NodeFilter { terms, ..NodeFilter::default() })])
}

/// Shards are separated by `|`. A member is `?` (absent), `a1` (running there), `a1+` (and with our
/// node rule), `@a` or `@a1` (absent, with a volume there) or `a1@a`. `~a` is a leftover volume.
pub fn problem(nodes: &str, shards: &str, policy: &Policy) -> Problem {
    problem_with(nodes, Vec::new(), &PodNeeds::default(), shards, policy)
}

pub fn problem_with(nodes: &str, pools: Vec<NodePool>, needs: &PodNeeds, shards: &str, policy: &Policy) -> Problem {
    let topology = Topologies::new(nodes.split_whitespace().map(|text| node(text).into()), pools)
        .topology(vec![needs.clone()], policy);
    let mut load = Load::default();
    let mut slot = |text: &str| {
        let member = text.trim_end_matches('+');
        let (node_name, place) = member.split_once('@').map_or((member, None), |(name, place)| (name, Some(place)));
        let node = topology.nodes.find(node_name);
        if node.is_some() {
            let taken = load.entry(node_name.into()).or_default();
            *taken = *taken + POD;
        }
        SlotToPlace {
            node,
            volume: place.and_then(|place| volume(&topology, place)),
            has_node_rule: text.ends_with('+'),
            ..SlotToPlace::new(POD, topology.usable[0].clone())
        }
    };
    let shards = shards.split('|').map(|shard| ShardToPlace {
        leftovers: shard.split_whitespace().filter_map(|text| volume(&topology, text.strip_prefix('~')?)).collect(),
        ..ShardToPlace::new(shard.split_whitespace().filter(|text| !text.starts_with('~')).map(&mut slot).collect())
    });
    Problem {
        shards: shards.collect(),
        topology,
        seed: 0,
        own_caps: Arc::default(),
        load: load.into(),
        released: Vec::new(),
    }
}

pub fn empty(shards: usize, members: usize) -> String {
    vec!["? ".repeat(members); shards].join("|")
}

pub fn with(change: impl FnOnce(&mut Policy)) -> Policy {
    let mut policy = Policy::default();
    change(&mut policy);
    policy
}

pub fn racks() -> Policy {
    with(|policy| policy.levels = vec![(RACK.into(), Mode::Balanced)])
}

pub fn name(problem: &Problem, node: Option<NodeId>) -> &str {
    node.map_or("?", |node| &problem.node(node).unwrap().name)
}

/// The last slot of the first shard.
pub fn last(problem: &Problem) -> SlotId {
    problem.slots_of(0).last().unwrap().0
}
