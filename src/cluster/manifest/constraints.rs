//! What a pod asks of the scheduler besides a kind of node and room on it.

use super::PodManifest;
use crate::model::{Constraints, PodTerm, Unmodelled};

/// GKE gives the second to the stock scheduler with other scores.
const STOCK_SCHEDULERS: [&str; 3] = ["", "default-scheduler", "gke.io/optimize-utilization-scheduler"];

impl PodManifest {
    pub(super) fn constraints(&self) -> Constraints {
        let Some(spec) = &self.spec else { return Constraints::default() };
        let rules = self.own_rules();
        let (required_affinity, preferred_affinity) = self.pod_affinity();
        let containers = || spec.containers();
        let spans_namespaces = |term: &PodTerm| {
            term.namespace_selector.is_some() || term.namespaces.iter().any(|name| *name != self.metadata.namespace)
        };
        let most = [rules.anti_affinity.len(), rules.spread.len()].into_iter().max();
        let found = [
            (Unmodelled::PodAffinity, !required_affinity.is_empty()),
            (Unmodelled::OtherNamespaces, rules.anti_affinity.iter().any(spans_namespaces)),
            (
                Unmodelled::HostPorts,
                containers().any(|it| it.has_host_port || (spec.host_network && !it.kept.ports.is_empty())),
            ),
            (
                Unmodelled::OtherResources,
                !spec.resource_claims.is_empty()
                    || containers().any(|container| {
                        container.resources.requests.has_others || container.resources.limits.has_others
                    }),
            ),
            (Unmodelled::EphemeralVolumes, spec.volumes.iter().any(|volume| volume.ephemeral.is_some())),
            (Unmodelled::OtherScheduler, !STOCK_SCHEDULERS.contains(&spec.scheduler_name.as_str())),
            (Unmodelled::TooManyRules, most > Some(Constraints::MOST_OF_A_KIND)),
        ];
        Constraints {
            preferred_affinity: preferred_affinity.iter().take(Constraints::MOST_OF_A_KIND).cloned().collect(),
            unmodelled: found.into_iter().filter_map(|(kind, is_found)| is_found.then_some(kind)).collect(),
            has_host_path: spec.volumes.iter().any(|volume| volume.host_path.is_some()),
            rules,
        }
    }
}
