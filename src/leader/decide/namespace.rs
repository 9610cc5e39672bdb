//! Runs each step of a decision over one namespace.

use std::cmp::Reverse;
use std::time::Instant;

use super::action::Action;
use super::decider::{Decider, DecisionInputs, NamespaceDecision, find_workload};
use super::timers::Timers;
use super::{asking, budgets, labels, missed, pending, repair, report, waits};
use crate::model::Text;
use crate::telemetry::WorkloadFindings;
use crate::view::{Health, NamespaceView};

pub fn decide(
    namespace: &NamespaceView,
    timers: &mut Timers,
    inputs: &DecisionInputs,
    now: Instant,
) -> NamespaceDecision {
    timers.begin_decision(now);
    timers.retain_workloads(|name| find_workload(namespace, name).is_some());

    let mut decider = Decider { namespace, timers, inputs, now, decision: NamespaceDecision::default() };
    report::report_namespace(&mut decider);
    let mut expired_waits = Vec::new();
    for workload in &namespace.workloads {
        counting_for(&mut decider, &workload.identity.workload, |decider| {
            report::report_workload(decider, workload);
            asking::plan_questions(decider, workload);
            if let Ok(view) = &workload.view {
                labels::label_members(decider, workload, view);
                repair::repair_workload(decider, workload, view);
            }
            expired_waits.extend(pending::handle_pending_members(decider, workload));
        });
    }
    for name in &namespace.workloads_without_pods {
        counting_for(&mut decider, name, |decider| decider.decision.findings.count_workload(Health::Down));
    }
    decider.timers.resume_at_pod(namespace.first_pod_passed_over.clone(), now);
    missed::count_missed_members(&mut decider);
    labels::unlabel_non_members(&mut decider);
    budgets::reconcile_budgets(&mut decider);
    waits::record_ended_waits(&mut decider, expired_waits);

    let mut decision = decider.decision;
    decision.actions.sort_by_key(|action| match action {
        Action::Publish(_) => Reverse(u8::MAX),
        Action::Write(write) => Reverse(write.urgency()),
    });
    decision
}

/// Runs the steps, and notes what they count as this workload's.
fn counting_for(decider: &mut Decider<'_>, workload: &Text, steps: impl FnOnce(&mut Decider<'_>)) {
    let of_others = std::mem::take(&mut decider.decision.findings);
    steps(decider);
    let decision = &mut decider.decision;
    decision.workload_findings.extend(WorkloadFindings::new(workload, &decision.findings));
    decision.findings += of_others;
}
