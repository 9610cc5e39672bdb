//! Preferred node affinity for the planned nodes. A stale plan then forbids nothing.

use std::collections::BTreeSet;

use super::inject::{NODE_WEIGHT, ZONE_WEIGHT};
use super::usable::Guesses;
use super::{NodeId, Problem, SlotId, WhyDomainCounts};
use crate::model::{HOSTNAME, NodeFilter, NodeTerm, Operator, Requirement, WeightedNodeTerm};

impl Problem {
    pub fn steering(&self, me: SlotId, filter: &NodeFilter, planned: &[NodeId]) -> Vec<WeightedNodeTerm> {
        let Some(usable) = self.slot(me).map(|slot| &slot.usable) else { return Vec::new() };
        let nodes = || planned.iter().filter_map(|node| self.node(*node));
        let mut terms = Vec::new();
        if let Some(level) = self.topology.zone_level() {
            // Karpenter gives up the pod's own alternative node terms before it gives up a preferred zone.
            let is_offered = |basis: &WhyDomainCounts| matches!(basis, WhyDomainCounts::NodePool(_));
            let has_offers = usable.domains(0, Guesses::Excluded).any(|(_, basis)| is_offered(basis));
            let zones = nodes().filter_map(|node| level.name(node));
            let zones: BTreeSet<_> = zones
                .filter(|zone| !has_offers || usable.basis(0, zone, Guesses::Excluded).is_some_and(is_offered))
                .collect();
            if !zones.is_empty() {
                let mut preference =
                    NodeTerm::from(Requirement::new(level.key.clone(), Operator::In, zones.into_iter().cloned()));
                // The zone's weight goes only to nodes that the pod likes as well as the planned ones.
                for own in filter.preferences.iter().filter(|own| nodes().all(|node| own.preference.matches(node))) {
                    preference.match_expressions.extend(own.preference.match_expressions.iter().cloned());
                    preference.match_fields.extend(own.preference.match_fields.iter().cloned());
                }
                terms.push(WeightedNodeTerm { weight: ZONE_WEIGHT, preference });
            }
        }
        let hosts: BTreeSet<_> = nodes().filter_map(|node| node.hostname()).cloned().collect();
        if usable.may_name_hosts && !hosts.is_empty() {
            terms.push(WeightedNodeTerm {
                weight: NODE_WEIGHT,
                preference: Requirement::new(HOSTNAME, Operator::In, hosts).into(),
            });
        }
        terms
    }
}
