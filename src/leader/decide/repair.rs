//! Reports crowded shards and, with `repair: on`, evicts one member of a workload at a time to spread them.
//!
//! Zone c was down when orders-2 was created, so orders-2 shares zone a with orders-0. Once zone c is back, the shard
//! counts as crowded. After `--repair-after` one of the two is evicted, and its next pod goes to zone c. When the shard
//! is whole again we check that the move helped. If it did not, it is not repeated until the shard is less crowded.

use std::collections::BTreeSet;

use super::action::{EvictionPurpose, PlannedEviction, Write};
use super::decider::Decider;
use super::timers::{MoveProgress, TimedCondition};
use crate::model::{LevelKind, PodState, Role, Text};
use crate::placement::{SlotId, Violation};
use crate::telemetry::{EventReason, LeaderTotals};
use crate::view::{Member, Move, RestartPriority, Workload, WorkloadView};
use crate::workload::{Enabled, MembershipSource, Settings, Shard, ShardStage, Switch};

/// Bounds the time of one decision. To find one shard's move, every slot of its workload is planned. So a workload
/// of 600 slots has three of its crowded shards looked at in each decision, and the next three in the next.
const MAX_SLOTS_PLANNED: usize = 2000;

/// A shard, and its index among those of its workload.
#[derive(Clone, Copy)]
struct IndexedShard<'a> {
    index: usize,
    shard: &'a Shard<Member>,
}

pub(super) fn repair_workload(decider: &mut Decider<'_>, workload: &Workload, view: &WorkloadView) {
    let repairable = report_crowded_shards(decider, view);
    let must_wait = must_wait_for_last_move(decider, view);
    if repairable.is_empty() {
        return;
    }
    let identity = view.identity();
    let shards_to_plan = (MAX_SLOTS_PLANNED / view.slot_count().max(1)).clamp(1, repairable.len());
    let first = decider.timers.decision_count * shards_to_plan % repairable.len();
    let mut may_evict = allows_repair(&identity.settings) && !must_wait;
    for &IndexedShard { index, shard } in repairable.iter().cycle().skip(first).take(shards_to_plan) {
        let Some(next_move) = view.next_move(index, &|id| restart_priority(workload, view, id)) else { continue };
        if next_move.needs_new_volume {
            report_manual_move(decider, view, shard, next_move);
            continue;
        }
        let excess = view.excess(index);
        let excess_at_failure = decider.timers.unhelpful_moves.get(&(identity.workload.clone(), shard.name.clone()));
        let has_failed_before = excess_at_failure.is_some_and(|at_failure| excess >= *at_failure);
        if may_evict
            && !has_failed_before
            && let Some(eviction) = plan_eviction(decider, view, shard, next_move, excess)
        {
            decider.write(Write::EvictPod(Box::new(eviction)));
            may_evict = false;
        }
    }
}

fn allows_repair(settings: &Settings) -> bool {
    settings.repair == Switch::On && settings.enabled == Enabled::True
}

/// With `repair: off` nothing is evicted, so any member may be named in the Event about a manual move.
fn restart_priority(workload: &Workload, view: &WorkloadView, id: SlotId) -> RestartPriority {
    let Some(pod) = view.pod(id) else { return RestartPriority::Never };
    if allows_repair(&view.identity().settings) {
        // A pod with other settings than its workload's would get other rules than those that the move was judged by.
        let may_move =
            |settings: &Settings| allows_repair(settings) && settings.policy == workload.identity.settings.policy;
        if !workload.overrides.settings(pod).is_some_and(may_move) {
            return RestartPriority::Never;
        }
    }
    view.restart_priority(id)
}

/// Counts and reports every crowded shard, and returns those that are ready for a move.
fn report_crowded_shards<'a>(decider: &mut Decider<'_>, view: &'a WorkloadView) -> Vec<IndexedShard<'a>> {
    let mut repairable = Vec::new();
    for (index, shard) in view.membership().shards.iter().enumerate() {
        if shard.stage != ShardStage::Formed {
            continue;
        }
        let violations = view.violations(index);
        let Some(worst) = violations.last() else {
            if !decider.timers.unhelpful_moves.is_empty() {
                decider.timers.unhelpful_moves.remove(&(view.identity().workload.clone(), shard.name.clone()));
            }
            continue;
        };
        count_crowded_shard(&mut decider.decision.findings, &violations);
        let text = format!("{} {worst}{}", view.title(&shard.name), repair_hint(view));
        decider.publish_if_persistent(decider.shard_event(view, index, EventReason::ShardCrowded, text));

        let crowded = IndexedShard { index, shard };
        if is_ready_for_move(decider, view, crowded) {
            repairable.push(crowded);
        }
    }
    repairable
}

