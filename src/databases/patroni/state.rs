//! Reads how one member stands.
//!
//! Patroni says how a member stands in two places. `GET /patroni` asks Postgres afresh. The pod's `status` annotation
//! needs no connection, but it has no time and outlives a Patroni that hangs, so it can only show that a member is
//! behind.

use serde::Deserialize;

use crate::databases::sync::{Followers, Link, Replication, ReplicationRole};
use crate::model::{Lag, NoAnswer, PatroniState, PatroniStatus, Text, stable_hash};

/// Patroni 4 says `primary` where Patroni 3 said `master`. A standby leader heads a cluster that copies another.
const PRIMARY_ROLES: [&str; 4] = ["primary", "master", "standby_leader", "promoted"];
const SEGMENT_BYTES: u64 = 16 << 20;
/// Patroni's annotation has some 300 bytes. A much longer `status` annotation is some other program's.
const MAX_ANNOTATION_BYTES: usize = 4096;
/// Since this release, a standby that streams says so.
const FIRST_VERSION_WITH_REPLICATION_STATE: [u32; 3] = [3, 0, 4];

#[derive(Deserialize)]
struct Reply {
    state: Text,
    role: Option<Text>,
    #[serde(default)]
    xlog: Xlog,
    replication_state: Option<Text>,
    #[serde(default)]
    replication: Vec<Standby>,
    database_system_identifier: Option<Text>,
}

#[derive(Default, Deserialize)]
struct Xlog {
    /// Only a primary has this.
    location: Option<u64>,
    received_location: Option<u64>,
    replayed_location: Option<u64>,
}

#[derive(Deserialize)]
struct Standby {
    application_name: Option<Text>,
    state: Option<Text>,
}

pub(in crate::databases) fn parse_reply(text: &str) -> Result<Replication, NoAnswer> {
    let reply: Reply = serde_json::from_str(text).map_err(|_| NoAnswer::Unreadable)?;
    let Xlog { location, received_location, replayed_location } = reply.xlog;
    if reply.state != *"running" {
        return Ok(Replication::STOPPED);
    }
    let Some(position) = location.or(received_location.max(replayed_location)) else { return Ok(Replication::STOPPED) };
    let role = match (reply.role.as_deref(), reply.replication_state.as_deref()) {
        (Some(role), _) if PRIMARY_ROLES.contains(&role) => ReplicationRole::Primary,
        (_, Some("streaming")) => ReplicationRole::Standby(Link::Up),
        (_, Some(_)) => ReplicationRole::Standby(Link::Down),
        (_, None) => ReplicationRole::Standby(Link::Unstated),
    };
    let streaming = reply.replication.into_iter().filter(|standby| standby.state.as_deref() == Some("streaming"));
    Ok(Replication {
        role,
        position,
        history: reply.database_system_identifier.map(|id| stable_hash(&[&id])),
        followers: Followers::named(streaming.filter_map(|standby| standby.application_name)),
    })
}

#[derive(Deserialize)]
struct Annotation {
    state: Text,
    role: Text,
    version: Option<Text>,
    timeline: Option<u64>,
    xlog_location: Option<u64>,
    replication_state: Option<Text>,
}

impl Annotation {
    fn denies_streaming(&self) -> bool {
        if let Some(state) = &self.replication_state {
            return state != "streaming";
        }
        let numbers =
            self.version.iter().flat_map(|version| version.split('.')).map_while(|part| part.parse::<u32>().ok());
        numbers.ge(FIRST_VERSION_WITH_REPLICATION_STATE)
    }
}

/// None if the text of a pod's `status` annotation is not Patroni's.
#[expect(clippy::cast_possible_truncation, reason = "the numbers of a PatroniStatus wrap around")]
pub fn parse_annotation(text: &str) -> Option<PatroniStatus> {
    if text.len() > MAX_ANNOTATION_BYTES {
        return None;
    }
    let annotation: Annotation = serde_json::from_str(text).ok()?;
    let is_primary = PRIMARY_ROLES.contains(&annotation.role.as_str());
    let state = if annotation.state != *"running" {
        PatroniState::NotRunning
    } else if !is_primary && annotation.denies_streaming() {
        PatroniState::NotStreaming
    } else if annotation.xlog_location.is_none() {
        PatroniState::WithoutPosition
    } else if is_primary {
        PatroniState::Primary
    } else {
        PatroniState::Standby
    };
    Some(PatroniStatus {
        state,
        timeline: annotation.timeline.unwrap_or(0) as u8,
        segment: (annotation.xlog_location.unwrap_or(0) / SEGMENT_BYTES) as u16,
    })
}

/// What a member's annotation says against the member, with no comparison.
pub fn lag_by_own_annotation(status: PatroniStatus) -> Option<Lag> {
    match status.state {
        PatroniState::NotRunning => Some(Lag::NotRunning),
        PatroniState::NotStreaming => Some(Lag::NotStreaming),
        PatroniState::Primary | PatroniState::Standby | PatroniState::WithoutPosition => None,
    }
}

/// The two annotations are written seconds apart, so only a gap of more than a whole segment counts.
pub fn lag_between_annotations(standby: PatroniStatus, primary: PatroniStatus) -> Option<Lag> {
    if standby.state != PatroniState::Standby {
        return None;
    }
    if standby.timeline != 0 && primary.timeline != 0 && standby.timeline != primary.timeline {
        return Some(Lag::OtherHistory);
    }
    let segments = u64::try_from(primary.segment.wrapping_sub(standby.segment).cast_signed()).ok()?;
    (segments > 1).then(|| Lag::BytesByAnnotation((segments - 1) * SEGMENT_BYTES))
}
