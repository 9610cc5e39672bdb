pub mod admission;
pub mod cli;
pub mod cluster;
pub mod guard;
pub mod placement;
pub mod server;
pub mod telemetry;
pub mod workload;
