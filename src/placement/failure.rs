//! What a workload loses when some nodes fail.

use serde::{Deserialize, Serialize};

/// Whose majority a database needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quorum {
    /// One member of each shard is enough.
    #[default]
    None,
    /// Most voting members of each shard, as in ZooKeeper.
    Members,
    /// Most shards' primaries, as in Redis Cluster: without them no replica is promoted.
    Primaries,
}

/// One slot of a shard, after a failure.
#[derive(Clone, Copy, Debug)]
pub struct Survivor {
    pub is_left: bool,
    pub has_vote: bool,
    pub holds_data: bool,
}

/// What one shard loses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// Every member that holds data.
    All,
    Majority {
        left: usize,
        of: usize,
    },
    /// A primary that nothing replaces. The data is still there, and takes no writes.
    FixedPrimary,
}

pub fn is_majority(left: usize, of: usize) -> bool {
    left * 2 > of
}

impl Quorum {
    pub fn loss(self, slots: impl Iterator<Item = Survivor> + Clone) -> Option<Loss> {
        let voters = slots.clone().filter(|slot| slot.has_vote);
        let (left, of) = (voters.clone().filter(|slot| slot.is_left).count(), voters.count());
        if !slots.into_iter().any(|slot| slot.is_left && slot.holds_data) {
            return Some(Loss::All);
        }
        (self == Self::Members && of > 0 && !is_majority(left, of)).then_some(Loss::Majority { left, of })
    }
}

/// Why no layout lets some members outlast the loss of any one domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MinimumNeeded {
    /// It would take this many domains.
    Domains(usize),
    /// It would take this many members, in these domains.
    Members(usize),
}

impl MinimumNeeded {
    /// For members of which one must be left, or else most.
    pub fn of(members: usize, domains: usize, needs_majority: bool) -> Option<Self> {
        let least = if needs_majority { 3 } else { 2 };
        if domains < least {
            return Some(Self::Domains(least));
        }
        let outlast = |count: &usize| {
            let left = count - count.div_ceil(domains);
            if needs_majority { is_majority(left, *count) } else { left > 0 }
        };
        (members..=(members + least)).find(outlast).filter(|enough| *enough > members).map(Self::Members)
    }
}
