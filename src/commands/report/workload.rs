//! The report on one workload.

use std::cmp::Reverse;

use super::advice::SpreadAdvice;
use super::changes::BeforePlan;
use super::guards::ShardGuard;
use super::layout::{CountedZone, ReportedMember, ReportedShard, counted_zones, reported_shards};
use crate::cluster::Resource;
use crate::model::{LevelKind, Text};
use crate::placement::{Shortage, SlotId};
use crate::view::{AfterLoss, Health, JudgedFor, Judgement, Survival, WhyUnplaced, WorkloadView};
use crate::workload::{Enabled, Identity, MembershipSource, NoRulesReason, SettingError};

/// The indexes of shards and slots in `judgement`, `advice` and `after_loss` are indexes into `shards`.
#[derive(Default)]
pub struct WorkloadReport {
    pub namespace: Text,
    pub name: Text,
    pub preset: Option<Text>,
    pub judgement: Judgement,
    /// False for a database that is one shard by nature.
    pub is_sharded: bool,
    /// Whether some member only votes, and holds no data.
    pub has_witness: bool,
    /// Whether this is a layout that `plan` has made up, whose members nobody could ask.
    pub is_planned: bool,
    pub zones: Vec<CountedZone>,
    pub shards: Vec<ReportedShard>,
    /// The hard rules of the workload's pods that were not planned for.
    pub unmodelled_rules: Vec<String>,
    pub warnings: Vec<ReportWarning>,

    // Only `audit` gives the fields from here to `shard_by_annotation`.
    pub has_namespace_opted_in: Option<bool>,
    /// One for each shard.
    pub guards: Vec<ShardGuard>,
    pub advice: SpreadAdvice,
    /// With `--lose`.
    pub after_loss: Option<AfterLoss>,
    /// With `--redis-nodes`, the value of `shardspread.io/shard-by` that states the pairing in that file.
    pub shard_by_annotation: Option<String>,

    /// Only `plan` gives this, for a workload that the cluster already has.
    pub before: Option<BeforePlan>,
}

pub enum ReportWarning {
    BadSetting(SettingError),
    /// `enabled` is `report`.
    OnlyReported,
    /// Pods that share labels are not taken for copies of each other, with the message that says why.
    NotCopies(String),
    NoRules(NoRulesReason),
    /// With why the membership cannot be read.
    MembershipOutdated(Text),
    PodsInNoShard {
        pods: Vec<Text>,
        why: Option<String>,
    },
    NoFormedShard,
    /// With how many crowded members were looked into.
    TooManyCrowdedMembers(usize),
    /// The kind of the workload's custom resource.
    CannotListResource(Resource),
    /// With the storage class of the workload's new volumes.
    ImmediateClass(Text),
}

impl WorkloadReport {
    /// The part of a report that every command gives: the layout, and what it breaks and risks.
    pub(in crate::commands) fn new(namespace: &Text, view: &WorkloadView, judged_for: JudgedFor) -> Self {
        let judgement = view.judge_health(judged_for);
        let mut warnings = warnings_on_settings(view.identity());
        warnings.extend(warnings_on_shards(view, &judgement));
        Self {
            is_sharded: view.is_sharded(),
            is_planned: matches!(judged_for, JudgedFor::PlannedLayout { .. }),
            has_witness: view.membership().members().any(|(_, member)| !member.slot.holds_data()),
            zones: counted_zones(view, &view.one_slot_of_each_kind()),
            shards: reported_shards(view, &judgement),
            unmodelled_rules: view.unmodelled().iter().map(ToString::to_string).collect(),
            warnings,
            judgement,
            ..Self::with_names_only(namespace, view.identity())
        }
    }

    /// For a workload of which no view can be built, and whose pods therefore get no rules.
    pub(in crate::commands) fn without_view(namespace: &Text, identity: &Identity, reason: NoRulesReason) -> Self {
        let mut warnings = warnings_on_settings(identity);
        warnings.push(ReportWarning::NoRules(reason));
        Self { warnings, ..Self::with_names_only(namespace, identity) }
    }

    fn with_names_only(namespace: &Text, identity: &Identity) -> Self {
        Self {
            namespace: namespace.clone(),
            name: identity.workload.clone(),
            preset: identity.origin.preset.as_ref().map(|preset| preset.name.text().clone()),
            ..Self::default()
        }
    }

    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn health(&self) -> Health {
        self.judgement.assessment.health
    }

    pub fn keeps_promises(&self) -> bool {
        self.judgement.keeps_promises
    }

    pub fn members(&self) -> impl Iterator<Item = &ReportedMember> {
        self.shards.iter().flat_map(|shard| &shard.members)
    }

    pub fn member(&self, id: SlotId) -> Option<&ReportedMember> {
        self.shards.get(id.shard)?.members.get(id.position)
    }

    pub fn needs_attention(&self) -> bool {
        self.health() != Health::Safe
            || !self.keeps_promises()
            || !self.warnings.is_empty()
            || !self.advice.would_not_start.is_empty()
    }

    /// Whether `--lose` was given, and the workload is not sure to stay up.
    pub fn may_not_survive_loss(&self) -> bool {
        self.after_loss.as_ref().is_some_and(|after| after.survival != Survival::StaysUp)
    }

    pub(in crate::commands) fn has_bad_setting(&self) -> bool {
        self.warnings.iter().any(|warning| matches!(warning, ReportWarning::BadSetting(_)))
    }

    /// Whether a member is unplaced because its selectors and tolerations leave it no node at all.
    pub(in crate::commands) fn has_member_with_no_usable_node(&self) -> bool {
        self.judgement.unplaced.iter().any(|member| match &member.why {
            WhyUnplaced::NoPlannedNode { shortage, .. } => {
                matches!(shortage, Shortage::Domains { kind: LevelKind::Node, usable: 0, .. })
            }
            WhyUnplaced::RefusedByScheduler => false,
        })
    }
}

/// Reports that are equally bad keep their order.
pub fn worst_first(reports: &[WorkloadReport]) -> Vec<&WorkloadReport> {
    let mut sorted: Vec<_> = reports.iter().collect();
    sorted.sort_by_key(|report| Reverse((report.health(), !report.keeps_promises(), report.needs_attention())));
    sorted
}

fn warnings_on_settings(identity: &Identity) -> Vec<ReportWarning> {
    let mut warnings: Vec<_> = identity.settings.errors.iter().cloned().map(ReportWarning::BadSetting).collect();
    if identity.settings.enabled == Enabled::Report {
        warnings.push(ReportWarning::OnlyReported);
    }
    if let Some(why) = identity.not_copies {
        warnings.push(ReportWarning::NotCopies(why.to_string()));
    }
    warnings
}

fn warnings_on_shards(view: &WorkloadView, judgement: &Judgement) -> Vec<ReportWarning> {
    let mut warnings = Vec::new();
    if let MembershipSource::Outdated(why) = &view.membership().source {
        warnings.push(ReportWarning::MembershipOutdated(why.clone()));
    }
    if !judgement.pods_in_no_shard.is_empty() {
        let pods = judgement.pods_in_no_shard.clone();
        warnings.push(ReportWarning::PodsInNoShard { pods, why: view.why_in_no_shard() });
    }
    if judgement.fails_for_lack_of_shards {
        warnings.push(ReportWarning::NoFormedShard);
    }
    warnings
}
