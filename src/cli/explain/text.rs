//! An explanation for a terminal.

use super::steps::move_steps;
use super::wording;
use crate::cli::report;
use crate::cli::terminal::{BOLD, DIM, PLAIN, StyledText, TableCell, YELLOW, cell, header_row};
use crate::cli::words::short_list;
use crate::commands::explain::{ExplainedSetting, ExplainedShard, Explanation, WhyPending};
use crate::workload::SettingSource;

/// The answer and what to do come first, and then the facts behind them.
pub fn draw(out: &mut StyledText, explanation: &Explanation) {
    let answer = wording::answer(explanation);
    out.line(BOLD, &answer);
    draw_warnings(out, explanation, &answer);
    if let Some(dead) = &explanation.on_dead_node {
        draw_section(out, "What holds it", &rows_of_lines(&wording::dead_node_steps(dead)));
    }
    if let Some(pending) = &explanation.why_pending {
        draw_pending(out, explanation, pending);
    }
    draw_section(out, "To move it", &rows_of_lines(&move_steps(explanation)));
    out.blank_line();
    if let Some(workload) = &explanation.report {
        report::draw(out, workload);
    }
    draw_identity(out, explanation);
    if let Some(shard) = &explanation.shard {
        draw_shard(out, shard);
    }
    if let Some(workload) = &explanation.workload {
        draw_settings(out, &workload.settings);
    }
    draw_decision(out, explanation);
}

fn draw_identity(out: &mut StyledText, explanation: &Explanation) {
    let place = match &explanation.node {
        Some(node) => format!("on {node}"),
        None if explanation.exists => "Pending".into(),
        None => "does not exist".into(),
    };
    out.table(0, &[vec![cell(BOLD, &format!("{}/{}", explanation.namespace, explanation.pod)), cell(PLAIN, &place)]]);

    let mut lines = wording::recognition(&explanation.recognition);
    if let Some(workload) = &explanation.workload {
        let workload = &workload.name;
        lines.push(match &explanation.shard {
            Some(shard) if shard.is_workload_sharded => format!("workload {workload}, shard {}", shard.name),
            Some(_) => format!("workload {workload}"),
            None => format!("workload {workload}, shard unknown"),
        });
    }
    out.table(2, &rows_of_lines(&lines));
}

fn draw_warnings(out: &mut StyledText, explanation: &Explanation, answer: &str) {
    if !explanation.has_namespace_opted_in {
        out.line(YELLOW, "  its namespace lacks the label shardspread.io/enabled=true, so new pods are left alone");
    }
    if explanation.is_webhook_installed == Some(false) {
        out.line(YELLOW, "  the webhook is not installed");
    }
    for warning in explanation.warnings.iter().map(wording::warning).filter(|text| !answer.starts_with(text)) {
        out.line(YELLOW, &format!("  warning: {warning}"));
    }
}

fn draw_settings(out: &mut StyledText, settings: &[ExplainedSetting]) {
    let mut rows = Vec::new();
    for ExplainedSetting { name, value, source } in settings.iter().filter(|it| it.source != SettingSource::Default) {
        rows.push(vec![cell(PLAIN, name), cell(PLAIN, value), cell(DIM, &source.to_string())]);
    }
    draw_section(out, "Settings that are not the default", &rows);
}

fn draw_shard(out: &mut StyledText, shard: &ExplainedShard) {
    let mut zones = Vec::new();
    for zone in &shard.zones {
        zones.push(vec![cell(PLAIN, report::zone_name(zone)), cell(DIM, &zone.why.to_string())]);
    }
    draw_section(out, "Zones that count", &zones);

    let mut members = vec![header_row(&["POD", "STATE", "ROLE", "SYNC", "NODE", "ZONE", "VOLUME"])];
    for member in &shard.members {
        members.push(vec![
            cell_or_dash(member.name.as_deref()),
            cell(PLAIN, wording::pod_state(member)),
            cell_or_dash(member.role.name()),
            cell_or_dash(member.sync.is_worth_showing.then(|| member.sync.summary.into())),
            cell_or_dash(member.node.as_deref()),
            cell_or_dash(member.zone.as_deref()),
            cell_or_dash(wording::volume_place(member).as_deref()),
        ]);
    }
    draw_section(out, if shard.is_workload_sharded { "Its shard" } else { "Members" }, &members);
    let states = shard.members.iter().filter_map(|member| Some((member.name.as_ref()?, &member.sync)));
    let reasons: Vec<_> = report::sync_sentences(states).into_iter().map(|(_, sentence)| sentence).collect();
    draw_section(out, "Sync", &rows_of_lines(&reasons));
    draw_section(out, "Guarded by", &rows_of_lines(&[report::guard_summary(&shard.guard)]));
}

fn draw_decision(out: &mut StyledText, explanation: &Explanation) {
    if let Some(decision) = &explanation.decision {
        draw_section(out, "Rules that shardspread added", &rows_of_lines(&decision.rules.describe()));
        draw_section(out, "Why", &rows_of_lines(&decision.why));
    } else if explanation.workload.is_some() && explanation.exists {
        draw_section(
            out,
            "Rules that shardspread added",
            &rows_of_lines(&["none: it was admitted without the webhook".into()]),
        );
    }
}

fn draw_pending(out: &mut StyledText, explanation: &Explanation, pending: &WhyPending) {
    draw_section(out, "What would help", &rows_of_lines(&wording::pending_fixes(explanation, pending)));
    if !pending.ruled_out.is_empty() {
        let mut rows = vec![header_row(&["RULE", "WHOSE", "NODES"])];
        for ruled_out in &pending.ruled_out {
            rows.push(vec![
                cell(PLAIN, &ruled_out.obstacle.to_string()),
                cell(PLAIN, wording::rule_owner(ruled_out.obstacle.whose())),
                cell(PLAIN, &short_list(&ruled_out.nodes)),
            ]);
        }
        draw_section(out, "Ruled out", &rows);
    }
    if let Some(message) = &pending.scheduler_says {
        draw_section(out, "The scheduler says", &[vec![cell(PLAIN, message)]]);
    }
}

/// A section with no rows is left out.
fn draw_section(out: &mut StyledText, title: &str, rows: &[Vec<TableCell>]) {
    if !rows.is_empty() {
        out.blank_line();
        out.line(BOLD, title);
        out.table(2, rows);
    }
}

fn rows_of_lines(lines: &[String]) -> Vec<Vec<TableCell>> {
    lines.iter().map(|line| vec![cell(PLAIN, line)]).collect()
}

fn cell_or_dash(text: Option<&str>) -> TableCell {
    cell(PLAIN, text.unwrap_or("-"))
}
