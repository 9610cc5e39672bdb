//! Divides the nodes that can be drained into waves, and finds the drains that would hang.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use itertools::Itertools;

use super::limits::{DrainLimits, GroupLimit, NodeIndex, PodIndex, PodToEvict};
use super::result::{Blocker, DrainPlan, Group, OnNode, UnknownWorkload};
use super::unknown;
use crate::model::{Pod, Text};
use crate::placement::{Load, NodeId, Nodes, PodsDownLimit, Waves};
use crate::view::scheduling::RestartCheck;
use crate::view::{NamespaceView, Storage, Until};

/// The wave of each node of the cluster, by the node's number. It is a list and not a map, because it is read for
/// every node that an evicted pod might start on.
struct WaveByNode(Vec<Option<usize>>);

impl WaveByNode {
    /// None for a node that is not to be drained, or cannot be.
    fn get(&self, node: NodeId) -> Option<usize> {
        self.0.get(node.index()).copied().flatten()
    }

    fn set(&mut self, node: NodeId, wave: usize) {
        if let Some(entry) = self.0.get_mut(node.index()) {
            *entry = Some(wave);
        }
    }

    fn are_drained_together(&self, a: NodeId, b: NodeId) -> bool {
        self.get(a).is_some_and(|wave| self.get(b) == Some(wave))
    }
}

impl DrainPlan {
    /// `to_drain` are the nodes to plan for, and `max_nodes` is the most that one wave may have.
    pub fn new(
        nodes: &Nodes,
        load: &Load,
        namespaces: &[(NamespaceView, Storage<'_>)],
        to_drain: &[NodeId],
        max_nodes: Option<usize>,
    ) -> Self {
        let mut limits = list_limits(nodes, namespaces, to_drain);
        let mut restarts = RestartCheck::new(nodes, load);
        for (index, blocker) in hanging_drains(&limits, &mut restarts, |a, b| a == b) {
            limits.blocked.entry(index).or_insert(blocker);
        }
        let blocked_nodes = nodes_of(&limits, limits.blocked.keys().copied());
        let drainable: Vec<_> =
            (0..to_drain.len()).map(NodeIndex).filter(|node| !blocked_nodes.contains_key(node)).collect();
        let drainable_ids: Vec<_> = drainable.iter().filter_map(|node| to_drain.get(node.0).copied()).collect();

        let node_limits: Vec<_> =
            limits.groups.iter().map(|group| limit_on_nodes(&limits, group, &drainable)).collect();
        let zones = zone_numbers(nodes, &drainable_ids);
        let Waves { of_node, mut is_fewest } =
            divide_into_waves(&zones, &node_limits, &primaries_by_node(&limits, &drainable), max_nodes);
        let mut waves = WaveByNode(vec![None; nodes.iter().count()]);
        for (node, wave) in drainable_ids.iter().zip(of_node) {
            waves.set(*node, wave);
        }

        // A drain may hang only because the rest of its wave is cordoned too. Such a node gets a wave to itself.
        let hanging = hanging_drains(&limits, &mut restarts, |a, b| waves.are_drained_together(a, b));
        let mut next_wave = drainable.len();
        for (node_index, node) in nodes_of(&limits, hanging.into_iter().map(|(index, _)| index)) {
            if !blocked_nodes.contains_key(&node_index) {
                waves.set(node, next_wave);
                next_wave += 1;
                is_fewest = false;
            }
        }

        let names_by_wave = names_by_wave(nodes, &waves);
        let blocked = limits.blocked.iter().filter_map(|(index, why)| Some(finding(limits.pod(*index)?, why.clone())));
        Self {
            bottlenecks: bottlenecks(&limits, &node_limits, names_by_wave.len()),
            blocked: sorted_by_node(blocked.collect()),
            pending: sorted_by_node(pods_left_pending(&limits, &mut restarts, &waves)),
            primaries: on_drained_nodes(&limits, &limits.primaries, &waves),
            outages: on_drained_nodes(&limits, &limits.outages, &waves),
            unknown_workloads: unknown_workloads(namespaces, &names_by_wave),
            waves: names_by_wave,
            is_fewest,
        }
    }
}

fn divide_into_waves(
    zones: &[usize],
    limits: &[PodsDownLimit],
    primaries: &[usize],
    max_nodes: Option<usize>,
) -> Waves {
    let size_limit = max_nodes.map(|at_once| PodsDownLimit { nodes: (0..zones.len()).collect(), at_once });
    let all_limits: Vec<_> = limits.iter().cloned().chain(size_limit).collect();
    let mut waves = Waves::new(zones, &all_limits);
    waves.put_primaries_late(limits, primaries, max_nodes.unwrap_or(usize::MAX));
    waves
}

/// How many primaries each of the nodes in `drainable` has.
fn primaries_by_node(limits: &DrainLimits<'_>, drainable: &[NodeIndex]) -> Vec<usize> {
    let counts = limits.primaries.keys().filter_map(|index| limits.pod(*index)).map(|pod| pod.node_index.0).counts();
    drainable.iter().map(|node| counts.get(&node.0).copied().unwrap_or(0)).collect()
}

fn on_drained_nodes<T: Clone>(
    limits: &DrainLimits<'_>,
    findings: &BTreeMap<PodIndex, T>,
    waves: &WaveByNode,
) -> Vec<OnNode<T>> {
    let with_pods = findings.iter().filter_map(|(index, found)| Some((limits.pod(*index)?, found)));
    let drained = with_pods.filter(|(pod, _)| waves.get(pod.node).is_some());
    sorted_by_node(drained.map(|(pod, found)| finding(pod, found.clone())).collect())
}

fn unknown_workloads(namespaces: &[(NamespaceView, Storage<'_>)], names_by_wave: &[Vec<Text>]) -> Vec<UnknownWorkload> {
    let mut wave_by_node = HashMap::default();
    for (number, names) in (1..).zip(names_by_wave) {
        wave_by_node.extend(names.iter().map(|name| (name, number)));
    }
    let wave_of = |pod: &Pod| wave_by_node.get(pod.node.as_ref()?).copied();
    namespaces.iter().flat_map(|(namespace, _)| unknown::taken_whole(namespace, wave_of)).collect()
}

fn list_limits<'a>(
    nodes: &Nodes,
    namespaces: &'a [(NamespaceView, Storage<'_>)],
    to_drain: &[NodeId],
) -> DrainLimits<'a> {
    let by_name: HashMap<_, _> = (to_drain.iter().enumerate())
        .filter_map(|(position, id)| Some((&nodes.get(*id)?.name, (*id, NodeIndex(position)))))
        .collect();
    let mut limits = DrainLimits::default();
    for (namespace, storage) in namespaces {
        limits.add_namespace(namespace, *storage, &by_name);
    }
    limits
}

