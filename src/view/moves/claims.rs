//! Which claims tie a member to its place.

use crate::model::Text;
use crate::placement::{NodeId, SlotId};
use crate::view::{Cause, Hold, KeepsVolume, WorkloadView};
use crate::workload::MembershipSource;

impl WorkloadView {
    /// Whether a person may be told that this member needs a new volume. That asks more than listing the move does:
    /// a sibling that is only assumed may hold other data.
    pub fn may_advise_new_volume(&self, id: SlotId) -> Result<(), Hold> {
        self.may_take_down(id, Cause::NewVolume).into_result()?;
        if self.membership.source == MembershipSource::Assumed {
            return Err(Hold::KeepsVolume(KeepsVolume::ShardUnsure));
        }
        Ok(())
    }

    /// The claims of a slot whose volumes this node cannot reach.
    pub fn blocking_claims(&self, id: SlotId, to: NodeId) -> Vec<&Text> {
        let Some((volumes, node)) = self.volumes(id).zip(self.node(to)) else { return Vec::new() };
        let confined = volumes.confined_claims.iter().zip(&volumes.filters);
        confined.filter(|(_, filter)| !filter.selects(node)).map(|(claim, _)| claim).collect()
    }

    /// Whether deleting those claims would take nothing from another member.
    pub(in crate::view) fn blocking_claims_are_unshared(&self, id: SlotId, to: NodeId) -> bool {
        let tying = self.blocking_claims(id, to);
        let mut others = self.membership.members().filter(|(other, _)| *other != id);
        tying.is_empty() || !others.any(|(_, member)| member.slot.claims.iter().any(|claim| tying.contains(&claim)))
    }
}
