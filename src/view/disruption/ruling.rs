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
    /// This sibling was evicted, and the shard has fewer serving members than it had then.
    SiblingNotBack(Text),
    /// The member is not Ready, but it is the last that still runs from before this sibling was evicted.
    LastCopy {
        evicted: Text,
    },
    /// The pairing is only assumed, and this member of what we take for another shard is down.
    PossibleSiblingDown(DownMember),
    /// The pairing is only assumed, and the eviction of this pod on another node was allowed.
    OtherNodeFirst(Text),
    /// This PodDisruptionBudget allows no eviction now.
    BudgetSpent(Text),
    /// The API server fails the eviction of a pod that is under several PodDisruptionBudgets.
    SeveralBudgets(Vec<Text>),
    /// Repair would move the member, and the database does not confirm that it is a replica.
    MayBePrimary,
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

impl Hold {
    /// The pod whose grant is the cause, if the hold would end with that grant.
    pub(super) fn granted_pod(&self) -> Option<&Text> {
        match self {
            Self::SiblingLeaving(pod) | Self::OtherNodeFirst(pod) | Self::FailoverUnderWay { evicted: pod, .. } => {
                Some(pod)
            }
            _ => None,
        }
    }
}

/// The end of a sentence about a pod of a Redis Cluster that we have not asked for its pairs.
pub(super) const MAY_BE_SIBLING: &str = "and may be in the same shard, as the pairing is only assumed";

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAJORITY: &str = "the cluster needs most of its primaries";
        match self {
            Self::SiblingDown(down) => {
                let awaited = if down.why.is_behind() { "in sync" } else { "ready" };
                write!(f, "{down}, and is in the same shard. Try again once it is {awaited}")
            }
            Self::SiblingLeaving(pod) => {
                write!(f, "{pod} is being evicted, and is in the same shard. Try again once it is back and ready")
            }
            Self::SiblingNotBack(pod) => {
                write!(f, "{pod} was evicted, and is in the same shard. Try again once it is back and ready")
            }
            Self::LastCopy { evicted } => write!(
                f,
                "it is not ready, but it may have the only running copy since {evicted} was evicted. \
                 Try again once {evicted} is back and ready"
            ),
            Self::PossibleSiblingDown(down) => write!(f, "{down}, {MAY_BE_SIBLING}. Try again once it is ready"),
            Self::OtherNodeFirst(pod) => {
                write!(f, "{pod} is being evicted, {MAY_BE_SIBLING}. Try again once it is back and ready")
            }
            Self::BudgetSpent(name) => write!(f, "its PodDisruptionBudget {name} allows no eviction now"),
            Self::SeveralBudgets(names) => write!(
                f,
                "it is under the PodDisruptionBudgets {}, and Kubernetes evicts no pod that has two. Remove one",
                names.join(" and ")
            ),
            Self::MayBePrimary => f.write_str("it may have become the primary, which repair never moves"),
            Self::FailoverUnderWay { evicted, time_left } => {
                write!(f, "{evicted} has just been evicted, and {MAJORITY}. Try again in {}s", time_left.as_secs() + 1)
            }
            Self::PrimariesDown(shards) => {
                let shards = shards.join(", ");
                write!(f, "the primary of shard {shards} is down, and {MAJORITY}. Try again once it has one")
            }
            Self::SiblingsTurn(pod) => {
                write!(f, "something else has refused its eviction, so {pod} has the next turn")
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
