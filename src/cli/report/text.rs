//! Reports for a terminal.

use super::findings::{Severity, findings};
use super::map::{MapRow, ShardMap, maps};
use super::overview::{headline, ready_count, size};
use crate::cli::terminal::{BOLD, DIM, GREEN, PLAIN, RED, StyledText, TableCell, YELLOW, cell, header_row};
use crate::cli::words::short_list;
use crate::commands::report::{ReportedMember, WorkloadReport};
use crate::model::{Role, SyncSummary};
use crate::view::Health;

/// A workload's title, its maps and its findings.
pub fn draw(out: &mut StyledText, report: &WorkloadReport) {
    let title = vec![cell(BOLD, &report.qualified_name()), health_cell(report.health()), cell(PLAIN, &size(report))];
    out.table(0, &[title]);
    for map in maps(report) {
        let mut rows = vec![map_header(report, &map)];
        rows.extend(map.rows.iter().map(map_row));
        out.table(2, &rows);
    }

    let mut rows = Vec::new();
    for finding in findings(report) {
        let style = match finding.severity {
            Severity::Broken => RED,
            Severity::Risk => YELLOW,
            Severity::Fine => GREEN,
            Severity::Note => PLAIN,
        };
        rows.push(vec![cell(style, &format!("{}:", finding.topic)), cell(PLAIN, &finding.text)]);
    }
    out.table(2, &rows);
    out.blank_line();
}

/// A table with one row for each workload.
pub fn draw_overview(out: &mut StyledText, reports: &[&WorkloadReport]) {
    if reports.is_empty() {
        return;
    }
    let mut rows = vec![header_row(&["HEALTH", "NAMESPACE", "WORKLOAD", "READY", "OPTED IN", "FINDING"])];
    for report in reports {
        rows.push(vec![
            health_cell(report.health()),
            cell(PLAIN, &report.namespace),
            cell(PLAIN, &report.name),
            cell(PLAIN, &ready_count(report)),
            cell(PLAIN, if report.has_namespace_opted_in == Some(true) { "yes" } else { "no" }),
            cell(PLAIN, &headline(report)),
        ]);
    }
    out.table(0, &rows);
    out.blank_line();
}

fn health_cell(health: Health) -> TableCell {
    let style = match health {
        Health::Down => RED,
        Health::AtRisk => YELLOW,
        Health::Unknown => PLAIN,
        Health::Safe => GREEN,
    };
    cell(style, health.name())
}

fn map_header(report: &WorkloadReport, map: &ShardMap<'_>) -> Vec<TableCell> {
    let mut cells = header_row(&["ZONE", "NODE"]);
    for (column, shard) in map.shards.iter().enumerate() {
        let name = match column {
            0 if report.is_sharded => format!("SHARD {}", shard.name),
            _ if report.is_sharded => shard.name.to_string(),
            0 => "MEMBERS".into(),
            // A database of one shard has a further column only for its witnesses.
            _ => shard.name.to_uppercase(),
        };
        cells.push(cell(DIM, &name));
    }
    cells.push(cell(DIM, "PODS"));
    cells
}

fn map_row(row: &MapRow<'_>) -> Vec<TableCell> {
    let mut cells = vec![cell(PLAIN, row.zone.unwrap_or_default()), cell(PLAIN, row.node)];
    cells.extend(row.cells.iter().map(|members| members_cell(members)));
    let pods: Vec<_> = row.cells.iter().flatten().filter_map(|member| member.pod.as_ref()).collect();
    cells.push(cell(DIM, &short_list(&pods)));
    cells
}

/// The members of one shard on one node.
fn members_cell(members: &[&ReportedMember]) -> TableCell {
    let symbols: String = members.iter().copied().map(symbol).collect();
    if members.is_empty() {
        cell(DIM, "·")
    } else if members.iter().any(|member| member.is_crowded) {
        cell(RED, &format!("{symbols}!"))
    } else {
        cell(PLAIN, &symbols)
    }
}

fn symbol(member: &ReportedMember) -> char {
    if member.node.is_none() {
        '○'
    } else if !member.is_serving {
        '✗'
    } else if member.sync.summary == SyncSummary::Behind {
        '◐'
    } else if member.role == Role::Primary {
        '★'
    } else {
        '●'
    }
}
