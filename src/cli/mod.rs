//! Arguments, and how results look.

mod input;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// More threads would only cost memory: a review takes microseconds.
const MAX_THREADS: usize = 4;

/// Keeps the members of each database shard on different nodes and zones
#[derive(Parser)]
#[command(name = "shardspread", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(serve::Serve),
}

pub fn main() -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let rt = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build().unwrap();
    let Command::Serve(s) = Cli::parse().command;
    if let Err(e) = rt.block_on(s.run()) {
        eprintln!("{e:#}");
    }
    ExitCode::SUCCESS
}
