//! What keeps one pod off each node, with the rules about other pods: anti-affinity and hard spreads.

use std::sync::Arc;

use foldhash::HashMap;

use super::fit::{NodeFit, Obstacle, RuleOwner};
use super::neighbours::Neighbour;
use crate::model::{Node, NodeInclusion, Pod, PodNeeds, PodState, Rules, Spread, Text};
use crate::placement::{Load, NodeId, Plan, Policy, Problem, ShardToPlace, SlotId, SlotToPlace, Topologies};
use crate::view::build::VolumeAffinity;
use crate::view::{Storage, WorkloadView};

/// Every node, with all that keeps one pod off it. What the pod's constraints list as unmodelled is
/// not looked at, and neither are the pods of other namespaces.
#[derive(Default)]
pub struct Obstacles(Vec<(NodeId, Text, Vec<Obstacle>)>);

impl Obstacles {
    /// For a pod that is in no shard.
    pub fn of_lone_pod(
        pod: &Pod,
        pods: &[Arc<Pod>],
        storage: Storage<'_>,
        topologies: &Topologies,
        load: Arc<Load>,
    ) -> Self {
        let topology = topologies.topology(vec![PodNeeds::default()], &Policy::default());
        let volumes = storage.affinity(&pod.claims);
        let slots = topology.usable.iter().map(|usable| SlotToPlace::new(pod.template.requests, usable.clone()));
        let shards = vec![ShardToPlace::new(slots.collect())];
        let problem = Problem { topology, seed: 0, shards, own_caps: Arc::default(), load, released: Vec::new() };
        let bound =
            pods.iter().filter_map(|pod| Some((pod.as_ref(), problem.topology.nodes.find(pod.node.as_ref()?)?)));
        let ours = pod.unscheduled.as_ref().map(|unscheduled| unscheduled.ours.clone()).unwrap_or_default();
        Filters {
            problem: &problem,
            slot: SlotId { shard: 0, position: 0 },
            pod,
            ours: &ours,
            volumes: &volumes,
            bound: bound.collect(),
        }
        .run()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &[Obstacle])> {
        self.0.iter().map(|(_, name, found)| (name, found.as_slice()))
    }

    pub(in crate::view) fn open_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().filter(|(.., found)| found.is_empty()).map(|(node, ..)| *node)
    }

    pub(in crate::view) fn closed_by_own_spreads(&self) -> impl Iterator<Item = NodeId> {
        let is_own_spread = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Spread(RuleOwner::Pod, ..));
        self.0.iter().filter(move |(.., found)| found.iter().any(is_own_spread)).map(|(node, ..)| *node)
    }

    pub fn leave_a_node(&self) -> bool {
        self.open_nodes().next().is_some()
    }
}

impl WorkloadView {
    /// Whether a slot's volume leaves it one node, which cannot take its pod. The plan keeps that node for it anyway.
    pub fn is_stranded_by_volume(&self, id: SlotId) -> bool {
        let (Some(slot), Some(volumes)) = (self.problem.slot(id), self.volumes(id)) else { return false };
        let (None, Some(only_node)) = (slot.node, slot.fixed_node()) else { return false };
        let fit = NodeFit {
            filter: &self.template(id).filter,
            volumes: &volumes.filters,
            new_volumes: &volumes.new_volumes,
            requests: slot.requests,
        };
        self.node(only_node)
            .is_some_and(|node| !fit.can_run(node, self.problem.free(only_node), slot.closed.as_deref()))
    }

    /// Where a slot's pod is, or would start.
    pub fn start_node(&self, plan: &Plan, id: SlotId) -> Option<NodeId> {
        plan.node(id).filter(|_| !self.is_stranded_by_volume(id))
    }

    pub(in crate::view) fn bound_pods<'a>(&'a self, problem: &'a Problem) -> impl Iterator<Item = (&'a Pod, NodeId)> {
        self.neighbours().iter().filter_map(|Neighbour { pod, node, slot }| match slot {
            Some(id) => Some((pod.as_ref(), problem.slot(*id)?.node?)),
            None => Some((pod.as_ref(), *node)),
        })
    }

    /// For `pod`, in a slot that has no node in `problem`, carrying these rules of ours.
    pub(in crate::view) fn obstacles(&self, problem: &Problem, slot: SlotId, pod: &Pod, ours: &Rules) -> Obstacles {
        let none = VolumeAffinity::default();
        let known = self.volumes(slot).unwrap_or(&none);
        // A supposed move may give the slot a new volume.
        let is_replaced = problem.slot(slot).is_some_and(|slot| slot.volume.is_none()) && self.volume(slot).is_some();
        Filters {
            problem,
            slot,
            pod,
            ours,
            volumes: if is_replaced { &none } else { known },
            bound: self.bound_pods(problem).collect(),
        }
        .run()
    }
}

/// A spread's counts, worked out once for all nodes.
struct Skew<'a> {
    whose: RuleOwner,
    spread: &'a Spread,
    counts: HashMap<&'a Text, usize>,
    /// The most matching pods that a domain may already hold.
    limit: Option<usize>,
}

