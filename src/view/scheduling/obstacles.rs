//! What keeps one pod off each node, as the scheduler's filters would find it.
//!
//! `fit` judges the pod against the node itself. This file adds the rules that depend on other pods: anti-affinity
//! in both directions, and hard topology spread constraints.

use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use super::fit::{NodeFit, Obstacle, RuleOwner};
use crate::model::{Node, NodeInclusion, Pod, PodNeeds, PodState, PodTerm, Rules, Spread, Text};
use crate::placement::{Load, NodeId, Plan, Policy, Problem, ShardToPlace, SlotId, SlotToPlace, Topologies};
use crate::view::build::VolumeAffinity;
use crate::view::{Storage, WorkloadView};

/// Every node, with all that keeps one pod off it. The rules that the pod's constraints list as unmodelled are not
/// looked at, and neither are the pods of other namespaces.
#[derive(Default)]
pub struct Obstacles(Vec<NodeObstacles>);

struct NodeObstacles {
    node: NodeId,
    node_name: Text,
    obstacles: Vec<Obstacle>,
}

impl Obstacles {
    /// For a pod that is in no shard. `pods` are all those of its namespace.
    pub fn of_lone_pod(
        pod: &Pod,
        pods: &[Arc<Pod>],
        storage: Storage<'_>,
        topologies: &Topologies,
        load: Arc<Load>,
    ) -> Self {
        let topology = topologies.topology(vec![PodNeeds::default()], &Policy::default());
        let slots = topology.usable.iter().map(|usable| SlotToPlace::new(pod.template.requests, usable.clone()));
        let shards = vec![ShardToPlace::new(slots.collect())];
        let problem = Problem { topology, seed: 0, shards, own_caps: Arc::default(), load, released: Vec::new() };
        let with_node =
            pods.iter().filter_map(|pod| Some((pod.as_ref(), problem.topology.nodes.find(pod.node.as_ref()?)?)));
        let filters = SchedulerFilters {
            problem: &problem,
            slot: SlotId { shard: 0, position: 0 },
            pod,
            our_rules: &pod.unscheduled.as_ref().map(|unscheduled| unscheduled.our_rules.clone()).unwrap_or_default(),
            volumes: &storage.affinity(&pod.claims),
            bound_pods: with_node.collect(),
        };
        filters.on_every_node()
    }

    /// Each node's name, with what keeps the pod off it.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &[Obstacle])> {
        self.0.iter().map(|entry| (&entry.node_name, entry.obstacles.as_slice()))
    }

    /// The nodes that the pod can run on.
    pub(in crate::view) fn open_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter().filter(|entry| entry.obstacles.is_empty()).map(|entry| entry.node)
    }

    /// The nodes that a spread constraint of the pod's own, and not one of ours, keeps it off.
    pub(super) fn closed_by_own_spreads(&self) -> impl Iterator<Item = NodeId> {
        let is_own_spread = |obstacle: &Obstacle| matches!(obstacle, Obstacle::Spread(RuleOwner::Pod, ..));
        self.0.iter().filter(move |entry| entry.obstacles.iter().any(is_own_spread)).map(|entry| entry.node)
    }
}

impl WorkloadView {
    /// Whether a member's volume leaves it one node, which cannot take its pod. The plan keeps that node for it anyway.
    pub fn is_stranded_by_volume(&self, id: SlotId) -> bool {
        let (Some(slot), Some(volumes)) = (self.problem.slot(id), self.volumes(id)) else { return false };
        if slot.node.is_some() {
            return false;
        }
        let Some(only_node) = slot.fixed_node() else { return false };
        let fit = NodeFit {
            filter: &self.template(id).filter,
            volumes: &volumes.filters,
            new_volumes: &volumes.new_volumes,
            requests: slot.requests,
        };
        self.node(only_node)
            .is_some_and(|node| !fit.can_run(node, self.problem.free_room(only_node), slot.closed.as_deref()))
    }

    /// The node that a member's pod is on, or would start on.
    pub fn start_node(&self, plan: &Plan, id: SlotId) -> Option<NodeId> {
        let planned = plan.node(id)?;
        if self.is_stranded_by_volume(id) { None } else { Some(planned) }
    }

    /// What would keep `pod` off each node if it carried `our_rules`. Its slot must have no node in `problem`.
    pub(in crate::view) fn obstacles(
        &self,
        problem: &Problem,
        slot: SlotId,
        pod: &Pod,
        our_rules: &Rules,
    ) -> Obstacles {
        self.with_filters(problem, slot, pod, our_rules, SchedulerFilters::on_every_node)
    }