/// A shard counts once for zones, once for nodes, and once for all other levels together.
fn count_crowded_shard(findings: &mut LeaderTotals, violations: &[Violation]) {
    let mut levels = BTreeSet::new();
    for violation in violations {
        levels.insert(match &violation.kind {
            LevelKind::Other(_) => LevelKind::Other(Text::default()),
            zone_or_node => zone_or_node.clone(),
        });
    }
    for level in &levels {
        findings.count_violating_shard(level);
    }
}

/// The end of the `ShardCrowded` Event, where we will not repair the shard ourselves.
fn repair_hint(view: &WorkloadView) -> &'static str {
    if view.membership().source == MembershipSource::Assumed {
        "; its membership is assumed, so it is not repaired until its servers can be asked"
    } else if view.identity().settings.repair == Switch::Off {
        "; shardspread audit lists the moves that mend it"
    } else {
        ""
    }
}

/// Both timers are read before the result is known, since a timer that a decision does not read starts again.
fn is_ready_for_move(decider: &mut Decider<'_>, view: &WorkloadView, crowded: IndexedShard<'_>) -> bool {
    let IndexedShard { index, shard } = crowded;
    let membership = view.membership();
    let timings = decider.timings();

    let crowding = TimedCondition::ShardCrowded { workload: &view.identity().workload, shard: &shard.name };
    let is_long_crowded = decider.has_persisted(&crowding, timings.repair_after);

    let stability = TimedCondition::ShardStable {
        pods: shard.pods().map(|pod| pod.uid).collect(),
        roles: membership.members_of(index).map(|(id, _)| view.live_role(id).and_then(Role::name)).collect(),
    };
    let is_stable = view.may_repair_shard(index) && decider.has_persisted(&stability, timings.shard_settle_time);

    let is_membership_trusted = matches!(membership.source, MembershipSource::Stated | MembershipSource::Observed);
    is_long_crowded && is_stable && is_membership_trusted
}

/// Whether the workload's last move is unfinished or too recent. When a move has just finished, this also checks
/// whether it helped.
fn must_wait_for_last_move(decider: &mut Decider<'_>, view: &WorkloadView) -> bool {
    let workload_name = &view.identity().workload;
    let membership = view.membership();
    let timings = decider.timings();
    let Some(last_move) = decider.timers.last_moves.get_mut(workload_name) else { return false };

    let evicted_pod = membership.pods().find(|pod| pod.uid == last_move.pod);
    let is_pod_untouched = evicted_pod.is_some_and(|pod| pod.state != PodState::Terminating);
    let mut next_move_at = last_move.evicted_at + timings.repair_after;
    if last_move.progress == MoveProgress::Unconfirmed && is_pod_untouched {
        next_move_at = next_move_at.max(last_move.evicted_at + timings.unanswered_eviction_life);
    } else if last_move.progress != MoveProgress::Finished {
        let shard_index = membership.shards.iter().position(|shard| shard.name == last_move.shard);
        if evicted_pod.is_some() || shard_index.is_some_and(|index| !view.may_repair_shard(index)) {
            return true;
        }
        last_move.progress = MoveProgress::Finished;
        if let Some(index) = shard_index
            && view.excess(index) >= last_move.excess
        {
            let text = format!("moving a member of {} did not help, and is not repeated", view.title(&last_move.shard));
            decider.timers.unhelpful_moves.insert((workload_name.clone(), last_move.shard.clone()), last_move.excess);
            decider.publish(decider.shard_event(view, index, EventReason::MoveDidNotHelp, text));
        }
    }
    !decider.timers.has_reached(next_move_at, decider.now)
}

/// None if the view lacks the move's pod or one of its nodes.
fn plan_eviction(
    decider: &Decider<'_>,
    view: &WorkloadView,
    shard: &Shard<Member>,
    next_move: Move,
    excess: usize,
) -> Option<PlannedEviction> {
    let pod = view.pod(next_move.slot)?;
    let from = &view.node(next_move.from)?.name;
    let to = &view.node(next_move.to)?.name;
    let text =
        format!("evicted {} from {from} to spread {}; its planned node is {to}", pod.name, view.title(&shard.name));
    Some(PlannedEviction {
        pod: pod.clone(),
        workload: view.identity().workload.clone(),
        shard: shard.name.clone(),
        purpose: EvictionPurpose::Repair { excess },
        event_if_evicted: decider.member_event(view, next_move.slot, EventReason::MemberMoved, text),
    })
}

fn report_manual_move(decider: &mut Decider<'_>, view: &WorkloadView, shard: &Shard<Member>, next_move: Move) {
    let Some(pod) = view.pod(next_move.slot) else { return };
    let text = format!(
        "{} cannot be spread while the volume of {name} ties it to its place, so {name} needs a new volume. \
         For what to check first, run: shardspread explain {name} -n {}",
        view.title(&shard.name),
        decider.namespace.name,
        name = pod.name,
    );
    decider.publish(decider.member_event(view, next_move.slot, EventReason::ManualMoveNeeded, text));
}
