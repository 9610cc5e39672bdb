//! Whether an evicted pod has somewhere to start again.
//!
//! `drain-plan` asks this about every member in the cluster, so it is an estimate: each pod is taken alone, and its
//! own hard spread constraints are not looked at.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::fit::NodeFit;
use crate::model::{LEGACY_ZONE, LabelIndex, Node, NodeFilter, Pod, Resources, Text, ZONE};
use crate::placement::{ClosedDomains, Load, Mode, NodeId, Nodes, SlotId};
use crate::view::WorkloadView;
use crate::workload::{Enabled, Wait};

/// Until when an evicted pod is Pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    /// Until it stops waiting for a zone, or until its node returns if that is sooner.
    WaitEnds,
    NodeReturns,
}

/// A pod that a drain would evict.
pub(in crate::view) struct EvictedPod<'a> {
    pub pod: &'a Pod,
    /// For each volume that not every node can reach, the nodes that can.
    pub volumes: Vec<Arc<NodeFilter>>,
    /// Its workload and its slot there, if it is a member.
    pub member: Option<(&'a WorkloadView, SlotId)>,
    /// Whether its namespace has opted in, so that its next pod gets our rules.
    pub gets_rules: bool,
}

impl EvictedPod<'_> {
    /// A volume that is selected by any label other than a zone or a region is taken to be on one node.
    fn has_local_volume(&self) -> bool {
        let mut keys = self.volumes.iter().flat_map(|volume| volume.keys());
        keys.any(|key| !key.ends_with("zone") && !key.ends_with("region"))
    }
}

struct Candidate<'a> {
    id: NodeId,
    node: &'a Node,
    free: Resources,
}

/// The nodes that a pod's node rules and volumes allow, by zone.
type Candidates<'a> = BTreeMap<Option<&'a Text>, Vec<Candidate<'a>>>;

pub(in crate::view) struct RestartCheck<'a> {
    nodes: Vec<(NodeId, &'a Node)>,
    /// Finds positions in `nodes` by label.
    nodes_by_label: LabelIndex<'a>,
    load: &'a Load,
    /// Pods of one template share their filter, so the key is the addresses of a pod's filter and its volumes'.
    candidates: HashMap<Vec<*const NodeFilter>, Rc<Candidates<'a>>>,
}

/// The domains that rules about other pods close to one pod. Zones are kept apart from the rest, so that all the
/// nodes of a closed zone are passed over at once.
#[derive(Default)]
struct ClosedToPod<'a> {
    zones: HashSet<&'a Text>,
    other_domains: ClosedDomains,
}

fn is_zone_label(key: &str) -> bool {
    key == ZONE || key == LEGACY_ZONE
}

impl<'a> ClosedToPod<'a> {
    /// Closes the domain that this node is in, by this topology key.
    fn close(&mut self, key: &Text, node: &'a Node) {
        match node.zone() {
            Some(zone) if is_zone_label(key) => {
                self.zones.insert(zone);
            }
            _ => self.other_domains.close(key, node),
        }
    }

    fn close_by_own_anti_affinity(&mut self, view: &'a WorkloadView, pod: &Pod) {
        for term in pod.template.constraints.anti_affinity() {
            for (other, node) in view.bound_pods(&view.problem) {
                if other.name != pod.name
                    && term.selects(&pod.template.labels, |key| other.label(key))
                    && let Some(node) = view.node(node)
                {
                    self.close(&term.topology_key, node);
                }
            }
        }
    }
}

impl<'a> RestartCheck<'a> {
    pub fn new(nodes: &'a Nodes, load: &'a Load) -> Self {
        let mut nodes_by_label = LabelIndex::default();
        for (position, (_, node)) in nodes.iter().enumerate() {
            nodes_by_label.add(position, node.labels.pairs());
        }
        Self { nodes: nodes.iter().collect(), nodes_by_label, load, candidates: HashMap::default() }
    }

