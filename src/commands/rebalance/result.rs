//! What goes into `rebalance`, and what comes out.

use std::time::Duration;

use serde::Serialize;

use crate::cluster::volume_moves::KeptVolume;
use crate::commands::ExitStatus;
use crate::commands::snapshot::ConfigUnknown;
use crate::commands::status::LikelyCause;
use crate::model::Text;
use crate::view::{NoMove, Reassignment, SyncTrust};

pub struct RebalanceOptions {
    /// As they were typed, in lower case. Empty for all.
    pub workloads: Vec<String>,
    pub mode: RebalanceMode,
    /// The limit of each wait.
    pub timeout: Duration,
    pub trust: SyncTrust,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RebalanceMode {
    /// Only say what the moves are.
    Preview,
    /// `--yes`.
    Move,
}

pub struct RebalanceResult {
    pub mode: RebalanceMode,
    pub workloads: Vec<WorkloadOutcome>,
    /// Why no workload was looked at.
    pub stop: Option<Stop>,
    /// One message for each object of the cluster that could not be read.
    pub unreadable_objects: Vec<String>,
}

impl RebalanceResult {
    pub fn exit_status(&self) -> ExitStatus {
        ExitStatus::of_check(self.stop.is_none() && self.workloads.iter().all(|outcome| outcome.stop.is_none()))
    }
}

#[derive(Default)]
pub struct WorkloadOutcome {
    pub namespace: Text,
    pub name: Text,
    /// In a preview those that would be made, and otherwise those that were.
    pub moves: Vec<MemberMove>,
    /// The replicas that a person should give to other primaries.
    pub replications: Vec<Reassignment>,
    /// The pods of the replicas that would spread piled primaries if they were promoted.
    pub failovers: Vec<Text>,
    /// Those that this run, or an earlier one, has taken from the workload.
    pub kept_volumes: Vec<KeptVolume>,
    /// What the preset says of a member that has a new volume.
    pub note_on_new_volumes: Option<String>,
    pub stop: Option<Stop>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberMove {
    pub pod: Text,
    /// None for a member that is Pending.
    pub from: Option<Text>,
    /// The planned node. The scheduler may choose another that is as good.
    pub to: Text,
    /// The claims that it gives up. Empty if an eviction is enough.
    pub claims: Vec<Text>,
}

/// Something that has just been done, or is being waited for.
pub enum Progress<'a> {
    Begins {
        workload: &'a Text,
        next: &'a MemberMove,
    },
    Kept(&'a KeptVolume),
    Evicted(&'a Text),
    DeletedClaim(&'a Text),
    /// This pod was made before the old claims had gone.
    EvictedAgain(&'a Text),
    Waits(&'a str),
    Recovered(&'a Text),
}

/// Why the command leaves a workload as it is.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("{0}")]
    NoMove(NoMove),
    #[error("{why}. If you are sure that the Ready members have all the data, add --trust-ready")]
    Unconfirmed { why: NoMove },
    #[error("a new pod would get no rules, and could return to the same place: {0}")]
    NoRules(LikelyCause),
    #[error("its pods get no rules: {0}")]
    NoView(String),
    #[error("{0}")]
    ConfigUnknown(ConfigUnknown),
    #[error("shardspread's eviction webhook did not check the eviction of {0}, so no claim was deleted")]
    NotChecked(Text),
    #[error("the eviction of {pod} is refused: {why}")]
    EvictionRefused { pod: Text, why: String },
    #[error(
        "{pod} needs a new volume, and this database needs more than that to take it back. Do these steps yourself"
    )]
    ByHand { pod: Text, steps: Vec<String> },
    #[error("claim {0} ties its pod to its place, and no StatefulSet or operator would make that claim again")]
    ClaimNotRemade(Text),
    #[error("claim {claim} is also used by {pod}")]
    ClaimShared { claim: Text, pod: Text },
    #[error("{0} has no storage class that would make it a new volume")]
    NoClass(Text),
    #[error(
        "storage class {0} binds Immediate, so a new volume would be made with no regard to where the siblings are"
    )]
    BindsImmediately(Text),
    #[error("storage class {class} makes no volumes, and has no free one that node {node} can reach")]
    NoSpareVolume { class: Text, node: Text },
    #[error("the reclaim policy of volume {0} does not stay at Retain")]
    NotRetained(Text),
    #[error("{0} has been moved twice, and is still not in a good place")]
    NoProgress(Text),
    #[error("{0} has been moved, and its shard is not in sync again in time: {1}. Nobody else was moved")]
    NotRecovered(Text, String),
    /// With the API server's words, which name a missing permission.
    #[error("{0}")]
    CallFailed(String),
}

impl Stop {
    pub(super) fn leaves_member_out_of_sync(&self) -> bool {
        matches!(self, Self::NotRecovered(..))
    }
}

impl From<kube::Error> for Stop {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::CallFailed(status.message),
            other => Self::CallFailed(other.to_string()),
        }
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::CallFailed(format!("{error:#}"))
    }
}
