//! A workload in a few words, and all workloads in one sentence.

use super::findings::{Finding, Severity, Topic, findings};
use crate::cli::words::counted;
use crate::commands::report::WorkloadReport;
use crate::view::{Health, MembershipCertainty};

/// As in "3 shards, 6 members".
pub fn size(report: &WorkloadReport) -> String {
    if report.shards.is_empty() {
        return "shards not known".into();
    }
    let members = counted(report.members().count(), "member");
    let shards = counted(report.shards.len(), "shard");
    match report.judgement.membership {
        MembershipCertainty::Unknown => format!("{members}, shards not known yet"),
        MembershipCertainty::Assumed => format!("{shards}, {members}, pairing assumed"),
        _ if report.is_sharded => format!("{shards}, {members}"),
        _ => members,
    }
}

/// As in "2/3".
pub fn ready_count(report: &WorkloadReport) -> String {
    format!("{}/{}", report.members().filter(|member| member.is_serving).count(), report.members().count())
}

/// The one thing to know of a workload.
pub fn headline(report: &WorkloadReport) -> String {
    if let Some(finding) = most_important(report.health(), &findings(report)) {
        let needs_reconciling = report.health() == Health::Safe && finding.severity != Severity::Fine;
        return format!("{}{}", if needs_reconciling { "it survives one failure, but " } else { "" }, finding.text);
    }
    if report.judgement.membership == MembershipCertainty::Assumed {
        return "its pairing is assumed".into();
    }
    size(report)
}

/// The finding that explains a bad health, or else the first of the most severe. A supposed loss is not the
/// workload's present state, and a note is no headline.
fn most_important(health: Health, findings: &[Finding]) -> Option<&Finding> {
    let topic_of_health = if health == Health::AtRisk { Topic::AtRisk } else { Topic::Down };
    let first_with =
        |severity| findings.iter().find(|finding| finding.severity == severity && finding.topic != Topic::IfLost);
    findings
        .iter()
        .find(|finding| finding.topic == topic_of_health)
        .or_else(|| first_with(Severity::Broken))
        .or_else(|| first_with(Severity::Risk))
        .or_else(|| first_with(Severity::Fine))
}

/// As in "3 workloads: 1 at-risk, 2 safe. All members are as far apart as the cluster allows."
pub fn summary(reports: &[WorkloadReport]) -> String {
    if reports.is_empty() {
        return "No database was recognised. `shardspread presets` lists those that need no annotation.".into();
    }
    let mut counts = Vec::new();
    for health in Health::ALL.into_iter().rev() {
        let count = reports.iter().filter(|report| report.health() == health).count();
        if count > 0 {
            counts.push(format!("{count} {}", health.name()));
        }
    }
    let layout = match reports.iter().filter(|report| !report.keeps_promises()).count() {
        0 => "All members are as far apart as the cluster allows".into(),
        broken => format!("{broken} with a placement to fix"),
    };
    format!("{}: {}. {layout}.", counted(reports.len(), "workload"), counts.join(", "))
}
