//! `audit`: its flags, and how its result looks.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use super::files::{display_name, parse_small_file};
use super::flags::{ClusterFlags, FailOnFlag};
use super::output::{CommandOutput, to_json, to_text, to_yaml};
use super::report::{self, PageHeader, ReportJson};
use super::skipped::{self, SkippedJson};
use super::terminal::{BOLD, DIM, PLAIN, RED, StyledText};
use super::words::{counted, short_list};
use crate::cluster::InstalledWebhooks;
use crate::commands::ExitStatus;
use crate::commands::audit::{self, AuditNote, AuditOptions, AuditResult, AuditedNamespace, LossSummary, PairingFile};
use crate::commands::report::worst_first;
use crate::commands::settle::{Unsettled, WaitStart};
use crate::databases::redis::RedisNodes;
use crate::model::{LevelKind, Selector, Text};
use crate::view::FailedDomain;
use crate::workload::duration;

/// The least pause between two reads of the cluster under `--wait`.
const WAIT_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct AuditArgs {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// With -A, also draw the maps of workloads that need no attention
    #[arg(long)]
    maps: bool,
    /// Only workloads that have a pod with these labels
    #[arg(short = 'l', long, value_parser = super::selector::parse)]
    selector: Option<Selector>,
    /// Show what is left without zone=NAME, node=NAME or LABEL=VALUE. May be repeated
    #[arg(long, value_name = "LEVEL=NAME", value_parser = parse_failed_domain)]
    lose: Vec<FailedDomain>,
    /// Audit the real pairing, from the output of `redis-cli cluster nodes`; - is standard input
    #[arg(long, value_name = "FILE")]
    redis_nodes: Option<PathBuf>,
    /// Wait for up to this long until every member is Ready and none is behind, and exit 1 only if the time is up
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    fail_on: FailOnFlag,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: AuditFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum AuditFormat {
    Text,
    Json,
    Yaml,
    Html,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AuditJson<'a> {
    keeps_promises: bool,
    webhook_installed: Option<bool>,
    workloads: Vec<ReportJson<'a>>,
    skipped: Vec<SkippedJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_loss: Option<LossSummaryJson<'a>>,
    notes: Vec<&'a str>,
    down_zones: &'a [Text],
}

#[derive(Serialize)]
struct LossSummaryJson<'a> {
    failed: Vec<String>,
    down: &'a [String],
    unknown: &'a [String],
    up: usize,
}

impl AuditArgs {
    pub async fn run(self) -> anyhow::Result<CommandOutput> {
        let options = AuditOptions {
            selector: self.selector.clone(),
            failed_domains: self.lose.clone(),
            pairing_file: self.read_pairing_file()?,
            fail_on: self.fail_on.value(),
        };
        let client = self.cluster.connect().await?;
        let result = match self.wait {
            Some(limit) => self.audit_once_settled(&client, &options, limit).await?,
            None => audit::run(
                &self.cluster.read(&client, self.all_namespaces).await?,
                InstalledWebhooks::read(&client).await,
                &options,
            )?,
        };
        let text = match self.output {
            AuditFormat::Text => to_text(|out| self.draw(out, &result)),
            AuditFormat::Json => to_json(&AuditJson::new(&result))?,
            AuditFormat::Yaml => to_yaml(&AuditJson::new(&result))?,
            AuditFormat::Html => self.html(&result)?,
        };
        Ok(CommandOutput { text, exit_status: result.exit_status })
    }

    /// A shard that is crowded in the middle of an upgrade must not stop it, so that does not fail the command.
    async fn audit_once_settled(
        &self,
        client: &Client,
        options: &AuditOptions,
        limit: Duration,
    ) -> anyhow::Result<AuditResult> {
        let began = Instant::now();
        let installed = InstalledWebhooks::read(client).await;
        let mut snapshot = self.cluster.read(client, self.all_namespaces).await?;
        // Each read lists the whole cluster, so a large one is read less often.
        let pause = WAIT_PAUSE.max(began.elapsed() * 3);
        let start = WaitStart::new(&snapshot);
        loop {
            let mut result = audit::run(&snapshot, installed, options)?;
            let unsettled = start.unsettled(&snapshot, &result);
            let time_left = limit.saturating_sub(began.elapsed());
            if unsettled.is_empty() || time_left.is_zero() {
                result.exit_status =
                    ExitStatus::of_check(unsettled.is_empty() && options.fail_on.passes(&result.workloads));
                result.notes.extend(unsettled.iter().map(|(name, why)| AuditNote::WaitEnded(wait_sentence(name, why))));
                return Ok(result);
            }
            tokio::time::sleep(pause.min(time_left)).await;
            snapshot = self.cluster.read(client, self.all_namespaces).await?;
        }
    }

    fn read_pairing_file(&self) -> anyhow::Result<Option<PairingFile>> {
        let Some(path) = &self.redis_nodes else { return Ok(None) };
        Ok(Some(PairingFile { name: display_name(path), servers: parse_small_file(path, RedisNodes::parse)? }))
    }

