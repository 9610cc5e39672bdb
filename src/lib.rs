//! A Kubernetes admission webhook that keeps the members of each database shard apart.
//!
//! The product is the `shardspread` binary. Each module may use only those before it here:
//! `placement`, `workload`, `view`, `telemetry`, `cluster`, `admission`, `guard`, `server`, `cli`.

mod admission;
mod cli;
mod cluster;
mod guard;
mod placement;
mod server;
mod telemetry;
mod view;
mod workload;

pub use cli::main;
// For this crate's own tests, benchmarks and fuzz targets.
#[doc(hidden)]
pub use {
    cluster::Direct,
    guard::{Request, Verb, WriteOutcome},
    placement::milli_units,
    server::Offline,
    workload::{Layout, Pod, Poll},
};
