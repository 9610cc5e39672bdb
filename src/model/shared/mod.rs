//! The records that shardspread's pods share through the API server.
//!
//! One release may read what another wrote. So fields may be added to these records, but none may change its meaning.
//!
//! - `grants` has the evictions that were allowed lately.
//! - `held` has the handovers and the rollouts that wait, which are stored with the grants.
//! - `reported_shards` has the shards that a database says it has.
//! - `sync` has what a database says of each member, and `no_answer` why it may say nothing.
//! - `waits` has the zones and nodes that a workload has stopped waiting for.

mod grants;
mod held;
mod no_answer;
mod reported_shards;
mod sync;
mod waits;

pub use self::grants::{Grant, GrantCause, Grants, REWRITE_INTERVAL, UnixMillis};
pub use self::held::{Distance, Handover, HandoverOccasion, HandoverStage, HeldPod, HeldRollout};
pub use self::no_answer::NoAnswer;
pub use self::reported_shards::{ObservedShard, ReportedShards};
pub use self::sync::{
    Doubt, Lag, MemberReport, MissingTables, SyncReport, SyncState, SyncSummary, TableDifference, WhyUnknown,
};
pub use self::waits::{Awaited, EndedWait, WaitScope};
