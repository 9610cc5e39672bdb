//! The running process. The flags of `serve` and a Kubernetes client go in. It starts the watches, the two listeners
//! and the election, and returns when it is told to stop or when one of its tasks dies.
//!
//! - `serve.rs` starts everything, and stops it. Start there.
//! - `tasks.rs` notices when a background task ends, and `phase.rs` tells every task how far the shutdown has got.
//! - `listener.rs` accepts connections, and `connection.rs` speaks HTTP on one. `callers.rs` turns pods away.
//! - `webhook_routes.rs` serves `/mutate` and `/evict`, whose bodies `body.rs` reads.
//! - `admin_routes.rs` serves `/healthz`, `/readyz` and `/metrics`.
//! - `tls/` keeps the serving certificate current.
//! - `election.rs` decides which shardspread pod is the leader.
//! - `offline.rs` is the same webhook and leader with no network, for tests.

mod admin_routes;
mod body;
mod callers;
mod connection;
mod election;
mod listener;
mod offline;
mod phase;
mod serve;
mod tasks;
mod tls;
mod webhook_routes;

pub use self::offline::Offline;
pub use self::serve::{ServerOptions, serve};
pub use self::tls::{CertificateLifetimes, CertificateSource};
