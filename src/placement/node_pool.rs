//! Karpenter's NodePools, and the zones in which they can launch a node for a pod.

use std::collections::BTreeSet;

use crate::model::{HOSTNAME, Labels, NodeTerm, Operator, PodNeeds, Requirement, Taint, Text, is_zone_key};

/// Karpenter and its cloud providers give these labels to nodes though no NodePool names them.
const WELL_KNOWN_DOMAINS: [&str; 6] =
    ["kubernetes.io", "k8s.io", "karpenter.sh", "k8s.aws", "eks.amazonaws.com", "azure.com"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodePool {
    pub name: Text,
    /// On every node that it launches.
    pub labels: Labels,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    /// The zones of its node class's subnets, if they can be read.
    pub class_zones: Option<Vec<Text>>,
}

#[derive(Debug, PartialEq)]
pub enum Supply {
    Nothing,
    Zones(BTreeSet<Text>),
    UnknownZones,
}

impl NodePool {
    pub(super) fn supply(&self, needs: &PodNeeds) -> Supply {
        let filter = &needs.filter;
        let selector =
            filter.selector.iter().map(|(key, value)| Requirement::new(key.clone(), Operator::In, [value.clone()]));
        let selector: Vec<_> = selector.collect();
        let any_node = [NodeTerm::default()];
        let alternatives = if filter.terms.is_empty() { any_node.as_slice() } else { &filter.terms };
        let served: Vec<Vec<&Requirement>> = (alternatives.iter())
            .filter(|term| term.match_fields.is_empty() && (filter.terms.is_empty() || !term.is_empty()))
            .map(|term| selector.iter().chain(&term.match_expressions).collect::<Vec<_>>())
            .filter(|rules| rules.iter().all(|rule| self.can_meet(&rule.key, rules)))
            .collect();
        if served.is_empty() || self.taints.iter().any(|taint| filter.is_kept_off_by(taint)) {
            return Supply::Nothing;
        }
        let on_zone = |rule: &&Requirement| is_zone_key(&rule.key);
        let labelled = self.labels.iter().find(|(key, _)| is_zone_key(key)).map(|(_, zone)| std::slice::from_ref(zone));
        let listed = self.requirements.iter().filter(on_zone).find(|rule| rule.operator == Operator::In);
        let Some(zones) = labelled.or(listed.map(|rule| rule.values.as_slice())).or(self.class_zones.as_deref()) else {
            return Supply::UnknownZones;
        };
        let is_offered = |zone: &&Text| {
            let accepts = |rule: &Requirement| rule.accepts(Some(zone));
            self.class_zones.as_ref().is_none_or(|zones| zones.contains(zone))
                && self.requirements.iter().filter(on_zone).all(accepts)
                && served.iter().any(|rules| rules.iter().copied().filter(on_zone).all(accepts))
                && needs.allows_zone(zone)
        };
        Supply::Zones(zones.iter().filter(is_offered).cloned().collect())
    }

    /// Whether a node of this pool can have a value for the label that all of the pod's rules accept.
    fn can_meet(&self, key: &Text, pod_rules: &[&Requirement]) -> bool {
        let of_pod = || pod_rules.iter().copied().filter(|rule| rule.key == *key);
        let both = || self.requirements.iter().filter(|rule| rule.key == *key).chain(of_pod());
        // Karpenter launches nothing for a pod that names a host.
        if key == HOSTNAME {
            return false;
        }
        if let Some(value) = self.labels.value(key) {
            return of_pod().all(|rule| rule.accepts(Some(value)));
        }
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let is_well_known = WELL_KNOWN_DOMAINS.iter().any(|known| domain.ends_with(known))
            && !domain.starts_with("node-role.")
            && !domain.starts_with("node-restriction.");
        if !is_well_known && !is_zone_key(key) && self.requirements.iter().all(|rule| rule.key != *key) {
            return of_pod().all(|rule| rule.accepts(None));
        }
        match both().find(|rule| rule.operator == Operator::In) {
            Some(listed) => listed.values.iter().any(|value| both().all(|rule| rule.accepts(Some(value)))),
            None => both().all(|rule| rule.operator != Operator::DoesNotExist) || both().all(|rule| rule.accepts(None)),
        }
    }
}
