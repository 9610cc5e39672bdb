//! The evictions that were lately allowed in one shard, or in one workload that needs its primaries.
//!
//! We are never told whether an allowed eviction happened, and each replica's cache lags on its own. So a
//! replica writes a grant before it allows, over the version that it judged by.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Role, Text, Timings, Uid};

/// Milliseconds since 1970, by the clock of the replica that wrote it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnixMillis(pub u64);

impl UnixMillis {
    /// Either way, so that a clock which runs ahead cannot make a grant last.
    pub fn apart_from(self, other: Self) -> Duration {
        Duration::from_millis(self.0.abs_diff(other.0))
    }
}

/// Records outlive releases: fields may be added, but none may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub granted: Vec<Grant>,
    /// Pods that were refused for the sake of one that keeps asking and does not go.
    pub waiting: Vec<WaitingEviction>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub pod: Text,
    pub uid: Uid,
    pub shard: Text,
    pub role: Role,
    pub first: UnixMillis,
    pub last: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingEviction {
    pub uid: Uid,
    pub asked: UnixMillis,
}

impl Grants {
    pub fn of(&self, uid: Uid) -> Option<&Grant> {
        self.granted.iter().find(|grant| grant.uid == uid)
    }

    pub fn is_spent(&self, now: UnixMillis, timings: &Timings) -> bool {
        self.without_old(now, timings) == Self::default()
    }

    pub fn without_old(&self, now: UnixMillis, timings: &Timings) -> Self {
        let mut kept = self.clone();
        kept.granted.retain(|grant| grant.last.apart_from(now) < timings.grants_kept);
        kept.waiting.retain(|turn| turn.asked.apart_from(now) < timings.turn_kept);
        kept
    }

    pub fn with_grant(mut self, mut grant: Grant) -> Self {
        grant.first = self.of(grant.uid).map_or(grant.first, |earlier| earlier.first);
        self.granted.retain(|other| other.pod != grant.pod);
        self.waiting.retain(|turn| turn.uid != grant.uid);
        self.granted.push(grant);
        self
    }

    /// None if the pod's place was noted a moment ago, which saves a write for each of Karpenter's tries.
    pub fn with_turn(mut self, uid: Uid, now: UnixMillis) -> Option<Self> {
        if self.waiting.iter().any(|turn| turn.uid == uid && turn.asked.apart_from(now) < Duration::from_secs(1)) {
            return None;
        }
        self.waiting.retain(|turn| turn.uid != uid);
        self.waiting.push(WaitingEviction { uid, asked: now });
        Some(self)
    }
}