    /// As `obstacles`, but it stops at the first of `nodes` that the pod can run on.
    pub(in crate::view) fn first_open_node(
        &self,
        problem: &Problem,
        slot: SlotId,
        pod: &Pod,
        our_rules: &Rules,
        mut nodes: impl Iterator<Item = NodeId>,
    ) -> Option<NodeId> {
        self.with_filters(problem, slot, pod, our_rules, |filters| {
            let obstacles_on = filters.for_any_node()?;
            nodes.find(|id| problem.node(*id).is_some_and(|node| obstacles_on(*id, node).is_empty()))
        })
    }

    fn with_filters<'a, T>(
        &'a self,
        problem: &'a Problem,
        slot: SlotId,
        pod: &'a Pod,
        our_rules: &'a Rules,
        run: impl FnOnce(&SchedulerFilters<'a>) -> T,
    ) -> T {
        static NO_VOLUMES: LazyLock<VolumeAffinity> = LazyLock::new(VolumeAffinity::default);
        // A supposed move may have given the member a new volume, and then its real one holds it no longer.
        let has_new_volume =
            problem.slot(slot).is_some_and(|slot| slot.volume.is_none()) && self.volume(slot).is_some();
        let volumes = if has_new_volume { &NO_VOLUMES } else { self.volumes(slot).unwrap_or(&NO_VOLUMES) };
        run(&SchedulerFilters {
            problem,
            slot,
            pod,
            our_rules,
            volumes,
            bound_pods: self.bound_pods(problem).collect(),
        })
    }
}

/// For each topology key and each of its values, the anti-affinity that keeps the pod out of that domain.
type RepelledDomains<'a> = HashMap<&'a Text, HashMap<&'a Text, Vec<Obstacle>>>;

/// One hard spread constraint's counts, which are worked out once for all nodes.
struct SpreadCounts<'a> {
    owner: RuleOwner,
    spread: &'a Spread,
    /// For each domain that has any, the pods there that the constraint selects.
    pods_by_domain: HashMap<&'a Text, usize>,
    /// The most such pods that a domain may already hold. None if even an empty domain is too full.
    limit: Option<usize>,
}

impl SpreadCounts<'_> {
    fn allows(&self, node: &Node) -> bool {
        // The scheduler refuses a node that lacks the constraint's key.
        let Some(domain) = node.labels.get(&self.spread.topology_key) else { return false };
        self.limit.is_some_and(|limit| self.pods_by_domain.get(domain).copied().unwrap_or(0) <= limit)
    }
}

struct SchedulerFilters<'a> {
    problem: &'a Problem,
    slot: SlotId,
    pod: &'a Pod,
    our_rules: &'a Rules,
    volumes: &'a VolumeAffinity,
    bound_pods: Vec<(&'a Pod, NodeId)>,
}

/// A pod's required anti-affinity terms, each with whose it is. `our_terms` are the ones that we added.
fn required_terms<'a>(pod: &'a Pod, our_terms: &'a [PodTerm]) -> impl Iterator<Item = (RuleOwner, &'a PodTerm)> {
    let own_terms = pod.template.constraints.anti_affinity().iter().map(|term| (RuleOwner::Pod, term));
    own_terms.chain(our_terms.iter().map(|term| (RuleOwner::Ours, term)))
}

impl<'a> SchedulerFilters<'a> {
    fn on_every_node(&self) -> Obstacles {
        let Some(obstacles_on) = self.for_any_node() else { return Obstacles::default() };
        let by_node = self.problem.topology.nodes.iter().map(|(id, node)| NodeObstacles {
            node: id,
            node_name: node.name.clone(),
            obstacles: obstacles_on(id, node),
        });
        Obstacles(by_node.collect())
    }

    /// Does the work that is the same for all nodes, and returns the function that judges one node.
    fn for_any_node(&self) -> Option<impl Fn(NodeId, &Node) -> Vec<Obstacle>> {
        let slot = self.problem.slot(self.slot)?;
        let fit = NodeFit {
            filter: &self.pod.template.filter,
            volumes: &self.volumes.filters,
            new_volumes: &self.volumes.new_volumes,
            requests: slot.requests,
        };
        let repelled = self.repelled_domains();
        let spreads: Vec<_> = self.hard_spreads().map(|(owner, spread)| self.count_for_spread(owner, spread)).collect();

        Some(move |id: NodeId, node: &Node| {
            let mut obstacles = fit.obstacles(node, self.problem.free_room(id));
            obstacles.extend(self.our_rules.excluding(node).map(|rule| Obstacle::Excluded(rule.to_string())));
            for (key, by_domain) in &repelled {
                if let Some(in_domain) = node.labels.get(key).and_then(|domain| by_domain.get(domain)) {
                    obstacles.extend(in_domain.iter().cloned());
                }
            }
            for counts in spreads.iter().filter(|counts| !counts.allows(node)) {
                obstacles.push(Obstacle::Spread(
                    counts.owner,
                    counts.spread.topology_key.clone(),
                    counts.spread.max_skew,
                ));
            }
            obstacles.sort();
            obstacles.dedup();
            obstacles
        })
    }

