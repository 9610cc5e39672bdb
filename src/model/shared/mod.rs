//! The records that shardspread's pods share through the API server.

mod grants;
mod reported_shards;
mod waits;

pub use self::grants::{Grant, Grants, UnixMillis};
pub use self::reported_shards::{Layout, ObservedShard};
pub use self::waits::{Awaited, EndedWait};