/// The nodes that these pods are on, in the order of the nodes to drain.
fn nodes_of(limits: &DrainLimits<'_>, pods: impl Iterator<Item = PodIndex>) -> BTreeMap<NodeIndex, NodeId> {
    pods.filter_map(|index| limits.pod(index)).map(|pod| (pod.node_index, pod.node)).collect()
}

/// Finds the pods that a drain would never reach. If a Postgres of two has both its local disks on one node,
/// orders-0 is evicted and stays Pending, so orders-1 is refused for ever. `are_cordoned_together` says whether one
/// node is cordoned while another is drained.
fn hanging_drains(
    limits: &DrainLimits<'_>,
    restarts: &mut RestartCheck<'_>,
    are_cordoned_together: impl Fn(NodeId, NodeId) -> bool,
) -> Vec<(PodIndex, Blocker)> {
    let mut hanging = Vec::new();
    for GroupLimit { group, at_once, pods } in &limits.groups {
        if pods.len() <= *at_once {
            continue;
        }
        let mut pods: Vec<_> = pods.iter().filter_map(|index| Some((*index, limits.pod(*index)?))).collect();
        pods.sort_by_key(|(_, pod)| pod.node_index);
        for on_one_node in pods.chunk_by(|(_, a), (_, b)| a.node == b.node) {
            if on_one_node.len() <= *at_once {
                continue;
            }
            let (stuck, restarting): (Vec<_>, Vec<_>) = on_one_node.iter().partition(|(_, pod)| {
                let is_cordoned = |node| are_cordoned_together(node, pod.node);
                restarts.pending_until(&pod.evicted, is_cordoned) == Some(Until::NodeReturns)
            });
            if *group == Group::Shard && stuck.iter().all(|(_, pod)| pod.siblings_may_follow()) {
                continue;
            }
            // Once `at_once` pods of the group are stuck, the next one is refused for ever.
            let Some((_, last_to_go)) = stuck.get(at_once - 1) else { continue };
            if let Some((refused, _)) = restarting.first().or(stuck.last()) {
                hanging.push((*refused, Blocker::Beside(last_to_go.evicted.pod.name.clone(), group.clone())));
            }
        }
    }
    hanging
}

