//! What is done to one pod, and what its owner is told.

use json_patch::Patch;

use super::patch;
use crate::cluster::{PodManifest, Survey};
use crate::placement::{Injection, Labels, Plan, SlotId, Text};
use crate::telemetry::{Outcome, Reason};
use crate::workload::{Certainty, Decision, Enabled, Fault, Identity, Refusal};

pub struct Verdict {
    pub outcome: Outcome,
    pub patch: Patch,
    pub remarks: Vec<(Reason, String)>,
    pub decision: Option<Decision>,
}

fn bad_settings(faults: &[Fault]) -> Vec<(Reason, String)> {
    faults.iter().map(|fault| (Reason::BadSetting, fault.to_string())).collect()
}

impl Verdict {
    pub(super) fn unchanged(outcome: Outcome) -> Self {
        Self { outcome, patch: Patch::default(), remarks: Vec::new(), decision: None }
    }

    pub(super) fn with(mut self, reason: Reason, remark: String) -> Self {
        self.remarks.push((reason, remark));
        self
    }

    /// A restored pod that is no longer a member loses our old rules, which could only strand it.
    pub(super) fn stranger(pod: &PodManifest, faults: &[Fault]) -> Self {
        let patch = pod.decision_text().and_then(|_| patch::build(pod, None, None)).unwrap_or_default();
        Self { patch, remarks: bad_settings(faults), ..Self::unchanged(Outcome::Ignored) }
    }

    pub(super) fn refused(pod: &PodManifest, identity: &Identity, refusal: &Refusal) -> Self {
        let labels = Some(identity.labels(None)).filter(|_| *refusal != Refusal::LabelsTaken);
        let injection = Injection { reasons: vec![format!("no rules: {refusal}")], ..Injection::default() };
        Self::member(pod, identity, labels.as_ref(), None, injection, Outcome::Unprotected)
            .with(Reason::NoRules, format!("no rules were added: {refusal}"))
    }

    /// For the pod in a slot. Without a plan it gets its labels and no rules.
    pub fn seated(pod: &PodManifest, survey: &Survey, slot: SlotId, plan: Option<&Plan>) -> Self {
        let identity = &survey.identity;
        let shard = survey.roster.shards.get(slot.shard).map(|shard| shard.name.clone());
        // With our labels, a stand-in would count as a healthy member in its shard's budget.
        let labels =
            if identity.is_stand_in(&identity.template) { Labels::default() } else { identity.labels(shard.as_ref()) };
        let Some(mut injection) = plan.and_then(|plan| survey.injection(plan, slot, &pod.own_rules())) else {
            let why = if identity.settings.enabled == Enabled::Report {
                "enabled is report"
            } else {
                "the pod names its node"
            };
            let injection = Injection { reasons: vec![format!("no rules: {why}")], ..Injection::default() };
            return Self::member(pod, identity, Some(&labels), shard, injection, Outcome::Reported);
        };
        if survey.roster.certainty == Certainty::Assumed {
            injection.reasons.push("the shard is assumed from the pairing at creation".into());
        }
        let outcome = if injection.concessions.is_empty() { Outcome::Placed } else { Outcome::Weakened };
        let mut verdict = Self::member(pod, identity, Some(&labels), shard, injection, outcome);
        if let Some(class) = &survey.immediate_class {
            let remark = format!(
                "storage class {class} binds Immediate, so volumes are placed without regard to shards; use WaitForFirstConsumer"
            );
            verdict = verdict.with(Reason::ImmediateBinding, remark);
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
        let Injection { rules, reasons: mut why, concessions } = injection;
        let mut remarks = bad_settings(&identity.settings.faults);
        why.extend(concessions.iter().map(ToString::to_string));
        remarks.extend(
            concessions
                .iter()
                .map(|concession| (Reason::PromiseWeakened, format!("{}: {concession}", pod.display_name()))),
        );
        let preset = identity.lineage.preset.as_ref().map(|preset| preset.name.text().clone());
        let decision =
            Decision { version: Decision::VERSION, workload: identity.workload.clone(), shard, preset, why, rules };
        match patch::build(pod, labels, Some(&decision)) {
            Some(patch) => Self { outcome, patch, remarks, decision: Some(decision) },
            None => Self { remarks, ..Self::unchanged(Outcome::Unprotected) }.with(
                Reason::NoRules,
                "no rules were added: the pod's annotations leave no room for the decision".into(),
            ),
        }
    }
}
