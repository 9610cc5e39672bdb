//! What is done to one pod, and what its owner is told.

use json_patch::Patch;

use super::patch::{self, WantedOnPod};
use crate::cluster::PodManifest;
use crate::model::{ADMITTED_LABEL, Decision, Labels, Text};
use crate::placement::{Injection, Plan, SlotId};
use crate::telemetry::{AdmissionOutcome, EventReason};
use crate::view::{SlotRules, WorkloadView};
use crate::workload::{Enabled, Identity, NoRulesReason, SettingError};

/// The result of a pod's review. We never refuse the pod.
pub struct Verdict {
    pub outcome: AdmissionOutcome,
    pub patch: Patch,
    pub warnings: Vec<AdmissionWarning>,
    /// What the patch writes to the pod's decision annotation.
    pub decision: Option<Decision>,
    /// Set if this replica could not look at the pod. Allowing it would then defeat a namespace that fails closed.
    pub why_undecided: Option<&'static str>,
}

/// Goes into the answer, and is also published as an Event.
pub struct AdmissionWarning {
    pub reason: EventReason,
    pub text: String,
}

fn warnings_about_settings(errors: &[SettingError]) -> Vec<AdmissionWarning> {
    errors.iter().map(|error| AdmissionWarning { reason: EventReason::BadSetting, text: error.to_string() }).collect()
}

fn has_admitted_label(pod: &PodManifest) -> bool {
    pod.labels().is_some_and(|labels| labels.get(ADMITTED_LABEL).is_some())
}

/// An injection that adds no rules, and puts the reason in the pod's decision.
fn no_rules(why: impl std::fmt::Display) -> Injection {
    Injection { reasons: vec![format!("no rules: {why}")], ..Injection::default() }
}

/// Fails with the reason why the pod gets only labels.
fn rules_for_slot(
    pod: &PodManifest,
    view: &WorkloadView,
    slot: SlotId,
    plan: Option<&Plan>,
) -> Result<SlotRules, &'static str> {
    if view.identity().settings.enabled != Enabled::True {
        return Err("enabled is report");
    }
    match view.rules(slot, plan) {
        // A pod that names its node bypasses the scheduler, and the kubelet would refuse it over our node affinity.
        Some(rules) if !pod.names_its_node() => Ok(rules),
        _ => Err("the pod names its node"),
    }
}

impl Verdict {
    pub(super) fn unchanged(outcome: AdmissionOutcome) -> Self {
        Self { outcome, patch: Patch::default(), warnings: Vec::new(), decision: None, why_undecided: None }
    }

    /// For a pod that may need rules, and is left unchanged all the same.
    pub(super) fn unprotected(warning: String) -> Self {
        Self::unchanged(AdmissionOutcome::Unprotected).with_warning(EventReason::NoRules, warning)
    }

    pub(super) fn undecided(why: &'static str) -> Self {
        Self { why_undecided: Some(why), ..Self::unprotected(format!("no rules were added: {why}")) }
    }

    pub(super) fn with_warning(mut self, reason: EventReason, text: String) -> Self {
        self.warnings.push(AdmissionWarning { reason, text });
        self
    }

    /// For a pod that is no member, or is switched off. Such a pod is patched in only two cases:
    ///
    /// - It already carries a decision, as when it is restored from a backup. It loses the rules that the decision
    ///   lists, which could only keep it Pending.
    /// - It `is_repelled`: the anti-affinity that we gave its former siblings keeps it away unless it has the admitted
    ///   label. It gets that label.
    pub(super) fn left_alone(pod: &PodManifest, bad_settings: &[SettingError], is_repelled: bool) -> Self {
        let mut verdict = Self::unchanged(AdmissionOutcome::Ignored);
        verdict.warnings = warnings_about_settings(bad_settings);

        let has_decision = pod.decision_text().is_some();
        let is_restored = has_decision && !pod.has_unread_rules();
        if is_restored || (is_repelled && !has_decision) {
            let default_value = Injection::default().admitted;
            let admitted = if is_repelled || has_admitted_label(pod) { Some(default_value.as_str()) } else { None };
            let wanted = WantedOnPod { labels: None, admitted, decision: None };
            verdict.patch = patch::build(pod, wanted).unwrap_or_default();
        }
        verdict
    }

