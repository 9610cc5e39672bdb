//! How a command ends.

use super::report::WorkloadReport;
use crate::view::Health;

/// The numbers are the process's exit codes, which scripts rely on.
#[derive(Clone, Copy, PartialEq)]
pub enum ExitStatus {
    Success = 0,
    /// The command ran, and what it checks is not in order.
    CheckFailed = 1,
    /// The command could not run.
    Error = 2,
}

impl ExitStatus {
    pub fn of_check(has_passed: bool) -> Self {
        if has_passed { Self::Success } else { Self::CheckFailed }
    }
}

/// `--fail-on`: the health at which a workload fails the command even though it keeps its promises.
#[derive(Clone, Copy)]
pub struct FailOn(pub Option<Health>);

impl FailOn {
    pub fn passes(self, reports: &[WorkloadReport]) -> bool {
        let Self(Some(failing_health)) = self else { return true };
        reports.iter().all(|report| report.health() < failing_health)
    }
}
