//! What is done to one pod, and what its owner is told.

use json_patch::Patch;

use super::patch;
use crate::cluster::PodManifest;
use crate::model::{ADMITTED_LABEL, Decision, Labels, Text};
use crate::placement::{Injection, Plan, SlotId};
use crate::telemetry::{Outcome, Reason};
use crate::view::{SlotRules, WorkloadView};
use crate::workload::{Enabled, Identity, NoRulesReason, SettingError};

pub struct Verdict {
    pub outcome: Outcome,
    pub patch: Patch,
    pub warnings: Vec<(Reason, String)>,
    pub decision: Option<Decision>,
}

fn bad_settings(faults: &[SettingError]) -> Vec<(Reason, String)> {
    faults.iter().map(|fault| (Reason::BadSetting, fault.to_string())).collect()
}

impl Verdict {
    pub(super) fn unchanged(outcome: Outcome) -> Self {
        Self { outcome, patch: Patch::default(), warnings: Vec::new(), decision: None }
    }

    pub(super) fn with(mut self, reason: Reason, warning: String) -> Self {
        self.warnings.push((reason, warning));
        self
    }

    /// For a pod that is no member, or is switched off. A restored one loses our old rules, which could only
    /// strand it. One that its former siblings' terms would keep away is marked as admitted.
    pub(super) fn left_alone(pod: &PodManifest, faults: &[SettingError], is_repelled: bool) -> Self {
        let is_restored = pod.decision_text().is_some() && !pod.has_unread_part();
        let has_mark = pod.labels().is_some_and(|labels| labels.get(ADMITTED_LABEL).is_some());
        let admitted = Injection::default().admitted;
        let admitted = (is_repelled || (is_restored && has_mark)).then_some(admitted.as_str());
        let patch = (is_restored || (is_repelled && pod.decision_text().is_none()))
            .then(|| patch::build(pod, None, admitted, None))
            .flatten();
        Self { patch: patch.unwrap_or_default(), warnings: bad_settings(faults), ..Self::unchanged(Outcome::Ignored) }
    }

    pub(super) fn refused(pod: &PodManifest, identity: &Identity, refusal: &NoRulesReason) -> Self {
        // Part of it was not read, so a patch could not be made safely.
        if pod.has_unread_part() {
            return Self::unchanged(Outcome::Unprotected)
                .with(Reason::NoRules, format!("left unchanged, as {refusal}"));
        }
        let labels = Some(identity.labels(None)).filter(|_| *refusal != NoRulesReason::LabelsTaken);
        let injection = Injection { reasons: vec![format!("no rules: {refusal}")], ..Injection::default() };
        Self::member(pod, identity, labels.as_ref(), None, injection, Outcome::Unprotected)
            .with(Reason::NoRules, format!("no rules were added: {refusal}"))
    }

    /// For the pod in a slot. Without a plan it gets its hard rules and no steering.
    pub fn in_slot(pod: &PodManifest, view: &WorkloadView, slot: SlotId, plan: Option<&Plan>) -> Self {
        let (identity, labels) = (view.identity(), view.our_labels(slot));
        let shard = view.membership().shards.get(slot.shard).map(|shard| shard.name.clone());
        // A pod that names its node bypasses the scheduler, and the kubelet would refuse it over our node affinity.
        let rules = match identity.settings.enabled {
            Enabled::True => view.rules(slot, plan).filter(|_| !pod.names_its_node()).ok_or("the pod names its node"),
            Enabled::Report | Enabled::False => Err("enabled is report"),
        };
        let SlotRules { mut injection, shortage } = match rules {
            Ok(rules) => rules,
            Err(why) => {
                let injection = Injection { reasons: vec![format!("no rules: {why}")], ..Injection::default() };
                return Self::member(pod, identity, Some(&labels), shard, injection, Outcome::Reported);
            }
        };
        let whose = if view.is_sharded() { "its shard" } else { "the database" };
        let waiting = shortage.map(|shortage| format!("no node is planned for it: {whose} {shortage}"));
        injection.reasons.extend(waiting.clone());
        let outcome =
            if injection.weakenings.is_empty() && waiting.is_none() { Outcome::Placed } else { Outcome::Weakened };
        let mut verdict = Self::member(pod, identity, Some(&labels), shard, injection, outcome);
        if let Some(waiting) = waiting {
            verdict = verdict.with(Reason::MemberWaiting, format!("{}: {waiting}", pod.display_name()));
        }
        if let Some(class) = view.immediate_class() {
            let warning = format!(
                "storage class {class} binds Immediate, so volumes are placed without regard to shards; use WaitForFirstConsumer"
            );
            verdict = verdict.with(Reason::ImmediateBinding, warning);
        }
        verdict
    }

    fn member(
        pod: &PodManifest,
        identity: &Identity,
        labels: Option<&Labels>,
        shard: Option<Text>,
        injection: Injection,
        outcome: Outcome,
    ) -> Self {
        let Injection { rules, admitted, reasons: mut why, weakenings, .. } = injection;
        let mut warnings = bad_settings(&identity.settings.faults);
        why.extend(weakenings.iter().map(ToString::to_string));
        warnings.extend(
            weakenings
                .iter()
                .map(|weakening| (Reason::PromiseWeakened, format!("{}: {weakening}", pod.display_name()))),
        );
        let preset = identity.origin.preset.as_ref().map(|preset| preset.name.text().clone());
        let decision =
            Decision { version: Decision::VERSION, workload: identity.workload.clone(), shard, preset, why, rules };
        // An owner that sets our labels itself may select on them, so a value of its own stays.
        let is_taken = labels.is_none() && pod.labels().is_some_and(|labels| labels.get(ADMITTED_LABEL).is_some());
        match patch::build(pod, labels, (!is_taken).then_some(&admitted), Some(&decision)) {
            Some(patch) => Self { outcome, patch, warnings, decision: Some(decision) },
            None => Self { warnings, outcome: Outcome::Unprotected, ..Self::left_alone(pod, &[], !is_taken) }.with(
                Reason::NoRules,
                "no rules were added: the pod's annotations leave no room for the decision".into(),
            ),
        }
    }
}
