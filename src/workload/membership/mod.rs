//! Which shards a workload has, and which pod fills each slot.
//!
//! One member's `Identity` goes in, with the `WorkloadObjects`: the workload's pods, sets and claims, and any report
//! from the database. A `Membership` comes out, or the reason why the workload gets no rules.
//!
//! | File | Job |
//! | --- | --- |
//! | `objects` | The input |
//! | `shards` | The result |
//! | `kept_pairing`, `unrelated` | Correct the identity's `shard_by` first, from what the other pods and sets show |
//! | `build` | Chooses where the shards come from. Start here |
//! | `by_formula` | Shards that follow from names and labels |
//! | `shard_builder` | Puts the slots of one such shard in order |
//! | `by_report` | Shards that the database, or its operator, has reported |
//! | `failover`, `roles` | Mark the witnesses, and the primaries that nothing would replace |

mod build;
mod by_formula;
mod by_report;
mod failover;
mod kept_pairing;
mod objects;
mod roles;
mod shard_builder;
mod shards;
mod unrelated;

pub use self::by_report::OperatorTarget;
pub use self::objects::{MembershipScope, WorkloadObjects};
pub use self::shards::{Membership, MembershipSource, NoRulesReason, Shard, ShardStage, Slot};
