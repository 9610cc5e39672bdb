//! A plan as a comment for a pull request.

use std::fmt::{self, Write};

use super::Planned;
use crate::cli::output::{Page, printable};
use crate::cli::report::{self, Report};

/// Names and values come from users, and must stay text.
fn escaped(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|&~@$".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escape).collect()
}

fn state(health: &str, keeps_promises: bool) -> String {
    if keeps_promises { health.into() } else { format!("{health}, **to mend**") }
}

impl Planned {
    pub(super) fn markdown(&self, passes: bool) -> Result<String, fmt::Error> {
        let mut text = String::new();
        writeln!(text, "### shardspread plan {}\n", if passes { "passes" } else { "fails" })?;
        writeln!(text, "{}\n", escaped(&report::summary(&self.workloads)))?;
        let reports = report::worst_first(&self.workloads);
        if !reports.is_empty() {
            writeln!(text, "| Workload | Before | After | Ready | Finding |\n| --- | --- | --- | --- | --- |")?;
            for report in &reports {
                let before =
                    report.before.as_ref().map_or("new".into(), |it| state(it.health.name(), it.keeps_promises));
                let after = state(report.health.name(), report.keeps_promises);
                writeln!(
                    text,
                    "| {} | {before} | {after} | {} | {} |",
                    escaped(&report.title()),
                    report.ready(),
                    escaped(&report.headline())
                )?;
            }
            writeln!(text)?;
        }
        let has_changes = |report: &Report| report.before.as_ref().is_some_and(|before| !before.changes.is_empty());
        let mut maps = Page::default();
        reports.iter().filter(|it| it.needs_attention() || has_changes(it)).for_each(|it| report::draw(&mut maps, it));
        self.draw_patches(&mut maps);
        // No line can end a block that is made by indenting.
        for line in maps.without_styles().lines() {
            writeln!(text, "{}", format!("    {line}").trim_end())?;
        }
        for it in &self.skipped {
            writeln!(
                text,
                "- Skipped {}",
                escaped(&format!("{} {}/{}: {}", it.kind, it.namespace, it.name, it.reason))
            )?;
        }
        self.warnings.iter().try_for_each(|warning| writeln!(text, "- Warning: {}", escaped(warning)))?;
        Ok(text)
    }
}
