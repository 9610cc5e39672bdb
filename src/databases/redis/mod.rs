//! Redis and Valkey.
//!
//! A Redis Cluster pairs its servers into shards by itself, and may pair them anew, so no label says which pods are
//! copies of each other. The replies to `CLUSTER MYID` and `CLUSTER NODES` go in, and the shards come out as lists
//! of pod names. Redis calls each process a "node". Here it is a "server", since a node is a Kubernetes node.
//!
//! | File | Job |
//! | --- | --- |
//! | `cluster_nodes` | Parses one reply to `CLUSTER NODES` |
//! | `agreement` | Collects one round of replies, and finds the shards that most primaries agree on |
//! | `matching` | Finds the pod that each server runs in |
//! | `shard_names` | Keeps each shard's name from one round to the next |
//! | `info` | Parses what one server says of its replication, and of the state of its cluster |
//! | `failover` | Checks a replica before it is asked to take the primary's role |
//! | `pairing` | The shards that `redis-cli --cluster create` forms, for when no server is asked |
//! | `start_script` | Reads the size of a cluster from a pod of Bitnami's charts |
//! | `sentinel` | Recognises Redis Sentinel, which promotes a replica where there is no Redis Cluster |
//! | `port` | Finds the port to ask on |

mod agreement;
mod cluster_nodes;
mod failover;
mod info;
mod matching;
mod pairing;
mod port;
mod sentinel;
mod shard_names;
mod start_script;

pub use self::agreement::Poll;
pub use self::cluster_nodes::{MAX_SERVERS, RedisNodes};
pub use self::failover::check_failover_candidate;
pub use self::info::ClusterState;
pub(super) use self::info::parse_replication;
pub use self::pairing::{CreatedCluster, stated_as_list};
pub use self::sentinel::is_sentinel_of;
