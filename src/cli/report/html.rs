//! The reports as one page that needs no script and no other file.

use minijinja::{Environment, Value, context};

use super::map::blocks;
use super::{Membership, Report, Skipped, summary, worst_first};
use crate::model::Text;
use crate::view::Health;

/// What a page is of, besides its workloads.
pub struct Occasion<'a> {
    pub cluster: &'a str,
    pub scope: &'a str,
    pub date: &'a str,
    pub zones: &'a [&'a Text],
    pub skipped: &'a [Skipped],
    pub notes: &'a [String],
}

pub fn html(
    reports: &[Report],
    Occasion { cluster, scope, date, zones, skipped, notes }: &Occasion<'_>,
) -> Result<String, minijinja::Error> {
    let mut templates = Environment::new();
    templates.set_trim_blocks(true);
    templates.set_keep_trailing_newline(true);
    let workloads: Vec<_> = worst_first(reports).into_iter().map(|report| workload(report, zones)).collect();
    let page = context! { cluster, scope, date, zones, skipped, notes, workloads, summary => summary(reports) };
    // The name's ending is what switches escaping on.
    templates.render_named_str("page.html", include_str!("page.html"), page)
}

fn workload(report: &Report, zones: &[&Text]) -> Value {
    let maps = blocks(report).map(|(shards, rows)| {
        let rows: Vec<_> =
            rows.iter().map(|row| context! { zone => row.zone, node => row.node, cells => row.cells }).collect();
        context! { rows, shards => shards.iter().map(|shard| &shard.name).collect::<Vec<_>>() }
    });
    context! {
        title => report.title(), health => report.health, ready => report.ready(), heading => report.heading(),
        headline => report.headline(), sharded => report.sharded, findings => report.findings(), maps => maps.collect::<Vec<_>>(),
        without_zones => zones.iter().map(|zone| without_zone(report, zone)).collect::<Vec<_>>(),
    }
}

fn without_zone(report: &Report, zone: &Text) -> Health {
    let has_risk =
        |domain: Option<&Text>| report.risks.iter().any(|risk| risk.level == "zone" && risk.domain.as_ref() == domain);
    match report.health {
        Health::Down => Health::Down,
        _ if has_risk(Some(zone)) => Health::AtRisk,
        _ if has_risk(None) || report.membership != Membership::Stated || report.facts.has_untold_pods => {
            Health::Unknown
        }
        _ => Health::Safe,
    }
}
