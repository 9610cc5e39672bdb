//! The rule that every disruption shares: a member goes only while the rest of its shard can be counted on.
//!
//! A sibling that is down does not always hold the member, since waiting for it may not help. Say a Redis asks for
//! four pods on three nodes. The fourth never had data and has no node to wait for, so the other three may still be
//! drained, one at a time.
//!
//! A member that is behind is no copy for its siblings. It may go itself, as long as those in sync are enough.

use super::Hold;
use crate::placement::{MemberAfterFailure, SlotId};
use crate::view::build::ClaimState;
use crate::view::members::WhyDown;
use crate::view::{DownMember, Member, WorkloadView};

impl WorkloadView {
    /// Fails with a sibling that the member must wait for. Those in `waiting_for_its_node` cannot return before it has
    /// gone.
    pub(super) fn check_siblings(&self, id: SlotId, waiting_for_its_node: &[&DownMember]) -> Result<(), Hold> {
        let shortfall = self.shortfall(id.shard);
        let is_itself = |down: &&DownMember| down.position == Some(id.position);
        let own_state = shortfall.down.iter().find(is_itself).map(|down| &down.why);
        // A member that does not count takes nothing from its shard by going, so it may go first.
        let missing_siblings = shortfall.missing - usize::from(own_state.is_some());
        if missing_siblings == 0 {
            return Ok(());
        }

        let without_node = self.members_without_a_node(id.shard);
        // The tables that only this member has are on its volume, which an eviction keeps.
        let keeps_volume = self.member(id).is_some_and(|member| !member.slot.claims.is_empty());
        let is_good_enough = |why: &WhyDown| keeps_volume && why.is_lasting_table_difference();
        let is_not_awaited = |down: &&DownMember| {
            without_node.contains(down)
                || waiting_for_its_node.contains(down)
                || is_good_enough(&down.why)
                || own_state.is_some_and(|own| would_wait_for_each_other(own, &down.why))
        };
        let down_siblings = shortfall.down.iter().filter(|down| !is_itself(down));
        let (not_awaited, awaited): (Vec<_>, Vec<_>) = down_siblings.partition(is_not_awaited);
        let hold_for =
            |down: &[&DownMember]| Hold::SiblingDown(down.first().map_or(DownMember::UNNAMED, |down| (*down).clone()));
        if missing_siblings > not_awaited.len() {
            return Err(hold_for(&awaited));
        }

        let is_stopping_anyway = own_state.is_some_and(WhyDown::is_about_to_stop);
        // The drain will go on to take every other member on this node.
        let drained_node = if waiting_for_its_node.is_empty() { None } else { self.member(id).and_then(|it| it.node) };
        let remains = |other: SlotId, member: &Member| {
            other != id
                && (drained_node.is_none() || member.node != drained_node)
                && match self.check_member_counts(member) {
                    Ok(()) => true,
                    Err(why) => is_good_enough(&why) || (is_stopping_anyway && why.is_about_to_stop()),
                }
        };
        if self.would_shard_serve(id.shard, remains) { Ok(()) } else { Err(hold_for(&not_awaited)) }
    }

    /// Fails unless a shard with this many members down, whichever they are, can spare one more.
    pub(super) fn check_count_of_members_down(&self, shard: usize, members_down: usize) -> Result<(), Hold> {
        if members_down == 0 {
            return Ok(());
        }
        let mut without_node = self.members_without_a_node(shard);
        without_node.extend(self.members_waiting_for_a_drain(shard));
        let has_no_node = |id: SlotId| without_node.iter().any(|down| down.position == Some(id.position));
        let can_spare = |spared: SlotId| self.would_shard_serve(shard, |id, _| id != spared && !has_no_node(id));
        let mut with_node = self.membership.members_of(shard).map(|(id, _)| id).filter(|id| !has_no_node(*id));
        if members_down <= without_node.len() && with_node.all(can_spare) {
            Ok(())
        } else {
            Err(Hold::SiblingDown(DownMember::UNNAMED))
        }
    }

    /// Whether the members that remain have a copy of the data, and any majority that the database needs.
    pub(super) fn would_shard_serve(&self, shard: usize, remains: impl Fn(SlotId, &Member) -> bool + Copy) -> bool {
        let members = self.membership.members_of(shard).map(move |(id, member)| MemberAfterFailure {
            has_survived: remains(id, member),
            has_vote: member.has_vote(),
            holds_data: member.slot.holds_data(),
        });
        self.quorum().loss(members).is_none()
    }

    /// The members that never had a volume, and that the shard asks for beyond the nodes that there are for it.
    pub(super) fn members_without_a_node(&self, shard: usize) -> Vec<&DownMember> {
        let down = &self.shortfall(shard).down;
        let Some(of_shard) = self.membership.shards.get(shard) else { return Vec::new() };
        if down.is_empty() {
            return Vec::new();
        }
        let surplus = self.expected_members(of_shard).count().saturating_sub(self.problem.most_members(shard));
        let has_nothing = |down: &&DownMember| {
            let member = down.position.and_then(|position| of_shard.members.get(position));
            matches!(down.why, WhyDown::Pending | WhyDown::Absent)
                && member.is_some_and(|member| member.claim_state() == ClaimState::WithoutVolume)
        };
        down.iter().rev().filter(has_nothing).take(surplus).collect()
    }
}

/// Two members that serve and do not count, for the same reason, must not hold each other for ever.
fn would_wait_for_each_other(own: &WhyDown, siblings: &WhyDown) -> bool {
    (own.is_about_to_stop() && siblings.is_about_to_stop())
        || (own.is_behind() && siblings.is_behind())
        || (*own == WhyDown::NotYetAvailable && *siblings == WhyDown::NotYetAvailable)
}
