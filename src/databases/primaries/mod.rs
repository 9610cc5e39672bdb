//! Improves a database's spread with no pod moved, by changing who is primary or who replicates whom.
//!
//! This suits any database whose shards each have one primary, and that needs most of its primaries to be up, as a
//! Redis Cluster does. The zone and node of each member go in. The role changes to make come out.
//!
//! | File | Job |
//! | --- | --- |
//! | `locations` | The input: where each shard's members run |
//! | `failovers` | Which member of each shard should be its primary |
//! | `exchange` | Which replicas should follow another shard's primary |
//! | `flow` | The minimum-cost flow that solves both |

mod exchange;
mod failovers;
mod flow;
mod locations;
#[cfg(test)]
mod tests;

pub use self::exchange::ReplicaExchange;
pub use self::failovers::PrimaryCaps;
pub use self::locations::{MemberLocation, ShardLocations};
