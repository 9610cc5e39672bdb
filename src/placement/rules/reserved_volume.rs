//! Keeps a pod to the nodes that can reach the volume that is reserved for its claim.
//!
//! The scheduler confines a pod to its volume only once the claim is bound. Until then it may choose a node in another
//! zone, and ask for a new and empty volume there. A preference is not enough: if a sibling runs in the volume's zone,
//! the scheduler's own spreading outweighs it. These rules forbid only what that volume will forbid once it is bound,
//! so a pod gets them even if its other rules are preferences.

use std::collections::BTreeSet;

use super::injection::Injection;
use super::pod_in_shard::PodInShard;
use crate::model::{HOSTNAME, Operator, Requirement};
use crate::placement::problem::VolumeCertainty;
use crate::placement::topology::{AllowedNodes, HostNaming, Level};

impl PodInShard<'_, '_> {
    pub(super) fn confine_to_reserved_volume(&self, injection: &mut Injection) {
        let (Some(volume), VolumeCertainty::Reserved) = (&self.slot.volume, self.slot.volume_certainty) else { return };
        injection.reasons.push("a volume is reserved for its claim".into());
        let zone_level = self.problem.topology.zone_level();
        let rule = self.only_host_of(volume).or_else(|| self.not_other_zones(volume, zone_level?));
        injection.rules.node_requirements.extend(rule);
    }

    /// None unless the volume is on a node's own disk, and our rules may name that node.
    fn only_host_of(&self, volume: &AllowedNodes) -> Option<Requirement> {
        if !volume.is_local() || self.slot.usable.host_naming != HostNaming::Always {
            return None;
        }
        let hostname = self.problem.node(volume.only_node()?)?.hostname()?;
        Some(Requirement::new(HOSTNAME, Operator::In, [hostname.clone()]))
    }

    /// Excludes the zones in which no node can reach the volume. None if there are none.
    fn not_other_zones(&self, volume: &AllowedNodes, zone_level: &Level) -> Option<Requirement> {
        let zone_of = |id| zone_level.domain_name(self.problem.node(id)?);
        let mut other_zones: BTreeSet<_> =
            self.problem.topology.nodes.iter().filter_map(|(id, _)| zone_of(id)).collect();
        for zone in volume.nodes.iter().filter_map(|id| zone_of(*id)) {
            other_zones.remove(zone);
        }
        let has_other_zones = !other_zones.is_empty();
        has_other_zones
            .then(|| Requirement::new(zone_level.key.clone(), Operator::NotIn, other_zones.into_iter().cloned()))
    }
}
