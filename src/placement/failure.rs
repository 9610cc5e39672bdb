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

/// One slot of a shard, before and after a failure.
#[derive(Clone, Copy, Debug)]
pub struct SlotFailure {
    /// None for a member that is down already.
    pub fails: Option<bool>,
    pub is_primary: bool,
    pub has_vote: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Shard(usize),
    Majority { shard: usize, left: usize, of: usize },
    Primaries { left: usize, of: usize },
}

impl Quorum {
    /// What the failure itself costs. A shard that it does not touch is not counted, even if it is down.
    pub fn losses(self, shards: &[Vec<SlotFailure>]) -> Vec<Loss> {
        let mut losses = Vec::new();
        for (shard, slots) in
            shards.iter().enumerate().filter(|(_, slots)| slots.iter().any(|slot| slot.fails == Some(true)))
        {
            let survives = |slot: &&SlotFailure| slot.fails == Some(false);
            let voters = || slots.iter().filter(|slot| slot.has_vote);
            let (left, of) = (voters().filter(survives).count(), voters().count());
            if !slots.iter().any(|slot| survives(&slot)) {
                losses.push(Loss::Shard(shard));
            } else if self == Self::Members && left * 2 <= of && voters().any(|slot| slot.fails == Some(true)) {
                losses.push(Loss::Majority { shard, left, of });
            }
        }
        let failed =
            shards.iter().filter(|slots| slots.iter().any(|slot| slot.is_primary && slot.fails == Some(true))).count();
        let (left, of) = (shards.len() - failed, shards.len());
        if self == Self::Primaries && failed > 0 && left * 2 <= of {
            losses.push(Loss::Primaries { left, of });
        }
        losses
    }
}
