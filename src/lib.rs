//! A Kubernetes admission webhook that keeps the members of each database shard apart.
//!
//! The product is the `shardspread` binary. Each module may use only those before it in this list:
//! `model`, `placement`, `databases`, `workload`, `view`, `telemetry`, `cluster`, `probes`, `webhook`, `leader`,
//! `server`, `commands`, `cli`. `docs/architecture.md` follows one pod and one eviction through them.

mod cli;
mod cluster;
mod commands;
mod databases;
mod leader;
mod model;
mod placement;
mod probes;
mod server;
mod telemetry;
mod view;
mod webhook;
mod workload;

pub use cli::main;
// For this crate's own tests, benchmarks and fuzz targets.
#[doc(hidden)]
pub use {
    cluster::{ApiClient, parse_pod},
    databases::redis::{Poll, check_failover_candidate},
    databases::{SwitchoverError, WhyImpossible, patroni::switchover::choose_candidate},
    leader::{Request, WriteKind as Verb, WriteOutcome},
    model::{Pod, ReportedShards, SyncReport, Text, milli_units},
    probes::{DatabaseClient, LayoutQuestion, ShardQuestion, SwitchoverClient, SwitchoverRequest},
    server::Offline,
    webhook::Route,
};