    fn draw(&self, out: &mut StyledText, result: &AuditResult) {
        for sentence in down_zone_sentences(result) {
            out.line(RED, &sentence);
            out.blank_line();
        }
        let reports = worst_first(&result.workloads);
        if self.all_namespaces {
            report::draw_overview(out, &reports);
        }
        let draws_every_map = self.maps || !self.all_namespaces;
        for report in reports {
            if draws_every_map || report.needs_attention() || report.may_not_survive_loss() {
                report::draw(out, report);
            }
        }
        skipped::draw(out, &result.skipped);
        for note in &result.notes {
            out.line(DIM, note_text(note));
        }
        out.line(PLAIN, &setup_sentence(result));
        out.line(BOLD, &report::summary(&result.workloads));
        if let Some(summary) = &result.loss_summary {
            out.line(BOLD, &loss_sentence(summary));
        }
    }

    fn html(&self, result: &AuditResult) -> anyhow::Result<String> {
        let mut notes: Vec<_> = down_zone_sentences(result).collect();
        if let Some(summary) = &result.loss_summary {
            notes.push(loss_sentence(summary));
        }
        notes.push(setup_sentence(result));
        notes.extend(result.notes.iter().map(|note| note_text(note).to_owned()));
        let header = PageHeader {
            cluster: self.cluster.cluster_name(),
            scope: match &result.namespace {
                Some(namespace) => format!("namespace {}", namespace.name),
                None => "all namespaces".into(),
            },
            date: Timestamp::now().strftime("%Y-%m-%d %H:%M UTC").to_string(),
            notes,
        };
        Ok(report::html_page(&header, result)?)
    }
}

impl<'a> AuditJson<'a> {
    fn new(result: &'a AuditResult) -> Self {
        Self {
            keeps_promises: result.keeps_promises,
            webhook_installed: result.is_webhook_installed,
            workloads: result.workloads.iter().map(ReportJson::new).collect(),
            skipped: skipped::json(&result.skipped),
            after_loss: result.loss_summary.as_ref().map(|summary| LossSummaryJson {
                failed: summary.failed.iter().map(ToString::to_string).collect(),
                down: &summary.down,
                unknown: &summary.unknown,
                up: summary.up,
            }),
            notes: result.notes.iter().map(note_text).collect(),
            down_zones: &result.down_zones,
        }
    }
}

fn parse_failed_domain(text: &str) -> Result<FailedDomain, &'static str> {
    const EXPECTED: &str = "expected zone=NAME, node=NAME or LABEL=VALUE";
    let (level, name) = text.split_once('=').ok_or(EXPECTED)?;
    let level = level.trim();
    let name = name.trim();
    if level.is_empty() || name.is_empty() {
        return Err(EXPECTED);
    }
    let kind = match level.to_ascii_lowercase().as_str() {
        "zone" => LevelKind::Zone,
        "node" => LevelKind::Node,
        _ => LevelKind::Other(level.into()),
    };
    Ok(FailedDomain { kind, name: name.into() })
}

fn note_text(note: &AuditNote) -> &str {
    match note {
        AuditNote::CannotListOtherNamespacesPods => {
            "Other namespaces' pods cannot be listed, so nodes may have less room than is assumed."
        }
        AuditNote::CannotListNodePools => "NodePools cannot be listed, so zones that have no node are not counted.",
        AuditNote::UnreadableObject(message) | AuditNote::WaitEnded(message) => message,
    }
}

fn wait_sentence(workload: &str, why: &Unsettled) -> String {
    let why = match why {
        Unsettled::Member(down) => &down.to_string(),
        Unsettled::NoNewAnswer => {
            "its database has given no new answer. One that is idle is recorded once a minute, and you must be \
             allowed to list Leases in shardspread's namespace"
        }
        Unsettled::MembersUnknown => "its members cannot be listed",
    };
    format!("The time is up, and {workload} has not settled: {why}.")
}

fn down_zone_sentences(result: &AuditResult) -> impl Iterator<Item = String> {
    result.down_zones.iter().map(|zone| format!("Zone {zone} is down: none of its nodes is Ready."))
}

/// Says whether new pods get rules.
fn setup_sentence(result: &AuditResult) -> String {
    let webhook = match result.is_webhook_installed {
        Some(true) => "The webhook is installed",
        Some(false) => "The webhook is not installed",
        None => "Whether the webhook is installed cannot be seen",
    };
    match &result.namespace {
        Some(AuditedNamespace { name, has_opted_in: true }) => format!("{webhook}. Namespace {name} has opted in."),
        Some(AuditedNamespace { name, .. }) => format!("{webhook}. Namespace {name} has not opted in."),
        None => format!("{webhook}."),
    }
}

/// As in "Without zone a, of 3 workloads: 1 up, 1 down (shop/orders), 1 not known (shop/cache)."
fn loss_sentence(LossSummary { failed, down, unknown, up }: &LossSummary) -> String {
    let failed = failed.iter().join(" and ");
    let total = counted(down.len() + unknown.len() + up, "workload");
    let mut counts = vec![format!("{up} up")];
    if down.is_empty() {
        counts.push("0 down".into());
    } else {
        counts.push(format!("{} down ({})", down.len(), short_list(down)));
    }
    if !unknown.is_empty() {
        counts.push(format!("{} not known ({})", unknown.len(), short_list(unknown)));
    }
    format!("Without {failed}, of {total}: {}.", counts.join(", "))
}
