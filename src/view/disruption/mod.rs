//! Whether a member may be taken down on purpose.
//!
//! In go a member and a [`Cause`], and out comes a [`Ruling`]. [`WorkloadView::may_take_down`] is the only function
//! that decides this: the webhooks for evictions and rollouts, repair, `rebalance`, `drain-plan`, the advice on moves and the sizes of our
//! PodDisruptionBudgets all call it.
//!
//! - `siblings` has the rule that every cause shares, and `assumed` the rule for a pairing that is only assumed.
//! - `local_volumes` has the exception for a sibling that can only return to the node that is being drained.
//! - `eviction` adds the rules for an eviction that is asked for now, from what `grants` says of the earlier ones.
//! - `handover` holds a primary until a sibling has its role, and `rollout` has what differs for a rollout's delete.
//! - `repair` has the rules for what the leader does of its own accord.
//! - `rebalance` has the rules for the command of that name, which may empty a member.
//! - `outage` says what a disruption that nothing holds would do to a database.
//! - `ruling` has the answers, and their wording.
//! - `guard` and `coverage` say what guards a shard, and `drain/` plans the drain of many nodes.

mod assumed;
mod coverage;
mod drain;
mod eviction;
mod grants;
mod guard;
mod handover;
mod local_volumes;
mod outage;
mod rebalance;
mod repair;
mod rollout;
mod ruling;
mod siblings;

pub use self::coverage::{Coverage, Covering};
pub use self::drain::{DrainPlan, Group, OnNode, Switchover, UnknownWorkload};
pub use self::eviction::{Requester, ReviewInputs};
pub use self::guard::{Protection, Unguarded};
pub use self::handover::{HandoverPolicy, WhoHandsOver};
pub use self::outage::{Outage, RollingSet};
pub use self::rebalance::{RebalanceTerms, SyncTrust};
pub use self::ruling::{Hold, KeepsVolume, Ruling};
use super::WorkloadView;
use crate::model::{Role, Text, Uid};
use crate::placement::{MemberAfterFailure, Quorum, SlotId, is_majority};

