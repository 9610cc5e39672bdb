//! An explanation for the terminal.

use super::Explanation;
use crate::cli::output::{BOLD, Cell, DIM, PLAIN, Page, YELLOW, cell, some_of};
use crate::cli::report;
use crate::model::Text;

fn head(names: &[&str]) -> Vec<Cell> {
    names.iter().map(|name| cell(DIM, name)).collect()
}

fn or_dash(text: Option<&str>) -> Cell {
    cell(PLAIN, text.unwrap_or("-"))
}

fn section(page: &mut Page, title: &str, rows: impl IntoIterator<Item = Vec<Cell>>) {
    let rows: Vec<_> = rows.into_iter().collect();
    if !rows.is_empty() {
        page.gap();
        page.line(BOLD, title);
        page.table(2, &rows);
    }
}

fn lines(texts: &[String]) -> impl Iterator<Item = Vec<Cell>> {
    texts.iter().map(|text| vec![cell(PLAIN, text)])
}

impl Explanation {
    pub(super) fn draw(&self, page: &mut Page) {
        self.report.iter().for_each(|workload| report::draw(page, workload));
        let place = match &self.node {
            Some(node) => format!("on {node}"),
            None => if self.exists { "Pending" } else { "does not exist" }.into(),
        };
        page.table(0, &[vec![cell(BOLD, &format!("{}/{}", self.namespace, self.pod)), (PLAIN, place)]]);
        let identity = self.workload.iter().map(|workload| match &self.shard {
            Some(_) if !self.sharded => format!("workload {workload}"),
            shard => format!("workload {workload}, shard {}", shard.as_deref().unwrap_or("unknown")),
        });
        page.table(
            2,
            &lines(&self.recognition.iter().cloned().chain(identity).collect::<Vec<_>>()).collect::<Vec<_>>(),
        );
        if !self.namespace_opted_in {
            page.line(
                YELLOW,
                "  its namespace lacks the label shardspread.io/enabled=true, so new pods are left alone",
            );
        }
        if self.webhook_installed == Some(false) {
            page.line(YELLOW, "  the webhook is not installed");
        }
        self.warnings.iter().for_each(|warning| page.line(YELLOW, &format!("  warning: {warning}")));

        section(
            page,
            "Settings",
            self.settings.iter().map(|setting| {
                vec![cell(PLAIN, setting.name), cell(PLAIN, &setting.value), cell(DIM, &setting.source)]
            }),
        );
        let zones = self
            .zones
            .iter()
            .map(|zone| vec![cell(PLAIN, zone.name.as_deref().unwrap_or("one more")), cell(DIM, &zone.why)]);
        section(page, "Zones that count", zones);
        let members = self.members.iter().map(|member| {
            let cells = [
                member.pod.as_deref(),
                Some(member.state),
                member.node.as_deref(),
                member.zone.as_deref(),
                member.volume.as_deref(),
            ];
            cells.map(or_dash).into()
        });
        section(
            page,
            if self.sharded { "Its shard" } else { "Members" },
            self.members.first().map(|_| head(&["POD", "STATE", "NODE", "ZONE", "VOLUME"])).into_iter().chain(members),
        );
        section(page, "Guarded by", self.guard.iter().map(|guard| vec![cell(PLAIN, &guard.summary)]));
        match &self.decision {
            Some(decision) => {
                section(page, "Injected", lines(&decision.rules.describe()));
                section(page, "Why", lines(&decision.why));
            }
            None if self.workload.is_some() && self.exists => {
                section(page, "Injected", lines(&["nothing: it was admitted without the webhook".into()]));
            }
            None => {}
        }

        self.draw_pending(page);
        section(page, "To move it", lines(&self.steps));
    }

    fn draw_pending(&self, page: &mut Page) {
        let Some(pending) = &self.pending else { return };
        let rules = pending.ruled_out.iter().map(|found| {
            vec![
                cell(PLAIN, &found.rule),
                cell(PLAIN, found.whose),
                (PLAIN, some_of(found.nodes.iter().map(Text::as_str))),
            ]
        });
        section(
            page,
            "Ruled out",
            pending.ruled_out.first().map(|_| head(&["RULE", "WHOSE", "NODES"])).into_iter().chain(rules),
        );
        section(page, "The scheduler says", pending.scheduler_says.iter().map(|words| vec![cell(PLAIN, words)]));
        section(page, "What would help", lines(&pending.would_help));
    }
}