/// A group's limit for `Waves`, which knows each node by its position in `drainable`.
fn limit_on_nodes(limits: &DrainLimits<'_>, group: &GroupLimit, drainable: &[NodeIndex]) -> PodsDownLimit {
    let pods = group.pods.iter().filter_map(|index| limits.pod(*index));
    PodsDownLimit {
        nodes: pods.filter_map(|pod| drainable.binary_search(&pod.node_index).ok()).collect(),
        at_once: group.at_once,
    }
}

/// The zone of each of these nodes, as its number among the zones sorted by name.
fn zone_numbers(nodes: &Nodes, ids: &[NodeId]) -> Vec<usize> {
    let zone_of = |id: &NodeId| nodes.get(*id).and_then(|node| node.zone());
    let zones = Vec::from_iter(ids.iter().map(zone_of).collect::<BTreeSet<_>>());
    ids.iter().map(|id| zones.binary_search(&zone_of(id)).unwrap_or(0)).collect()
}

fn names_by_wave(nodes: &Nodes, waves: &WaveByNode) -> Vec<Vec<Text>> {
    let mut by_wave = BTreeMap::<_, Vec<_>>::new();
    for (id, node) in nodes.iter() {
        if let Some(wave) = waves.get(id) {
            by_wave.entry(wave).or_default().push(node.name.clone());
        }
    }
    by_wave.into_values().collect()
}

/// The pods that have no node to start on while their wave is drained.
fn pods_left_pending(
    limits: &DrainLimits<'_>,
    restarts: &mut RestartCheck<'_>,
    waves: &WaveByNode,
) -> Vec<OnNode<Until>> {
    let mut pending = Vec::new();
    for pod in &limits.pods {
        if pod.may_stay_pending()
            && waves.get(pod.node).is_some()
            && let Some(until) = restarts.pending_until(&pod.evicted, |node| waves.are_drained_together(node, pod.node))
        {
            pending.push(finding(pod, until));
        }
    }
    pending
}

/// The groups that alone need as many waves as the plan has. Shards are left out, since nobody would loosen them.
fn bottlenecks(limits: &DrainLimits<'_>, node_limits: &[PodsDownLimit], wave_count: usize) -> Vec<(Text, Group)> {
    let mut bottlenecks = Vec::new();
    for (GroupLimit { group, pods, .. }, limit) in limits.groups.iter().zip(node_limits) {
        let waves_needed = limit.nodes.iter().collect::<BTreeSet<_>>().len().div_ceil(limit.at_once);
        if *group != Group::Shard
            && waves_needed >= wave_count.max(2)
            && let Some(pod) = pods.first().and_then(|index| limits.pod(*index))
        {
            bottlenecks.push((pod.namespace.clone(), group.clone()));
        }
    }
    bottlenecks
}

fn finding<T>(pod: &PodToEvict<'_>, finding: T) -> OnNode<T> {
    let node = pod.evicted.pod.node.clone().unwrap_or_default();
    OnNode { node, namespace: pod.namespace.clone(), pod: pod.evicted.pod.name.clone(), finding }
}

fn sorted_by_node<T>(mut findings: Vec<OnNode<T>>) -> Vec<OnNode<T>> {
    findings.sort_by(|a, b| a.node.cmp(&b.node));
    findings
}
