//! The answers to "may this member be taken down?".

use std::fmt;
use std::time::Duration;

use crate::model::{Grants, Text, WhyUnknown};
use crate::view::DownMember;

pub enum Ruling {
    Allow,
    /// Allow the eviction, but only after these grants have been written to the Lease by compare-and-swap.
    AllowAfterRecording(Grants),
    Refuse(Hold),
    /// Refuse, and write these grants, which say that the pod waits: for its turn, for a handover, or in a rollout.
    RefuseAndRecord(Hold, Grants),
}

impl Ruling {
    pub fn into_result(self) -> Result<(), Hold> {
        match self {
            Self::Allow | Self::AllowAfterRecording(_) => Ok(()),
            Self::Refuse(hold) | Self::RefuseAndRecord(hold, _) => Err(hold),
        }
    }

    /// Whether the member is refused only until its handover has ended.
    pub fn waits_for_handover(&self) -> bool {
        matches!(self, Self::Refuse(Hold::HandingOver(_)) | Self::RefuseAndRecord(Hold::HandingOver(_), _))
    }

    /// Whether a switchover would end the refusal.
    pub fn is_refused_for_role(&self) -> bool {
        let (Self::Refuse(hold) | Self::RefuseAndRecord(hold, _)) = self else { return false };
        matches!(hold, Hold::HandingOver(_) | Hold::PrimaryBudgetSpent(_))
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
    /// This sibling can only return to the member's own node, which is cordoned, and the database needs that node.
    NodeIsNeeded(DownMember),
    /// The eviction of this sibling was allowed, and we have not seen it go yet.
    SiblingLeaving(Text),
    /// The same for a rollout's delete.
    SiblingRestarting(Text),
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
    /// The same, for a budget that selects the pod because it is the primary.
    PrimaryBudgetSpent(Text),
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
    /// The member is the primary, and goes once a sibling has that role.
    HandingOver(HandoverWait),
    /// The member is a primary of a Redis Cluster, and nothing shows that it must leave its node.
    PrimaryOnNodeThatStays,
    /// A rollout has replaced this member already, and it is not Ready.
    UpdatedMemberDown(DownMember),
    /// A rollout would replace the last copy that is in sync, which is only in memory.
    OnlyCopyInMemory(DownMember),
    /// A rollout or a drain is under way, or a pod is still to come or to go.
    StillChanging,
    /// `rebalance` would move a member, and it is not known whether this one is in sync.
    SyncUnknown {
        pod: Text,
        why: WhyUnknown,
    },
    /// `rebalance` would move the member, and no sibling is known to be the primary.
    RoleUnknown,
    KeepsVolume(KeepsVolume),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HandoverWait {
    ForOperator,
    ForSwitchover,
    AfterFailure,
}

impl Hold {
    /// Whether a rollout that is held for this stays held, however long the sibling takes.
    pub fn has_no_limit(&self) -> bool {
        matches!(self, Self::UpdatedMemberDown(_) | Self::OnlyCopyInMemory(_))
    }

    /// The pod whose grant is the cause, if the hold would end with that grant.
    pub(super) fn granted_pod(&self) -> Option<&Text> {
        match self {
            Self::SiblingLeaving(pod)
            | Self::SiblingRestarting(pod)
            | Self::OtherNodeFirst(pod)
            | Self::FailoverUnderWay { evicted: pod, .. } => Some(pod),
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
            Self::NodeIsNeeded(down) => write!(
                f,
                "{down}, as its local volume is on the same cordoned node, and the database would be down without \
                 that node. Waiting will not help. Uncordon the node and run shardspread rebalance, or accept the outage \
                 and annotate this pod with shardspread.io/budget=off"
            ),
            Self::SiblingLeaving(pod) => {
                write!(f, "{pod} is being evicted, and is in the same shard. Try again once it is back and ready")
            }
            Self::SiblingRestarting(pod) => {
                write!(f, "a rollout is replacing {pod}, which is in the same shard. Try again once it is ready")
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
            Self::BudgetSpent(name) | Self::PrimaryBudgetSpent(name) => {
                write!(f, "its PodDisruptionBudget {name} allows no eviction now")
            }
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
            Self::HandingOver(wait) => f.write_str(match wait {
                HandoverWait::ForOperator => "it is the primary, and its operator gets the first try at a switchover",
                HandoverWait::ForSwitchover => "it is the primary, and is handing that role to a sibling",
                HandoverWait::AfterFailure => "it is the primary, and a switchover that seemed to fail may yet end",
            }),
            Self::PrimaryOnNodeThatStays => f.write_str(
                "it is a Redis primary, which could return empty, and its role is handed over only if its node is \
                 cordoned. Cordon the node, or run CLUSTER FAILOVER on its replica",
            ),
            Self::UpdatedMemberDown(down) => write!(f, "{down}, and already has the change"),
            Self::OnlyCopyInMemory(down) => write!(f, "it has the only copy that is in sync, and no volume: {down}"),
            Self::StillChanging => f.write_str("the workload's pods are still changing"),
            Self::SyncUnknown { pod, why } => write!(f, "it is not known whether {pod} is in sync: {why}"),
            Self::RoleUnknown => f.write_str("no other member is known to be the primary, so it may be"),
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
