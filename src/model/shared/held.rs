//! The disruptions that were refused, and about which the leader has something to do.
//!
//! Any shardspread pod may answer a review, and only the leader hands a primary's role over or wakes a controller. So
//! the pod that refuses writes an entry beside the shard's grants, and the leader finds it there.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::UnixMillis;
use crate::model::{Text, Timings, Uid};

/// The pod whose disruption was refused.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HeldPod {
    pub namespace: Text,
    pub name: Text,
    pub uid: Uid,
}

/// A primary whose role is to pass to a sibling before the pod goes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub pod: HeldPod,
    pub occasion: HandoverOccasion,
    pub stage: HandoverStage,
    /// When the pod was first refused for its role.
    pub since: UnixMillis,
    /// When it was last asked for. Requests that follow closely are of one drain or rollout, which has one try.
    pub asked: UnixMillis,
    /// When the leader last began the switchover.
    pub started: Option<UnixMillis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HandoverOccasion {
    Drain,
    /// The database's operator reacts to a cordon too, and gets the first try.
    DrainUnderOperator,
    Rollout,
    /// No pod is to go. The leader is spreading the primaries.
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HandoverStage {
    Wanted,
    Started,
    Done,
    /// The database took the command, and the role was not seen to move.
    Failed,
    /// The database or our login does not allow a switchover. Nothing has changed.
    Impossible,
}

impl Handover {
    fn head_start_of_operator(&self, timings: &Timings) -> Duration {
        match self.occasion {
            HandoverOccasion::DrainUnderOperator => timings.operator_head_start,
            HandoverOccasion::Drain | HandoverOccasion::Rollout | HandoverOccasion::Repair => Duration::ZERO,
        }
    }

    pub fn is_operators_turn(&self, now: UnixMillis, timings: &Timings) -> bool {
        self.stage == HandoverStage::Wanted && self.since.apart_from(now) < self.head_start_of_operator(timings)
    }

    /// Whether the leader should start the switchover now, if the facts are still as they were at the review.
    pub fn is_due(&self, now: UnixMillis, timings: &Timings) -> bool {
        self.stage == HandoverStage::Wanted
            && self.asked.apart_from(now) < timings.handover_request_life
            && !self.is_operators_turn(now, timings)
    }

    /// Whether the pod may still be held for this handover.
    pub fn has_time_left(&self, now: UnixMillis, timings: &Timings) -> bool {
        match (self.stage, self.started) {
            (HandoverStage::Impossible, _) => false,
            (HandoverStage::Wanted, _) | (_, None) => {
                self.since.apart_from(now) < self.head_start_of_operator(timings) + timings.handover_limit
            }
            (_, Some(started)) => started.apart_from(now) < timings.handover_limit,
        }
    }
}

/// A pod that its StatefulSet wants to replace, and that must stay for now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldRollout {
    pub pod: HeldPod,
    /// When the pod's delete was first refused.
    pub since: UnixMillis,
    /// When it was last refused, to within a minute.
    pub asked: UnixMillis,
    /// When a member that the rollout waits for last came nearer to being in sync than it had ever been.
    pub progress_at: UnixMillis,
    /// The nearest that each such member has been. A member that crashes again and again makes no progress.
    pub best_distances: Vec<(Text, Distance)>,
    /// The members that we have let a rollout replace, shortly before this hold or during it.
    pub replaced: Vec<Text>,
    /// Whether only a person can end the hold, unless the sibling recovers.
    pub has_no_limit: bool,
}

/// How far a member is from being in sync. Only the order of two distances means anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Distance {
    /// How many steps it has yet to take, such as to get a node, to start, and to connect to its primary.
    pub steps: u8,
    /// In the last step, the bytes, seconds or tables that it lacks.
    pub amount: u64,
}
