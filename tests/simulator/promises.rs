//! The promises, as checks on the model. They are worked out from the history, not from the product's view.

use std::collections::BTreeMap;

use serde_json::Value;

use super::cluster::{Cluster, Division, HOST, Node, Phase, Pod, Set, ZONE};
use super::history::{Autoscaler, Disk, OwnRule, SUPPLIED_ZONES, ZONES};
use super::objects;
use super::replicas::Replica;
use super::scheduler::{Attempt, Rules, selects};

/// A pod that was admitted before a sibling's volume existed has this many seconds to be recreated.
const RECREATED_WITHIN: u64 = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    NoPodIsHarmed,
    OlderPodsKeepNobodyOut,
    VolumesKeepTheirPlace,
    WaitsHaveAReason,
    EvictedMembersStartAgain,
    ApartByNode,
    ApartByZone,
    ApartWhileWeAreDown,
    Spared,
    ComesToRest,
    EveryMemberRuns,
    EveryNodeDrains,
}

#[derive(Debug)]
pub struct Broken {
    pub promise: Promise,
    pub how: String,
}

impl Promise {
    pub fn check(self, holds: bool, how: impl FnOnce() -> String) -> Result<(), Broken> {
        if holds { Ok(()) } else { Err(Broken { promise: self, how: how() }) }
    }
}

/// What a pod was owed when it was admitted.
#[derive(Clone)]
pub struct Expected {
    division: Division,
    siblings: Vec<String>,
    is_node_required: bool,
    is_zone_required: bool,
    /// None where no hard cap is promised, or the replica could not know it yet.
    zone_cap: Option<usize>,
    has_volume: bool,
}

impl Expected {
    pub fn new(cluster: &Cluster, set: usize, ordinal: usize, lagging: &[String], autoscaler: Autoscaler) -> Self {
        let set = &cluster.sets[set];
        let (siblings, zone) = (set.siblings(ordinal), set.setting("zone", "balanced"));
        let is_node_required = set.setting("node", "required") == "required";
        let is_sure = !lagging.iter().any(|kind| kind == "Node" || kind == "ConfigMap")
            && !cluster.waits.to_string().contains(&set.name);
        let zone_cap = match zone {
            "required" => Some(1),
            "balanced" if is_sure => smallest_zone_cap(cluster, siblings.len() + 1, is_node_required, autoscaler),
            _ => None,
        };
        Self {
            division: set.division(),
            // A pod cannot have a second hard spread on the zone.
            zone_cap: zone_cap.filter(|_| set.own_rule != OwnRule::ZoneSpread),
            has_volume: cluster.volume(&set.pod_name(ordinal)).is_some(),
            is_zone_required: zone == "required",
            is_node_required,
            siblings,
        }
    }
}

fn smallest_zone_cap(
    cluster: &Cluster,
    members: usize,
    is_node_required: bool,
    autoscaler: Autoscaler,
) -> Option<usize> {
    let mut places = BTreeMap::<&str, usize>::new();
    for node in cluster.nodes.values() {
        *places.entry(node.zone()).or_default() += if is_node_required { 1 } else { members };
    }
    if autoscaler == Autoscaler::Karpenter {
        places.extend(ZONES[..SUPPLIED_ZONES].iter().map(|zone| (*zone, members)));
    }
    (1..=members).find(|cap| places.values().map(|places| places.min(cap)).sum::<usize>() >= members)
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, part)| contains(&whole[name], part)),
        (Value::Array(all), Value::Array(parts)) => {
            parts.iter().all(|part| all.iter().any(|whole| contains(whole, part)))
        }
        _ => whole == part,
    }
}

pub fn check_patch(own: &Value, admitted: &Value) -> Result<(), Broken> {
    let spreads = admitted["spec"]["topologySpreadConstraints"].as_array().into_iter().flatten();
    let keys: Vec<_> = spreads.map(|spread| (&spread["topologyKey"], &spread["whenUnsatisfiable"])).collect();
    let is_valid = keys.iter().enumerate().all(|(at, key)| !keys[..at].contains(key));
    Promise::NoPodIsHarmed.check(is_valid && contains(admitted, own), || format!("{own} became {admitted}"))
}

pub fn check_always(cluster: &Cluster) -> Result<(), Broken> {
    cluster.pods.values().try_for_each(|pod| {
        let budgets = cluster.budgets.values().filter(|budget| selects(&budget.selector, &pod.labels)).count();
        Promise::EveryNodeDrains.check(budgets < 2, || format!("{} is under two budgets", pod.name))
    })
}

/// `open` is how many nodes the scheduler found for the pod.
pub fn check_attempt(cluster: &Cluster, pod: &Pod, open: usize) -> Result<(), Broken> {
    let is_unhindered =
        pod.expected.is_none() || Attempt::new(cluster, pod, Rules::OursOnThisPodOnly).open_nodes().len() == open;
    Promise::OlderPodsKeepNobodyOut
        .check(is_unhindered, || format!("our rule on another pod keeps {} off a node", pod.name))
}

