//! `rebalance`: its flags, and how its progress and its result look.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::flags::ClusterFlags;
use super::output::{CommandOutput, OutputFormat};
use super::report::redis_command;
use super::terminal::{BOLD, DIM, PLAIN, RED, StyledText, printable};
use super::words::counted;
use crate::cluster::volume_moves::KeptVolume;
use crate::commands::rebalance::{
    self, Clients, MemberMove, Progress, RebalanceMode, RebalanceOptions, RebalanceResult, Stop, WorkloadOutcome,
};
use crate::view::SyncTrust;
use crate::workload::duration;

/// The patch that lets a volume be bound again, by the next claim of its old name.
const RESERVE_PATCH: &str = r#"'{"spec":{"claimRef":{"uid":null,"resourceVersion":null}}}'"#;

#[derive(clap::Args)]
pub struct RebalanceArgs {
    /// Only these workloads, by the name that audit prints or by a StatefulSet's name
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<String>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Make the moves. Without this they are only printed
    #[arg(long)]
    yes: bool,
    /// The limit of each wait, as for a moved member to get in sync
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "30m")]
    timeout: Duration,
    /// Take a Ready member for a full copy of the data, in a database that cannot be asked
    #[arg(long)]
    trust_ready: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
    /// For tests: die as if killed, after this many writes
    #[arg(long, hide = true)]
    die_after_writes: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RebalanceJson<'a> {
    /// False without `--yes`.
    moves_were_made: bool,
    workloads: Vec<WorkloadJson<'a>>,
    stopped: Option<String>,
    notes: &'a [String],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadJson<'a> {
    namespace: &'a str,
    name: &'a str,
    moves: &'a [MemberMove],
    stopped: Option<String>,
    by_hand: Vec<String>,
    kept_volumes: &'a [KeptVolume],
    note: Option<&'a str>,
}

impl RebalanceArgs {
    pub async fn run(self) -> anyhow::Result<CommandOutput> {
        let options = RebalanceOptions {
            workloads: self.workloads.iter().map(|typed| typed.trim().to_ascii_lowercase()).collect(),
            mode: if self.yes { RebalanceMode::Move } else { RebalanceMode::Preview },
            timeout: self.timeout,
            trust: if self.trust_ready { SyncTrust::Ready } else { SyncTrust::Confirmed },
        };
        let clients = Clients::new(self.cluster.client_config().await?)?;
        let snapshot = self.cluster.read(&clients.usual, self.all_namespaces).await?;
        let writes = AtomicUsize::new(0);
        let report = |progress: Progress<'_>| {
            // Progress goes to standard error, so that standard output is only the result.
            let _ = writeln!(io::stderr(), "{}", printable(&progress_line(&progress)));
            let is_write = !matches!(progress, Progress::Begins { .. } | Progress::Waits(_) | Progress::Recovered(_));
            if is_write && self.die_after_writes == Some(writes.fetch_add(1, Ordering::Relaxed) + 1) {
                std::process::exit(137);
            }
        };
        let result = rebalance::run(&clients, &snapshot, &options, &report).await?;
        let text = self.output.render(&to_json(&result), |out| draw(out, &result))?;
        Ok(CommandOutput { text, exit_status: result.exit_status() })
    }
}

fn progress_line(progress: &Progress<'_>) -> String {
    match progress {
        Progress::Begins { workload, next } => format!("{workload}: {}", move_sentence(next)),
        Progress::Kept(kept) => format!("  set volume {} to Retain", kept.volume),
        Progress::Evicted(pod) => format!("  evicted {pod}"),
        Progress::DeletedClaim(claim) => format!("  deleted claim {claim}"),
        Progress::EvictedAgain(pod) => format!("  evicted {pod} again, as it was made before its old claims had gone"),
        Progress::Waits(why) => format!("  waiting: {why}"),
        Progress::Recovered(pod) => format!("  the shard of {pod} is whole again"),
    }
}

fn move_sentence(MemberMove { pod, from, to, claims }: &MemberMove) -> String {
    let from = from.as_ref().map_or(", which is Pending,".into(), |node| format!(" from {node}"));
    match claims.as_slice() {
        [] => format!("move {pod}{from} to {to}, by an eviction"),
        [claim] => format!("move {pod}{from} to {to}, with a new volume for claim {claim}"),
        _ => format!("move {pod}{from} to {to}, with new volumes for claims {}", claims.iter().join(" and ")),
    }
}

/// What a person must do, in order.
fn steps_by_hand(outcome: &WorkloadOutcome) -> Vec<String> {
    let namespace = &outcome.namespace;
    let mut steps = match &outcome.stop {
        Some(Stop::ByHand { steps, .. }) => steps.clone(),
        _ => Vec::new(),
    };
    for replica in &outcome.replications {
        steps.push(redis_command(namespace, &replica.pod, &format!("CLUSTER REPLICATE {}", replica.primary_id)));
    }
    steps.extend(outcome.failovers.iter().map(|pod| redis_command(namespace, pod, "CLUSTER FAILOVER")));
    steps
}

