//! The rule for a Redis Cluster whose pairing is only assumed: its evictions come from one node at a time.
//!
//! We take cache-4 for the replica of cache-0, but the cluster may have given it to cache-1. So while cache-4 is down,
//! a pod on any other node may hold the only copy of its shard. The pods of the node that cache-4 was evicted from may
//! follow it, since otherwise a drain that leaves cache-4 Pending could never end.

use super::Hold;
use super::grants::{GrantOutcome, PastEviction};
use crate::placement::SlotId;
use crate::view::{DownMember, WorkloadView};

impl WorkloadView {
    /// `past_evictions` is None for a caller that cannot read the grants.
    pub(super) fn check_one_node_at_a_time(
        &self,
        id: SlotId,
        past_evictions: Option<&[PastEviction<'_>]>,
    ) -> Result<(), Hold> {
        if !self.is_pairing_only_assumed() {
            return Ok(());
        }
        let own_node = self.pod(id).and_then(|pod| pod.node.as_ref());
        for past in past_evictions.unwrap_or_default() {
            if past.outcome == GrantOutcome::Leaving && past.node != own_node {
                return Err(Hold::OtherNodeFirst(past.grant.pod.clone()));
            }
        }
        for shard in (0..self.membership.shards.len()).filter(|shard| *shard != id.shard) {
            let without_node = self.members_without_a_node(shard);
            for down in &self.shortfall(shard).down {
                // Pods that are about to stop anyway, or are both behind, must be able to leave two nodes in turn.
                let is_awaited = !without_node.contains(&down) && !self.would_both_wait(id, down);
                if is_awaited && !self.is_from_same_node(id, shard, down, past_evictions) {
                    return Err(Hold::PossibleSiblingDown(down.clone()));
                }
            }
        }
        Ok(())
    }

    fn would_both_wait(&self, id: SlotId, down: &DownMember) -> bool {
        let own_state = self.member(id).and_then(|member| self.check_member_counts(member).err());
        own_state.is_some_and(|own| {
            (own.is_about_to_stop() && down.why.is_about_to_stop()) || (own.is_behind() && down.why.is_behind())
        })
    }

    /// Whether a member of another shard that is down is on the node of the member `id`, or has been drained from it.
    fn is_from_same_node(
        &self,
        id: SlotId,
        shard: usize,
        down: &DownMember,
        past_evictions: Option<&[PastEviction<'_>]>,
    ) -> bool {
        let own_node = self.pod(id).and_then(|pod| pod.node.as_ref());
        let down_pod = down.position.and_then(|position| self.pod(SlotId { shard, position }));
        if let Some(node) = down_pod.and_then(|pod| pod.node.as_ref()) {
            return Some(node) == own_node;
        }
        // On a node that is still open, the evicted member can come back by itself, and we wait for that.
        let node_and_slot = self.member(id).and_then(|member| member.node).zip(self.problem.slot(id));
        if node_and_slot.is_some_and(|(node, slot)| slot.usable.is_open(node)) {
            return false;
        }
        let is_evicted_from_own_node =
            |past: &PastEviction<'_>| Some(&past.grant.pod) == down.name.as_ref() && past.node == own_node;
        past_evictions.is_none_or(|past_evictions| past_evictions.iter().any(is_evicted_from_own_node))
    }
}
