//! A plan for a terminal.

use crate::cli::terminal::{BOLD, DIM, PLAIN, StyledText, YELLOW};
use crate::cli::{report, skipped};
use crate::commands::plan::{PlanResult, PlanWarning, PlannedPod};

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
        PlanWarning::MadeUpNodesUnusable => {
            "the made-up nodes do not match a node selector; give them its labels with --node-label, or use --nodes"
                .into()
        }
    }
}
