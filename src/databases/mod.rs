//! What we know about databases themselves, apart from how any operator or chart deploys them.
//!
//! A database's replies go in as text, beside the records of its pods. Plain records come out, such as which pods
//! form each shard. Nothing here opens a connection or reads a clock.
//!
//! | Path | Job |
//! | --- | --- |
//! | `redis/` | One engine: Redis, and its fork Valkey |
//! | `primaries/` | For any engine whose shards each have one primary: which role changes would spread it better |
//! | `names` | For any engine: what the names of labels, containers and StatefulSets say about a database |
//!
//! # Adding an engine
//!
//! Each engine, such as Patroni or ZooKeeper, has code in three places:
//!
//! 1. A folder here, beside `redis/`, says what the engine's replies mean. Its tests need only text.
//! 2. A file in `probes` connects to a pod and returns the reply, without interpreting it.
//! 3. `view::members` reads the result. No other file decides what a member's state is.
//!
//! `docs/architecture.md` follows an answer from the probe to `view::members`.
//!
//! A member's state is not membership. Only a Redis Cluster tells us which pod is in which shard. Other engines'
//! shards follow from labels, so they need an entry in `workload/presets/presets.yaml` and no code in
//! `workload::membership`.

mod names;
pub mod primaries;
pub mod redis;

pub use self::names::{KIND_LABELS, database_name};
