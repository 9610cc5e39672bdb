//! A workload's map: a row for each node, grouped by zone, and a column for each shard.

use std::collections::BTreeMap;

use super::findings::Severity;
use super::overview::health_cell;
use super::{Member, Report, Shard};
use crate::cli::output::{BOLD, DIM, GREEN, PLAIN, Page, RED, YELLOW, cell, some_of};
use crate::model::Text;

/// Wider workloads are drawn in several blocks.
const SHARDS_PER_BLOCK: usize = 12;

pub struct Row<'a> {
    /// None where the row above is in the same zone.
    pub zone: Option<&'a str>,
    pub node: &'a str,
    /// For each shard, its members on this node.
    pub cells: Vec<Vec<&'a Member>>,
}

pub fn blocks(report: &Report) -> impl Iterator<Item = (&[Shard], Vec<Row<'_>>)> {
    report.shards.chunks(SHARDS_PER_BLOCK).map(|shards| {
        let mut rows = BTreeMap::<_, Vec<Vec<&Member>>>::new();
        for (column, member) in shards
            .iter()
            .enumerate()
            .flat_map(|(column, shard)| shard.members.iter().map(move |member| (column, member)))
        {
            let key = (
                member.node.is_none(),
                member.zone.is_none(),
                member.zone.as_deref(),
                member.node.as_ref().map(Text::natural_order),
            );
            if let Some(members) = rows.entry(key).or_insert_with(|| vec![Vec::new(); shards.len()]).get_mut(column) {
                members.push(member);
            }
        }
        let mut above = None;
        let rows = rows.into_iter().map(|((_, _, zone, node), cells)| {
            let zone = zone.unwrap_or(if node.is_some() { "?" } else { "-" });
            Row {
                zone: Some(zone).filter(|zone| above.replace(*zone) != Some(*zone)),
                node: node.map_or("(none)", |(.., name)| name),
                cells,
            }
        });
        (shards, rows.collect())
    })
}

fn mark(member: &Member) -> char {
    match member.role {
        _ if member.node.is_none() => '○',
        _ if !member.ready => '✗',
        Some("primary") => '★',
        _ => '●',
    }
}

pub fn draw(page: &mut Page, report: &Report) {
    page.table(0, &[vec![cell(BOLD, &report.title()), health_cell(report.health), cell(PLAIN, &report.heading())]]);
    for (shards, rows) in blocks(report) {
        let names = shards.iter().enumerate().map(|(column, shard)| match column {
            0 if !report.sharded => "MEMBERS".into(),
            _ if !report.sharded => shard.name.to_uppercase(),
            0 => format!("SHARD {}", shard.name),
            _ => shard.name.to_string(),
        });
        let head = ["ZONE".into(), "NODE".into()]
            .into_iter()
            .chain(names)
            .chain(["PODS".into()])
            .map(|name| (DIM, name))
            .collect();
        let rows = rows.iter().map(|row| {
            let marks = row.cells.iter().map(|members| match members.iter().copied().map(mark).collect::<String>() {
                marks if marks.is_empty() => cell(DIM, "·"),
                marks if members.iter().any(|member| member.crowded) => (RED, marks + "!"),
                marks => (PLAIN, marks),
            });
            let pods = some_of(row.cells.iter().flatten().filter_map(|member| member.pod.as_deref()));
            [cell(PLAIN, row.zone.unwrap_or_default()), cell(PLAIN, row.node)]
                .into_iter()
                .chain(marks)
                .chain([(DIM, pods)])
                .collect()
        });
        page.table(2, &[head].into_iter().chain(rows).collect::<Vec<_>>());
    }
    let findings = report.findings().into_iter().map(|finding| {
        let style = match finding.severity {
            Severity::Broken => RED,
            Severity::Risk => YELLOW,
            Severity::Fine => GREEN,
            Severity::Note => PLAIN,
        };
        vec![(style, format!("{}:", finding.label)), (PLAIN, finding.text)]
    });
    page.table(2, &findings.collect::<Vec<_>>());
    page.gap();
}
