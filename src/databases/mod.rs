//! What we know about databases themselves, apart from how any operator or chart deploys them.
//!
//! A database's replies go in as text, beside the records of its pods. Plain records come out, such as which pods
//! form each shard. Nothing here opens a connection or reads a clock.
//!
//! | Path | Job |
//! | --- | --- |
//! | `engine` | The engines that can be asked, and on which port |
//! | `patroni/`, `cloudnative_pg`, `zookeeper`, `clickhouse`, `redis/` | What one engine's replies mean |
//! | `sync/` | For any engine: from one round of replies to each member's state |
//! | `switchover` | For any engine: how a planned switchover can go wrong |
//! | `primaries/` | For any engine whose shards each have one primary: which role changes would spread it better |
//! | `names` | For any engine: what the names of labels, containers and StatefulSets say about a database |
//!
//! # Adding an engine
//!
//! 1. Add it to [`Engine`]. The compiler then points to where its port, its request and its parser go.
//! 2. Add a file here that parses its reply. If it has one primary and standbys, return a `Replication`, and the
//!    rules in `sync/replication` apply. Its tests need only text.
//! 3. Name it as the `engine` of its presets, in `workload/presets/presets.yaml`.
//!
//! A member's state is not membership. Only a Redis Cluster tells us which pod is in which shard. Other engines'
//! shards follow from labels, and need no code in `workload::membership`.

mod clickhouse;
pub mod cloudnative_pg;
mod engine;
mod names;
pub mod patroni;
pub mod primaries;
pub mod redis;
mod switchover;
pub mod sync;
mod zookeeper;

pub use self::engine::{Engine, Protocol, SyncCheck};
pub use self::names::{KIND_LABELS, database_name};
pub use self::switchover::{SwitchoverEngine, SwitchoverError, WhyImpossible};
