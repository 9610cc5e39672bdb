//! An explanation as `-o json` and `-o yaml` print it. Scripts rely on these fields, so their names and order are fixed.

use serde::Serialize;

use super::steps::move_steps;
use super::wording;
use crate::cli::report::{GuardJson, ReportJson, ZoneJson};
use crate::commands::explain::{ExplainedMember, ExplainedSetting, Explanation, WhyPending};
use crate::commands::report::ReportedSync;
use crate::model::{Decision, Text};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ExplanationJson<'a> {
    namespace: &'a Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    stateful_set: Option<&'a Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<ReportJson<'a>>,
    pod: &'a Text,
    exists: bool,
    node: Option<&'a Text>,
    namespace_opted_in: bool,
    webhook_installed: Option<bool>,
    recognition: Vec<String>,
    preset: Option<&'a Text>,
    workload: Option<&'a Text>,
    shard: Option<&'a Text>,
    sharded: bool,
    settings: Vec<SettingJson<'a>>,
    zones: Vec<ZoneJson<'a>>,
    members: Vec<ExplainedMemberJson<'a>>,
    guard: Option<GuardJson<'a>>,
    decision: Option<&'a Decision>,
    warnings: Vec<String>,
    pending: Option<PendingJson<'a>>,
    steps: Vec<String>,
    answer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_dead_node: Option<Vec<String>>,
}

#[derive(Serialize)]
struct SettingJson<'a> {
    name: &'a str,
    value: &'a str,
    source: String,
}

#[derive(Serialize)]
struct ExplainedMemberJson<'a> {
    pod: Option<&'a Text>,
    state: &'static str,
    node: Option<&'a Text>,
    zone: Option<&'a Text>,
    volume: Option<String>,
    role: Option<&'static str>,
    #[serde(flatten)]
    sync: &'a ReportedSync,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PendingJson<'a> {
    scheduler_says: Option<&'a Text>,
    ruled_out: Vec<RuledOutJson<'a>>,
    node_needed_in: &'a [Text],
    would_help: Vec<String>,
}

#[derive(Serialize)]
struct RuledOutJson<'a> {
    rule: String,
    whose: &'static str,
    nodes: &'a [Text],
}

impl<'a> ExplanationJson<'a> {
    pub fn new(explanation: &'a Explanation) -> Self {
        let workload = explanation.workload.as_ref();
        let shard = explanation.shard.as_ref();
        Self {
            namespace: &explanation.namespace,
            stateful_set: explanation.stateful_set.as_ref(),
            report: explanation.report.as_ref().map(ReportJson::new),
            pod: &explanation.pod,
            exists: explanation.exists,
            node: explanation.node.as_ref(),
            namespace_opted_in: explanation.has_namespace_opted_in,
            webhook_installed: explanation.is_webhook_installed,
            recognition: wording::recognition(&explanation.recognition),
            preset: workload.and_then(|workload| workload.preset.as_ref()),
            workload: workload.map(|workload| &workload.name),
            shard: shard.map(|shard| &shard.name),
            sharded: explanation.is_sharded(),
            settings: workload.into_iter().flat_map(|workload| &workload.settings).map(SettingJson::new).collect(),
            zones: shard.into_iter().flat_map(|shard| &shard.zones).map(ZoneJson::new).collect(),
            members: shard.into_iter().flat_map(|shard| &shard.members).map(ExplainedMemberJson::new).collect(),
            guard: shard.map(|shard| GuardJson::new(&shard.guard)),
            decision: explanation.decision.as_ref(),
            warnings: explanation.warnings.iter().map(wording::warning).collect(),
            pending: explanation.why_pending.as_ref().map(|pending| PendingJson::new(explanation, pending)),
            steps: move_steps(explanation),
            answer: wording::answer(explanation),
            on_dead_node: explanation.on_dead_node.as_ref().map(wording::dead_node_steps),
        }
    }
}

impl<'a> SettingJson<'a> {
    fn new(setting: &'a ExplainedSetting) -> Self {
        Self { name: setting.name, value: &setting.value, source: setting.source.to_string() }
    }
}

impl<'a> ExplainedMemberJson<'a> {
    fn new(member: &'a ExplainedMember) -> Self {
        Self {
            pod: member.name.as_ref(),
            state: wording::pod_state(member),
            node: member.node.as_ref(),
            zone: member.zone.as_ref(),
            volume: wording::volume_place(member),
            role: member.role.name(),
            sync: &member.sync,
        }
    }
}

impl<'a> PendingJson<'a> {
    fn new(explanation: &Explanation, pending: &'a WhyPending) -> Self {
        let ruled_out = pending.ruled_out.iter().map(|ruled_out| RuledOutJson {
            rule: ruled_out.obstacle.to_string(),
            whose: wording::rule_owner(ruled_out.obstacle.whose()),
            nodes: &ruled_out.nodes,
        });
        Self {
            scheduler_says: pending.scheduler_says.as_ref(),
            ruled_out: ruled_out.collect(),
            node_needed_in: &pending.node_needed_in,
            would_help: wording::pending_fixes(explanation, pending),
        }
    }
}
