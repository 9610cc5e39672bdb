//! From one round of replies to each member's state, for any engine.
//!
//! In go a [`SyncQuestion`], which lists the members of each shard, the reply of each member, and the report of the
//! last round. Out comes a new `SyncReport`.
//!
//! | File | Job |
//! | --- | --- |
//! | `question` | Who is asked, and what a member can reply |
//! | `round` | Judges a whole round. Start here |
//! | `silence` | What it means that a member did not answer |
//! | `shard` | One shard's replies, as an engine's rules get them |
//! | `replication` | The rules for the engines that have one primary: Patroni, CloudNativePG and Redis |

mod question;
mod replication;
mod round;
mod shard;
mod silence;
#[cfg(test)]
mod tests;

pub use self::question::{AskedMember, AskedShard, MemberReply, Outcome, SyncQuestion};
pub use self::replication::{Followers, Link, Replication, ReplicationRole};
pub use self::round::Round;
pub(super) use self::shard::{Finding, ShardReplies};
