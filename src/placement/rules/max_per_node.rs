//! Enforces the `max-per-node` setting, which caps the pods of the whole workload on one node.
//!
//! That cap ranks below the promises. A pod can have only one hard spread on the hostname, and `max-per-node` gets
//! that spread only if anti-affinity can keep the shard apart instead. The cap is also skipped if it would keep the
//! pod from its volume.

use super::injection::{Injection, Weakening};
use super::pod_in_shard::{Enforcement, PodInShard};
use crate::model::Spread;
use crate::placement::tally::{Tally, UNLIMITED};
use crate::placement::topology::{AllowedNodes, HostNaming, Level, NodeId};

impl PodInShard<'_, '_> {
    /// Call this before the shard's rules are chosen, which then see whether the hostname's spread is taken.
    pub(super) fn add_max_per_node(&self, injection: &mut Injection) {
        let topology = &self.problem.topology;
        let Some(max_per_node) = topology.policy.max_per_node else { return };
        let Some((node_level, &node_cap)) = topology.levels.last().zip(self.caps.last()) else { return };
        if !self.may_get_hard_rules() {
            return;
        }
        if let Some(volume) = &self.slot.volume {
            if self.would_be_kept_from_volume(volume, max_per_node) {
                injection.weakenings.push(Weakening::VolumeOverMaxPerNode);
                return;
            }
            if self.slot.is_fixed_by_volume(topology.node_depth()) {
                return;
            }
        }
        if self.can_use_spread(topology.node_depth(), node_level, &injection.rules)
            && self.stays_apart_without_spread(node_level, node_cap)
        {
            injection.rules.spread.push(Spread::cap(&node_level.key, max_per_node, &self.pod.siblings.workload));
            injection.reasons.push(format!("at most {max_per_node} of the workload per node"));
        } else {
            injection.weakenings.push(Weakening::MaxPerNodeNotHard(max_per_node));
        }
    }

    /// Whether a node that can reach the volume is at `max-per-node`, and no other such node is spare.
    fn would_be_kept_from_volume(&self, volume: &AllowedNodes, max_per_node: usize) -> bool {
        let other_slots = self.problem.slots().filter(|(id, _)| *id != self.pod.slot);
        let others_by_node: Tally<_> = other_slots.filter_map(|(_, slot)| slot.fixed_node()).collect();
        let is_at_max = |node: NodeId| others_by_node.get(&node) >= max_per_node;
        volume.nodes.iter().any(|node| is_at_max(*node))
            && !self.problem.spare_nodes(self.pod.slot).any(|node| volume.contains(node) && !is_at_max(node))
    }

    /// Whether the shard's node cap needs no hard rule, or anti-affinity can enforce that cap.
    fn stays_apart_without_spread(&self, node_level: &Level, node_cap: usize) -> bool {
        if !node_level.mode.is_hard() || node_cap == UNLIMITED {
            return true;
        }
        if !self.can_use_anti_affinity(node_level, node_cap) {
            return false;
        }
        // The nodes of siblings that anti-affinity does not see must be excluded by name.
        let node_depth = self.problem.topology.node_depth();
        self.slot.usable.host_naming == HostNaming::Always
            || self.siblings_unseen_by(Enforcement::AntiAffinity, node_depth).next().is_none()
    }
}
