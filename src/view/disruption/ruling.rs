//! The answers to "may this member be taken down?".

use std::fmt;
use std::time::Duration;

use crate::model::{Grants, Text};
use crate::view::DownMember;

pub enum Ruling {
    Allow,
    /// Allow the eviction, but only after these grants have been written to the Lease by compare-and-swap.
    AllowAfterRecording(Grants),
    Refuse(Hold),
    /// Refuse the eviction, and write these grants, in which the pod now waits for its turn.
    RefuseAndQueue(Hold, Grants),
}

impl Ruling {
    pub fn into_result(self) -> Result<(), Hold> {
        match self {
            Self::Allow | Self::AllowAfterRecording(_) => Ok(()),
            Self::Refuse(hold) | Self::RefuseAndQueue(hold, _) => Err(hold),
        }
    }

    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Allow | Self::AllowAfterRecording(_))
    }
}

impl From<Result<(), Hold>> for Ruling {
    fn from(checked: Result<(), Hold>) -> Self {
        checked.map_or_else(Self::Refuse, |()| Self::Allow)
    }
}

/// Why a member must stay for now.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    SiblingDown(DownMember),
    /// The eviction of this sibling was allowed, and we have not seen it go yet.
    SiblingLeaving(Text),
    /// An evicted pod of another shard may have been a primary, and its shard is given time to replace it.
    FailoverUnderWay {
        evicted: Text,
        time_left: Duration,
    },
    /// These shards have no primary that is serving.
    PrimariesDown(Vec<Text>),
    /// We allowed this member's eviction before and it did not go, so this sibling may try first.
    SiblingsTurn(Text),
    /// A rollout is under way, or a pod is still to come or to go.
    StillChanging,
    KeepsVolume(KeepsVolume),
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAJORITY: &str = "the cluster needs most of its primaries";
        match self {
            Self::SiblingDown(down) => write!(f, "{down}, and is in the same shard. Try again once it is ready"),
            Self::SiblingLeaving(pod) => {
                write!(f, "{pod} is being evicted, and is in the same shard. Try again once it is back and ready")
            }
            Self::FailoverUnderWay { evicted, time_left } => {
                write!(f, "{evicted} has just been evicted, and {MAJORITY}. Try again in {}s", time_left.as_secs() + 1)
            }
            Self::PrimariesDown(shards) => {
                let shards = shards.join(", ");
                write!(f, "the primary of shard {shards} is down, and {MAJORITY}. Try again once it has one")
            }
            Self::SiblingsTurn(pod) => {
                write!(f, "something else has refused its eviction, so {pod} has the next turn. Try again in 10s")
            }
            Self::StillChanging => f.write_str("the workload's pods are still changing"),
            Self::KeepsVolume(why) => why.fmt(f),
        }
    }
}

/// Why a member must keep its volume.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum KeepsVolume {
    #[error("it is the primary")]
    Primary,
    #[error(
        "it is the primary, and nothing promotes a replica. It would return empty, and its replicas would copy that"
    )]
    FixedPrimary,
    #[error("another member of its shard is down")]
    SiblingDown,
    #[error("no other ready member has the data on a volume, so it may hold the only copy")]
    OnlyCopy,
    #[error("the other members have no majority")]
    NoMajority,
    #[error("which pods hold the same data is not known for sure")]
    ShardUnsure,
}
