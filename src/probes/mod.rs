//! The connections to databases. No other folder opens one.
//!
//! In go a workload's pods and the names of the Secrets to log in with. Out comes what the database says of itself. The
//! leader chooses when to ask and stores the result, and `databases` reads the replies.
//!
//! | File | Job |
//! | --- | --- |
//! | `probe` | Asks one database, round after round. Start here |
//! | `sync`, `layout` | The two kinds of round: is each member in sync, and which pods form a Redis Cluster's shards? |
//! | `on_demand` | Asks for the review of an eviction, which needs an answer that is newer than the leader's |
//! | `switchover` | Asks Patroni or a Redis Cluster to move the primary's role |
//! | `addresses` | Which addresses may be dialled |
//! | `limits` | Limits on connections and memory, for each namespace and for all |
//! | `http`, `redis`, `resp` | The protocols |
//! | `secret`, `tls` | Reads the Secret that holds a login, and makes TLS clients |

mod addresses;
mod http;
mod layout;
mod limits;
mod on_demand;
mod probe;
mod redis;
mod resp;
mod secret;
mod switchover;
mod sync;
mod tls;

pub use self::addresses::Loopback;
pub use self::on_demand::{DatabaseClient, FreshQuestion, LayoutQuestion, OnDemandProbes, ShardQuestion};
pub use self::probe::{Asker, DatabaseProbe, Prober};
pub use self::switchover::{SwitchoverClient, SwitchoverRequest};
