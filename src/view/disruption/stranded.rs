//! The rule for members that a drain has stranded: waiting for them cannot help that drain.
//!
//! orders-0 and orders-1 both have local volumes on node a1. A drain evicts orders-0, which stays Pending until a1 is
//! uncordoned, and that happens only after orders-1 has gone too. So orders-1 does not wait for orders-0, as long as
//! the members on other nodes keep the database serving.

use crate::placement::{NodeId, SlotId};
use crate::view::members::WhyDown;
use crate::view::{DownMember, WorkloadView};

impl WorkloadView {
    /// The siblings that have no node, and whose local volumes are on the cordoned node of the member `id`.
    pub(super) fn siblings_stranded_beside(&self, id: SlotId) -> Vec<&DownMember> {
        let Some(node) = self.member(id).and_then(|member| member.node) else { return Vec::new() };
        let down = self.shortfall(id.shard).down.iter();
        down.filter(|down| self.is_stranded_on(id.shard, down, node)).collect()
    }

    /// The members that are stranded on a node which a sibling has yet to leave.
    pub(super) fn members_stranded_beside_a_sibling(&self, shard: usize) -> Vec<&DownMember> {
        let nodes = || self.membership.members_of(shard).filter_map(|(_, member)| member.node);
        let down = self.shortfall(shard).down.iter();
        down.filter(|down| nodes().any(|node| self.is_stranded_on(shard, down, node))).collect()
    }

    /// Whether the members on other nodes have a copy of the data, and any majority that the database needs.
    pub(super) fn would_shard_serve_without_node(&self, shard: usize, node: NodeId) -> bool {
        self.would_shard_serve(shard, |_, member| member.node != Some(node) && self.check_member_counts(member).is_ok())
    }

    fn is_stranded_on(&self, shard: usize, down: &DownMember, node: NodeId) -> bool {
        let Some(slot) = down.position.and_then(|position| self.problem.slot(SlotId { shard, position })) else {
            return false;
        };
        matches!(down.why, WhyDown::Pending | WhyDown::Absent)
            && slot.volume.as_ref().is_some_and(|volume| volume.is_local() && volume.only_node() == Some(node))
            && !slot.usable.is_open(node)
    }
}
