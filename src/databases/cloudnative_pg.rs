//! Postgres under CloudNativePG, whose instance manager answers `GET /pg/status`.

use serde::Deserialize;

use super::sync::{Followers, Link, Replication, ReplicationRole};
use crate::model::{NoAnswer, Text, stable_hash};

pub const STATUS_PORT: u16 = 8000;
/// The status port speaks HTTPS if the instance manager has this argument.
pub const TLS_ARGUMENT: &str = "--status-port-tls";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    is_primary: bool,
    #[serde(default)]
    is_wal_receiver_active: bool,
    current_lsn: Option<Text>,
    received_lsn: Option<Text>,
    replay_lsn: Option<Text>,
    #[serde(rename = "systemID")]
    system_id: Option<Text>,
    replication_info: Option<Vec<Standby>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Standby {
    application_name: Option<Text>,
    state: Option<Text>,
}

pub(super) fn parse_reply(status: u16, text: &str) -> Result<Replication, NoAnswer> {
    // The instance manager answers 500 while it cannot query Postgres.
    if status == 500 {
        return Ok(Replication::STOPPED);
    }
    let reply: Reply = serde_json::from_str(text).map_err(|_| NoAnswer::Unreadable)?;
    let positions = [&reply.current_lsn, &reply.received_lsn, &reply.replay_lsn];
    let Some(position) = positions.into_iter().flatten().filter_map(|lsn| parse_lsn(lsn)).max() else {
        return Ok(Replication::STOPPED);
    };
    let link = if reply.is_wal_receiver_active { Link::Up } else { Link::Down };
    let standbys = reply.replication_info.into_iter().flatten();
    let streaming = standbys.filter(|standby| standby.state.as_deref() == Some("streaming"));
    Ok(Replication {
        role: if reply.is_primary { ReplicationRole::Primary } else { ReplicationRole::Standby(link) },
        position,
        history: reply.system_id.filter(|id| !id.is_empty()).map(|id| stable_hash(&[&id])),
        followers: Followers::named(streaming.filter_map(|standby| standby.application_name)),
    })
}

/// Postgres writes a position in its log as two hexadecimal halves, such as `16/B374D848`.
fn parse_lsn(text: &str) -> Option<u64> {
    let (high, low) = text.split_once('/')?;
    Some(u64::from(u32::from_str_radix(high, 16).ok()?) << 32 | u64::from(u32::from_str_radix(low, 16).ok()?))
}
