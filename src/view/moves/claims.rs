//! Which volume claims keep a member from a node, and whether the member could do without them.

use crate::model::Text;
use crate::placement::{NodeId, SlotId};
use crate::view::{Cause, Hold, KeepsVolume, WorkloadView};
use crate::workload::MembershipSource;

impl WorkloadView {
    /// Whether a person may be told that this member needs a new volume. That asks more than listing the move does,
    /// since a sibling that is only assumed may hold other data.
    pub(super) fn may_advise_new_volume(&self, id: SlotId) -> Result<(), Hold> {
        self.may_take_down(id, Cause::NewVolume).into_result()?;
        if self.membership.source == MembershipSource::Assumed {
            return Err(Hold::KeepsVolume(KeepsVolume::ShardUnsure));
        }
        Ok(())
    }

    /// The member's claims whose volumes the node `to` cannot reach.
    pub fn blocking_claims(&self, id: SlotId, to: NodeId) -> Vec<&Text> {
        let (Some(volumes), Some(node)) = (self.volumes(id), self.node(to)) else { return Vec::new() };
        let claims = volumes.confined_claims.iter().zip(&volumes.filters);
        claims.filter(|(_, filter)| !filter.selects(node)).map(|(claim, _)| claim).collect()
    }

    /// Whether deleting the blocking claims would take nothing from another member.
    pub(super) fn blocking_claims_are_unshared(&self, id: SlotId, to: NodeId) -> bool {
        let blocking = self.blocking_claims(id, to);
        if blocking.is_empty() {
            return true;
        }
        let mut others = self.membership.members().filter(|(other, _)| *other != id);
        !others.any(|(_, member)| member.slot.claims.iter().any(|claim| blocking.contains(&claim)))
    }

    /// For a member that has no node because of its volume, the node where it could start with a new volume.
    pub(in crate::view) fn node_with_new_volume(&self, id: SlotId) -> Option<NodeId> {
        let slot = self.problem.slot(id)?;
        if slot.node.is_some() {
            return None;
        }
        // A volume whose node is gone still holds its pod, though the plan knows no volume for the slot. So the plan
        // can show that the member starts only if the slot has a volume.
        if slot.volume.is_some() && self.start_node(&self.plan(), id).is_some() {
            return None;
        }
        let mut without_volume = self.problem.clone();
        without_volume.slot_mut(id)?.volume = None;
        let to = without_volume.plan().node(id)?;
        if self.blocking_claims(id, to).is_empty() || !self.blocking_claims_are_unshared(id, to) {
            return None;
        }
        Some(to)
    }
}
