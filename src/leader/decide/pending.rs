//! Handles a member that the scheduler has refused: says why, and recreates its pod if today's rules are better.
//!
//! A pod's scheduling rules cannot be edited. orders-2 was created while there were three zones, and is Pending since
//! zone c was removed. A new pod would be allowed to share a zone, so we evict orders-2 and its StatefulSet replaces it.

use std::sync::Arc;
use std::time::Duration;

use super::action::{EvictionPurpose, PlannedEviction, Write};
use super::decider::Decider;
use super::timers::TimedCondition;
use super::waits::{self, ExpiredWaits};
use crate::model::{OwnerKind, Pod, SchedulingGate};
use crate::telemetry::EventReason;
use crate::view::{Diagnosis, Recreation, Workload, WorkloadView};
use crate::workload::{Identity, MembershipSetting, Wait};

/// Returns the waits that end now.
pub(super) fn handle_pending_members(decider: &mut Decider<'_>, workload: &Workload) -> Vec<ExpiredWaits> {
    for pod in &workload.passed_over {
        let was_waiting = decider.timers.keep_timers_of(pod.uid);
        decider.decision.findings.members_waiting += i64::from(was_waiting);
    }
    let mut expired = Vec::new();
    for view in &workload.refused {
        let Some((_, pod)) = view.subject() else { continue };
        decider.timers.begin_pod();
        let waiting_before = decider.decision.findings.members_waiting;
        expired.extend(handle_pending_member(decider, view));
        decider.timers.end_pod(pod.uid, decider.decision.findings.members_waiting > waiting_before);
    }
    expired
}

/// `view` is built around the Pending member.
fn handle_pending_member(decider: &mut Decider<'_>, view: &WorkloadView) -> Option<ExpiredWaits> {
    let diagnosis = view.diagnosis()?;
    let (_, pod) = view.subject()?;
    // The scheduler has yet to try a pod that has a gate, so the pod waits for no zone or node.
    let is_gated = pod.unscheduled.as_ref().is_some_and(|unscheduled| unscheduled.gate == SchedulingGate::Closed);
    if is_gated && diagnosis.recreation != Some(Recreation::GetsRules) {
        return None;
    }
    if let Some(text) = diagnosis.advice_on_old_rules(&decider.namespace.name, &pod.name) {
        decider.publish_if_persistent(decider.workload_event(view.identity(), EventReason::HeldByOldRules, text));
    }
    if let Some(text) = diagnosis.advice_on_karpenter(&pod.name) {
        decider.publish_if_persistent(decider.workload_event(view.identity(), EventReason::MemberWaiting, text));
    }
    // Nothing is changed on an outdated membership, unless the database is one that we ask. Such a database may be
    // silent for lack of this very member, which serves nothing while it is Pending.
    let is_asked = view.identity().settings.membership == MembershipSetting::Live || view.membership().has_live_shards;
    let may_act = is_asked || view.is_membership_current();
    if may_act && !diagnosis.lost_at_gate.is_empty() {
        return waits::give_up_domains_lost_at_gate(decider, view, &diagnosis);
    }
    if may_act
        && let Some(recreation) = diagnosis.recreation
        && is_recreation_due(decider, view.identity(), pod, &diagnosis, recreation)
    {
        recreate(decider, view, pod, recreation);
    }
    if is_gated {
        return None;
    }
    // The wait is timed and reported even while it may not be ended.
    let expired = waits::check_wait(decider, view, &diagnosis);
    if may_act { expired } else { None }
}

fn is_recreation_due(
    decider: &mut Decider<'_>,
    identity: &Identity,
    pod: &Pod,
    diagnosis: &Diagnosis,
    recreation: Recreation,
) -> bool {
    // Once the webhook has been switched off or cannot answer, the next pod would miss it too.
    let is_webhook_in_place = decider.inputs.owner.is_some() && decider.inputs.can_answer_reviews;
    if recreation == Recreation::GetsRules && !is_webhook_in_place {
        return false;
    }
    let timings = decider.timings();
    let has_wait_just_ended = waits::has_wait_just_ended(decider, &identity.workload);
    let delay = if recreation.is_precaution() {
        // A node may open at any moment, and this pod would then take a place that cannot be undone.
        Duration::ZERO
    } else if has_wait_just_ended || matches!(recreation, Recreation::FollowsVolume | Recreation::AllowsLaunch) {
        timings.ended_wait_propagation
    } else if let Wait::For(stated) = identity.settings.wait {
        stated.clamp(timings.ended_wait_propagation, waits::default_wait(timings))
    } else {
        waits::default_wait(timings)
    };
    let max_skews =
        diagnosis.todays_rules.spread.iter().map(|spread| (&spread.topology_key, spread.max_skew)).collect();
    decider.has_persisted(&TimedCondition::RulesOutdated { pod: pod.uid, max_skews }, delay)
}

/// Evicts the pod if something will replace it, and otherwise asks a person to.
fn recreate(decider: &mut Decider<'_>, view: &WorkloadView, pod: &Arc<Pod>, recreation: Recreation) {
    let identity = view.identity();
    let owner = pod.template.owner.as_ref();
    let has_known_controller = owner.is_some_and(|owner| OwnerKind::find(&owner.api_version, &owner.kind).is_some());
    if !has_known_controller {
        // A stand-in is a Job's pod. A Job counts a deleted pod as a failure and soon gives up, so a stand-in is
        // evicted only when that lets it run, and not as a precaution.
        if recreation.is_precaution() {
            return;
        }
        if !identity.is_stand_in(&pod.template) {
            let text = format!(
                "{} is Pending on rules that no longer fit the cluster. No controller that we know would replace it, so create it again",
                pod.name
            );
            decider.publish(decider.workload_event(identity, EventReason::MemberWaiting, text));
            return;
        }
    }

    let Some((id, _)) = view.subject() else { return };
    let Some(shard) = view.membership().shards.get(id.shard) else { return };
    let why = match recreation {
        Recreation::KeepsVolumesPlace => "and could have taken the place of a sibling's volume",
        Recreation::GetsRules => "with no rules, as it had missed the webhook",
        Recreation::FollowsVolume => "on rules that kept it from the place where its volume was made",
        Recreation::AllowsLaunch => "on a rule that kept Karpenter from launching a node for it",
        Recreation::OpensNode | Recreation::OpensZone => "on rules that no longer fit the cluster",
    };
    let text = format!("recreated {}, which was Pending {why}", pod.name);
    let eviction = PlannedEviction {
        pod: pod.clone(),
        workload: identity.workload.clone(),
        shard: shard.name.clone(),
        purpose: EvictionPurpose::Recreation { position: id.position },
        event_if_evicted: decider.workload_event(identity, EventReason::StaleRules, text),
    };
    decider.write(Write::EvictPod(Box::new(eviction)));
}
