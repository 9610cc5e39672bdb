//! A plan as `-o json` and `-o yaml` print it.

use serde::Serialize;

use super::text::{failures, unsafe_rollout_text, warning_text};
use crate::cli::report::ReportJson;
use crate::cli::skipped::{self, SkippedJson};
use crate::commands::plan::{PlanResult, PlannedPod};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlanJson<'a> {
    keeps_promises: bool,
    pods: &'a [PlannedPod],
    workloads: Vec<ReportJson<'a>>,
    skipped: Vec<SkippedJson<'a>>,
    warnings: Vec<String>,
    unsafe_rollouts: Vec<String>,
    failures: Vec<String>,
}

impl<'a> PlanJson<'a> {
    pub fn new(result: &'a PlanResult) -> Self {
        Self {
            keeps_promises: result.keeps_promises,
            pods: &result.pods,
            workloads: result.workloads.iter().map(ReportJson::new).collect(),
            skipped: skipped::json(&result.skipped),
            warnings: result.warnings.iter().map(warning_text).collect(),
            unsafe_rollouts: result.unsafe_rollouts.iter().map(unsafe_rollout_text).collect(),
            failures: failures(result),
        }
    }
}
