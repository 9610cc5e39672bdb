//! The rule for siblings whose local volumes are on one node, when that node is drained.
//!
//! orders-0 and orders-1 both have local volumes on node a1. A drain evicts orders-0, which stays Pending until a1 is
//! uncordoned, and that happens only after orders-1 has gone too. So orders-1 does not wait for orders-0, as long as
//! the members on other nodes keep the database serving.

use super::Hold;
use crate::model::Node;
use crate::placement::{NodeId, SlotId};
use crate::view::members::WhyDown;
use crate::view::{DownMember, Member, WorkloadView};
use crate::workload::ShardStage;

impl WorkloadView {
    /// The siblings that cannot return until the node of the member `id` has been drained and uncordoned. Fails if
    /// there are some, and the database cannot do without that node.
    pub(super) fn siblings_waiting_for_node_of(&self, id: SlotId) -> Result<Vec<&DownMember>, Hold> {
        let Some(node) = self.member(id).and_then(|member| member.node) else { return Ok(Vec::new()) };
        let waiting: Vec<_> = self.members_waiting_for(id.shard, node).collect();
        match waiting.first() {
            Some(first) if !self.can_do_without_node(id.shard, node) => Err(Hold::NodeIsNeeded((*first).clone())),
            _ => Ok(waiting),
        }
    }

    /// The members that wait for a node which a sibling has yet to leave, and which the database can do without.
    pub(super) fn members_waiting_for_a_drain(&self, shard: usize) -> Vec<&DownMember> {
        let nodes = self.membership.members_of(shard).filter_map(|(_, member)| member.node);
        let mut waiting = Vec::new();
        for node in nodes {
            for down in self.members_waiting_for(shard, node) {
                if !waiting.contains(&down) && self.can_do_without_node(shard, node) {
                    waiting.push(down);
                }
            }
        }
        waiting
    }

    /// Whether the members that neither run on the node nor have their volumes there are a copy of the data, and any
    /// majority that the database needs. It supposes that those members are all up.
    pub(super) fn can_do_without_node(&self, shard: usize, node: NodeId) -> bool {
        let is_elsewhere = |id, member: &Member| member.node != Some(node) && !self.has_local_volume_on(id, node);
        self.would_shard_serve(shard, is_elsewhere)
    }

    /// Always false in a workload whose shards are not known yet, since its pods are not all copies of each other.
    pub(super) fn has_local_volume_on(&self, id: SlotId, node: NodeId) -> bool {
        let is_formed = self.membership.shards.get(id.shard).is_some_and(|shard| shard.stage == ShardStage::Formed);
        let volume = self.problem.slot(id).and_then(|slot| slot.volume.as_ref());
        is_formed && volume.is_some_and(|volume| volume.is_local() && volume.only_node() == Some(node))
    }

    /// The members that have no node, because their local volumes are on this node and it is being drained.
    fn members_waiting_for(&self, shard: usize, node: NodeId) -> impl Iterator<Item = &DownMember> {
        self.shortfall(shard).down.iter().filter(move |down| {
            matches!(down.why, WhyDown::Pending | WhyDown::Absent)
                && down.position.is_some_and(|position| self.has_local_volume_on(SlotId { shard, position }, node))
                && self.node(node).is_some_and(Node::is_leaving)
        })
    }
}
