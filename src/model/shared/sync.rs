//! What a database has said of each member: its role, and whether it has a current copy of the data.
//!
//! These records are stored in a Lease, which another release may read. So fields may be added, but none may change
//! its meaning.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{NoAnswer, UnixMillis};
use crate::model::{Role, Text, Uid};

/// The result of one round of questions to a workload's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncReport {
    /// Sorted by name.
    pub members: Vec<MemberReport>,
    /// Whether most servers of a Redis Cluster report `cluster_state:fail`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cluster_down: bool,
    /// Why the Secret with the login cannot be used, as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_fault: Option<Text>,
}

impl SyncReport {
    pub fn member(&self, name: &str) -> Option<&MemberReport> {
        let position = self.members.binary_search_by(|member| member.name.as_str().cmp(name)).ok()?;
        self.members.get(position)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberReport {
    pub name: Text,
    /// The pod that `state` and `role` are about. A later pod of the same name inherits neither.
    pub uid: Uid,
    pub state: SyncState,
    pub role: Role,
    /// Whether it is a ZooKeeper observer, which has the data and no vote.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_observer: bool,
    /// Whether this pod, or an earlier one in its slot, has answered. Silence is then a sign of trouble, and not of a
    /// NetworkPolicy.
    pub has_answered: bool,
    /// Since when the pod has been Ready and silent, in a slot that has answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_since: Option<UnixMillis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table_difference: Option<TableDifference>,
}

impl MemberReport {
    pub fn has_timed_out(&self) -> bool {
        matches!(
            self.state,
            SyncState::Behind(Lag::Silent(NoAnswer::TimedOut))
                | SyncState::Unknown(WhyUnknown::NoAnswer(NoAnswer::TimedOut))
        )
    }
}

/// For how long a ClickHouse replica has lacked the same tables.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableDifference {
    /// A hash of the tables' names.
    pub fingerprint: u32,
    pub since: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SyncState {
    InSync,
    /// Its siblings cannot count on it.
    Behind(Lag),
    /// It is judged by Ready alone.
    Unknown(WhyUnknown),
}

impl Default for SyncState {
    fn default() -> Self {
        Self::Unknown(WhyUnknown::NoRecentAnswer)
    }
}

/// A state as the commands and the metrics name it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum SyncSummary {
    InSync,
    Behind,
    Unknown,
}

impl SyncSummary {
    pub const ALL: [Self; 3] = [Self::InSync, Self::Behind, Self::Unknown];
}

/// Why a member that runs is no copy of the data. Reads as the end of "orders-1 is …".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Lag {
    #[error("{} behind", Megabytes(*.0))]
    Bytes(u64),
    #[error("at least {} behind, by its Patroni annotation", Megabytes(*.0))]
    BytesByAnnotation(u64),
    #[error("{0} seconds behind")]
    Seconds(u64),
    #[error("far behind, by its own status page")]
    FarBehind,
    #[error("{0}")]
    Tables(MissingTables),
    #[error("not running its database yet")]
    NotRunning,
    #[error("not receiving changes from its primary")]
    NotStreaming,
    #[error("following other data than its primary's")]
    OtherHistory,
    #[error("a standby with no primary")]
    NoPrimary,
    #[error("running alone, and not as a replica")]
    NotAReplica,
    #[error("not serving in its ensemble")]
    NotServing,
    #[error("only an observer, in an ensemble of fewer than three voters")]
    Observer,
    #[error("failing its sync check with status {0}")]
    FailsCheck(u16),
    #[error("without a Patroni role label, so it is still starting or copying its data")]
    NoRoleLabel,
    #[error("silent, although it answered before")]
    Silent(NoAnswer),
    #[error("{0}")]
    Unconfirmed(Doubt),
}

/// Why a member of a database that does answer cannot be confirmed. It may well be current, so it is not reported as
/// behind. But no sibling may be taken down on the strength of it. Reads as the end of "orders-1 is …".
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    #[error("yet to be asked whether it is in sync")]
    NotAskedYet,
    #[error("not confirmed, as the member to compare it with is silent")]
    SiblingSilent,
    #[error("not confirmed, as its shard has several primaries")]
    SeveralPrimaries,
}

/// The replicated tables that a ClickHouse replica lacks, or has only read-only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MissingTables {
    pub count: usize,
    /// The first few whose names are plain enough to print.
    pub names: Vec<Text>,
    /// Whether it has lacked these same tables for so long that waiting is unlikely to help.
    pub is_lasting: bool,
}

impl fmt::Display for MissingTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "missing {} of its siblings' tables", self.count)?;
        if self.names.is_empty() {
            return Ok(());
        }
        let more = if self.count > self.names.len() { ", …" } else { "" };
        write!(f, " ({}{more})", self.names.join(", "))
    }
}

struct Megabytes(u64);

impl fmt::Display for Megabytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MB", self.0 / 1_000_000)
    }
}

/// Why a member's state is not known, and what would let us know it. Reads as a sentence about the member.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum WhyUnknown {
    #[error("it {}", .0.describe())]
    NoAnswer(NoAnswer),
    #[error("its settings say not to ask")]
    SwitchedOff,
    #[error("its preset names no engine that shardspread can ask; set shardspread.io/sync-check")]
    NoEngine,
    #[error("it has no sibling to be in sync with")]
    NoSibling,
    #[error("it holds no data")]
    HoldsNoData,
    #[error("it is not serving")]
    NotServing,
    #[error(
        "there is no recent answer. shardspread must be running, the namespace must have opted in, \
         and you must be allowed to list Leases in shardspread's namespace"
    )]
    NoRecentAnswer,
    #[error("the database has yet to say which shard it is in")]
    ShardNotKnown,
    #[error("the member to compare it with cannot be asked, or is outside this workload")]
    NothingToCompareWith,
    #[error("every member runs alone, so they may not be copies of each other")]
    NoReplication,
    #[error("no member lists a writable replicated table; is enable_verbose_replicas_status off?")]
    NoTables,
}

impl SyncState {
    pub fn summary(&self) -> SyncSummary {
        match self {
            Self::InSync => SyncSummary::InSync,
            Self::Behind(Lag::Unconfirmed(_)) | Self::Unknown(_) => SyncSummary::Unknown,
            Self::Behind(_) => SyncSummary::Behind,
        }
    }

    pub fn lag(&self) -> Option<&Lag> {
        match self {
            Self::Behind(lag) => Some(lag),
            Self::InSync | Self::Unknown(_) => None,
        }
    }
}