/// The preset's note, if any member gets or has got a new volume.
fn note(outcome: &WorkloadOutcome) -> Option<&str> {
    let has_new_volume = !outcome.kept_volumes.is_empty() || outcome.moves.iter().any(|next| !next.claims.is_empty());
    if has_new_volume { outcome.note_on_new_volumes.as_deref() } else { None }
}

fn to_json(result: &RebalanceResult) -> RebalanceJson<'_> {
    let workloads = result.workloads.iter().map(|outcome| WorkloadJson {
        namespace: &outcome.namespace,
        name: &outcome.name,
        moves: &outcome.moves,
        stopped: outcome.stop.as_ref().map(ToString::to_string),
        by_hand: steps_by_hand(outcome),
        kept_volumes: &outcome.kept_volumes,
        note: note(outcome),
    });
    RebalanceJson {
        moves_were_made: result.mode == RebalanceMode::Move,
        workloads: workloads.collect(),
        stopped: result.stop.as_ref().map(ToString::to_string),
        notes: &result.unreadable_objects,
    }
}

fn draw(out: &mut StyledText, result: &RebalanceResult) {
    if let Some(stop) = &result.stop {
        out.line(RED, &format!("Nothing was changed: {stop}."));
        return;
    }
    for outcome in &result.workloads {
        draw_workload(out, outcome, result.mode);
    }
    let kept: Vec<_> = result.workloads.iter().flat_map(|outcome| &outcome.kept_volumes).collect();
    if !kept.is_empty() {
        out.line(BOLD, "Kept volumes");
        for KeptVolume { volume, kept_for } in kept {
            out.line(
                PLAIN,
                &format!("  {volume} was claim {}/{} of {}", kept_for.namespace, kept_for.claim, kept_for.pod),
            );
        }
        out.line(DIM, "  To delete one and its data, set its persistentVolumeReclaimPolicy to Delete.");
        out.line(DIM, "  To undo a move, first reserve each of the member's volumes for its old claim:");
        out.line(DIM, &format!("    kubectl patch pv VOLUME -p {RESERVE_PATCH}"));
        out.line(
            DIM,
            "  Then, while its siblings are in sync, retain its new volumes, give up their claims and evict it.",
        );
        out.blank_line();
    }
    for note in &result.unreadable_objects {
        out.line(DIM, note);
    }
    out.line(BOLD, &summary(result));
}

fn draw_workload(out: &mut StyledText, outcome: &WorkloadOutcome, mode: RebalanceMode) {
    let by_hand = steps_by_hand(outcome);
    if outcome.moves.is_empty() && outcome.stop.is_none() && by_hand.is_empty() {
        return;
    }
    out.line(BOLD, &format!("{}/{}", outcome.namespace, outcome.name));
    let done = if mode == RebalanceMode::Move { "done: " } else { "" };
    for (number, next) in (1..).zip(&outcome.moves) {
        out.line(PLAIN, &format!("  {number}. {done}{}", move_sentence(next)));
    }
    if let Some(stop) = &outcome.stop {
        let label = if mode == RebalanceMode::Move { "stopped" } else { "not possible now" };
        out.line(RED, &format!("  {label}: {stop}"));
    }
    if !outcome.failovers.is_empty() {
        out.line(PLAIN, "  its primaries are piled. Unless repair spreads them, run:");
    }
    for (number, step) in (1..).zip(&by_hand) {
        out.line(PLAIN, &format!("    {number}. {step}"));
    }
    if let Some(note) = note(outcome) {
        out.line(PLAIN, &format!("  note: {note}"));
    }
    out.blank_line();
}

fn summary(result: &RebalanceResult) -> String {
    let (stopped, free): (Vec<_>, Vec<_>) = result.workloads.iter().partition(|outcome| outcome.stop.is_some());
    let count = |outcomes: &[&WorkloadOutcome]| outcomes.iter().map(|outcome| outcome.moves.len()).sum::<usize>();
    let moves = match result.mode {
        RebalanceMode::Move => format!("{} made.", counted(count(&free) + count(&stopped), "move")),
        RebalanceMode::Preview if count(&free) == 0 => "Nothing was changed.".into(),
        RebalanceMode::Preview => format!("Nothing was changed. Add --yes to make {}.", counted(count(&free), "move")),
    };
    match stopped.len() {
        0 if result.mode == RebalanceMode::Preview && count(&free) > 0 => moves,
        0 => format!("{moves} No move is left."),
        stopped => format!("{moves} {} cannot go on.", counted(stopped, "workload")),
    }
}
