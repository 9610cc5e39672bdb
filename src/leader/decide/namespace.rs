//! Runs each step of a decision over one namespace.

use std::cmp::Reverse;
use std::time::Instant;

use super::action::Action;
use super::decider::{Decider, DecisionInputs, NamespaceDecision, find_workload};
use super::timers::Timers;
use super::{asking, budgets, labels, missed, pending, repair, report, waits};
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
        report::report_workload(&mut decider, workload);
        asking::plan_questions(&mut decider, workload);
        if let Ok(view) = &workload.view {
            labels::label_members(&mut decider, workload, view);
            repair::repair_workload(&mut decider, workload, view);
        }
        for pending_member in &workload.refused {
            if let Some(expired) = pending::handle_pending_member(&mut decider, pending_member) {
                expired_waits.push(expired);
            }
        }
    }
    for _ in 0..namespace.workloads_without_pods {
        decider.decision.findings.count_workload(Health::Down);
    }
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
