//! The moves that `rebalance` makes, cheapest first, and the reasons why it may have to leave a shard as it is.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::priority::RestartPriority;
use super::search::VolumeInMove;
use crate::model::Text;
use crate::placement::{NodeId, Problem, SlotId};
use crate::view::{Cause, DownMember, Hold, KeepsVolume, RebalanceTerms, SyncTrust, WorkloadView};
use crate::workload::ShardStage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RebalanceMove {
    pub slot: SlotId,
    pub to: NodeId,
    pub volume: VolumeInMove,
}

/// Why a workload that needs a move gets none now.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoMove {
    #[error("{pod} must stay: {why}")]
    Held { pod: Text, why: Hold },
    #[error("{0}")]
    NotWhole(Hold),
    #[error("{0}. Because of where its volume is, it will need a move once its pod is back")]
    MemberAway(DownMember),
    #[error("{0} is crowded, and no member has a better place. Add a node, or free some room")]
    NoBetterPlace(String),
    #[error("giving replicas to other primaries spreads it with no move")]
    ChangePairsInstead,
    #[error("{0} has no controller that would make it again")]
    NotRecreated(Text),
    #[error("{0} has scheduling rules that shardspread does not model, or a new template, so it might not start again")]
    MayNotStart(Text),
    #[error("{0} keeps data in an emptyDir or a hostPath, which an eviction would lose")]
    LosesLocalData(Text),
}

impl WorkloadView {
    /// First come the members that their volumes strand, then those that an eviction moves, and last those that need
    /// a new volume. Each move is worked out for the layout that the earlier ones leave.
    pub fn rebalance_moves(&self) -> Vec<RebalanceMove> {
        let limit = self.move_limit();
        let pending =
            self.membership.members().filter(|(_, member)| member.node.is_none() && member.slot.pod.is_some());
        let stranded = pending.take(limit).filter_map(|(slot, _)| {
            Some(RebalanceMove { slot, to: self.node_with_new_volume(slot)?, volume: VolumeInMove::Replaced })
        });

        let keep_primaries = true;
        let spreading = if self.has_known_primaries() {
            // These go on with the moves that make room for a primary.
            self.layout_changes(limit).moves
        } else {
            self.moves_for_all_shards(limit, keep_primaries).0
        };
        // An eviction that follows a new volume in its shard takes the place that this has freed, so it stays behind.
        let mut shards_with_new_volume = BTreeSet::new();
        let (costly, cheap): (Vec<_>, Vec<_>) = spreading.into_iter().partition(|next| {
            if next.needs_new_volume {
                shards_with_new_volume.insert(next.slot.shard);
            }
            shards_with_new_volume.contains(&next.slot.shard)
        });
        let spreading = cheap.into_iter().chain(costly).map(|next| {
            let volume = if next.needs_new_volume { VolumeInMove::Replaced } else { VolumeInMove::Kept };
            RebalanceMove { slot: next.slot, to: next.to, volume }
        });
        stranded.chain(spreading).collect()
    }

    /// None if no move is needed.
    pub fn next_rebalance_move(&self, trust: SyncTrust) -> Result<Option<RebalanceMove>, NoMove> {
        if self.new_pairs(self.move_limit()).is_some() {
            return Err(NoMove::ChangePairsInstead);
        }
        let mut first_refusal = None;
        let mut shards_tried = BTreeSet::new();
        // A shard that cannot move must not hold up the others.
        for next in self.rebalance_moves().into_iter().filter(|next| shards_tried.insert(next.slot.shard)) {
            match self.check_rebalance_move(next, trust) {
                Ok(()) => return Ok(Some(next)),
                Err(why) => first_refusal = first_refusal.or(Some(why)),
            }
        }
        let why = first_refusal
            .or_else(|| self.why_crowding_stays(trust))
            .or_else(|| self.member_that_will_need_a_move().cloned().map(NoMove::MemberAway));
        why.map_or(Ok(None), Err)
    }

