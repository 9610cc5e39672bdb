//! What the leader remembers of a workload's repair, so that steps follow one another and none repeats in vain.
//!
//! A goal is given up in two cases. A step did not bring it nearer, as when the scheduler put the pod back. Or the same
//! step is called for a third time within an hour, as when an operator undoes each failover. It is taken up again once
//! something else has brought it nearer, or has replaced one of its pods.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::Repairer;
use crate::model::{PodState, Role, Text, Uid};
use crate::telemetry::EventReason;
use crate::view::StepsLeft;

/// How often the same step may be tried within `TRIES_KEPT`.
const MAX_TRIES: usize = 2;
const TRIES_KEPT: Duration = Duration::from_hours(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Goal {
    /// To part the members of the shard with this name.
    Shard(Text),
    Primaries,
    EvenNodes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StepKind {
    Move { evicted: Uid },
    Failover { promoted: Uid },
}

/// What makes two steps the same. A move is between two nodes, and a failover between two pods.
#[derive(Clone, PartialEq)]
pub(super) struct Route {
    pub shard: Text,
    pub from: Text,
    pub to: Text,
}

#[derive(Clone)]
pub struct RepairStep {
    pub(super) goal: Goal,
    pub(super) kind: StepKind,
    pub(super) route: Route,
    /// How far the goal was before the step.
    pub(super) steps_left: StepsLeft,
    /// The workload's pods that the step leaves running.
    pub(super) untouched_pods: Vec<Uid>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StepProgress {
    /// The write got no answer, and has not been seen to take effect.
    Unconfirmed,
    UnderWay,
    /// The shard has been whole again, and we have checked whether the step helped.
    Finished,
}

/// What the last step means for the next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pace {
    UnderWay,
    /// It has finished, and nothing else has happened to the workload since it began.
    FollowsOwnStep,
    Afresh,
}

struct LastStep {
    step: RepairStep,
    taken_at: Instant,
    progress: StepProgress,
    is_undisturbed: bool,
}

/// How a goal stood when it was given up.
struct GivenUp {
    steps_left: StepsLeft,
    pods: HashSet<Uid>,
}

#[derive(Default)]
pub struct RepairMemory {
    last_step: Option<LastStep>,
    tries: Vec<(Route, Instant)>,
    given_up: HashMap<Goal, GivenUp>,
    /// Each move can leave the nodes less even, so each allows one move to even them out. No other is made for that:
    /// it would fight an autoscaler that packs the nodes.
    pub(super) evening_moves_left: usize,
}

impl RepairMemory {
    pub fn begin(&mut self, step: RepairStep, progress: StepProgress, now: Instant) {
        self.last_step = Some(LastStep { step, taken_at: now, progress, is_undisturbed: true });
    }

    pub fn count_try(&mut self, step: &RepairStep, now: Instant) {
        self.tries.push((step.route.clone(), now));
    }

    /// Nothing is left to do for now, so whatever comes up later waits as a first step does.
    pub(super) fn end_run_of_steps(&mut self) {
        self.evening_moves_left = 0;
        if let Some(last) = &mut self.last_step {
            last.is_undisturbed = false;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.last_step.is_none() && self.tries.is_empty() && self.given_up.is_empty() && self.evening_moves_left == 0
    }
}

impl Repairer<'_, '_> {
    fn shard_index(&self, name: &Text) -> Option<usize> {
        self.view.membership().shard_index(name)
    }

    /// None if that cannot be told now.
    pub(super) fn steps_left(&self, goal: &Goal) -> Option<StepsLeft> {
        match goal {
            Goal::Shard(name) => {
                let moves = self.shard_index(name).map_or(0, |index| self.view.excess(index));
                Some(StepsLeft { moves, failovers: 0 })
            }
            Goal::Primaries => self.view.steps_left_for_primaries(),
            Goal::EvenNodes => Some(StepsLeft { moves: self.memory.evening_moves_left, failovers: 0 }),
        }
    }

    fn pods_of(&self, goal: &Goal) -> HashSet<Uid> {
        let shards = self.view.membership().shards.iter();
        let of_goal = shards.filter(|shard| !matches!(goal, Goal::Shard(name) if *name != shard.name));
        of_goal.flat_map(|shard| shard.pods().map(|pod| pod.uid)).collect()
    }

    pub(super) fn forget_what_is_over(&mut self, crowded_shards: &[usize], are_primaries_piled: bool) {
        let now = self.decider.now;
        self.memory.tries.retain(|(_, tried_at)| now < *tried_at + TRIES_KEPT);
        let mut given_up = std::mem::take(&mut self.memory.given_up);
        given_up.retain(|goal, then| {
            let is_open = match goal {
                Goal::Shard(name) => self.shard_index(name).is_some_and(|index| crowded_shards.contains(&index)),
                Goal::Primaries => are_primaries_piled,
                Goal::EvenNodes => false,
            };
            is_open
                && then.pods == self.pods_of(goal)
                && self.steps_left(goal).is_none_or(|left| left >= then.steps_left)
        });
        self.memory.given_up = given_up;
    }

    /// False if the goal has been given up, or is given up now because this step has been tried too often.
    pub(super) fn may_try(&mut self, goal: &Goal, route: Route) -> bool {
        if self.memory.given_up.contains_key(goal) {
            return false;
        }
        if self.memory.tries.iter().filter(|(tried, _)| *tried == route).count() < MAX_TRIES {
            return true;
        }
        let Route { shard, from, to } = route;
        let title = self.view.title(&shard);
        let text =
            format!("the step from {from} to {to} in {title} has failed or been undone twice, and is not repeated");
        self.give_up(goal, &shard, text);
        false
    }

    fn give_up(&mut self, goal: &Goal, shard: &Text, text: String) {
        let steps_left = self.steps_left(goal).unwrap_or_default();
        self.memory.given_up.insert(goal.clone(), GivenUp { steps_left, pods: self.pods_of(goal) });
        let index = self.shard_index(shard).unwrap_or_default();
        self.decider.publish(self.decider.shard_event(self.view, index, EventReason::MoveDidNotHelp, text));
    }

    /// Whether `--repair-after` has passed since the last step.
    pub(super) fn has_paused_after_last_step(&mut self) -> bool {
        let Some(last) = &self.memory.last_step else { return true };
        self.decider.timers.has_reached(last.taken_at + self.decider.timings().repair_after, self.decider.now)
    }

    /// When the last step has just finished, this also checks whether it helped.
    pub(super) fn review_last_step(&mut self) -> Pace {
        let Some(mut last) = self.memory.last_step.take() else { return Pace::Afresh };
        let ready: HashSet<_> = self.view.membership().pods().filter(|pod| pod.is_ready()).map(|pod| pod.uid).collect();
        last.is_undisturbed &=
            last.step.untouched_pods.iter().all(|uid| ready.contains(uid)) && !self.view.has_leaving_node();
        if last.progress != StepProgress::Finished {
            self.follow_step(&mut last);
        }
        let pace = match last.progress {
            StepProgress::Unconfirmed | StepProgress::UnderWay => Pace::UnderWay,
            StepProgress::Finished if last.is_undisturbed => Pace::FollowsOwnStep,
            StepProgress::Finished => Pace::Afresh,
        };
        let is_old = self.decider.now >= last.taken_at + TRIES_KEPT.max(self.decider.timings().repair_after);
        if pace == Pace::UnderWay || !is_old {
            self.memory.last_step = Some(last);
        }
        pace
    }

    fn follow_step(&mut self, last: &mut LastStep) {
        let RepairStep { goal, kind, route, steps_left: steps_before, .. } = &last.step;
        let membership = self.view.membership();
        let has_taken_effect = match *kind {
            StepKind::Move { evicted } => {
                membership.pods().all(|pod| pod.uid != evicted || pod.state == PodState::Terminating)
            }
            StepKind::Failover { promoted } => membership.members().any(|(id, member)| {
                member.last_known_role() == Role::Primary && self.view.pod(id).is_some_and(|pod| pod.uid == promoted)
            }),
        };
        let is_move = matches!(kind, StepKind::Move { .. });
        if !has_taken_effect {
            let latest_effect = last.taken_at + self.decider.timings().unanswered_eviction_life;
            let is_certain_to = is_move && last.progress == StepProgress::UnderWay;
            if !is_certain_to && self.decider.timers.has_reached(latest_effect, self.decider.now) {
                last.progress = StepProgress::Finished;
                last.is_undisturbed = false;
            }
            return;
        }

        let is_pod_left = membership.pods().any(|pod| *kind == StepKind::Move { evicted: pod.uid });
        if is_pod_left || self.shard_index(&route.shard).is_some_and(|index| !self.view.may_repair_shard(index)) {
            return;
        }
        last.progress = StepProgress::Finished;
        if is_move {
            self.memory.count_try(&last.step, last.taken_at);
            let left = self.memory.evening_moves_left;
            self.memory.evening_moves_left = if *goal == Goal::EvenNodes { left.saturating_sub(1) } else { left + 1 };
        }
        if self.steps_left(goal).is_some_and(|left| left >= *steps_before) && *goal != Goal::EvenNodes {
            let step = if is_move { "moving a member of" } else { "a failover in" };
            let text = format!("{step} {} did not help, and is not repeated", self.view.title(&route.shard));
            self.memory.evening_moves_left = 0;
            self.give_up(goal, &route.shard, text);
        }
    }
}
