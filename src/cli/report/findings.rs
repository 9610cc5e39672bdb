//! A report as a list of labelled sentences, for the terminal and the HTML page alike.

use itertools::Itertools;
use serde::Serialize;

use super::wording::{self, DatabaseCommand, PodWithReason};
use crate::cli::words::{group_by_key, short_list};
use crate::commands::report::{BeforePlan, PodChange, PodChangeKind, WorkloadReport};
use crate::model::{SyncSummary, Text};
use crate::placement::WhyDomainCounts;
use crate::view::{AfterLoss, Health, MembershipCertainty, ShardAfterLoss, Survival};

pub struct Finding {
    pub severity: Severity,
    pub topic: Topic,
    pub text: String,
}

/// Chooses a finding's colour. The serialised names are classes in `page.html`.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Broken,
    Risk,
    Fine,
    Note,
}

/// What a finding is about. It displays as the label in front of the finding.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    Down,
    Remedy,
    Outage,
    Crowded,
    Piled,
    #[strum(to_string = "no node")]
    NoNode,
    #[strum(to_string = "at risk")]
    AtRisk,
    Unknown,
    Safe,
    Survives,
    Assumed,
    Behind,
    Sync,
    Zones,
    Guard,
    #[strum(to_string = "no rules")]
    NoRules,
    Pair,
    Move,
    Run,
    Promote,
    Annotate,
    Restart,
    #[strum(to_string = "not modelled")]
    NotModelled,
    Warning,
    Before,
    Added,
    Removed,
    Recreated,
    #[strum(to_string = "if lost")]
    IfLost,
    Left,
}

/// In the order in which they are printed.
pub fn findings(report: &WorkloadReport) -> Vec<Finding> {
    let mut list = FindingList { report, findings: Vec::new() };
    list.add_faults();
    list.add_risks_of_named_domains();
    list.add_risks_of_unlabelled_nodes();
    list.add_survived_levels();
    list.add_sync_states();
    list.add_zones();
    list.add_guards();
    list.add_advice();
    list.add_warnings();
    if let Some(before) = &report.before {
        list.add_changes(before);
    }
    if let Some(after) = &report.after_loss {
        list.add_after_loss(after);
    }
    list.findings
}

struct FindingList<'a> {
    report: &'a WorkloadReport,
    findings: Vec<Finding>,
}

/// Domains whose risks read the same share one sentence. The order of the fields is the order of those sentences.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RiskSentence {
    /// Puts zones first.
    is_below_zone: bool,
    level: String,
    remedy: String,
    losses: Vec<String>,
}

