//! Karpenter's NodePools, and the zones in which a NodePool can launch a node for a pod.
//!
//! A NodePool requires zone a, b or d, and its node class has subnets in a, b and c. For a pod that rules out zone b,
//! the NodePool offers zone a alone.

use std::collections::BTreeSet;

use crate::model::{HOSTNAME, Labels, NodeFilter, Operator, PodNeeds, Requirement, Taint, Text, is_zone_key};

/// Karpenter and its cloud providers put labels under these prefixes on a node, though no NodePool names the labels.
const WELL_KNOWN_LABEL_PREFIXES: [&str; 6] =
    ["kubernetes.io", "k8s.io", "karpenter.sh", "k8s.aws", "eks.amazonaws.com", "azure.com"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePool {
    pub name: Text,
    /// The labels on every node that the NodePool launches.
    pub labels: Labels,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    /// The zones of its node class's subnets, if the node class can be read.
    pub class_zones: Option<Vec<Text>>,
}

/// Where a NodePool can launch a node for one pod.
#[derive(Debug, PartialEq)]
pub(super) enum NodePoolOffer {
    /// The pod cannot run on the NodePool's nodes.
    Nothing,
    Zones(BTreeSet<Text>),
    /// The pod can run on the NodePool's nodes, but neither the NodePool nor its node class names any zone.
    UnknownZones,
}

impl NodePool {
    pub(super) fn offer_for(&self, needs: &PodNeeds) -> NodePoolOffer {
        let filter = &needs.filter;
        let node_selector: Vec<_> = (filter.selector.iter())
            .map(|(key, value)| Requirement::new(key.clone(), Operator::In, [value.clone()]))
            .collect();
        let mut alternatives = alternatives_of(filter, &node_selector);
        alternatives.retain(|pod_rules| pod_rules.iter().all(|rule| self.can_meet(&rule.key, pod_rules)));
        if alternatives.is_empty() || self.taints.iter().any(|taint| filter.is_kept_off_by(taint)) {
            return NodePoolOffer::Nothing;
        }
        let Some(zones) = self.listed_zones() else { return NodePoolOffer::UnknownZones };
        let is_offered = |zone: &&Text| {
            self.class_zones.as_ref().is_none_or(|class_zones| class_zones.contains(zone))
                && accept_zone(self.requirements.iter(), zone)
                && alternatives.iter().any(|pod_rules| accept_zone(pod_rules.iter().copied(), zone))
                && needs.allows_zone(zone)
        };
        NodePoolOffer::Zones(zones.iter().filter(is_offered).cloned().collect())
    }

    /// The zone in the NodePool's labels, or else the zones that it requires, or else those of its node class.
    fn listed_zones(&self) -> Option<&[Text]> {
        if let Some((_, zone)) = self.labels.iter().find(|(key, _)| is_zone_key(key)) {
            return Some(std::slice::from_ref(zone));
        }
        match self.requirements.iter().find(|rule| is_zone_key(&rule.key) && rule.operator == Operator::In) {
            Some(rule) => Some(&rule.values),
            None => self.class_zones.as_deref(),
        }
    }

    /// Whether a node of this NodePool can have a value for the label `key` that all of the pod's rules accept.
    fn can_meet(&self, key: &Text, pod_rules: &[&Requirement]) -> bool {
        // Karpenter launches nothing for a pod that names a host.
        if key == HOSTNAME {
            return false;
        }
        let pod_rules_on_key = || pod_rules.iter().copied().filter(|rule| rule.key == *key);
        if let Some(value) = self.labels.value(key) {
            return pod_rules_on_key().all(|rule| rule.accepts(Some(value)));
        }
        let can_have_label =
            is_well_known_label(key) || is_zone_key(key) || self.requirements.iter().any(|rule| rule.key == *key);
        if !can_have_label {
            return pod_rules_on_key().all(|rule| rule.accepts(None));
        }

        let all_rules = || self.requirements.iter().filter(|rule| rule.key == *key).chain(pod_rules_on_key());
        if let Some(list) = all_rules().find(|rule| rule.operator == Operator::In) {
            return list.values.iter().any(|value| all_rules().all(|rule| rule.accepts(Some(value))));
        }
        // No rule lists values. Some value will do, unless one rule forbids the label and another needs it.
        all_rules().all(|rule| rule.operator != Operator::DoesNotExist) || all_rules().all(|rule| rule.accepts(None))
    }
}

/// The sets of requirements of which a new node must meet one: the node selector, joined with each term of the
/// required node affinity. An empty term matches no node, and a term with `matchFields` names a node that exists.
fn alternatives_of<'a>(filter: &'a NodeFilter, node_selector: &'a [Requirement]) -> Vec<Vec<&'a Requirement>> {
    if filter.terms.is_empty() {
        return vec![node_selector.iter().collect()];
    }
    let terms = filter.terms.iter().filter(|term| term.match_fields.is_empty() && !term.is_empty());
    terms.map(|term| node_selector.iter().chain(&term.match_expressions).collect()).collect()
}

/// Whether all the rules that are about zones accept this zone.
fn accept_zone<'a>(rules: impl Iterator<Item = &'a Requirement>, zone: &Text) -> bool {
    rules.filter(|rule| is_zone_key(&rule.key)).all(|rule| rule.accepts(Some(zone)))
}

fn is_well_known_label(key: &str) -> bool {
    let prefix = key.split_once('/').map_or("", |(prefix, _)| prefix);
    WELL_KNOWN_LABEL_PREFIXES.iter().any(|known| prefix.ends_with(known))
        && !prefix.starts_with("node-role.")
        && !prefix.starts_with("node-restriction.")
}
