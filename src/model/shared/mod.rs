//! The records that shardspread's pods share through the API server.
//!
//! One release may read what another wrote. So fields may be added to these records, but none may change its meaning.
//!
//! - `grants` has the evictions that were allowed lately.
//! - `reported_shards` has the shards that a database says it has.
//! - `waits` has the zones and nodes that a workload has stopped waiting for.

mod grants;
mod reported_shards;
mod waits;

pub use self::grants::{Grant, Grants, UnixMillis};
pub use self::reported_shards::{ObservedShard, ReportedShards};
pub use self::waits::{Awaited, EndedWait};
