//! Chooses the databases to ask, counts their members' states, and says when one cannot be asked.

use std::sync::Arc;

use super::decider::{AskedDatabase, Decider};
use crate::model::{NoAnswer, SyncState, WhyUnknown};
use crate::telemetry::EventReason;
use crate::view::{Workload, WorkloadView};
use crate::workload::MembershipSetting;

pub(super) fn plan_questions(decider: &mut Decider<'_>, workload: &Workload) {
    let identity = &workload.identity;
    let view = workload.view.as_ref().ok();
    if let Some(view) = view {
        report_sync(decider, view);
    }
    // A workload that has never had an address gets no record. One that has a record keeps it through an outage.
    let has_address = workload.overrides.iter().any(|(pod, _)| pod.addresses.first().is_some());
    let has_record = view.is_some_and(|view| view.sync_report().is_some() || view.membership().has_live_shards);
    if !has_address && !has_record && identity.settings.membership != MembershipSetting::Live {
        return;
    }
    let sync = view.and_then(WorkloadView::sync_question);
    let is_asked_for_shards = identity.is_asked_for_shards();
    if sync.is_some() || is_asked_for_shards {
        let secrets = identity.redis_secrets();
        let database = AskedDatabase { workload: identity.workload.clone(), secrets, is_asked_for_shards, sync };
        decider.decision.asked_databases.push(Arc::new(database));
    }
}

fn report_sync(decider: &mut Decider<'_>, view: &WorkloadView) {
    let mut first_unanswered = None;
    for (_, member) in view.membership().members().filter(|(_, member)| member.is_serving()) {
        let state = view.sync_state(member);
        decider.decision.findings.count_serving_member(state.summary());
        if let SyncState::Unknown(WhyUnknown::NoAnswer(why)) = state
            && why != NoAnswer::NoAddress
        {
            first_unanswered = first_unanswered.or(member.name_in_reports().map(|name| (name, why)));
        }
    }
    let Some((name, why)) = first_unanswered else { return };
    let cause = match view.sync_report().and_then(|report| report.secret_fault.as_ref()) {
        Some(fault) => fault.to_string(),
        None => format!("{name} {}", why.describe()),
    };
    let text = format!("a member that cannot be asked is judged by Ready alone, and may be empty or behind: {cause}");
    decider.publish_if_persistent(decider.workload_event(view.identity(), EventReason::SyncUnknown, text));
}
