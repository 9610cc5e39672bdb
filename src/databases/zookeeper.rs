//! ZooKeeper and ClickHouse Keeper, which answer the word `srvr`.
//!
//! A server names its mode only once it has joined a majority and caught up with the leader. So the mode is all that
//! is needed, and no positions are compared.

use super::sync::{Finding, ShardReplies};
use crate::model::{Lag, NoAnswer, Role, SyncState, WhyUnknown};

/// With fewer voters, an ensemble loses its majority when one goes.
const VOTERS_THAT_CAN_SPARE_ONE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Leader,
    Follower,
    Observer,
    Standalone,
    NotServing,
}

pub(super) fn parse_reply(text: &str) -> Result<Mode, NoAnswer> {
    match text.lines().find_map(|line| line.strip_prefix("Mode: ")).map(str::trim) {
        Some("leader") => Ok(Mode::Leader),
        Some("follower") => Ok(Mode::Follower),
        Some("observer") => Ok(Mode::Observer),
        Some("standalone") => Ok(Mode::Standalone),
        // Such as `read-only`, the mode of a server that has lost its majority.
        Some(_) => Ok(Mode::NotServing),
        None if text.contains("not currently serving requests") => Ok(Mode::NotServing),
        None => Err(NoAnswer::Unreadable),
    }
}

pub(super) fn judge(mode: Mode, shard: &ShardReplies<'_, Mode>) -> Finding {
    let count = |wanted: Mode| shard.replies().filter(|other| **other == wanted).count();
    match mode {
        Mode::Leader => Finding::new(SyncState::InSync, Role::Primary),
        Mode::Follower => Finding::new(SyncState::InSync, Role::Replica),
        Mode::NotServing => Finding::new(SyncState::Behind(Lag::NotServing), Role::Unknown),
        Mode::Standalone if count(Mode::Standalone) == shard.replies().count() => {
            Finding::new(SyncState::Unknown(WhyUnknown::NoReplication), Role::Unknown)
        }
        Mode::Standalone => Finding::new(SyncState::Behind(Lag::NotAReplica), Role::Unknown),
        Mode::Observer => {
            // Pravega's operator starts a member as an observer, and makes it a voter a little later.
            let is_needed_as_voter = shard.size() - count(Mode::Observer) < VOTERS_THAT_CAN_SPARE_ONE;
            let state = if is_needed_as_voter { SyncState::Behind(Lag::Observer) } else { SyncState::InSync };
            Finding { is_observer: true, ..Finding::new(state, Role::Replica) }
        }
    }
}
