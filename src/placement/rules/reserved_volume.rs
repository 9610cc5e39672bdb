//! Keeps a pod to the nodes that can reach the volume that is reserved for its claim.
//!
//! The scheduler confines a pod to its volume only once the claim is bound. Until then it may choose a node in another
//! zone, and ask for a new and empty volume there. A preference for the right node is not enough, since the scheduler's
//! own scoring draws the pod away from a sibling. These exclusions forbid only what the bound volume will forbid too,
//! so a pod gets them whatever its settings say about hard rules.

use std::collections::BTreeSet;

use super::exclusions::MAX_EXCLUDED_DOMAINS;
use super::injection::Injection;
use super::pod_in_shard::PodInShard;
use crate::model::{LevelKind, Operator, Requirement};
use crate::placement::problem::VolumeStage;
use crate::placement::topology::HostNaming;

impl PodInShard<'_, '_> {
    pub(super) fn keep_near_reserved_volume(&self, injection: &mut Injection) {
        let (Some(volume), VolumeStage::Reserved) = (&self.slot.volume, self.slot.volume_stage) else { return };
        let topology = &self.problem.topology;
        let usable_nodes = || topology.nodes.iter().filter(|(id, _)| self.slot.usable.contains(*id));
        let rules_before = injection.rules.count();
        // The widest level comes first, so hosts are named only where the volume is on a node's own disk.
        for level in &topology.levels {
            if level.kind == LevelKind::Node && self.slot.usable.host_naming != HostNaming::Always {
                continue;
            }
            let still_open = usable_nodes().filter(|(_, node)| injection.rules.excluding(node).next().is_none());
            let mut too_far: BTreeSet<_> = still_open.filter_map(|(_, node)| node.labels.get(&level.key)).collect();
            for domain in volume.nodes.iter().filter_map(|id| self.problem.node(*id)?.labels.get(&level.key)) {
                too_far.remove(domain);
            }
            if !too_far.is_empty() {
                let named = too_far.into_iter().take(MAX_EXCLUDED_DOMAINS).cloned();
                injection.rules.node_requirements.push(Requirement::new(level.key.clone(), Operator::NotIn, named));
            }
        }
        if injection.rules.count() > rules_before {
            injection.reasons.push("kept near the volume that is reserved for its claim".into());
        }
    }
}
