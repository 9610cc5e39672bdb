//! Chooses a workload's next step. Crowded shards come first, then piled primaries, and then uneven nodes.

use super::memory::{Goal, Pace};
use super::{Repairer, report};
use crate::leader::decide::timers::TimedCondition;
use crate::model::Role;
use crate::placement::SlotId;
use crate::view::{Move, PrimaryStep, RestartPriority};
use crate::workload::{Enabled, MembershipSource, Repair, Settings};

/// Bounds the time of one decision. To find one shard's move, every slot of its workload is planned. So a workload
/// of 600 slots has three of its crowded shards looked at in each decision, and the next three in the next.
const MAX_SLOTS_PLANNED: usize = 2000;

/// How well we know the state of a workload's members.
#[derive(Clone, Copy, PartialEq)]
enum Knowledge {
    /// Its database has confirmed for long enough that every member is in sync.
    Confirmed,
    /// Only `repair: on` acts on this.
    ReadyOnly,
}

fn repair_setting(settings: &Settings) -> Repair {
    if settings.enabled == Enabled::True { settings.repair } else { Repair::Off }
}

impl Repairer<'_, '_> {
    pub(super) fn take_next_step(&mut self, crowded_shards: &[usize], are_primaries_piled: bool) {
        self.forget_what_is_over(crowded_shards, are_primaries_piled);
        let pace = self.review_last_step();
        let has_work = !crowded_shards.is_empty() || are_primaries_piled || self.memory.evening_moves_left > 0;
        let is_confirmed = has_work && self.is_confirmed_and_stable(pace);
        let knowledge = if is_confirmed { Knowledge::Confirmed } else { Knowledge::ReadyOnly };

        // The operator of a Redis Cluster pairs pods wherever they are, so to wait for that crowding to pass is in vain.
        let is_prompt = is_confirmed && self.view.membership().source == MembershipSource::Observed;
        let may_move = pace != Pace::UnderWay && (is_prompt || self.has_paused_after_last_step());
        let mut due_shards = Vec::new();
        for &shard in crowded_shards {
            if self.is_long_crowded_and_stable(shard) || is_prompt {
                due_shards.push(shard);
            }
        }
        if let Some((goal, next)) = self.move_for_crowded_shards(&due_shards, may_move.then_some(knowledge)) {
            self.evict(goal, next);
            return;
        }
        if !is_confirmed || pace == Pace::UnderWay || (are_primaries_piled && self.spread_primaries()) {
            return;
        }
        if is_prompt
            && self.memory.evening_moves_left > 0
            && let Some(next) = self.view.move_to_even_out_nodes(&|id| self.may_move_freely(id))
            && self.evict(Goal::EvenNodes, next)
        {
            return;
        }
        self.memory.end_run_of_steps();
    }

    /// A step of our own changes the pods or the roles, and that need not start the time again.
    fn is_confirmed_and_stable(&mut self, pace: Pace) -> bool {
        let view = self.view;
        if repair_setting(&view.identity().settings) == Repair::Off || !view.is_whole_and_confirmed() {
            return false;
        }
        let members = view.membership().members().map(|(_, member)| member);
        let pods = members.filter_map(|member| Some((member.slot.pod.as_ref()?.uid, member.last_known_role().name())));
        let stability = TimedCondition::WorkloadStable { pods: pods.collect() };
        let is_stable = self.decider.has_persisted(&stability, self.decider.timings().shard_settle_time);
        is_stable || pace == Pace::FollowsOwnStep
    }

