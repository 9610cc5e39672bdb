//! The connections to databases. No other folder opens one.
//!
//! In go a workload's pods, the name of the Secret to log in with, and limits on connections. Out comes what the
//! database says of itself. The leader chooses when to ask and stores the result, and `databases` reads the replies.
//!
//! - `redis` asks a Redis Cluster for its layout. Each engine has one such file. `resp` speaks Redis's protocol.
//! - `on_demand` asks for the review of an eviction, which needs an answer that is newer than the leader's.
//! - `connections` puts one question to many pods, within the limits.
//! - `secret` reads the Secret that holds a login, and `tls` makes a TLS client from its certificates.
//!
//! # Adding an engine
//!
//! 1. In `databases`, add a pure module that turns the engine's replies into a result.
//! 2. Here, add one file with a probe like [`LayoutProbe`], which makes one round of questions through
//!    [`ConnectionLimits::ask_pods`]. It opens each connection itself, limits the time and size of each reply, and
//!    reports a failure in words of our own.
//! 3. Export the probe below, and start it from `leader/run/databases.rs`.

mod connections;
mod on_demand;
mod redis;
mod resp;
mod secret;
mod tls;

pub use self::connections::ConnectionLimits;
pub use self::on_demand::{DatabaseClient, LayoutQuestion, OnDemandProbes};
pub use self::redis::LayoutProbe;
pub use self::secret::SecretReader;
