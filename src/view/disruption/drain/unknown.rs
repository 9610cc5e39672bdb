//! Finds the stateful sets that we do not recognise, and that one wave would take whole. We know nothing of their
//! shards, so we only name them.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::result::UnknownWorkload;
use crate::model::{Pod, PodState};
use crate::view::NamespaceView;

/// `wave_of` gives the wave of a pod's node, counted from 1.
pub(super) fn taken_whole(namespace: &NamespaceView, wave_of: impl Fn(&Pod) -> Option<usize>) -> Vec<UnknownWorkload> {
    let members = namespace.workloads.iter().flat_map(|workload| workload.overrides.iter());
    let members: HashSet<_> = members.map(|(pod, _)| &pod.name).collect();
    let mut by_owner = BTreeMap::new();
    for pod in namespace.pods.iter().filter(|pod| pod.node.is_some() && pod.state != PodState::Terminating) {
        let has_state = pod.template.is_owned_by("StatefulSet") || !pod.claims.is_empty();
        let is_long_lived = !pod.template.is_owned_by("Job") && !pod.template.is_owned_by("DaemonSet");
        if has_state
            && is_long_lived
            && !members.contains(&pod.name)
            && let Some(owner) = &pod.template.owner
        {
            let (_, waves) = by_owner.entry((&owner.kind, &owner.name)).or_insert((owner, Vec::new()));
            waves.push(wave_of(pod));
        }
    }
    let mut workloads = Vec::new();
    for (owner, waves) in by_owner.into_values() {
        if let Some(&Some(wave)) = waves.first()
            && waves.iter().all(|other| *other == Some(wave))
        {
            let namespace = namespace.name.clone();
            workloads.push(UnknownWorkload { namespace, owner: owner.clone(), pods: waves.len(), wave });
        }
    }
    workloads
}
