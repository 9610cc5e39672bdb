//! All workloads at a glance, the worst first.

use std::cmp::Reverse;

use super::findings::Severity;
use super::{Membership, Report};
use crate::cli::output::{Cell, DIM, GREEN, PLAIN, Page, RED, YELLOW, cell, counted};
use crate::view::Health;

impl Report {
    pub fn needs_attention(&self) -> bool {
        self.health != Health::Safe
            || !self.keeps_promises
            || !self.warnings.is_empty()
            || !self.would_not_start.is_empty()
    }

    pub fn ready(&self) -> String {
        format!("{}/{}", self.members().filter(|member| member.ready).count(), self.members().count())
    }

    /// The one thing to know of it.
    pub fn headline(&self) -> String {
        let findings = self.findings();
        let label = if self.health == Health::AtRisk { "at risk" } else { "down" };
        let first =
            |severity| findings.iter().find(|finding| finding.severity == severity && finding.label != "if lost");
        let worst = findings
            .iter()
            .find(|finding| finding.label == label)
            .or(first(Severity::Broken))
            .or(first(Severity::Risk));
        match worst.or(first(Severity::Fine)) {
            Some(finding) => finding.text.clone(),
            None if self.membership == Membership::Assumed => "its pairing is assumed".into(),
            None => self.heading(),
        }
    }
}

pub fn worst_first(reports: &[Report]) -> Vec<&Report> {
    let mut sorted: Vec<_> = reports.iter().collect();
    sorted.sort_by_key(|report| Reverse((report.health, !report.keeps_promises, report.needs_attention())));
    sorted
}

pub fn health_cell(health: Health) -> Cell {
    let style = match health {
        Health::Down => RED,
        Health::AtRisk => YELLOW,
        Health::Unknown => PLAIN,
        Health::Safe => GREEN,
    };
    cell(style, health.name())
}

pub fn draw_overview(page: &mut Page, reports: &[&Report]) {
    let head = ["HEALTH", "NAMESPACE", "WORKLOAD", "READY", "OPTED IN", "FINDING"].map(|name| cell(DIM, name)).into();
    let rows = reports.iter().map(|report| {
        let opted_in = if report.namespace_opted_in == Some(true) { "yes" } else { "no" };
        let cells = [&*report.namespace, &report.name, &report.ready(), opted_in, &report.headline()]
            .map(|text| cell(PLAIN, text));
        [health_cell(report.health)].into_iter().chain(cells).collect()
    });
    if !reports.is_empty() {
        page.table(0, &[head].into_iter().chain(rows).collect::<Vec<_>>());
        page.gap();
    }
}

pub fn summary(reports: &[Report]) -> String {
    if reports.is_empty() {
        return "No database was recognised. `shardspread presets` lists those that need no annotation.".into();
    }
    let counts = Health::ALL.into_iter().rev().filter_map(|health| {
        let count = reports.iter().filter(|report| report.health == health).count();
        (count > 0).then(|| format!("{count} {}", health.name()))
    });
    let layout = match reports.iter().filter(|report| !report.keeps_promises).count() {
        0 => "All members are as far apart as the cluster allows".into(),
        broken => format!("{broken} to mend"),
    };
    format!("{}: {}. {layout}.", counted(reports.len(), "workload"), counts.collect::<Vec<_>>().join(", "))
}