/// Why a member would be taken down.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    /// A drainer or a StatefulSet's controller is asking now.
    Review(ReviewInputs<'a>),
    /// `drain-plan` asks what a drainer would be told, with no other eviction under way.
    PlannedDrain,
    /// The leader would evict the member to spread its shard. That is never urgent, so it asks the most.
    Repair,
    /// The leader would have this primary hand its role to that replica, to spread the primaries.
    Failover { replica: Uid, inputs: ReviewInputs<'a> },
    /// `rebalance` would move the member, with nobody to check its steps.
    Rebalance(RebalanceTerms),
    /// A person would be advised to restart the member on another node, with the volumes that it has.
    Move,
    /// A person would be advised that the member needs a new volume, which starts empty.
    NewVolume,
    /// A PodDisruptionBudget is being sized. It can only count, so this asks about a shard that has this many
    /// members down, whatever the real shard has.
    Budget { members_down: usize },
}

impl WorkloadView {
    pub fn may_take_down(&self, id: SlotId, cause: Cause<'_>) -> Ruling {
        let whole_shard = || self.down_member(id.shard).map_or(Ok(()), |down| Err(Hold::SiblingDown(down.clone())));
        // Moving the member that is down takes nothing more from its shard.
        let is_already_down = !self.is_member_serving(id);

        match cause {
            Cause::Review(inputs) => self.review(id, inputs, |review| review.judge_eviction()).unwrap_or(Ruling::Allow),
            Cause::Failover { replica, inputs } => self
                .review(id, inputs, |review| review.judge_failover(replica))
                .unwrap_or(Ruling::Refuse(Hold::StillChanging)),
            Cause::PlannedDrain => self.check_planned_drain(id).into(),
            Cause::Budget { members_down } => self.check_count_of_members_down(id.shard, members_down).into(),
            Cause::Move if is_already_down => Ruling::Allow,
            Cause::Move => whole_shard().into(),
            Cause::Repair => whole_shard().and_then(|()| self.check_nothing_is_changing(id.shard)).into(),
            Cause::Rebalance(terms) => self.check_rebalance(id, terms).into(),
            Cause::NewVolume => {
                let keeps_shard_up = is_already_down || whole_shard().is_ok();
                self.check_data_outlives_volume(id, keeps_shard_up).map_err(Hold::KeepsVolume).into()
            }
        }
    }

    fn check_planned_drain(&self, id: SlotId) -> Result<(), Hold> {
        self.check_siblings(id, &self.siblings_waiting_for_node_of(id)?)?;
        self.check_one_node_at_a_time(id, None)?;
        self.check_primaries(id, self.confirmed_role(id), &[])
    }

    /// The `minAvailable` of a PodDisruptionBudget over `size` pods of this shard.
    pub fn budget_minimum(&self, shard: usize, size: usize) -> usize {
        let any_member = SlotId { shard, position: 0 };
        let may_take_one_more = |members_down: &usize| {
            self.may_take_down(any_member, Cause::Budget { members_down: *members_down }).is_allowed()
        };
        size - (0..size).take_while(may_take_one_more).count()
    }

    /// Under `quorum: primaries` a replica is promoted only while most primaries are up, so a member that may be a primary must
    /// leave that majority. `failing_over` names further shards whose primary was just evicted.
    fn check_primaries(&self, id: SlotId, role: Role, failing_over: &[&Text]) -> Result<(), Hold> {
        if self.quorum() != Quorum::Primaries || role == Role::Replica {
            return Ok(());
        }
        let without_primary = self.shards_without_primary();
        let mut away: Vec<_> = without_primary.iter().chain(failing_over.iter().copied()).collect();
        // The member's own shard is counted below, whether or not its primary is down already.
        away.retain(|name| self.membership.shards.get(id.shard).is_none_or(|own| own.name != **name));
        away.sort();
        away.dedup();
        // With no primary down one may always go. Otherwise a cluster of two shards could never be drained.
        if away.is_empty() {
            return Ok(());
        }
        let shards = self.formed_shard_count();
        let left = shards.saturating_sub(away.len() + 1);
        if is_majority(left, shards) { Ok(()) } else { Err(Hold::PrimariesDown(without_primary.to_vec())) }
    }

    /// The known reasons why a member must keep its volume. Finding none does not make a new volume safe: a sibling
    /// that we cannot ask may be empty or behind.
    fn check_data_outlives_volume(&self, id: SlotId, keeps_shard_up: bool) -> Result<(), KeepsVolume> {
        let Some(member) = self.member(id) else { return Err(KeepsVolume::ShardUnsure) };
        let members = self.membership.members_of(id.shard);
        let serving_siblings = || {
            let siblings = members.clone().filter(|(other, _)| *other != id).map(|(_, sibling)| sibling);
            siblings.filter(|sibling| sibling.is_serving() && sibling.lag().is_none())
        };

        if self.is_fixed_primary(id) {
            return Err(KeepsVolume::FixedPrimary);
        }
        let has_been_replaced =
            !member.is_serving() && serving_siblings().any(|sibling| sibling.last_known_role() == Role::Primary);
        if member.last_known_role() == Role::Primary && !has_been_replaced {
            return Err(KeepsVolume::Primary);
        }
        if !keeps_shard_up {
            return Err(KeepsVolume::SiblingDown);
        }
        let has_other_copy =
            serving_siblings().any(|sibling| sibling.slot.holds_data() && !sibling.slot.claims.is_empty());
        if member.slot.holds_data() && !has_other_copy {
            return Err(KeepsVolume::OnlyCopy);
        }
        let survivors = members.clone().map(|(other, sibling)| MemberAfterFailure {
            has_survived: other != id && sibling.is_serving() && sibling.lag().is_none(),
            has_vote: sibling.has_vote(),
            holds_data: sibling.slot.holds_data(),
        });
        if self.quorum() == Quorum::Members && Quorum::Members.loss(survivors).is_some() {
            return Err(KeepsVolume::NoMajority);
        }
        if !self.is_membership_current() || !self.membership.is_every_data_pod_in_a_shard() {
            return Err(KeepsVolume::ShardUnsure);
        }
        Ok(())
    }
}