    /// For a member whose workload has no view, and which therefore gets no rules.
    pub(super) fn without_rules(pod: &PodManifest, identity: &Identity, reason: &NoRulesReason) -> Self {
        // A pod that was not read in full cannot be patched safely.
        if pod.has_unread_rules() {
            return Self::unprotected(format!("left unchanged, as {reason}"));
        }
        let labels = if *reason == NoRulesReason::LabelsTaken { None } else { Some(identity.labels(None)) };
        Self::for_member(pod, identity, labels.as_ref(), None, no_rules(reason), AdmissionOutcome::Unprotected)
            .with_warning(EventReason::NoRules, format!("no rules were added: {reason}"))
    }

    /// For the pod in a slot. Without a plan, the pod gets its hard rules and no preferred node.
    pub fn in_slot(pod: &PodManifest, view: &WorkloadView, slot: SlotId, plan: Option<&Plan>) -> Self {
        let identity = view.identity();
        let labels = view.our_labels(slot);
        let shard = view.membership().shards.get(slot.shard).map(|shard| shard.name.clone());
        let SlotRules { mut injection, shortage } = match rules_for_slot(pod, view, slot, plan) {
            Ok(rules) => rules,
            Err(why) => {
                return Self::for_member(
                    pod,
                    identity,
                    Some(&labels),
                    shard,
                    no_rules(why),
                    AdmissionOutcome::Reported,
                );
            }
        };

        let is_weakened = !injection.weakenings.is_empty() || shortage.is_some();
        let outcome = if is_weakened { AdmissionOutcome::Weakened } else { AdmissionOutcome::Placed };
        let short_of_nodes = if view.is_sharded() { "its shard" } else { "the database" };
        let why_waiting = shortage.map(|shortage| format!("no node is planned for it: {short_of_nodes} {shortage}"));
        if let Some(why) = &why_waiting {
            injection.reasons.push(why.clone());
        }

        let mut verdict = Self::for_member(pod, identity, Some(&labels), shard, injection, outcome);
        if let Some(why) = why_waiting {
            verdict = verdict.with_warning(EventReason::MemberWaiting, format!("{}: {why}", pod.display_name()));
        }
        if let Some(class) = view.immediate_class() {
            let warning = format!(
                "storage class {class} binds Immediate, so volumes are placed without regard to shards; use WaitForFirstConsumer"
            );
            verdict = verdict.with_warning(EventReason::ImmediateBinding, warning);
        }
        verdict
    }

    /// Gives a member its labels, the injection's rules, and the decision that records them. `labels` is None if the
    /// pod's owner sets our labels itself.
    fn for_member(
        pod: &PodManifest,
        identity: &Identity,
        labels: Option<&Labels>,
        shard: Option<Text>,
        injection: Injection,
        outcome: AdmissionOutcome,
    ) -> Self {
        let Injection { rules, admitted, reasons: mut why, weakenings, .. } = injection;
        let mut warnings = warnings_about_settings(&identity.settings.errors);
        for weakening in &weakenings {
            why.push(weakening.to_string());
            let text = format!("{}: {weakening}", pod.display_name());
            warnings.push(AdmissionWarning { reason: EventReason::PromiseWeakened, text });
        }
        let preset = identity.origin.preset.as_ref().map(|preset| preset.name.text().clone());
        let decision = Decision {
            version: Decision::VERSION,
            workload: identity.workload.clone(),
            shard,
            preset,
            gated: pod.has_scheduling_gate(),
            why,
            rules,
        };

        // An owner that sets our labels itself may select on them, so the value that it gave the admitted label stays.
        let owner_sets_admitted = labels.is_none() && has_admitted_label(pod);
        let admitted = if owner_sets_admitted { None } else { Some(admitted.as_str()) };
        if let Some(patch) = patch::build(pod, WantedOnPod { labels, admitted, decision: Some(&decision) }) {
            return Self { outcome, patch, warnings, decision: Some(decision), why_undecided: None };
        }

        // With no room for the decision the pod gets no rules. It still needs the admitted label, or the
        // anti-affinity of its siblings would keep it away.
        let patch = Self::left_alone(pod, &[], !owner_sets_admitted).patch;
        let warning = "no rules were added: the pod's annotations leave no room for the decision";
        Self { outcome: AdmissionOutcome::Unprotected, patch, warnings, decision: None, why_undecided: None }
            .with_warning(EventReason::NoRules, warning.into())
    }
}
