//! What a pod asks of the scheduler besides a kind of node and room on that node.

use super::container::ContainerSummary;
use super::fields::{PodManifest, PodSpec};
use crate::model::{Constraints, PodTerm, Rules, Unmodelled};

/// The names of the stock scheduler. GKE gives the last to the stock scheduler with other scores.
const STOCK_SCHEDULERS: [&str; 3] = ["", "default-scheduler", "gke.io/optimize-utilization-scheduler"];

impl PodManifest {
    pub(super) fn constraints(&self) -> Constraints {
        let Some(spec) = &self.spec else { return Constraints::default() };
        let rules = self.own_rules();
        let preferred_affinity = self.preferred_pod_affinity().iter().take(Constraints::MOST_OF_A_KIND);
        Constraints {
            preferred_affinity: preferred_affinity.cloned().collect(),
            unmodelled: self.unmodelled_constraints(spec, &rules),
            has_host_path: spec.volumes.iter().any(|volume| volume.host_path.is_some()),
            has_empty_dir: spec.volumes.iter().any(|volume| volume.empty_dir.is_some()),
            rules,
        }
    }

    /// What may keep the pod off a node without our model of the scheduler showing it.
    fn unmodelled_constraints(&self, spec: &PodSpec, own_rules: &Rules) -> Vec<Unmodelled> {
        let mut unmodelled = Vec::new();
        if self.has_required_pod_affinity() {
            unmodelled.push(Unmodelled::PodAffinity);
        }
        if own_rules.anti_affinity.iter().any(|term| self.selects_other_namespaces(term)) {
            unmodelled.push(Unmodelled::OtherNamespaces);
        }
        if spec.all_containers().any(|container| uses_host_port(container, spec)) {
            unmodelled.push(Unmodelled::HostPorts);
        }
        if !spec.resource_claims.is_empty() || spec.all_containers().any(needs_other_resources) {
            unmodelled.push(Unmodelled::OtherResources);
        }
        if spec.volumes.iter().any(|volume| volume.ephemeral.is_some()) {
            unmodelled.push(Unmodelled::EphemeralVolumes);
        }
        if !STOCK_SCHEDULERS.contains(&spec.scheduler_name.as_str()) {
            unmodelled.push(Unmodelled::OtherScheduler);
        }
        if own_rules.anti_affinity.len().max(own_rules.spread.len()) > Constraints::MOST_OF_A_KIND {
            unmodelled.push(Unmodelled::TooManyRules);
        }
        unmodelled
    }

    fn selects_other_namespaces(&self, term: &PodTerm) -> bool {
        term.namespace_selector.is_some() || term.namespaces.iter().any(|name| *name != self.metadata.namespace)
    }
}

/// On the host's network, every port of a container is a host port.
fn uses_host_port(container: &ContainerSummary, spec: &PodSpec) -> bool {
    container.has_host_port || (spec.host_network && !container.record.ports.is_empty())
}

fn needs_other_resources(container: &ContainerSummary) -> bool {
    container.resources.requests.has_other_resources || container.resources.limits.has_other_resources
}
