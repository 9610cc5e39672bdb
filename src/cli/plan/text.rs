//! A plan for a terminal.

use itertools::Itertools;

use crate::cli::terminal::{BOLD, DIM, PLAIN, RED, StyledText, YELLOW};
use crate::cli::{report, skipped};
use crate::commands::plan::{PlanResult, PlanWarning, PlannedPod, UnsafeRollout, WorseWorkload};
use crate::view::Outage;

pub fn draw(out: &mut StyledText, result: &PlanResult) {
    for workload in &result.workloads {
        report::draw(out, workload);
    }
    draw_patches(out, &result.pods);
    skipped::draw(out, &result.skipped);
    for warning in &result.warnings {
        out.line(YELLOW, &format!("warning: {}", warning_text(warning)));
    }
    out.line(BOLD, &report::summary(&result.workloads));
    for failure in failures(result) {
        out.line(RED, &failure);
    }
}

/// Why the change fails, whatever the flags.
pub fn failures(result: &PlanResult) -> Vec<String> {
    let mut sentences: Vec<_> = result.worse.iter().map(worse_text).collect();
    sentences.extend(result.unsafe_rollouts.iter().map(unsafe_rollout_text));
    if result.has_bad_setting {
        sentences.push("The change fails for a setting that is not valid: see the warnings.".into());
    }
    sentences
}

fn worse_text(WorseWorkload { workload, ways }: &WorseWorkload) -> String {
    format!("The change fails for {}/{}: {}.", workload.namespace, workload.name, ways.iter().join("; "))
}

pub fn draw_patches(out: &mut StyledText, pods: &[PlannedPod]) {
    for pod in pods {
        let Some(patch) = &pod.patch else { continue };
        out.line(DIM, &format!("# patch for {}/{}", pod.namespace, pod.name));
        for operation in patch.iter() {
            out.line(PLAIN, &operation.to_string());
        }
        out.blank_line();
    }
}

pub fn warning_text(warning: &PlanWarning) -> String {
    match warning {
        PlanWarning::UnreadableObject(message) => message.clone(),
        PlanWarning::StraySetting(setting) => format!("{}: {}", setting.owner, setting.error),
        PlanWarning::NamespaceNotOptedIn(namespace) => format!(
            "namespace {namespace} lacks the label shardspread.io/enabled=true, so its pods would get no rules and no \
             guard, and need not land as shown"
        ),
        PlanWarning::SizeUnknown(set) => format!(
            "{set} states no replicas, so its size is not known. It is planned with one pod, and an autoscaler may \
             add more"
        ),
        PlanWarning::MadeUpNodesUnusable => {
            "the made-up nodes do not match a node selector; give them its labels with --node-label, or use --nodes"
                .into()
        }
    }
}

pub fn unsafe_rollout_text(UnsafeRollout { workload, victim, outage }: &UnsafeRollout) -> String {
    let lost = match outage {
        Outage::EveryCopyAway | Outage::FixedPrimary => "every copy",
        Outage::MajorityAway => "its majority",
    };
    format!(
        "The rollout of {}/{} is not guarded, and restarts so many pods at once that {victim} loses {lost}. \
         Change one StatefulSet at a time, or let shardspread guard it.",
        workload.namespace, workload.name
    )
}