impl FindingList<'_> {
    fn add(&mut self, severity: Severity, topic: Topic, text: String) {
        self.findings.push(Finding { severity, topic, text });
    }

    fn note(&mut self, topic: Topic, text: String) {
        self.add(Severity::Note, topic, text);
    }

    fn add_faults(&mut self) {
        let report = self.report;
        if report.health() == Health::Down {
            let lost = wording::already_lost(report).join(" and ");
            self.add(Severity::Broken, Topic::Down, format!("it has lost {lost}"));
            self.note(Topic::Remedy, wording::recovery(report));
        }
        for pod in &report.judgement.on_dead_nodes {
            self.add(
                Severity::Broken,
                Topic::Outage,
                format!("{pod}; see shardspread explain {} -n {}", pod.pod, report.namespace),
            );
        }
        for crowding in &report.judgement.crowdings {
            self.add(Severity::Broken, Topic::Crowded, crowding.to_string());
        }
        if let Some(pile) = &report.judgement.primary_pile {
            self.add(Severity::Broken, Topic::Piled, pile.to_string());
        }
        for (reason, pods) in pods_by_reason(wording::unplaced(report)) {
            self.add(Severity::Broken, Topic::NoNode, format!("{}: {reason}", short_list(&pods)));
        }
    }

    fn add_risks_of_named_domains(&mut self) {
        let report = self.report;
        let recovery = wording::recovery(report);
        let mut risks = Vec::new();
        for risk in &report.judgement.assessment.risks {
            let Some(domain) = &risk.domain else { continue };
            let sentence = RiskSentence {
                is_below_zone: !risk.is_of_zone(),
                level: risk.kind.to_string(),
                remedy: wording::remedy(report, risk, &recovery),
                losses: wording::losses(report, &risk.losses),
            };
            risks.push((sentence, domain));
        }

        let mut sentences = group_by_key(risks).into_iter().peekable();
        while let Some((RiskSentence { level, remedy, losses, .. }, domains)) = sentences.next() {
            let which = if domains.len() > 1 { format!("any one {level} of") } else { level };
            let text = format!("losing {which} {} loses {}", short_list(&domains), losses.join(" and "));
            self.add(Severity::Risk, Topic::AtRisk, text);
            // A remedy is given once, after the last of the sentences in a row that share it.
            if sentences.peek().is_none_or(|(next, _)| next.remedy != remedy) {
                self.note(Topic::Remedy, remedy);
            }
        }
    }

    fn add_risks_of_unlabelled_nodes(&mut self) {
        let report = self.report;
        for risk in report.judgement.assessment.risks.iter().filter(|risk| risk.domain.is_none()) {
            let level = &risk.kind;
            let at_stake = if risk.losses.is_empty() {
                String::new()
            } else {
                format!("; they hold {}", wording::losses(report, &risk.losses).join(" and "))
            };
            let text = format!("some of its nodes have no {level} label, and may all be in one {level}{at_stake}");
            self.add(Severity::Risk, Topic::Unknown, text);
            self.note(Topic::Remedy, wording::remedy(report, risk, &wording::recovery(report)));
        }
    }

    fn add_survived_levels(&mut self) {
        let judgement = &self.report.judgement;
        if judgement.assessment.survives.is_empty() {
            return;
        }
        let loss = format!("the loss of any one {}", judgement.assessment.survives.iter().join(" or "));
        let has_fault = self.findings.iter().any(|finding| finding.severity == Severity::Broken);
        if judgement.membership != MembershipCertainty::Stated {
            self.note(Topic::Assumed, format!("it survives {loss}, if the pairing is as shown"));
        } else if judgement.assessment.health != Health::Safe {
            self.note(Topic::Survives, loss);
        } else if has_fault || !judgement.assessment.risks.is_empty() {
            let why = if has_fault { "enough members are left elsewhere" } else { "only the levels that are on count" };
            self.add(Severity::Fine, Topic::Safe, format!("in spite of that, as {why}: it survives {loss}"));
        } else {
            self.add(Severity::Fine, Topic::Safe, format!("it survives {loss}"));
        }
    }

    fn add_sync_states(&mut self) {
        let report = self.report;
        let members = report.members().filter_map(|member| Some((member.pod.as_ref()?, &member.sync)));
        for (summary, sentence) in wording::sync_sentences(members) {
            if summary == SyncSummary::Behind {
                self.add(Severity::Risk, Topic::Behind, sentence);
            } else if !report.is_planned {
                self.note(Topic::Sync, sentence);
            }
        }
    }

    /// The zones are worth listing only if some zone counts though it has no usable node.
    fn add_zones(&mut self) {
        let zones = &self.report.zones;
        if zones.iter().all(|zone| zone.why == WhyDomainCounts::UsableNode) {
            return;
        }
        let by_reason = group_by_key(zones.iter().map(|zone| (zone.why.to_string(), wording::zone_name(zone))));
        self.note(
            Topic::Zones,
            by_reason.iter().map(|(why, names)| format!("{} ({why})", short_list(names))).join("; "),
        );
    }

    fn add_guards(&mut self) {
        let guards = self.report.guards.iter().zip(&self.report.shards);
        let by_summary = group_by_key(guards.map(|(guard, shard)| (wording::guard_summary(guard), &shard.name)));
        let are_all_alike = by_summary.len() == 1;
        for (summary, shards) in by_summary {
            let text = if are_all_alike { summary } else { format!("shard {}: {summary}", short_list(&shards)) };
            self.note(Topic::Guard, text);
        }
    }

    fn add_advice(&mut self) {
        let report = self.report;
        if !report.advice.pods_without_rules.is_empty() {
            self.note(Topic::NoRules, short_list(&report.advice.pods_without_rules));
        }
        for DatabaseCommand { pod, command } in wording::replications(report) {
            self.note(Topic::Pair, redis_command(&report.namespace, pod, &command));
        }
        for next in &report.advice.moves {
            let cost = if next.needs_new_volume { " (needs a new volume)" } else { "" };
            self.note(Topic::Move, format!("{} from {} to {}{cost}", next.pod, next.from, next.to));
        }
        if !report.advice.moves.is_empty() {
            self.note(Topic::Run, format!("shardspread rebalance {} -n {}", report.name, report.namespace));
        }
        for DatabaseCommand { pod, command } in wording::failovers(report) {
            self.note(Topic::Promote, redis_command(&report.namespace, pod, &command));
        }
        for pod in &report.advice.promoted_once_replaced {
            self.note(
                Topic::Promote,
                format!("the pod that replaces {pod}: once that is in sync, audit gives the command"),
            );
        }
        if let Some(value) = &report.shard_by_annotation {
            self.note(Topic::Annotate, format!("shardspread.io/shard-by: \"{value}\""));
        }
    }

    fn add_warnings(&mut self) {
        let report = self.report;
        for (reason, pods) in pods_by_reason(wording::would_not_start(report)) {
            let text = format!("{} would not start again with our rules: {reason}", short_list(&pods));
            self.add(Severity::Risk, Topic::Restart, text);
        }
        if !report.unmodelled_rules.is_empty() {
            self.add(Severity::Risk, Topic::NotModelled, report.unmodelled_rules.join(", "));
        }
        for warning in &report.warnings {
            self.add(Severity::Risk, Topic::Warning, wording::warning(warning));
        }
    }

    fn add_changes(&mut self, before: &BeforePlan) {
        let broken_promises = if before.keeps_promises { "" } else { ", with a placement to fix" };
        let unchanged = if before.changes.is_empty() { "; no pod changes" } else { "" };
        self.note(Topic::Before, format!("{}{broken_promises}{unchanged}", before.health.name()));
        for PodChange { pod, kind, from, to } in &before.changes {
            let from = from.as_deref().unwrap_or("no node");
            let to = to.as_deref().unwrap_or("no node");
            match kind {
                PodChangeKind::Added => self.note(Topic::Added, format!("{pod} on {to}")),
                PodChangeKind::Removed => self.note(Topic::Removed, format!("{pod} from {from}")),
                PodChangeKind::Recreated if from == to => {
                    self.note(Topic::Recreated, format!("{pod}, on {to} as before"));
                }
                PodChangeKind::Recreated => self.note(Topic::Recreated, format!("{pod}, from {from} to {to}")),
            }
        }
    }

    fn add_after_loss(&mut self, after: &AfterLoss) {
        let report = self.report;
        let (severity, outcome) = match after.survival {
            Survival::AlreadyDown if after.losses.is_empty() => (Severity::Broken, "it stays down".into()),
            Survival::AlreadyDown | Survival::GoesDown => {
                (Severity::Broken, format!("it loses {}", wording::losses(report, &after.losses).join(" and ")))
            }
            Survival::StaysUp => (Severity::Fine, "it keeps working".into()),
            Survival::Unknown if report.judgement.membership == MembershipCertainty::Assumed => {
                (Severity::Risk, "it keeps working only if the pairing is as shown".into())
            }
            Survival::Unknown => (Severity::Risk, "the cost is not known".into()),
        };
        self.add(severity, Topic::IfLost, format!("without {} {outcome}", after.failed.iter().join(" and ")));

        let names_shards = report.is_sharded || after.shards.len() > 1;
        for shard in &after.shards {
            let pods = pods_left(shard);
            self.note(Topic::Left, if names_shards { format!("shard {} keeps {pods}", shard.name) } else { pods });
        }
    }
}

fn pods_by_reason(pods: Vec<PodWithReason<'_>>) -> impl IntoIterator<Item = (String, Vec<&str>)> {
    group_by_key(pods.into_iter().map(|PodWithReason { pod, reason }| (reason, pod)))
}

/// The shell command that sends a Redis command to the server in a pod.
pub fn redis_command(namespace: &Text, pod: &Text, command: &str) -> String {
    format!("kubectl -n {namespace} exec {pod} -- redis-cli {command}")
}

fn pods_left(shard: &ShardAfterLoss) -> String {
    let left = if shard.left.is_empty() { "nothing".into() } else { short_list(&shard.left) };
    if shard.uncertain.is_empty() { left } else { format!("{left}, and perhaps {}", short_list(&shard.uncertain)) }
}
