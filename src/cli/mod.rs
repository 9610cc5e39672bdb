//! The command line: flags in, and text, JSON, YAML, HTML or Markdown out.
//!
//! Each subcommand parses its flags, reads the files that they name, calls `commands`, and prints the typed result.
//! Nothing is decided here, not even the exit status. The doc comments on flags are the text of `--help`.
//!
//! | File or folder | Job |
//! | --- | --- |
//! | `audit`, `plan`, `explain`, `drain_plan`, `rebalance`, `status`, `presets`, `serve` | The subcommand of that name |
//! | `flags`, `selector`, `files` | Input that several subcommands share |
//! | `report`, `skipped` | How a workload's report, and a skipped object, look in each format |
//! | `output`, `terminal`, `words` | The output formats, styled text and tables, and lists in sentences |

mod audit;
mod drain_plan;
mod explain;
mod files;
mod flags;
mod output;
mod plan;
mod presets;
mod rebalance;
mod report;
mod selector;
mod serve;
mod skipped;
mod status;
mod terminal;
mod words;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Runtime;

use self::output::CommandOutput;
use self::terminal::printable;
use crate::commands::ExitStatus;

/// More threads would only cost memory: a review takes microseconds.
const MAX_THREADS: usize = 4;
/// The watches can block one thread, and another must go on answering reviews.
const MIN_THREADS: usize = 2;

/// Keeps the members of each database shard on different nodes and zones
#[derive(Parser)]
#[command(name = "shardspread", version)]
#[command(
    after_help = "audit exits 0 if every shard is apart and can run, 1 if not, and 2 on an error. plan exits 1 if a database gets worse, drain-plan if a node is blocked, rebalance if it has to stop, and status if pods get no rules."
)]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Show where each shard runs, and what one failure would cost
    Audit(audit::AuditArgs),
    /// Lay out manifests without applying them, and fail if they make a database worse
    Plan(plan::PlanArgs),
    /// Say how a pod or StatefulSet was recognised and placed, why it is Pending, and how to move it
    Explain(explain::ExplainArgs),
    /// Divide nodes into the fewest waves that can be drained together, and say what blocks a drain
    DrainPlan(drain_plan::DrainPlanArgs),
    /// Show the moves that would spread each crowded or stranded shard, and with --yes make them
    Rebalance(rebalance::RebalanceArgs),
    /// Try by a dry run whether pods get rules, and name the likely cause if they do not
    Status(status::StatusArgs),
    /// List the presets, or print one in the format that --config takes
    Presets(presets::PresetsArgs),
    /// Run the admission webhook
    Serve(serve::ServeArgs),
    /// Print a shell's completions
    Completion { shell: clap_complete::Shell },
}

/// Runs the command line.
#[must_use]
pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(program_name()).get_matches();
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let status = run(command).and_then(print).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {}", printable(&with_causes(&error)));
        ExitStatus::Error
    });
    ExitCode::from(status as u8)
}

/// The name in usage messages. kubectl runs a binary that is called `kubectl-shardspread` as its plugin.
fn program_name() -> &'static str {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin =
        Path::new(&program).file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kubectl-"));
    if is_plugin { "kubectl shardspread" } else { "shardspread" }
}

fn run(command: CliCommand) -> anyhow::Result<CommandOutput> {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match command {
        CliCommand::Audit(args) => runtime()?.block_on(args.run()),
        CliCommand::Plan(args) => runtime()?.block_on(args.run()),
        CliCommand::Explain(args) => runtime()?.block_on(args.run()),
        CliCommand::DrainPlan(args) => runtime()?.block_on(args.run()),
        CliCommand::Rebalance(args) => runtime()?.block_on(args.run()),
        CliCommand::Status(args) => runtime()?.block_on(args.run()),
        CliCommand::Presets(args) => args.run(),
        CliCommand::Serve(args) => {
            runtime()?.block_on(args.run())?;
            Ok(CommandOutput::success(String::new()))
        }
        CliCommand::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "shardspread", &mut script);
            Ok(CommandOutput::success(String::from_utf8(script)?))
        }
    }
}

fn runtime() -> io::Result<Runtime> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).clamp(MIN_THREADS, MAX_THREADS);
    tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()
}

/// A reader that stops early, as `head` does, is no error.
fn print(CommandOutput { text, exit_status }: CommandOutput) -> anyhow::Result<ExitStatus> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(exit_status),
    }
}

/// The error and each of its causes, once: some libraries repeat a cause in the message of the error that wraps it.
fn with_causes(error: &anyhow::Error) -> String {
    let mut messages: Vec<_> = error.chain().map(ToString::to_string).collect();
    messages.dedup_by(|cause, wrapper| wrapper.contains(cause.as_str()));
    messages.join(": ")
}