    fn check_rebalance_move(&self, next: RebalanceMove, trust: SyncTrust) -> Result<(), NoMove> {
        let RebalanceMove { slot, volume, .. } = next;
        let Some(pod) = self.pod(slot) else { return Err(NoMove::NotWhole(Hold::StillChanging)) };
        let name = pod.name.clone();
        if let Err(why) = self.may_take_down(slot, Cause::Rebalance(RebalanceTerms { volume, trust })).into_result() {
            return Err(NoMove::Held { pod: name, why });
        }
        if pod.template.owner.is_none() || pod.template.is_owned_by("Job") {
            return Err(NoMove::NotRecreated(name));
        }
        if !pod.template.constraints.unmodelled.is_empty() || !Arc::ptr_eq(self.template(slot), &pod.template) {
            return Err(NoMove::MayNotStart(name));
        }
        if volume == VolumeInMove::Kept && self.restart_priority(slot) == RestartPriority::Never {
            return Err(NoMove::LosesLocalData(name));
        }
        Ok(())
    }

    /// A member with no node that will be crowded or stranded when it returns to its volume. It has no move yet, since
    /// only a pod that has a node can crowd a shard, and only a pod that exists can be stranded.
    fn member_that_will_need_a_move(&self) -> Option<&DownMember> {
        let down = (0..self.membership.shards.len())
            .flat_map(|shard| self.shortfall(shard).down.iter().map(move |down| (shard, down)));
        let down_by_slot = down.filter_map(|(shard, down)| Some((SlotId { shard, position: down.position? }, down)));
        let with_volume_and_no_node =
            down_by_slot.filter(|(id, _)| self.node_of(*id).is_none() && self.has_confining_volume(*id));
        let away: Vec<_> = with_volume_and_no_node.take(self.move_limit()).collect();
        if away.is_empty() {
            return None;
        }

        let plan = self.plan();
        let mut after_return = self.problem.clone();
        for (id, _) in &away {
            after_return.rebind(*id, self.start_node(&plan, *id));
        }
        let will_need_move =
            |id: SlotId| self.is_crowded_in(&after_return, id.shard) || self.node_with_new_volume(id).is_some();
        away.into_iter().find(|(id, _)| will_need_move(*id)).map(|(_, down)| down)
    }

    fn is_crowded_in(&self, layout: &Problem, shard: usize) -> bool {
        let is_formed = self.membership.shards.get(shard).is_some_and(|shard| shard.stage == ShardStage::Formed);
        is_formed && layout.excess(shard) > 0
    }

    /// For a workload that has no move. None if no shard is crowded.
    fn why_crowding_stays(&self, trust: SyncTrust) -> Option<NoMove> {
        let mut shards = self.membership.shards.iter().enumerate();
        let (index, shard) = shards.find(|(index, _)| self.is_crowded_in(&self.problem, *index))?;
        if let Some(down) = self.down_member(index) {
            return Some(NoMove::NotWhole(Hold::SiblingDown(down.clone())));
        }
        let held = |id, why| Some(NoMove::Held { pod: self.pod(id)?.name.clone(), why });
        if let Some(of_primary) = self.next_move(index, &|id| self.restart_priority_by_role(id)) {
            return held(of_primary.slot, Hold::KeepsVolume(KeepsVolume::Primary));
        }
        // If no member at all may give up its volume, that is the reason, and more nodes would not help.
        let terms = RebalanceTerms { volume: VolumeInMove::Replaced, trust };
        let with_volumes = self.membership.members_of(index).filter(|(id, _)| self.volume(*id).is_some());
        let rulings: Vec<_> = with_volumes
            .map(|(id, _)| (id, self.may_take_down(id, Cause::Rebalance(terms)).into_result().err()))
            .collect();
        match rulings.last() {
            Some((id, Some(why))) if rulings.iter().all(|(_, why)| why.is_some()) => held(*id, why.clone()),
            _ => Some(NoMove::NoBetterPlace(self.title(&shard.name))),
        }
    }
}
