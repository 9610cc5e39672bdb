//! The phrases for the parts of a report. JSON, text and HTML all use these, so the three always agree.

use itertools::Itertools;

use crate::cli::words::{counted, group_by_key, short_list};
use crate::commands::report::{CountedZone, ReportWarning, ReportedMember, ReportedSync, ShardGuard, WorkloadReport};
use crate::model::{SyncSummary, Text};
use crate::placement::{Loss, MinimumNeeded};
use crate::view::{Health, Losses, PrimariesLeft, Risk, RiskFix, ShardLoss, Unguarded, UnplacedMember, WhyUnplaced};

/// A pod that has no node, or would have none after a restart, and why.
#[derive(serde::Serialize)]
pub struct PodWithReason<'a> {
    pub pod: &'a str,
    pub reason: String,
}

/// A command for the database server in a pod.
#[derive(serde::Serialize)]
pub struct DatabaseCommand<'a> {
    pub pod: &'a Text,
    pub command: String,
}

/// What a workload that is down has lost. Each phrase reads as the end of "it has lost …".
pub fn already_lost(report: &WorkloadReport) -> Vec<String> {
    let lost = &report.judgement.assessment.lost;
    if report.judgement.assessment.is_reported_down && lost.is_empty() {
        return vec!["some of its hash slots or most of its primaries (its servers report cluster_state:fail)".into()];
    }
    // A workload whose shards are not known has no shard to name, and is down only if no pod serves.
    if report.health() == Health::Down && lost.is_empty() {
        return vec!["every member".into()];
    }
    losses(report, lost)
}

/// Each phrase reads as the end of "it loses …".
pub fn losses(report: &WorkloadReport, losses: &Losses) -> Vec<String> {
    let mut phrases = if report.is_sharded {
        losses_by_shard(report, &losses.shards)
    } else {
        losses.shards.iter().map(|lost| loss_of_only_shard(report, lost.loss)).collect()
    };
    if let Some(PrimariesLeft { left, of }) = losses.primaries {
        phrases.push(format!("the majority of primaries ({left} of {of} left)"));
    }
    phrases
}

fn loss_of_only_shard(report: &WorkloadReport, loss: Loss) -> String {
    match loss {
        Loss::All if report.has_witness => "every member that holds data".into(),
        Loss::All => "every member".into(),
        Loss::Majority { left, of } => format!("the majority ({left} of {of} left)"),
        Loss::FixedPrimary => "the primary, which nothing replaces".into(),
    }
}

/// One phrase for each kind of loss, which lists the shards that suffer it.
fn losses_by_shard(report: &WorkloadReport, losses: &[ShardLoss]) -> Vec<String> {
    let mut without_members = Vec::new();
    let mut without_majority = Vec::new();
    let mut without_primary = Vec::new();
    for lost in losses {
        let name = shard_name(report, lost.shard);
        match lost.loss {
            Loss::All => without_members.push(name),
            Loss::Majority { left, of } => without_majority.push(format!("{name} ({left} of {of} left)")),
            Loss::FixedPrimary => without_primary.push(name),
        }
    }
    let mut phrases = Vec::new();
    if !without_members.is_empty() {
        phrases.push(format!("all of shard {}", short_list(&without_members)));
    }
    if !without_majority.is_empty() {
        phrases.push(format!("the majority of shard {}", short_list(&without_majority)));
    }
    if !without_primary.is_empty() {
        phrases.push(format!("the primary of shard {}", short_list(&without_primary)));
    }
    phrases
}

/// The advice to bring back the members that are down, and to let those that are behind catch up.
pub fn recovery(report: &WorkloadReport) -> String {
    let names = |is_wanted: fn(&ReportedMember) -> bool| -> Vec<_> {
        report.members().filter(|member| is_wanted(member)).filter_map(|member| member.pod.as_ref()).collect()
    };
    let down = names(|member| !member.is_serving);
    let behind = names(|member| member.sync.summary == SyncSummary::Behind);
    match (down.is_empty(), behind.is_empty()) {
        (true, true) => "bring back the members that are down".into(),
        (false, true) => format!("bring back {}", short_list(&down)),
        (true, false) => format!("get {} in sync", short_list(&behind)),
        (false, false) => format!("bring back {}, and get {} in sync", short_list(&down), short_list(&behind)),
    }
}

