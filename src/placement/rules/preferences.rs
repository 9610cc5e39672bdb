//! The soft rules: preferred anti-affinity to siblings, and preferred node affinity for the planned nodes.
//!
//! The plan reaches the scheduler only as a preference, so a plan that is out of date forbids nothing.

use std::collections::BTreeSet;

use crate::model::{
    HOSTNAME, LevelKind, Node, NodeFilter, NodeTerm, Operator, PodTerm, Requirement, Selector, WeightedNodeTerm,
    WeightedPodTerm,
};
use crate::placement::problem::{Problem, SlotId};
use crate::placement::topology::{Guesses, HostNaming, Level, NodeId, UsableNodes, WhyDomainCounts, ZONE_DEPTH};

/// The highest weight that Kubernetes allows.
const NODE_WEIGHT: i32 = 100;
/// For every level above the node. It is lower, since pods are spread over nodes first and then over zones.
const ZONE_WEIGHT: i32 = 50;

pub(super) fn preferred_anti_affinity(level: &Level, siblings: &Selector) -> WeightedPodTerm {
    let weight = if level.kind == LevelKind::Node { NODE_WEIGHT } else { ZONE_WEIGHT };
    WeightedPodTerm { weight, pod_affinity_term: PodTerm::new(&level.key, siblings) }
}

impl Problem {
    /// Preferred node affinity for the zones of the `planned` nodes and, where hosts may be named, for those nodes.
    /// `filter` holds the pod's own node rules.
    pub fn preferred_node_terms(&self, id: SlotId, filter: &NodeFilter, planned: &[NodeId]) -> Vec<WeightedNodeTerm> {
        let Some(slot) = self.slot(id) else { return Vec::new() };
        let planned_nodes = planned.iter().filter_map(|node| self.node(*node));
        let mut terms = Vec::new();
        if let Some(level) = self.topology.zone_level()
            && let Some(preference) = zone_preference(level, &slot.usable, filter, &planned_nodes)
        {
            terms.push(WeightedNodeTerm { weight: ZONE_WEIGHT, preference });
        }
        let hosts: BTreeSet<_> = planned_nodes.filter_map(Node::hostname).cloned().collect();
        if slot.usable.host_naming == HostNaming::Always && !hosts.is_empty() {
            let preference = Requirement::new(HOSTNAME, Operator::In, hosts).into();
            terms.push(WeightedNodeTerm { weight: NODE_WEIGHT, preference });
        }
        terms
    }
}

fn zone_preference<'a>(
    level: &Level,
    usable: &UsableNodes,
    filter: &NodeFilter,
    planned_nodes: &(impl Iterator<Item = &'a Node> + Clone),
) -> Option<NodeTerm> {
    let mut zones: BTreeSet<_> = planned_nodes.clone().filter_map(|node| level.domain_name(node)).collect();
    // Karpenter gives up the pod's own alternative node terms before it gives up a preferred zone. So under
    // NodePools, prefer only a zone in which a NodePool can launch a node.
    let is_offered = |why: &WhyDomainCounts| matches!(why, WhyDomainCounts::NodePool(_));
    if usable.domains(ZONE_DEPTH, Guesses::Excluded).any(|(_, why)| is_offered(why)) {
        zones.retain(|zone| usable.why_counts(ZONE_DEPTH, zone, Guesses::Excluded).is_some_and(is_offered));
    }
    if zones.is_empty() {
        return None;
    }

    let mut term = NodeTerm::from(Requirement::new(level.key.clone(), Operator::In, zones.into_iter().cloned()));
    // The zone's weight goes only to nodes that the pod's own preferences favour as much as the planned nodes.
    for WeightedNodeTerm { preference, .. } in &filter.preferences {
        if planned_nodes.clone().all(|node| preference.matches(node)) {
            term.match_expressions.extend(preference.match_expressions.iter().cloned());
            term.match_fields.extend(preference.match_fields.iter().cloned());
        }
    }
    Some(term)
}