struct Filters<'a> {
    problem: &'a Problem,
    slot: SlotId,
    pod: &'a Pod,
    ours: &'a Rules,
    volumes: &'a VolumeAffinity,
    bound: Vec<(&'a Pod, NodeId)>,
}

impl<'a> Filters<'a> {
    fn run(&self) -> Obstacles {
        let Some(slot) = self.problem.slot(self.slot) else { return Obstacles::default() };
        let fit = NodeFit {
            filter: &self.pod.template.filter,
            volumes: &self.volumes.filters,
            new_volumes: &self.volumes.new_volumes,
            requests: slot.requests,
        };
        let (repelled, skews) = (self.repelled(), self.skews());
        let on_node = |(id, node): (NodeId, &'a Node)| {
            let mut found = fit.obstacles(node, self.problem.free(id));
            found.extend(self.ours.excluding(node).map(|rule| Obstacle::Excluded(rule.to_string())));
            for (key, by_domain) in &repelled {
                found.extend(
                    node.labels.get(key).and_then(|domain| by_domain.get(domain)).into_iter().flatten().cloned(),
                );
            }
            for Skew { whose, spread, counts, limit } in &skews {
                let count =
                    node.labels.get(&spread.topology_key).map(|domain| counts.get(domain).copied().unwrap_or(0));
                if count.is_none() || count > *limit {
                    found.push(Obstacle::Spread(*whose, spread.topology_key.clone(), spread.max_skew));
                }
            }
            found.sort();
            found.dedup();
            (id, node.name.clone(), found)
        };
        Obstacles(self.problem.topology.nodes.iter().map(on_node).collect())
    }

    /// By key and domain, the anti-affinity in force there: the pod's own terms, and those that select it.
    fn repelled(&self) -> HashMap<&'a Text, HashMap<&'a Text, Vec<Obstacle>>> {
        let terms_of = |pod: &'a Pod, ours: &'a [_]| {
            let own = pod.template.constraints.anti_affinity().iter().map(|term| (RuleOwner::Pod, term));
            own.chain(ours.iter().map(|term| (RuleOwner::Ours, term)))
        };
        let mut repelled = HashMap::<_, HashMap<_, Vec<_>>>::default();
        for (other, node) in &self.bound {
            let mut note = |key: &'a Text, obstacle: Obstacle| {
                if let Some(domain) = self.problem.node(*node).and_then(|node| node.labels.get(key)) {
                    repelled.entry(key).or_default().entry(domain).or_default().push(obstacle);
                }
            };
            let mut carried = Vec::new();
            for (whose, term) in terms_of(self.pod, &self.ours.anti_affinity) {
                if term.selects(&self.pod.template.labels, |key| other.label(key)) {
                    note(&term.topology_key, Obstacle::AntiAffinity(whose, term.topology_key.clone()));
                    carried.push((whose, &term.topology_key));
                }
            }
            // Where both pods carry the rule, naming the other pod would add nothing.
            for (whose, term) in terms_of(other, other.our_terms()) {
                if !carried.contains(&(whose, &term.topology_key))
                    && term.selects(&other.template.labels, |key| self.pod.label(key))
                {
                    note(&term.topology_key, Obstacle::Repelled(whose, other.name.clone()));
                }
            }
        }
        repelled
    }

    fn skews(&self) -> Vec<Skew<'a>> {
        let template = &self.pod.template;
        let own = template.constraints.hard_spreads().map(|spread| (RuleOwner::Pod, spread));
        let spreads: Vec<_> = own.chain(self.ours.spread.iter().map(|spread| (RuleOwner::Ours, spread))).collect();
        let skew = |&(whose, spread): &(RuleOwner, &'a Spread)| {
            let is_counted = |node: &Node| {
                let is_selected = || template.filter.selects(node) && self.ours.excluding(node).next().is_none();
                // A node counts for no spread unless it has the keys of all of them.
                spreads.iter().all(|(_, any)| node.labels.get(&any.topology_key).is_some())
                    && (spread.node_affinity_policy == Some(NodeInclusion::Ignore) || is_selected())
                    && (spread.node_taints_policy != Some(NodeInclusion::Honor)
                        || template.filter.repelled_by(node).next().is_none())
            };
            let domain_of =
                |node: &'a Node| if is_counted(node) { node.labels.get(&spread.topology_key) } else { None };
            let mut counts: HashMap<_, usize> =
                self.problem.topology.nodes.iter().filter_map(|(_, node)| Some((domain_of(node)?, 0))).collect();
            for (other, node) in &self.bound {
                if other.state != PodState::Terminating
                    && spread.selects(&template.labels, |key| other.label(key))
                    && let Some(domain) = self.problem.node(*node).and_then(domain_of)
                {
                    *counts.entry(domain).or_default() += 1;
                }
            }
            let has_enough_domains = counts.len() >= spread.min_domains.unwrap_or(1);
            let least = if has_enough_domains { counts.values().copied().min().unwrap_or(0) } else { 0 };
            let itself = usize::from(spread.selects(&template.labels, |key| self.pod.label(key)));
            Skew { whose, spread, counts, limit: least.saturating_add(spread.max_skew).checked_sub(itself) }
        };
        spreads.iter().map(skew).collect()
    }
}
