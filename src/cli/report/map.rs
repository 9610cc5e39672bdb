//! Arranges a workload's members in a grid, with a row for each node, grouped by zone, and a column for each shard.
//!
//! ```text
//! ZONE  NODE  SHARD 0  1
//! a     a1    ★        ·
//!       a2    ·        ●
//! b     b1    ●        ★
//! ```

use std::collections::BTreeMap;

use crate::commands::report::{ReportedMember, ReportedShard, WorkloadReport};
use crate::model::Text;

/// So many columns fit in a terminal. A workload with more shards gets several maps.
const MAX_SHARDS_PER_MAP: usize = 12;

pub struct ShardMap<'a> {
    pub shards: &'a [ReportedShard],
    pub rows: Vec<MapRow<'a>>,
}

pub struct MapRow<'a> {
    /// None where the row above is in the same zone.
    pub zone: Option<&'a str>,
    pub node: &'a str,
    /// For each shard, its members on this node.
    pub cells: Vec<Vec<&'a ReportedMember>>,
}

/// The order of the fields is the order of the rows: nodes with no zone come late, and members with no node last.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RowKey<'a> {
    lacks_node: bool,
    lacks_zone: bool,
    zone: Option<&'a str>,
    /// Puts `a2` before `a10`.
    node_order: Option<(&'a str, usize, &'a str)>,
    node: Option<&'a str>,
}

impl<'a> RowKey<'a> {
    fn of(member: &'a ReportedMember) -> Self {
        Self {
            lacks_node: member.node.is_none(),
            lacks_zone: member.zone.is_none(),
            zone: member.zone.as_deref(),
            node_order: member.node.as_ref().map(Text::natural_order),
            node: member.node.as_deref(),
        }
    }
}

pub fn maps(report: &WorkloadReport) -> impl Iterator<Item = ShardMap<'_>> {
    report.shards.chunks(MAX_SHARDS_PER_MAP).map(|shards| ShardMap { shards, rows: rows(shards) })
}

fn rows(shards: &[ReportedShard]) -> Vec<MapRow<'_>> {
    let mut cells_by_row = BTreeMap::new();
    for (column, shard) in shards.iter().enumerate() {
        for member in &shard.members {
            let cells = cells_by_row.entry(RowKey::of(member)).or_insert_with(|| vec![Vec::new(); shards.len()]);
            if let Some(members) = cells.get_mut(column) {
                members.push(member);
            }
        }
    }

    let mut rows = Vec::new();
    let mut zone_above = None;
    for (key, cells) in cells_by_row {
        let zone = Some(key.zone.unwrap_or(if key.lacks_node { "-" } else { "?" }));
        rows.push(MapRow {
            zone: if zone == zone_above { None } else { zone },
            node: key.node.unwrap_or("(none)"),
            cells,
        });
        zone_above = zone;
    }
    rows
}
