//! The evictions that were allowed lately in one shard, or in one workload that needs a majority of its primaries.
//!
//! We are never told whether an allowed eviction happened, and each shardspread pod's cache lags by its own amount. So
//! before a shardspread pod allows an eviction it writes a *grant*, by compare-and-swap on the version of the record
//! that it judged by.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Handover, HeldRollout};
use crate::model::{Role, Text, Timings, Uid};

/// A refused eviction is recorded again at most this often, which saves a write for each of Karpenter's rapid retries.
pub const REWRITE_INTERVAL: Duration = Duration::from_secs(5);

/// Milliseconds since 1970, by the clock of the shardspread pod that wrote the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnixMillis(pub u64);

impl UnixMillis {
    pub fn from_seconds(seconds: u32) -> Self {
        Self(u64::from(seconds) * 1000)
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    /// The absolute difference, so that a grant stamped by a fast clock still expires.
    pub fn apart_from(self, other: Self) -> Duration {
        Duration::from_millis(self.0.abs_diff(other.0))
    }
}

/// Records outlive releases: fields may be added, but none may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grants {
    pub granted: Vec<Grant>,
    /// The evictions that were refused because another pod has a grant and has yet to go.
    pub waiting: Vec<WaitingEviction>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handovers: Vec<Handover>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rollouts: Vec<HeldRollout>,
}

/// An eviction or a rollout's delete that we allowed, or will allow once the pod has handed its role over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub pod: Text,
    pub uid: Uid,
    pub shard: Text,
    /// The member's role when its eviction was allowed.
    pub role: Role,
    /// When this pod was first granted.
    pub first: UnixMillis,
    /// When this pod was last granted.
    pub last: UnixMillis,
    /// How many members of the shard were serving, this one included.
    #[serde(default)]
    pub serving: usize,
    /// Whether the pod was not Ready, so that its eviction took nothing that was serving.
    #[serde(default)]
    pub unready: bool,
    /// The pod's node. It is recorded only where evictions must come from one node at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<Text>,
    #[serde(default)]
    pub cause: GrantCause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum GrantCause {
    #[default]
    Eviction,
    Rollout,
    /// The rollout had waited for a member that made no progress, and goes on without it.
    RolloutThatStoppedWaiting,
}

impl Grant {
    /// The time since the pod's eviction was last allowed.
    pub fn age(&self, now: UnixMillis) -> Duration {
        self.last.apart_from(now)
    }

    fn has_expired(&self, now: UnixMillis, timings: &Timings) -> bool {
        let kept_for = if self.node.is_some() { timings.drained_node_kept } else { timings.grants_kept };
        self.age(now) >= kept_for
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitingEviction {
    pub uid: Uid,
    /// When the eviction was last asked for.
    pub asked: UnixMillis,
}

impl Grants {
    pub fn of(&self, uid: Uid) -> Option<&Grant> {
        self.granted.iter().find(|grant| grant.uid == uid)
    }

    pub fn handover_of(&self, uid: Uid) -> Option<&Handover> {
        self.handovers.iter().find(|handover| handover.pod.uid == uid)
    }

    pub fn rollout_of(&self, uid: Uid) -> Option<&HeldRollout> {
        self.rollouts.iter().find(|held| held.pod.uid == uid)
    }

    /// Adds the entry in place of any earlier one for its pod.
    pub fn set_handover(&mut self, handover: Handover) {
        self.handovers.retain(|other| other.pod.name != handover.pod.name);
        self.handovers.push(handover);
    }

    /// Adds the entry in place of any earlier one for its pod.
    pub fn set_rollout(&mut self, held: HeldRollout) {
        self.rollouts.retain(|other| other.pod.name != held.pod.name);
        self.rollouts.push(held);
    }

    /// Whether every entry has expired.
    pub fn has_expired(&self, now: UnixMillis, timings: &Timings) -> bool {
        self.without_old(now, timings) == Self::default()
    }

    /// A copy without the entries that have expired.
    pub fn without_old(&self, now: UnixMillis, timings: &Timings) -> Self {
        let mut kept = self.clone();
        kept.granted.retain(|grant| !grant.has_expired(now, timings));
        kept.waiting.retain(|waiting| waiting.asked.apart_from(now) < timings.turn_kept);
        kept.handovers.retain(|handover| handover.asked.apart_from(now) < timings.grants_kept);
        kept.rollouts.retain(|held| held.asked.apart_from(now) < timings.grants_kept);
        kept
    }

    /// Adds the grant in place of any earlier grant for a pod of that name, and takes the pod out of the queue.
    pub fn add_grant(&mut self, mut grant: Grant) {
        if let Some(earlier) = self.of(grant.uid) {
            grant.first = earlier.first;
        }
        self.granted.retain(|other| other.pod != grant.pod);
        self.waiting.retain(|waiting| waiting.uid != grant.uid);
        self.granted.push(grant);
    }

    /// Records that the pod's eviction is waiting, unless that was recorded a moment ago.
    pub fn add_waiting(&mut self, uid: Uid, now: UnixMillis) {
        let is_recent = |waiting: &WaitingEviction| waiting.asked.apart_from(now) < REWRITE_INTERVAL;
        if !self.waiting.iter().any(|waiting| waiting.uid == uid && is_recent(waiting)) {
            self.waiting.retain(|waiting| waiting.uid != uid);
            self.waiting.push(WaitingEviction { uid, asked: now });
        }
    }
}
