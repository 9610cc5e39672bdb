//! The `shardspread.io/` settings of one pod.
//!
//! Annotations go in as text, from several sources such as the pod, its owner and its namespace. One typed `Settings`
//! comes out, with the source of each value and an error for each annotation that was not taken.
//!
//! | File | Job |
//! | --- | --- |
//! | `names` | Which settings exist, their defaults, and their size limits |
//! | `values` | Parses each setting's value |
//! | `shard_by` | Parses `shard-by`, and finds a pod's shard by it |
//! | `source` | Where a setting was written |
//! | `resolve` | Decides which source wins |
//!
//! A new setting needs a variant in `names`, a parser in `values`, and a field in `resolve`.

mod names;
mod resolve;
mod shard_by;
mod source;
#[cfg(test)]
mod tests;
pub(super) mod values;

pub use self::names::{SettingName, is_misspelt_prefix, value_limit};
pub use self::resolve::Settings;
pub use self::shard_by::{ONLY_SHARD, ShardBy, SizeBeforeResize};
pub use self::source::{SettingError, SettingSource};
pub use self::values::{
    Enabled, MAX_SLOTS, MembershipSetting, RedisSecrets, Repair, SecretKey, Switch, SyncCheckSetting, Wait, duration,
};
