//! What a shard loses when some of its members fail, and how large it must be to survive the loss of a domain.
//!
//! This is arithmetic on members alone. The caller says which members a failure leaves.

use serde::{Deserialize, Serialize};

/// Whose majority a database needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quorum {
    /// One member of each shard is enough.
    #[default]
    None,
    /// A majority of each shard's voting members, as in ZooKeeper.
    Members,
    /// A majority of the shards' primaries, as in Redis Cluster. Without that majority no replica is promoted.
    Primaries,
}

/// One member of a shard, after a failure that it may or may not have survived.
#[derive(Clone, Copy, Debug)]
pub struct MemberAfterFailure {
    /// Whether the member is still up.
    pub has_survived: bool,
    pub has_vote: bool,
    pub holds_data: bool,
}

/// What one shard loses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// Every member that holds data.
    All,
    /// Its majority: only `left` of its `of` voting members remain.
    Majority { left: usize, of: usize },
    /// A primary that nothing replaces. The data is still there, but the shard takes no writes.
    FixedPrimary,
}

pub fn is_majority(left: usize, of: usize) -> bool {
    left * 2 > of
}

impl Quorum {
    /// None if the shard keeps a copy of its data, and any majority of members that it needs.
    pub fn loss(self, members: impl Iterator<Item = MemberAfterFailure> + Clone) -> Option<Loss> {
        if !members.clone().any(|member| member.has_survived && member.holds_data) {
            return Some(Loss::All);
        }
        let voters = members.filter(|member| member.has_vote);
        let voters_left = voters.clone().filter(|member| member.has_survived).count();
        let all_voters = voters.count();
        if self == Self::Members && all_voters > 0 && !is_majority(voters_left, all_voters) {
            return Some(Loss::Majority { left: voters_left, of: all_voters });
        }
        None
    }
}

/// What a shard would need before any layout could let it survive the loss of any one domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MinimumNeeded {
    /// The shard needs this many domains.
    Domains(usize),
    /// The shard needs this many members, in the domains that it has.
    Members(usize),
}

impl MinimumNeeded {
    /// None if some layout already survives. To survive is to keep one member or, with `needs_majority`, most members.
    ///
    /// Of four members in three zones, two must share a zone. That zone's loss leaves two of four, which is no
    /// majority. Five members would keep three of five, so the answer is `Members(5)`.
    pub fn of(members: usize, domains: usize, needs_majority: bool) -> Option<Self> {
        let fewest_domains = if needs_majority { 3 } else { 2 };
        if domains < fewest_domains {
            return Some(Self::Domains(fewest_domains));
        }
        let survives = |count: usize| {
            let in_fullest_domain = count.div_ceil(domains);
            let left = count - in_fullest_domain;
            if needs_majority { is_majority(left, count) } else { left > 0 }
        };
        if survives(members) {
            return None;
        }
        (members + 1..=members + fewest_domains).find(|count| survives(*count)).map(Self::Members)
    }
}
