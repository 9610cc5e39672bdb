//! Parses the replies to `INFO replication` and `CLUSTER INFO`, which are lines of `name:value`.

use crate::databases::sync::{Followers, Link, Replication, ReplicationRole};
use crate::model::{NoAnswer, stable_hash};

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

pub fn parse_replication(text: &str) -> Result<Replication, NoAnswer> {
    let is = |name, value| field(text, name) == Some(value);
    let number = |name| field(text, name).and_then(|digits| digits.parse::<u64>().ok());
    // Each replica has a line such as `slave0:ip=…,state=online,offset=…`, whose address may be a host name.
    let online_replicas =
        text.lines().filter(|line| line.starts_with("slave") && line.contains("state=online")).count();

    let (role, position) = match field(text, "role") {
        // A primary makes its backlog for its first replica, and keeps it for an hour after the last has gone.
        Some("master") if is("repl_backlog_active", "0") && online_replicas == 0 => {
            (ReplicationRole::Alone, number("master_repl_offset"))
        }
        Some("master") => (ReplicationRole::Primary, number("master_repl_offset")),
        Some("slave") if is("master_link_status", "up") && !is("master_sync_in_progress", "1") => {
            (ReplicationRole::Standby(Link::Up), number("slave_repl_offset"))
        }
        Some("slave") => (ReplicationRole::Standby(Link::Down), Some(0)),
        _ => return Err(NoAnswer::Unreadable),
    };
    Ok(Replication {
        role,
        position: position.ok_or(NoAnswer::Unreadable)?,
        history: field(text, "master_replid").map(|id| stable_hash(&[id])),
        followers: Followers::unnamed(online_replicas),
    })
}

/// Whether a server of a Redis Cluster refuses clients, as it does when a hash slot has no primary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClusterState {
    Ok,
    Fail,
}

impl ClusterState {
    /// Takes the reply to `CLUSTER INFO`.
    pub fn parse(text: &str) -> Option<Self> {
        match field(text, "cluster_state")? {
            "ok" => Some(Self::Ok),
            "fail" => Some(Self::Fail),
            _ => None,
        }
    }

    /// One server says `fail` for a moment whenever it starts, and for as long as it is cut off from the rest.
    pub fn do_most_fail(states: &[Self]) -> bool {
        states.iter().filter(|state| **state == Self::Fail).count() * 2 > states.len()
    }
}
