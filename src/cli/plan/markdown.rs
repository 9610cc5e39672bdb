//! A plan as a comment for a pull request.

use std::fmt::{self, Write};

use super::text::{draw_patches, failures, warning_text};
use crate::cli::terminal::{StyledText, printable};
use crate::cli::{report, skipped};
use crate::commands::plan::{PlanResult, PlannedPod};
use crate::commands::report::{WorkloadReport, worst_first};
use crate::commands::{ExitStatus, SkippedObject};
use crate::view::Health;

/// The characters that start markup, a table cell, a mention or a formula on GitHub.
const SPECIAL_CHARACTERS: &str = "\\`*_[]<>|&~@$";

pub fn comment(result: &PlanResult) -> Result<String, fmt::Error> {
    let mut out = String::new();
    let outcome = if result.exit_status == ExitStatus::Success { "passes" } else { "fails" };
    writeln!(out, "### shardspread plan {outcome}\n")?;
    writeln!(out, "{}\n", escaped(&report::summary(&result.workloads)))?;
    for failure in failures(result) {
        writeln!(out, "**{}**\n", escaped(&failure))?;
    }
    let reports = worst_first(&result.workloads);
    if !reports.is_empty() {
        write_table(&mut out, &reports)?;
    }
    write_maps_and_patches(&mut out, &reports, &result.pods)?;
    for SkippedObject { kind, namespace, name, why } in &result.skipped {
        writeln!(out, "- Skipped {}", escaped(&format!("{kind} {namespace}/{name}: {}", skipped::reason(why))))?;
    }
    for warning in &result.warnings {
        writeln!(out, "- Warning: {}", escaped(&warning_text(warning)))?;
    }
    Ok(out)
}

fn write_table(out: &mut String, reports: &[&WorkloadReport]) -> fmt::Result {
    writeln!(out, "| Workload | Before | After | Ready | Finding |\n| --- | --- | --- | --- | --- |")?;
    for workload in reports {
        let name = escaped(&workload.qualified_name());
        let before = match &workload.before {
            Some(before) => state(before.health, before.keeps_promises),
            None => "new".into(),
        };
        let after = state(workload.health(), workload.keeps_promises());
        let ready = report::ready_count(workload);
        let finding = escaped(&report::headline(workload));
        writeln!(out, "| {name} | {before} | {after} | {ready} | {finding} |")?;
    }
    writeln!(out)
}

/// Only the workloads that change or need attention get a map.
fn write_maps_and_patches(out: &mut String, reports: &[&WorkloadReport], pods: &[PlannedPod]) -> fmt::Result {
    let mut block = StyledText::default();
    for workload in reports {
        let has_changes = workload.before.as_ref().is_some_and(|before| !before.changes.is_empty());
        if workload.needs_attention() || has_changes {
            report::draw(&mut block, workload);
        }
    }
    draw_patches(&mut block, pods);
    // The code block is made by indenting, since a user's text could close one that is made with backticks.
    for line in block.without_styles().lines() {
        writeln!(out, "{}", format!("    {line}").trim_end())?;
    }
    Ok(())
}

fn state(health: Health, keeps_promises: bool) -> String {
    if keeps_promises { health.name().into() } else { format!("{}, **placement to fix**", health.name()) }
}

/// Names and values come from users, and must stay plain text.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if SPECIAL_CHARACTERS.contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