/// One sentence for each state and reason that some of these members have, with those that are behind first.
pub fn sync_sentences<'a>(members: impl Iterator<Item = (&'a Text, &'a ReportedSync)>) -> Vec<(SyncSummary, String)> {
    let shown: Vec<_> = members.filter(|(_, sync)| sync.is_worth_showing).collect();
    let mut sentences = Vec::new();
    for summary in [SyncSummary::Behind, SyncSummary::Unknown, SyncSummary::InSync] {
        let in_state = shown.iter().filter(|(_, sync)| sync.summary == summary);
        for (reason, pods) in group_by_key(in_state.map(|(pod, sync)| (sync.reason.as_deref(), *pod))) {
            let pods = short_list(&pods);
            let sentence = match (summary, reason) {
                (_, None) => format!("confirmed for {pods}"),
                (SyncSummary::Behind, Some(reason)) => format!("{pods}: {reason}"),
                (_, Some(reason)) => format!("not known for {pods}: {reason}"),
            };
            sentences.push((summary, sentence));
        }
    }
    sentences
}

/// What would end a risk. `recovery` is the report's, which is worded once since it takes a pass over the members.
pub fn remedy(report: &WorkloadReport, risk: &Risk, recovery: &str) -> String {
    let level = risk.kind.to_string();
    risk.fixes.iter().map(|fix| risk_fix(report, *fix, &level, recovery)).join("; ")
}

fn risk_fix(report: &WorkloadReport, fix: RiskFix, level: &str, recovery: &str) -> String {
    let advice = &report.advice;
    match fix {
        RiskFix::Recovery => recovery.into(),
        RiskFix::BetterSpread if advice.moves.is_empty() && advice.replications.is_empty() => format!(
            "spread its members over more {level}s; no move does so now, for lack of a free node or while a member \
             is down"
        ),
        RiskFix::BetterSpread => "make the changes below".into(),
        RiskFix::Failovers if !advice.moves.is_empty() => "make the changes below".into(),
        RiskFix::Failovers if advice.failovers.is_empty() => {
            "spread its primaries with CLUSTER FAILOVER, once every member is ready and apart".into()
        }
        RiskFix::Failovers => "promote the replicas below".into(),
        RiskFix::KnownRoles => "its primaries are assumed; once its servers can be asked, or with --redis-nodes, \
                                audit lists the failovers that spread them"
            .into(),
        RiskFix::AutomaticFailover => {
            "no layout helps: it takes something that promotes a replica, such as Redis Sentinel or Patroni".into()
        }
        RiskFix::Labels => format!("give every node a {level} label"),
        RiskFix::LevelIsOff => format!("none is sought, as its settings switch {level} off"),
        RiskFix::ShardLacks(MinimumNeeded::Domains(needed), domains)
        | RiskFix::PrimariesLack(MinimumNeeded::Domains(needed), domains) => {
            format!("none in {}: no layout survives this with fewer than {needed}", counted(domains, level))
        }
        RiskFix::ShardLacks(MinimumNeeded::Members(needed), _) => {
            let in_each_shard = if report.is_sharded { " in each shard" } else { "" };
            format!("no layout helps: it takes {needed} members{in_each_shard}")
        }
        RiskFix::PrimariesLack(MinimumNeeded::Members(needed), domains) => {
            format!("no layout in {} helps: it takes {needed} shards", counted(domains, level))
        }
    }
}

pub fn shard_name(report: &WorkloadReport, index: usize) -> &str {
    report.shards.get(index).map_or("", |shard| &shard.name)
}

fn shard_title(report: &WorkloadReport, index: usize) -> &str {
    report.shards.get(index).map_or("", |shard| &shard.title)
}

pub fn unplaced(report: &WorkloadReport) -> Vec<PodWithReason<'_>> {
    let mut pods = Vec::new();
    for UnplacedMember { slot, why } in &report.judgement.unplaced {
        let reason = match why {
            WhyUnplaced::NoPlannedNode { shortage, is_narrowed_by_anti_affinity } => {
                let cause =
                    if *is_narrowed_by_anti_affinity { "; the pods' anti-affinity closes some nodes" } else { "" };
                format!("{} {shortage}{cause}", shard_title(report, slot.shard))
            }
            WhyUnplaced::RefusedByScheduler => {
                "the scheduler finds no node, though the plan has one; see shardspread explain".into()
            }
        };
        let pod = report.member(*slot).and_then(|member| member.pod.as_deref()).unwrap_or("a member");
        pods.push(PodWithReason { pod, reason });
    }
    pods
}

