//! Counts a workload and its members for the metrics, and publishes Events about its settings and its membership.

use super::decider::Decider;
use crate::model::ON_FAILURE_LABEL;
use crate::telemetry::{EventReason, LeaderTotals};
use crate::view::{Health, PairingTrust, Workload, WorkloadView};
use crate::workload::{Enabled, MembershipSource};

pub(super) fn report_namespace(decider: &mut Decider<'_>) {
    if let Some(value) = &decider.namespace.misspelt_on_failure {
        let text = format!(
            "the label {ON_FAILURE_LABEL}={value} has no effect, so pods are admitted without rules while \
             shardspread is down. Its value must be fail or ignore"
        );
        decider.publish(decider.namespace_event(EventReason::BadSetting, text));
    }
}

pub(super) fn report_workload(decider: &mut Decider<'_>, workload: &Workload) {
    count_members(&mut decider.decision.findings, workload);
    count_health(&mut decider.decision.findings, workload);

    let identity = &workload.identity;
    if workload.view.as_ref().is_ok_and(was_resized_since_pairing) {
        let text = "it has been resized, so its pairing is now a guess: running members keep their shards, and new ones are \
                    taken to form new shards. The real pairing is followed once its servers can be asked: \
                    shardspread audit says why they cannot";
        decider.publish(decider.workload_event(identity, EventReason::PairingGuessed, text.into()));
    }
    for bad_setting in &identity.settings.errors {
        decider.publish(decider.workload_event(identity, EventReason::BadSetting, bad_setting.to_string()));
    }
    match &workload.view {
        Ok(view) => {
            report_dead_nodes(decider, view);
            if let MembershipSource::Outdated(why) = &view.membership().source {
                let text = format!("keeping the last known membership, and evicting nothing: {why}");
                decider.publish_if_persistent(decider.workload_event(identity, EventReason::MembershipUnknown, text));
            }
        }
        Err(why) => {
            let text = format!("its pods get no rules: {why}");
            decider.publish(decider.workload_event(identity, EventReason::NoRules, text));
        }
    }
}

fn report_dead_nodes(decider: &mut Decider<'_>, view: &WorkloadView) {
    for dead in view.pods_on_dead_nodes() {
        let (reason, consequence) = if dead.is_terminating {
            decider.decision.findings.members_stuck += 1;
            (EventReason::MemberStuck, "Nothing replaces it until the node returns or is declared out of service. ")
        } else if dead.down_zone.is_some() {
            (EventReason::ZoneDown, "")
        } else {
            continue;
        };
        let namespace = &decider.namespace.name;
        let text = format!("{dead}. {consequence}For what to do, run: shardspread explain {} -n {namespace}", dead.pod);
        decider.publish_if_persistent(decider.workload_event(view.identity(), reason, text));
    }
}

/// Only members that have a node, and are not switched off, are counted.
fn count_members(findings: &mut LeaderTotals, workload: &Workload) {
    for (pod, pod_identity) in workload.overrides.iter() {
        let enabled = pod_identity.settings.enabled;
        if pod.node.is_none() || enabled == Enabled::False {
            continue;
        }
        findings.members += 1;
        if enabled == Enabled::True && !pod.has_our_rules() {
            findings.members_without_rules += 1;
        }
    }
}

fn count_health(findings: &mut LeaderTotals, workload: &Workload) {
    let Ok(view) = &workload.view else {
        findings.count_workload(Health::Unknown);
        return;
    };
    let assessment = view.assess(PairingTrust::MayHaveChanged);
    findings.count_workload(assessment.health);
    if assessment.has_fixable_risk() {
        findings.workloads_with_fixable_risk += 1;
    }
}

fn was_resized_since_pairing(view: &WorkloadView) -> bool {
    !view.membership().has_live_shards && view.identity().pairing.as_ref().is_some_and(|pairing| pairing.is_resized)
}
