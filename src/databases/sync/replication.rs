//! The rules for the engines that have one primary: Patroni, CloudNativePG and Redis.
//!
//! A standby is in sync if it streams, has the primary's history, and has received all but 1 MiB of the primary's log.

use super::{AskedMember, Finding, ShardReplies};
use crate::model::{Doubt, Lag, Role, SyncState, Text, WhyUnknown, stable_hash};

/// Patroni's default for how far behind a standby may be and still be promoted.
const MAX_LAG_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Replication {
    pub role: ReplicationRole,
    /// How much of the log it has written or received, in bytes.
    pub position: u64,
    /// A hash of the ID that all copies of one database share. None if the reply has no such ID.
    pub history: Option<u64>,
    pub followers: Followers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplicationRole {
    Primary,
    /// It takes writes and has had no replica lately. A Redis starts so, until its operator tells it whom to follow.
    Alone,
    Standby(Link),
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Up,
    Down,
    /// Patroni before 3.0.4 does not say. The member that it streams from does.
    Unstated,
}

/// The standbys that stream from a member.
#[derive(Clone, Debug, PartialEq)]
pub struct Followers {
    /// Hashes of their pods' names, where the engine gives those.
    names: Vec<u64>,
    unnamed: usize,
}

impl Followers {
    pub(in crate::databases) fn named(names: impl Iterator<Item = Text>) -> Self {
        Self { names: names.map(|name| stable_hash(&[&name])).collect(), unnamed: 0 }
    }

    pub(in crate::databases) const fn unnamed(count: usize) -> Self {
        Self { names: Vec::new(), unnamed: count }
    }
}

impl Replication {
    pub(in crate::databases) const STOPPED: Self =
        Self { role: ReplicationRole::Stopped, position: 0, history: None, followers: Followers::unnamed(0) };

    fn stated_role(&self) -> Role {
        match self.role {
            ReplicationRole::Primary => Role::Primary,
            ReplicationRole::Standby(_) => Role::Replica,
            ReplicationRole::Alone | ReplicationRole::Stopped => Role::Unknown,
        }
    }

    /// What the reply says against its own member, with no comparison.
    fn own_lag(&self) -> Option<Lag> {
        match self.role {
            ReplicationRole::Stopped => Some(Lag::NotRunning),
            ReplicationRole::Standby(Link::Down) => Some(Lag::NotStreaming),
            _ => None,
        }
    }
}

type Shard<'a> = ShardReplies<'a, Replication>;

/// Which member the others are compared with.
#[derive(Clone, Copy)]
enum Head<'a> {
    One(&'a Replication),
    /// No member that answered is a primary.
    None,
    Several,
    /// Several members run alone, and none replicates.
    AllAlone,
}

fn find_head<'a>(shard: &Shard<'a>) -> Head<'a> {
    let with_role = |role| shard.replies().filter(move |reply| reply.role == role).collect::<Vec<_>>();
    match (with_role(ReplicationRole::Primary).as_slice(), with_role(ReplicationRole::Alone).as_slice()) {
        ([primary], _) => Head::One(primary),
        // A member that runs alone may be an empty one, beside a real primary that did not answer.
        ([], [alone]) if shard.state_for_lack_of_a_sibling().is_none() => Head::One(alone),
        ([], [_]) => Head::None,
        ([], []) => head_of_standby_cluster(shard).map_or(Head::None, Head::One),
        ([], alone) if alone.len() == shard.answered.len() => Head::AllAlone,
        _ => Head::Several,
    }
}

/// In a cluster that copies another, CloudNativePG labels one standby as the primary, and the rest stream from it.
fn head_of_standby_cluster<'a>(shard: &Shard<'a>) -> Option<&'a Replication> {
    let (labelled, others): (Vec<_>, Vec<_>) =
        shard.answered.iter().partition(|(member, _)| member.may_lead_as_standby);
    let is_followed = others.iter().any(|(_, reply)| reply.role == ReplicationRole::Standby(Link::Up));
    match labelled.as_slice() {
        [(_, head)] if is_followed && head.role != ReplicationRole::Stopped => Some(head),
        _ => None,
    }
}

fn is_named_as_follower(name: &str, shard: &Shard<'_>) -> bool {
    let hash = stable_hash(&[name]);
    shard.replies().any(|reply| reply.followers.names.contains(&hash))
}

/// Whether the primary's reply shows that a member which gave none does not stream.
pub(super) fn is_missed_by_primary(name: &str, shard: &Shard<'_>) -> bool {
    if !matches!(find_head(shard), Head::One(head) if head.role == ReplicationRole::Primary) {
        return false;
    }
    let unnamed_followers: usize = shard.replies().map(|reply| reply.followers.unnamed).sum();
    let accounted_for = shard.replies().filter(|reply| reply.role == ReplicationRole::Standby(Link::Up)).count();
    !is_named_as_follower(name, shard) && unnamed_followers <= accounted_for
}

/// One finding for each member that answered, in order.
pub(super) fn judge(shard: &Shard<'_>) -> Vec<Finding> {
    let head = find_head(shard);
    let judge_member = |(member, reply): &(&AskedMember, &Replication)| {
        if matches!(head, Head::One(head) if std::ptr::eq(head, *reply)) {
            return Finding::new(SyncState::InSync, Role::Primary);
        }
        let state = match (reply.own_lag(), head) {
            (Some(lag), _) => SyncState::Behind(lag),
            (None, Head::One(head)) => compare(member, reply, head, shard).map_or(SyncState::InSync, SyncState::Behind),
            (None, Head::Several) => SyncState::Behind(Lag::Unconfirmed(Doubt::SeveralPrimaries)),
            (None, Head::AllAlone) => SyncState::Unknown(WhyUnknown::NoReplication),
            (None, Head::None) => shard.state_for_lack_of_a_sibling().unwrap_or(match reply.role {
                ReplicationRole::Standby(Link::Up) => SyncState::Unknown(WhyUnknown::NothingToCompareWith),
                _ => SyncState::Behind(Lag::NoPrimary),
            }),
        };
        Finding::new(state, reply.stated_role())
    };
    shard.answered.iter().map(judge_member).collect()
}

/// None if the member is in sync with `head`.
fn compare(member: &AskedMember, reply: &Replication, head: &Replication, shard: &Shard<'_>) -> Option<Lag> {
    if reply.role == ReplicationRole::Alone {
        return Some(Lag::NotAReplica);
    }
    if reply.role == ReplicationRole::Standby(Link::Unstated) && !is_named_as_follower(&member.name, shard) {
        return Some(Lag::NotStreaming);
    }
    if reply.history.zip(head.history).is_some_and(|(own, heads)| own != heads) {
        return Some(Lag::OtherHistory);
    }
    let bytes = head.position.saturating_sub(reply.position);
    (bytes > MAX_LAG_BYTES).then_some(Lag::Bytes(bytes))
}

/// For a member whose shard is not known.
pub(super) fn judge_without_siblings(reply: &Replication) -> Finding {
    let state = reply.own_lag().map_or(SyncState::Unknown(WhyUnknown::ShardNotKnown), SyncState::Behind);
    // A role would be taken for the role in a shard that may not be this member's.
    Finding::new(state, Role::Unknown)
}