    /// Anti-affinity binds both ways: the pod's terms keep it from others, and so do their terms that select it.
    fn repelled_domains(&self) -> RepelledDomains<'a> {
        let mut repelled = RepelledDomains::default();
        for (other, node) in &self.bound_pods {
            let Some(node) = self.problem.node(*node) else { continue };
            let mut close_domain = |key: &'a Text, obstacle: Obstacle| {
                if let Some(domain) = node.labels.get(key) {
                    repelled.entry(key).or_default().entry(domain).or_default().push(obstacle);
                }
            };
            let mut closed_by_pod = Vec::new();
            for (owner, term) in required_terms(self.pod, &self.our_rules.anti_affinity) {
                if term.selects(&self.pod.template.labels, |key| other.label(key)) {
                    close_domain(&term.topology_key, Obstacle::AntiAffinity(owner, term.topology_key.clone()));
                    closed_by_pod.push((owner, &term.topology_key));
                }
            }
            // Where both pods carry the rule, naming the other pod would tell a reader nothing new.
            for (owner, term) in required_terms(other, other.our_terms()) {
                if !closed_by_pod.contains(&(owner, &term.topology_key))
                    && term.selects(&other.template.labels, |key| self.pod.label(key))
                {
                    close_domain(&term.topology_key, Obstacle::Repelled(owner, other.name.clone()));
                }
            }
        }
        repelled
    }

    fn hard_spreads(&self) -> impl Iterator<Item = (RuleOwner, &'a Spread)> + use<'a> {
        let own_spreads = self.pod.template.constraints.hard_spreads().map(|spread| (RuleOwner::Pod, spread));
        own_spreads.chain(self.our_rules.spread.iter().map(|spread| (RuleOwner::Ours, spread)))
    }

    /// The node's domain for a spread constraint, if the scheduler counts the pods on that node.
    fn counted_domain(&self, spread: &Spread, node: &'a Node) -> Option<&'a Text> {
        // A node counts for no constraint unless it has the keys of all of them.
        if self.hard_spreads().any(|(_, any_spread)| node.labels.get(&any_spread.topology_key).is_none()) {
            return None;
        }
        let filter = &self.pod.template.filter;
        let honours_affinity = spread.node_affinity_policy != Some(NodeInclusion::Ignore);
        if honours_affinity && (!filter.selects(node) || self.our_rules.excluding(node).next().is_some()) {
            return None;
        }
        if spread.node_taints_policy == Some(NodeInclusion::Honor) && filter.repelled_by(node).next().is_some() {
            return None;
        }
        node.labels.get(&spread.topology_key)
    }

    /// Whether the scheduler counts a domain besides these.
    fn has_other_domain(&self, spread: &Spread, known: &HashMap<&Text, usize>) -> bool {
        let key = &spread.topology_key;
        let honours_affinity = spread.node_affinity_policy != Some(NodeInclusion::Ignore);
        let is_counted =
            |id: &NodeId| self.problem.node(*id).is_some_and(|it| self.counted_domain(spread, it).is_some());
        self.problem.topology.nodes.by_label(key).iter().any(|(domain, nodes)| {
            let is_excluded = honours_affinity && self.our_rules.excludes(key, domain);
            !known.contains_key(domain) && !is_excluded && nodes.iter().any(is_counted)
        })
    }

    /// With zones that hold 2, 1 and 1 selected pods and a `maxSkew` of 1, a pod that selects itself may join a zone
    /// that holds at most 1 + 1 - 1 = 1. With fewer domains than `minDomains`, the emptiest counts as holding none.
    fn count_for_spread(&self, owner: RuleOwner, spread: &'a Spread) -> SpreadCounts<'a> {
        let own_labels = &self.pod.template.labels;
        let mut pods_by_domain = HashMap::<_, usize>::default();
        for (other, node) in &self.bound_pods {
            if other.state != PodState::Terminating
                && spread.selects(own_labels, |key| other.label(key))
                && let Some(domain) = self.problem.node(*node).and_then(|node| self.counted_domain(spread, node))
            {
                *pods_by_domain.entry(domain).or_default() += 1;
            }
        }
        let has_enough_domains = pods_by_domain.len() >= spread.min_domains.unwrap_or(1);
        let is_none_empty = has_enough_domains && !self.has_other_domain(spread, &pods_by_domain);
        let emptiest = if is_none_empty { pods_by_domain.values().copied().min().unwrap_or(0) } else { 0 };
        let the_pod_itself = usize::from(spread.selects(own_labels, |key| self.pod.label(key)));
        let limit = emptiest.saturating_add(spread.max_skew).checked_sub(the_pod_itself);
        SpreadCounts { owner, spread, pods_by_domain, limit }
    }
}