    /// None if the pod can start again while the nodes that `is_cordoned` names are cordoned.
    pub fn pending_until(&mut self, evicted: &EvictedPod<'_>, is_cordoned: impl Fn(NodeId) -> bool) -> Option<Until> {
        let candidates = self.candidates_for(evicted);
        let template = &evicted.pod.template;
        let fit = NodeFit {
            filter: &template.filter,
            volumes: &evicted.volumes,
            new_volumes: &[],
            requests: template.requests,
        };
        let has_node = |closed: &ClosedToPod<'_>| {
            let in_open_zones =
                candidates.iter().filter(|(zone, _)| zone.is_none_or(|zone| !closed.zones.contains(zone)));
            in_open_zones.flat_map(|(_, in_zone)| in_zone).any(|candidate| {
                !is_cordoned(candidate.id) && fit.can_run(candidate.node, candidate.free, Some(&closed.other_domains))
            })
        };

        let mut closed = ClosedToPod::default();
        let Some((view, id)) = evicted.member else {
            return if has_node(&closed) { None } else { Some(Until::NodeReturns) };
        };
        // Karpenter adds a node wherever one is needed, but cannot bring a local disk to it.
        if view.problem.slot(id).is_some_and(|slot| slot.usable.has_node_pool()) && !evicted.has_local_volume() {
            return None;
        }
        closed.close_by_own_anti_affinity(view, evicted.pod);

        let settings = &view.identity.settings;
        let gets_rules = evicted.gets_rules && settings.enabled == Enabled::True;
        let mut closed_until_wait_ends = Vec::new();
        for (key, mode, node) in if gets_rules { view.problem.full_domains(id) } else { Vec::new() } {
            // A member whose volume fixes its zone gets no rule on the zone.
            if is_zone_label(key) && !evicted.volumes.is_empty() {
                continue;
            }
            if mode == Mode::Balanced && settings.wait != Wait::Forever {
                closed_until_wait_ends.push((key, node));
            } else {
                closed.close(key, node);
            }
        }
        if !has_node(&closed) {
            return Some(Until::NodeReturns);
        }
        for (key, node) in closed_until_wait_ends {
            closed.close(key, node);
        }
        if has_node(&closed) { None } else { Some(Until::WaitEnds) }
    }

    fn candidates_for(&mut self, evicted: &EvictedPod<'_>) -> Rc<Candidates<'a>> {
        let key: Vec<_> = [&evicted.pod.template.filter].into_iter().chain(&evicted.volumes).map(Arc::as_ptr).collect();
        if let Some(known) = self.candidates.get(&key) {
            return known.clone();
        }
        let candidates = Rc::new(self.find_candidates(evicted));
        self.candidates.insert(key, candidates.clone());
        candidates
    }

    fn find_candidates(&self, evicted: &EvictedPod<'_>) -> Candidates<'a> {
        // Each local volume has a filter of its own that names one node, so going through all nodes for each of them
        // would cost nodes times members. The index of labels finds that node at once.
        let near_a_volume = evicted.volumes.iter().find_map(|volume| match volume.terms.as_slice() {
            [term] => self.nodes_by_label.candidates([].into_iter(), &term.match_expressions),
            _ => None,
        });
        let positions = near_a_volume.unwrap_or_else(|| (0..self.nodes.len()).collect());
        // Pods of any size share the result, so room is left out here, and checked for each pod.
        let nothing = Resources::default();
        let fit = NodeFit {
            filter: &evicted.pod.template.filter,
            volumes: &evicted.volumes,
            new_volumes: &[],
            requests: nothing,
        };

        let mut by_zone = Candidates::new();
        for &(id, node) in positions.iter().filter_map(|position| self.nodes.get(*position)) {
            if fit.can_run(node, nothing, None) {
                let free = node.allocatable - self.load.get(&node.name).copied().unwrap_or_default();
                by_zone.entry(node.zone()).or_default().push(Candidate { id, node, free });
            }
        }
        by_zone
    }
}