    /// Both timers are read before the result is known, since a timer that a decision does not read starts again.
    fn is_long_crowded_and_stable(&mut self, index: usize) -> bool {
        let Self { view, decider, .. } = self;
        let membership = view.membership();
        let Some(shard) = membership.shards.get(index) else { return false };
        let timings = decider.timings();

        let crowding = TimedCondition::ShardCrowded { workload: &view.identity().workload, shard: &shard.name };
        let is_long_crowded = decider.has_persisted(&crowding, timings.repair_after);

        let stability = TimedCondition::ShardStable {
            pods: shard.pods().map(|pod| pod.uid).collect(),
            roles: membership.members_of(index).map(|(id, _)| view.live_role(id).and_then(Role::name)).collect(),
        };
        let is_stable = view.may_repair_shard(index) && decider.has_persisted(&stability, timings.shard_settle_time);

        is_long_crowded && is_stable && membership.is_certain()
    }

    /// Also reports the shards that only a new volume would spread. With no `knowledge`, it does nothing else.
    ///
    /// The move off the emptiest node is made first. The fullest node then gives up its member last, to the place that
    /// the earlier moves have left, and the nodes end as even as they began.
    fn move_for_crowded_shards(&mut self, shards: &[usize], knowledge: Option<Knowledge>) -> Option<(Goal, Move)> {
        let view = self.view;
        let shards_to_plan = (MAX_SLOTS_PLANNED / view.slot_count().max(1)).max(1).min(shards.len());
        let first = (self.decider.timers.decision_count * shards_to_plan).checked_rem(shards.len())?;
        let mut moves = Vec::new();
        for &index in shards.iter().cycle().skip(first).take(shards_to_plan) {
            let goal = Goal::Shard(view.membership().shards.get(index)?.name.clone());
            let own_move = knowledge
                .and_then(|knowledge| view.next_move(index, &|id| self.restart_priority(id, knowledge)))
                .filter(|next| !next.needs_new_volume);
            if let Some(next) = own_move {
                if self.may_try(&goal, self.route_of_move(next)) {
                    moves.push((goal, next));
                }
            } else if let Some(next) = view.next_move(index, &|id| view.restart_priority(id))
                && next.needs_new_volume
            {
                report::report_manual_move(self.decider, view, next);
            }
        }
        moves.into_iter().min_by_key(|(_, next)| view.members_on(next.from))
    }

    /// Returns whether a step was taken.
    fn spread_primaries(&mut self) -> bool {
        // With no failover to follow, a replica's move would be in vain.
        if !self.view.may_we_hand_over() {
            return false;
        }
        match self.view.next_step_for_primaries(&|id| self.may_move_freely(id)) {
            Some(PrimaryStep::Move(next)) => self.evict(Goal::Primaries, next),
            Some(PrimaryStep::Failover { primary, replica }) => self.fail_over(primary, replica),
            None => {
                report::report_no_step_for_primaries(self.decider, self.view);
                false
            }
        }
    }

    fn may_move_freely(&self, id: SlotId) -> bool {
        self.restart_priority(id, Knowledge::Confirmed) == RestartPriority::Replica
    }

    /// The setting of one pod, which counts only as far as its workload's does.
    pub(super) fn repair_setting_of(&self, id: SlotId) -> Repair {
        let of_workload = &self.workload.identity.settings;
        let own = self.view.pod(id).and_then(|pod| self.workload.overrides.settings(pod));
        // A pod with another policy than its workload's would get other rules than those that the move was judged by.
        let own = own.filter(|own| own.policy == of_workload.policy).map_or(Repair::Off, repair_setting);
        match (own, repair_setting(of_workload)) {
            (Repair::Off, _) | (_, Repair::Off) => Repair::Off,
            (Repair::On, Repair::On) => Repair::On,
            _ => Repair::Auto,
        }
    }

    fn restart_priority(&self, id: SlotId, knowledge: Knowledge) -> RestartPriority {
        let is_placed_by_us = self.view.pod(id).is_some_and(|pod| pod.has_our_rules());
        match (self.repair_setting_of(id), self.view.restart_priority(id)) {
            (Repair::On, priority) => priority,
            (Repair::Auto, priority @ (RestartPriority::Replica | RestartPriority::Unknown))
                if is_placed_by_us && knowledge == Knowledge::Confirmed =>
            {
                priority
            }
            _ => RestartPriority::Never,
        }
    }
}