pub fn check_binding(cluster: &Cluster, pod: &Pod, node: &Node, uptime: u64) -> Result<(), Broken> {
    let (name, set) = (&pod.name, &cluster.sets[pod.set]);
    let Some(expected) = &pod.expected else { return check_unadmitted(cluster, pod, node) };
    // A member's own volume outranks the promises to its siblings.
    if expected.has_volume || expected.division != set.division() {
        return Ok(());
    }
    let siblings: Vec<_> =
        set.siblings(pod.ordinal).into_iter().filter(|other| expected.siblings.contains(other)).collect();
    let near = |key: &'static str| {
        siblings.iter().filter(move |other| cluster.node_of(other).is_some_and(|on| on.labels[key] == node.labels[key]))
    };
    let beside = near(HOST).next();
    Promise::ApartByNode
        .check(!expected.is_node_required || beside.is_none(), || format!("{name} joins {beside:?}"))?;
    let in_zone = near(ZONE).count();
    Promise::ApartByZone.check(expected.zone_cap.is_none_or(|cap| in_zone < cap), || {
        format!("{name} joins {in_zone} siblings in zone {}, with a cap of {:?}", node.zone(), expected.zone_cap)
    })?;
    siblings.iter().try_for_each(|other| {
        let is_taken = cluster.volume(other).is_some_and(|volume| {
            let is_exclusive = if volume.key == HOST { expected.is_node_required } else { expected.is_zone_required };
            let is_still_asked = set.setting("node", "required") == "required" && volume.key == HOST
                || set.setting("zone", "balanced") == "required" && volume.key == ZONE;
            is_exclusive && is_still_asked && volume.reaches(node) && volume.made_at + RECREATED_WITHIN < uptime
        });
        Promise::VolumesKeepTheirPlace
            .check(!is_taken, || format!("{name} takes {}, where {other} has its volume", node.name))
    })
}

fn check_unadmitted(cluster: &Cluster, pod: &Pod, node: &Node) -> Result<(), Broken> {
    let is_owed_its_node = |other: &&Pod| {
        other.node.as_ref() == Some(&node.name)
            && other
                .expected
                .as_ref()
                .is_some_and(|own| own.is_node_required && !own.has_volume && own.siblings.contains(&pod.name))
    };
    let joined = cluster.pods.values().find(is_owed_its_node).map(|other| &other.name);
    Promise::ApartWhileWeAreDown
        .check(joined.is_none(), || format!("{} missed the webhook, and joins {joined:?}", pod.name))
}

/// The leader, with a current cache, has evicted a pod that had a node. `before` is None if no set asks for repair.
pub fn check_move(before: Option<&Cluster>, leader: &Replica, name: &str) -> Result<(), Broken> {
    let asked = before.filter(|cluster| cluster.sets[cluster.pods[name].set].setting("repair", "off") == "on");
    let Some(cluster) = asked else {
        return Promise::Spared.check(false, || format!("{name} is evicted with repair off"));
    };
    let (old, set) = (&cluster.pods[name], &cluster.sets[cluster.pods[name].set]);
    let is_whole = set.siblings(old.ordinal).iter().all(|other| cluster.is_ready(other));
    Promise::Spared.check(is_whole, || format!("{name} is evicted while a sibling is down"))?;
    Promise::Spared
        .check(!set.is_live() || !set.is_primary(old.ordinal), || format!("{name}, a primary, is evicted"))?;
    let own = objects::new_pod(set, old.ordinal);
    let next = Pod::new(cluster, old.set, old.ordinal, &own, leader.admit(&own)?);
    let can_start = !Attempt::new(cluster, &next, Rules::All).open_nodes().is_empty();
    Promise::EvictedMembersStartAgain.check(can_start, || format!("{name} is evicted, and its next pod fits nowhere"))
}

/// Once every wait that can end has ended, each node that a Pending member could use with no webhook
/// must be closed to it for the sake of a promise.
pub fn check_at_rest(cluster: &Cluster) -> Result<(), Broken> {
    for pod in cluster.pods.values().filter(|pod| pod.phase == Phase::Refused) {
        let set = &cluster.sets[pod.set];
        for node in Attempt::new(cluster, pod, Rules::NoWebhook).open_nodes() {
            let has_reason = pod.ordinal >= set.replicas || is_kept_off(cluster, set, pod, node);
            Promise::WaitsHaveAReason
                .check(has_reason, || format!("{} is Pending, and could use {}", pod.name, node.name))?;
        }
    }
    Ok(())
}

fn is_kept_off(cluster: &Cluster, set: &Set, pod: &Pod, node: &Node) -> bool {
    let own_volume = cluster.volume(&pod.name);
    if own_volume.is_some_and(|volume| volume.key == HOST) {
        return false;
    }
    // A member that a scale-down has yet to remove is a sibling still.
    let last = cluster.pods.values().filter(|other| other.set == pod.set).map(|other| other.ordinal + 1).max();
    let pods = if set.is_live() { set.replicas } else { set.replicas.max(last.unwrap_or(0)) };
    let siblings = set.siblings_among(pod.ordinal, pods, set.division());
    let holding = |key: &str| {
        let has_volume_there = |other: &str| {
            cluster.volume(other).is_some_and(|volume| {
                volume.reaches(node) && volume.key == key || key == ZONE && volume.domain.starts_with(node.zone())
            })
        };
        let runs_there = |other: &str| cluster.node_of(other).is_some_and(|on| on.labels[key] == node.labels[key]);
        siblings.iter().filter(|other| runs_there(other) || has_volume_there(other)).count()
    };
    let nodes_in_zone = cluster.nodes.values().filter(|other| other.zone() == node.zone()).count();
    let is_node_held = holding(HOST) > 0 || (set.disk == Disk::Zonal && holding(ZONE) >= nodes_in_zone);
    let waits_for_ever = match set.setting("wait", "auto") {
        "auto" => set.disk != Disk::None && own_volume.is_none(),
        wait => wait == "forever",
    };
    let is_firm = |mode: &str| mode == "required" || (mode == "balanced" && waits_for_ever);
    let of_workload =
        cluster.pods.values().filter(|other| other.set == pod.set && other.node.as_ref() == Some(&node.name));
    (is_firm(set.setting("node", "required")) && is_node_held)
        || (is_firm(set.setting("zone", "balanced")) && own_volume.is_none() && holding(ZONE) > 0)
        || own_volume.is_none()
            && set.settings.get("max-per-node").is_some_and(|cap| of_workload.count() >= cap.parse().unwrap())
}
