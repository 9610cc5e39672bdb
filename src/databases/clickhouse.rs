//! ClickHouse, which answers `GET /replicas_status?verbose=1` with a line for each replicated table:
//!
//! ```text
//! shop.orders:<TAB>Absolute delay: 0. Relative delay: 0.
//! shop.events:<TAB>is readonly.
//! ```
//!
//! A replica on a new volume has no tables, and still answers 200. So each replica is compared with its siblings.

use std::collections::{BTreeMap, BTreeSet};

use super::sync::{Finding, ShardReplies};
use crate::model::{Lag, MissingTables, NoAnswer, Role, SyncState, Text, WhyUnknown, stable_hash};

/// Altinity's operator also takes a replica with this delay for caught up.
const MAX_DELAY_SECONDS: u64 = 10;
/// A replica that has never read its queue gives the time since 1970 as its delay.
const UNMEASURED_DELAY_SECONDS: u64 = 1_000_000_000;
const MAX_NAMED_TABLES: usize = 3;
const MAX_TABLE_NAME_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Tables {
    /// Each writable table, with the age in seconds of the oldest insert that this replica lacks.
    Listed(BTreeMap<Text, u64>),
    /// `enable_verbose_replicas_status` is off, so only the status says anything.
    Unlisted { is_far_behind: bool },
}

pub(super) fn parse_reply(status: u16, text: &str) -> Result<Tables, NoAnswer> {
    if !matches!(status, 200 | 503) {
        return Err(NoAnswer::Failed);
    }
    if text.trim() == "Ok." {
        return Ok(Tables::Unlisted { is_far_behind: status == 503 });
    }
    let mut tables = BTreeMap::new();
    for line in text.lines().filter(|line| !line.is_empty()) {
        let (name, state) = line.rsplit_once(":\t").ok_or(NoAnswer::Unreadable)?;
        if state.starts_with("is readonly") {
            continue;
        }
        let delay = state.strip_prefix("Absolute delay: ").and_then(|rest| rest.split('.').next()?.parse().ok());
        tables.insert(name.into(), delay.ok_or(NoAnswer::Unreadable)?);
    }
    // ClickHouse answers 503 only for a table that is late, so this one came from a proxy.
    if status == 503 && tables.is_empty() {
        return Err(NoAnswer::Failed);
    }
    Ok(Tables::Listed(tables))
}

/// The tables that are writable on any member of the shard.
pub(super) fn writable_tables<'a>(shard: &ShardReplies<'a, Tables>) -> BTreeSet<&'a Text> {
    let lists = shard.replies().filter_map(|tables| match tables {
        Tables::Listed(tables) => Some(tables),
        Tables::Unlisted { .. } => None,
    });
    lists.flat_map(BTreeMap::keys).collect()
}

pub(super) fn judge(own: &Tables, writable: &BTreeSet<&Text>, shard: &ShardReplies<'_, Tables>) -> Finding {
    let finding = |state| Finding::new(state, Role::Unknown);
    let own = match own {
        Tables::Listed(own) => own,
        Tables::Unlisted { is_far_behind: true } => return finding(SyncState::Behind(Lag::FarBehind)),
        Tables::Unlisted { is_far_behind: false } => return finding(SyncState::Unknown(WhyUnknown::NoTables)),
    };
    // A delay comes first, because missing tables stop holding an eviction after a while, and a delay must not.
    if let Some(&delay) = own.values().max()
        && delay > MAX_DELAY_SECONDS
    {
        let lag = if delay < UNMEASURED_DELAY_SECONDS { Lag::Seconds(delay) } else { Lag::FarBehind };
        return finding(SyncState::Behind(lag));
    }
    let missing: Vec<_> = writable.iter().filter(|name| !own.contains_key(**name)).map(|name| name.as_str()).collect();
    if !missing.is_empty() {
        let names = missing.iter().filter(|name| is_plain_name(name)).take(MAX_NAMED_TABLES);
        let tables = MissingTables {
            count: missing.len(),
            names: names.map(|name| (*name).into()).collect(),
            is_lasting: false,
        };
        #[expect(clippy::cast_possible_truncation, reason = "half of the hash is enough to tell two lists apart")]
        let table_fingerprint = Some(stable_hash(&missing) as u32);
        return Finding { table_fingerprint, ..finding(SyncState::Behind(Lag::Tables(tables))) };
    }
    if shard.replies().count() == 1
        && let Some(state) = shard.state_for_lack_of_a_sibling()
    {
        return finding(state);
    }
    finding(if writable.is_empty() { SyncState::Unknown(WhyUnknown::NoTables) } else { SyncState::InSync })
}

/// A table's name goes into Events and terminals, so any name that needs quoting is only counted.
fn is_plain_name(name: &str) -> bool {
    name.len() <= MAX_TABLE_NAME_BYTES && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '.'))
}
