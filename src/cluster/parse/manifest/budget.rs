//! PodDisruptionBudgets.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use super::common::{Manifest, MetaAndRecord};
use super::limited::Limited;
use super::meta::Meta;
use crate::cluster::our_labels::{MANAGED_BY, NO_BACKUP};
use crate::model::{Allowance, Budget, BudgetStatus, Selector, Text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "struct Spec")]
pub struct PodDisruptionBudgetSpec {
    selector: Limited<Option<Selector>, 10_000>,
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    unhealthy_pod_eviction_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "struct Status")]
pub struct PodDisruptionBudgetStatus {
    observed_generation: Option<u64>,
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
}

pub fn read(manifest: Manifest<PodDisruptionBudgetSpec, PodDisruptionBudgetStatus>) -> MetaAndRecord<Budget> {
    let Manifest { metadata, spec, status } = manifest;
    let allowance = match (spec.min_available, spec.max_unavailable) {
        (Some(count), _) => Allowance::MinAvailable(count),
        (None, Some(count)) => Allowance::MaxUnavailable(count),
        (None, None) => Allowance::Unstated,
    };
    // A selector that is too large to read may select any pod, and no pod may be under two budgets. So we take it to
    // be the empty selector, which matches every pod.
    let selector = if spec.selector.is_over_limit { Some(Selector::default()) } else { spec.selector.into_inner() };
    let budget = Budget {
        uid: metadata.uid.clone(),
        selector,
        allowance,
        lets_unready_go: spec.unhealthy_pod_eviction_policy == *"AlwaysAllow",
        status: current_status(&status, metadata.generation),
        our_owner_uid: owner_uid_if_ours(&metadata),
        is_backed_up: !metadata.has_label(NO_BACKUP),
    };
    MetaAndRecord::kept(metadata, budget)
}

/// None until the disruption controller has seen the budget's latest spec.
fn current_status(status: &PodDisruptionBudgetStatus, generation: u64) -> Option<BudgetStatus> {
    if status.observed_generation? < generation {
        return None;
    }
    Some(BudgetStatus {
        disruptions_allowed: status.disruptions_allowed.try_into().unwrap_or(0),
        is_met: status.current_healthy >= status.desired_healthy,
    })
}

/// For a budget of ours, the uid of the webhook configuration that owns it, which is empty if it has no such owner.
fn owner_uid_if_ours(metadata: &Meta) -> Option<Text> {
    if !metadata.has_label(MANAGED_BY) {
        return None;
    }
    let owner = metadata.owner_references.iter().find(|owner| owner.kind == *"MutatingWebhookConfiguration");
    Some(owner.map(|owner| owner.uid.clone()).unwrap_or_default())
}
