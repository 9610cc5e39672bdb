//! `PodDisruptionBudget`s.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

use super::within::Within;
use super::{Manifest, Read, Record};
use crate::cluster::{MANAGED_BY, NO_BACKUP};
use crate::model::{Allowance, Budget, BudgetStatus, Selector, Text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    selector: Within<Option<Selector>, 10_000>,
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    unhealthy_pod_eviction_policy: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: Option<u64>,
    disruptions_allowed: i64,
    current_healthy: i64,
    desired_healthy: i64,
}

pub fn read(Manifest { metadata, spec, status }: Manifest<Spec, Status>) -> Read {
    let allowance =
        spec.min_available.map(Allowance::MinAvailable).or(spec.max_unavailable.map(Allowance::MaxUnavailable));
    let owner = metadata.owner_references.iter().find(|owner| owner.kind == *"MutatingWebhookConfiguration");
    let ours = (metadata.label(MANAGED_BY.0) == Some(MANAGED_BY.1))
        .then(|| owner.map(|owner| owner.uid.clone()).unwrap_or_default());
    let budget = Budget {
        uid: metadata.uid.clone(),
        // A selector that is too large may select any pod, and no pod may be under two budgets.
        selector: if spec.selector.is_over { Some(Selector::default()) } else { spec.selector.into_inner() },
        allowance: allowance.unwrap_or(Allowance::Unlimited),
        lets_unready_go: spec.unhealthy_pod_eviction_policy == *"AlwaysAllow",
        status: status.observed_generation.filter(|seen| *seen >= metadata.generation).map(|_| BudgetStatus {
            disruptions_allowed: status.disruptions_allowed.try_into().unwrap_or(0),
            is_met: status.current_healthy >= status.desired_healthy,
        }),
        ours,
        is_backed_up: metadata.label(NO_BACKUP.0) != Some(NO_BACKUP.1),
    };
    (metadata, Some(Record::Budget(budget)))
}
