//! Keeps our labels on running pods correct: scheduling rules and PodDisruptionBudgets select pods by them.

use std::sync::Arc;

use foldhash::HashMap;

use super::action::Write;
use super::decider::Decider;
use super::timers::TimedCondition;
use crate::model::{Labels, PAIRED_AS_LABEL, Pod, PodState, ROLE_LABEL, Role, SHARD_LABEL, Text, WORKLOAD_LABEL};
use crate::view::{Member, Workload, WorkloadView};
use crate::workload::{Enabled, Shard, ShardStage};

pub(super) fn label_members(decider: &mut Decider<'_>, workload: &Workload, view: &WorkloadView) {
    if workload.cannot_tell_any_pods_shard() {
        return;
    }
    let identity = view.identity();
    let membership = view.membership();
    let roles = live_roles_by_pod(view);
    let pods_in_shards = membership.shards.iter().flat_map(|shard| shard.pods().map(move |pod| (pod, Some(shard))));
    let pods_in_no_shard = membership.without_slot.iter().map(|pod| (pod, None));
    for (pod, shard) in pods_in_shards.chain(pods_in_no_shard) {
        if pod.state == PodState::Terminating
            || workload.overrides.enabled(pod) == Enabled::False
            || identity.is_stand_in(&pod.template)
        {
            continue;
        }
        let labels = identity.labels(shard.map(|shard| shard_label(view, shard, pod)));
        relabel(decider, pod, &labels, identity.role_and_pairing_labels(roles.get(&pod.name).copied()));
    }
}

/// Empty unless the database itself reports its roles.
fn live_roles_by_pod(view: &WorkloadView) -> HashMap<&Text, Role> {
    let mut roles = HashMap::default();
    for (id, member) in view.membership().members() {
        if let Some(role) = view.live_role(id)
            && let Some(pod) = &member.slot.pod
        {
            roles.insert(&pod.name, role);
        }
    }
    roles
}

/// While a custom resource reports no shards, the pods' labels are the last that is known of them, and are kept.
fn shard_label<'a>(view: &WorkloadView, shard: &'a Shard<Member>, pod: &'a Pod) -> &'a Text {
    let resource_reports_no_shards = shard.stage == ShardStage::Undivided
        && view.identity().origin.resource_key.is_some()
        && !view.membership().has_live_shards;
    if resource_reports_no_shards && let Some(present_label) = pod.template.labels.get(SHARD_LABEL) {
        return present_label;
    }
    &shard.name
}

pub(super) fn unlabel_non_members(decider: &mut Decider<'_>) {
    for (pod, bad_settings) in &decider.namespace.labelled_non_members {
        // A pod whose annotation is misspelt keeps its labels, and with them its PodDisruptionBudget.
        if !bad_settings.is_empty() {
            continue;
        }
        if decider.has_persisted(&TimedCondition::NotAMember { pod: pod.uid }, decider.timings().owner_grace) {
            relabel(decider, pod, &Labels::default(), [(ROLE_LABEL, None), (PAIRED_AS_LABEL, None)].into_iter());
        }
    }
}

/// Writes the pod's labels if any differs. The workload or shard label is removed if `workload_and_shard` lacks it.
fn relabel(
    decider: &mut Decider<'_>,
    pod: &Arc<Pod>,
    workload_and_shard: &Labels,
    other_labels: impl Iterator<Item = (&'static str, Option<Text>)>,
) {
    let main_labels = [WORKLOAD_LABEL, SHARD_LABEL].map(|key| (key, workload_and_shard.get(key).cloned()));
    let labels: Vec<_> = main_labels.into_iter().chain(other_labels).collect();
    if labels.iter().any(|(key, value)| pod.template.labels.get(key) != value.as_ref()) {
        decider.write(Write::LabelPod { pod: pod.clone(), labels });
    }
}