pub fn would_not_start(report: &WorkloadReport) -> Vec<PodWithReason<'_>> {
    let pods = report.advice.would_not_start.iter().map(|member| PodWithReason {
        pod: &member.pod,
        reason: format!("{} {}", shard_title(report, member.shard), member.shortage),
    });
    pods.collect()
}

pub fn replications(report: &WorkloadReport) -> Vec<DatabaseCommand<'_>> {
    let commands = report.advice.replications.iter().map(|replication| DatabaseCommand {
        pod: &replication.pod,
        command: format!("CLUSTER REPLICATE {}", replication.primary_id),
    });
    commands.collect()
}

pub fn failovers(report: &WorkloadReport) -> Vec<DatabaseCommand<'_>> {
    report.advice.failovers.iter().map(|pod| DatabaseCommand { pod, command: "CLUSTER FAILOVER".into() }).collect()
}

pub fn warning(warning: &ReportWarning) -> String {
    match warning {
        ReportWarning::BadSetting(error) => error.to_string(),
        ReportWarning::OnlyReported => "enabled is report, so its pods get no rules".into(),
        ReportWarning::NotCopies(message) => message.clone(),
        ReportWarning::NoRules(reason) => format!("its pods get no rules: {reason}"),
        ReportWarning::MembershipOutdated(why) => format!("its membership cannot be read: {why}"),
        ReportWarning::PodsInNoShard { pods, why: Some(why) } => {
            format!("the shard of {} cannot be told: {why}", short_list(pods))
        }
        ReportWarning::PodsInNoShard { pods, why: None } => format!("the shard of {} cannot be told", short_list(pods)),
        ReportWarning::NoFormedShard => {
            "its shards cannot be told; a Redis Cluster's are known once its servers can be asked".into()
        }
        ReportWarning::TooManyCrowdedMembers(count) => {
            format!("only the first {count} crowded members were looked into")
        }
        ReportWarning::ImmediateClass(class) => format!(
            "storage class {class} binds Immediate, so it chooses each new volume's zone and this layout is a guess. \
             Use a class with volumeBindingMode: WaitForFirstConsumer"
        ),
        ReportWarning::CannotListResource(kind) => {
            format!("without permission to list {kind}, its size and settings may be incomplete")
        }
    }
}

/// A guessed zone has no name.
pub fn zone_name(zone: &CountedZone) -> &str {
    zone.name.as_deref().unwrap_or("one more")
}

/// As in "our budget; the eviction webhook".
pub fn guard_summary(guard: &ShardGuard) -> String {
    format!("{}; {}", guard_by_budgets(guard), guard_by_webhook(guard))
}

fn guard_by_budgets(guard: &ShardGuard) -> String {
    if !guard.could_list_budgets {
        return "budgets cannot be listed".into();
    }
    let budgets = &guard.protection.budgets;
    if budgets.is_empty() {
        return "no budget".into();
    }
    if budgets.iter().all(|(_, is_ours)| *is_ours) {
        return "our budget".into();
    }
    let other_budgets = budgets.iter().filter(|(_, is_ours)| !is_ours).map(|(name, _)| name).join(" and ");
    match guard.protection.budgets_let_go {
        0 | 1 => format!("budget {other_budgets}"),
        count => format!("budget {other_budgets}, which alone lets {count} members go at once"),
    }
}

fn guard_by_webhook(guard: &ShardGuard) -> &'static str {
    match (guard.protection.webhook, guard.is_webhook_installed) {
        (Err(Unguarded::ShardOfOne), _) => "a shard of one is never held by the eviction webhook",
        (Err(Unguarded::NoData), _) => "a witness holds no data, and is never held by the eviction webhook",
        (Err(Unguarded::ShardsUnknown), _) => "no eviction webhook, as its shards are not known",
        (Err(Unguarded::NotOptedIn), _) => "no eviction webhook, as the namespace has not opted in",
        (Err(Unguarded::SwitchedOff), _) => "no eviction webhook, as its settings switch that off",
        (Ok(()), Some(false)) => "no eviction webhook, as none is installed",
        (Ok(()), Some(true)) => "the eviction webhook",
        (Ok(()), None) => "the eviction webhook, if it is installed",
    }
}
