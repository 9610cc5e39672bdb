//! Arguments, and how results look.

mod audit;
mod drain_plan;
mod explain;
mod input;
mod output;
mod plan;
mod presets;
mod report;
mod selector;
mod serve;
mod status;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::output::{Done, printable};

/// More threads would only cost memory: a review takes microseconds.
const MAX_THREADS: usize = 4;

/// Keeps the members of each database shard on different nodes and zones
#[derive(Parser)]
#[command(name = "shardspread", version)]
#[command(
    after_help = "audit and plan exit 0 if every shard is apart and can run, 1 if not, and 2 on an error. drain-plan exits 1 if a node is blocked, and status if pods get no rules."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where each shard runs, and what one failure would cost
    Audit(audit::Audit),
    /// Lay out manifests on made-up or dumped nodes, offline
    Plan(plan::Plan),
    /// Say how a pod or StatefulSet was recognised and placed, why it is Pending, and how to move it
    Explain(explain::Explain),
    /// Divide nodes into the fewest waves that can be drained together, and say what blocks a drain
    DrainPlan(drain_plan::DrainPlan),
    /// Try by a dry run whether pods get rules, and name the likely cause if they do not
    Status(status::Status),
    /// List the presets, or print one in the format that --config takes
    Presets(presets::Presets),
    /// Run the admission webhook
    Serve(serve::Serve),
    /// Print a shell's completions
    Completion { shell: clap_complete::Shell },
}

/// Runs the command line.
#[must_use]
pub fn main() -> ExitCode {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin =
        Path::new(&program).file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kubectl-"));
    let matches = Cli::command().bin_name(if is_plugin { "kubectl shardspread" } else { "shardspread" }).get_matches();
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match run(command).and_then(print) {
        Ok(code) => code,
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {}", printable(&causes(&error)));
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> anyhow::Result<Done> {
    // Fails only if one is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let runtime = || tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    match command {
        Command::Audit(audit) => runtime()?.block_on(audit.run()),
        Command::Plan(plan) => plan.run(),
        Command::Explain(explain) => runtime()?.block_on(explain.run()),
        Command::DrainPlan(plan) => runtime()?.block_on(plan.run()),
        Command::Status(status) => runtime()?.block_on(status.run()),
        Command::Presets(presets) => presets.run(),
        Command::Serve(serve) => runtime()?.block_on(serve.run()).map(|()| Done::ok(String::new())),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shardspread", &mut script);
            Ok(Done::ok(String::from_utf8(script)?))
        }
    }
}

fn print(Done { text, keeps_promises }: Done) -> anyhow::Result<ExitCode> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if keeps_promises { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

/// Some libraries repeat a cause in the message of the error that wraps it.
fn causes(error: &anyhow::Error) -> String {
    let mut messages: Vec<_> = error.chain().map(ToString::to_string).collect();
    messages.dedup_by(|cause, wrapper| wrapper.contains(cause.as_str()));
    messages.join(": ")
}
