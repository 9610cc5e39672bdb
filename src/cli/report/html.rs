//! An audit as one page that needs no script and no other file. This file gives `page.html` its values.

use std::collections::BTreeSet;

use minijinja::{Environment, Value, context};

use super::findings::{Finding, findings};
use super::map::{MapRow, ShardMap, maps};
use super::overview::{headline, ready_count, size, summary};
use crate::cli::skipped;
use crate::commands::audit::AuditResult;
use crate::commands::report::{ReportedMember, WorkloadReport, worst_first};
use crate::model::{Role, SyncSummary, Text};
use crate::view::Survival;

/// What the top of the page says.
pub struct PageHeader {
    pub cluster: String,
    /// Which namespaces were audited.
    pub scope: String,
    pub date: String,
    pub notes: Vec<String>,
}

pub fn html_page(header: &PageHeader, result: &AuditResult) -> Result<String, minijinja::Error> {
    let reports = worst_first(&result.workloads);
    let values = context! {
        cluster => header.cluster,
        scope => header.scope,
        date => header.date,
        notes => header.notes,
        summary => summary(&result.workloads),
        zones => Vec::from_iter(&result.zones),
        workloads => reports.iter().map(|report| workload_values(report, &result.zones)).collect::<Vec<_>>(),
        skipped => skipped::json(&result.skipped),
    };
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    // minijinja escapes the values because the template's name ends in `.html`.
    templates.render_named_str("page.html", include_str!("page.html"), values)
}

fn workload_values(report: &WorkloadReport, zones: &BTreeSet<Text>) -> Value {
    let without_zones = zones.iter().map(|zone| survival_values(report.judgement.survival_without_zone(zone)));
    context! {
        title => report.qualified_name(),
        health => report.health(),
        ready => ready_count(report),
        heading => size(report),
        headline => headline(report),
        sharded => report.is_sharded,
        findings => findings(report).iter().map(finding_values).collect::<Vec<_>>(),
        maps => maps(report).map(|map| map_values(&map)).collect::<Vec<_>>(),
        without_zones => without_zones.collect::<Vec<_>>(),
    }
}

/// Each outcome borrows the colour of a health.
fn survival_values(survival: Survival) -> Value {
    match survival {
        Survival::AlreadyDown => context! { class => "down", text => "Down now" },
        Survival::GoesDown => context! { class => "at-risk", text => "Goes down" },
        Survival::Unknown => context! { class => "unknown", text => "Not known" },
        Survival::StaysUp => context! { class => "safe", text => "Stays up" },
    }
}

fn finding_values(finding: &Finding) -> Value {
    context! { severity => finding.severity, label => finding.topic.to_string(), text => finding.text }
}

fn map_values(map: &ShardMap<'_>) -> Value {
    context! {
        shards => map.shards.iter().map(|shard| &shard.name).collect::<Vec<_>>(),
        rows => map.rows.iter().map(row_values).collect::<Vec<_>>(),
    }
}

fn row_values(row: &MapRow<'_>) -> Value {
    let cells = row.cells.iter().map(|members| members.iter().copied().map(member_values).collect::<Vec<_>>());
    context! { zone => row.zone, node => row.node, cells => cells.collect::<Vec<_>>() }
}

fn member_values(member: &ReportedMember) -> Value {
    context! {
        pod => member.pod,
        ready => member.is_serving,
        behind => member.sync.summary == SyncSummary::Behind,
        crowded => member.is_crowded,
        is_primary => member.role == Role::Primary,
    }
}
