//! A report as `-o json` and `-o yaml` print it. Scripts rely on these fields, so their names and order are fixed.
//!
//! A part of the report has a struct here only if it is printed in words, or in another shape than it has in
//! `commands`. The other parts are serialised as they are.

use serde::Serialize;

use super::wording::{self, DatabaseCommand, PodWithReason};
use crate::commands::report::{BeforePlan, CountedZone, ReportedMember, ShardGuard, SuggestedMove, WorkloadReport};
use crate::model::Text;
use crate::view::{Crowding, Health, MembershipCertainty, ShardAfterLoss};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportJson<'a> {
    namespace: &'a Text,
    name: &'a Text,
    preset: Option<&'a Text>,
    membership: MembershipCertainty,
    keeps_promises: bool,
    health: Health,
    lost: Vec<String>,
    sharded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace_opted_in: Option<bool>,
    zones: Vec<ZoneJson<'a>>,
    shards: Vec<ShardJson<'a>>,
    violations: Vec<ViolationJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    piled_primaries: Option<String>,
    unplaced: Vec<PodWithReason<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    on_dead_nodes: Vec<PodWithReason<'a>>,
    risks: Vec<RiskJson<'a>>,
    survives: Vec<String>,
    without_rules: &'a [Text],
    would_not_start: Vec<PodWithReason<'a>>,
    replications: Vec<DatabaseCommand<'a>>,
    moves: &'a [SuggestedMove],
    failovers: Vec<DatabaseCommand<'a>>,
    unmodelled: &'a [String],
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<&'a BeforePlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_loss: Option<AfterLossJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shard_by: Option<&'a str>,
}

#[derive(Serialize)]
pub struct ZoneJson<'a> {
    name: Option<&'a Text>,
    why: String,
}

#[derive(Serialize)]
struct ShardJson<'a> {
    name: &'a Text,
    members: &'a [ReportedMember],
    #[serde(skip_serializing_if = "Option::is_none")]
    guard: Option<GuardJson<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GuardJson<'a> {
    budgets: Vec<&'a Text>,
    budgets_let_go: usize,
    webhook: Option<bool>,
    summary: String,
}

#[derive(Serialize)]
struct ViolationJson<'a> {
    shard: &'a str,
    level: String,
    domain: &'a Text,
    members: usize,
    cap: usize,
    message: String,
}

#[derive(Serialize)]
struct RiskJson<'a> {
    level: String,
    domain: Option<&'a Text>,
    loses: Vec<String>,
    remedy: String,
}

#[derive(Serialize)]
struct AfterLossJson<'a> {
    failed: Vec<String>,
    shards: &'a [ShardAfterLoss],
    loses: Vec<String>,
}

impl<'a> ReportJson<'a> {
    pub fn new(report: &'a WorkloadReport) -> Self {
        Self {
            namespace: &report.namespace,
            name: &report.name,
            preset: report.preset.as_ref(),
            membership: report.judgement.membership,
            keeps_promises: report.keeps_promises(),
            health: report.health(),
            lost: wording::already_lost(report),
            sharded: report.is_sharded,
            namespace_opted_in: report.has_namespace_opted_in,
            zones: report.zones.iter().map(ZoneJson::new).collect(),
            shards: shards(report),
            violations: violations(report),
            piled_primaries: report.judgement.primary_pile.as_ref().map(ToString::to_string),
            unplaced: wording::unplaced(report),
            on_dead_nodes: (report.judgement.on_dead_nodes.iter())
                .map(|dead| PodWithReason { pod: &dead.pod, reason: dead.to_string() })
                .collect(),
            risks: risks(report),
            survives: report.judgement.assessment.survives.iter().map(ToString::to_string).collect(),
            without_rules: &report.advice.pods_without_rules,
            would_not_start: wording::would_not_start(report),
            replications: wording::replications(report),
            moves: &report.advice.moves,
            failovers: wording::failovers(report),
            unmodelled: &report.unmodelled_rules,
            warnings: report.warnings.iter().map(wording::warning).collect(),
            before: report.before.as_ref(),
            after_loss: report.after_loss.as_ref().map(|after| AfterLossJson {
                failed: after.failed.iter().map(ToString::to_string).collect(),
                shards: &after.shards,
                loses: wording::losses(report, &after.losses),
            }),
            shard_by: report.shard_by_annotation.as_deref(),
        }
    }
}

impl<'a> ZoneJson<'a> {
    pub fn new(zone: &'a CountedZone) -> Self {
        Self { name: zone.name.as_ref(), why: zone.why.to_string() }
    }
}

impl<'a> GuardJson<'a> {
    pub fn new(guard: &'a ShardGuard) -> Self {
        Self {
            budgets: guard.protection.budgets.iter().map(|(name, _)| name).collect(),
            budgets_let_go: guard.protection.budgets_let_go,
            webhook: guard.is_guarded_by_webhook(),
            summary: wording::guard_summary(guard),
        }
    }
}

fn shards(report: &WorkloadReport) -> Vec<ShardJson<'_>> {
    let shards = report.shards.iter().enumerate().map(|(index, shard)| ShardJson {
        name: &shard.name,
        members: &shard.members,
        guard: report.guards.get(index).map(GuardJson::new),
    });
    shards.collect()
}

fn violations(report: &WorkloadReport) -> Vec<ViolationJson<'_>> {
    let violations = report.judgement.crowdings.iter().map(|crowding @ Crowding { violation, .. }| ViolationJson {
        shard: wording::shard_name(report, violation.shard),
        level: violation.kind.to_string(),
        domain: &violation.domain,
        members: violation.members,
        cap: violation.cap,
        message: crowding.to_string(),
    });
    violations.collect()
}

fn risks(report: &WorkloadReport) -> Vec<RiskJson<'_>> {
    let recovery = wording::recovery(report);
    let risks = report.judgement.assessment.risks.iter().map(|risk| RiskJson {
        level: risk.kind.to_string(),
        domain: risk.domain.as_ref(),
        loses: wording::losses(report, &risk.losses),
        remedy: wording::remedy(report, risk, &recovery),
    });
    risks.collect()
}
