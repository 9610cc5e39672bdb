//! Writes and deletes our PodDisruptionBudgets until they are the desired ones, never with two over one pod.
//!
//! Shards {a, b} and {c, d} become {a, d} and {c, b}. Each new budget would select a pod that the other's old version
//! still selects, so neither can be written. Both old versions are deleted, and a later decision writes the new ones.

use std::sync::Arc;

use foldhash::HashSet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::desired::{DesiredBudget, NamespacePods, desired_budgets};
use crate::leader::decide::action::{NewBudget, Write};
use crate::leader::decide::decider::Decider;
use crate::leader::decide::timers::TimedCondition;
use crate::model::{Allowance, Budget, Operator, OwnerRef, POD_NAME_LABEL, Pod, Selector, Text};
use crate::view::{Coverage, Covering};

pub(in crate::leader::decide) fn reconcile_budgets(decider: &mut Decider<'_>) {
    let namespace = decider.namespace;
    if namespace.workloads.is_empty() && namespace.budgets.is_empty() {
        return;
    }
    decider.timers.forget_cached_budgets(&namespace.budgets, decider.now);
    let members = namespace.workloads.iter().flat_map(|workload| workload.overrides.iter());
    let pods = NamespacePods {
        coverage: Coverage::new(&namespace.pods, &namespace.budgets),
        member_names: members.map(|(pod, _)| &pod.name).collect(),
    };
    let coverage = &pods.coverage;
    let (desired, pods_in_unknown_shards) = survey_workloads(decider, &pods);

    let mut names_to_keep: HashSet<_> = desired.iter().map(|budget| &budget.name).collect();
    for covering in coverage.over(pods_in_unknown_shards) {
        if covering.budget.our_owner_uid.is_some() && should_keep_orphaned_budget(decider, covering, coverage) {
            names_to_keep.insert(covering.name);
        }
    }

    // Without an owner no budget is written, and none is deleted for that. If the owner has really gone, garbage
    // collection soon deletes the budgets.
    if let Some(owner) = &decider.inputs.owner {
        for budget in &desired {
            let present = namespace.budgets.get(&budget.name);
            if present.is_some_and(|present| is_up_to_date(present, budget, owner)) {
                continue;
            }
            if !would_overlap_another_budget(decider, budget, coverage) {
                decider.write(Write::ApplyBudget(Box::new(new_budget(budget, owner))));
            } else if present.is_some_and(|present| selects_pods_that_left(present, budget, coverage)) {
                // Another of our budgets may be waiting for those pods, so the old version goes meanwhile.
                names_to_keep.remove(&budget.name);
            }
        }
    }

    for (name, budget) in &namespace.budgets {
        if budget.our_owner_uid.is_some() && !names_to_keep.contains(name) {
            decider.write(Write::DeleteBudget { name: name.clone(), uid: budget.uid.clone() });
        }
    }
}

/// Returns the desired budgets, and the pods that may want a budget but whose shard cannot be told, as after a typo in
/// an annotation.
fn survey_workloads<'a>(
    decider: &mut Decider<'a>,
    pods: &NamespacePods<'_>,
) -> (Vec<DesiredBudget<'a>>, Vec<&'a Arc<Pod>>) {
    let namespace = decider.namespace;
    let mut desired = Vec::new();
    let mut pods_in_unknown_shards = Vec::new();
    for (pod, bad_settings) in &namespace.labelled_non_members {
        if !bad_settings.is_empty() {
            pods_in_unknown_shards.push(pod);
        }
    }
    for workload in &namespace.workloads {
        if let Ok(view) = &workload.view {
            if let Some(budgets) = desired_budgets(decider, workload, view, pods) {
                desired.extend(budgets);
                continue;
            }
        } else if !workload.cannot_tell_any_pods_shard() {
            continue;
        }
        let members = workload.overrides.iter().map(|(pod, _)| pod);
        pods_in_unknown_shards.extend(members.filter(|pod| workload.overrides.wants_budget(pod)));
    }
    (desired, pods_in_unknown_shards)
}

/// A budget goes on guarding pods whose shard can no longer be told, as long as no other budget selects them. Their
/// replacements may get no shard label, and the budget would then block every drain. So it is deleted once it has
/// allowed no eviction for `--repair-after`.
fn should_keep_orphaned_budget(decider: &mut Decider<'_>, orphan: &Covering<'_>, coverage: &Coverage<'_>) -> bool {
    if coverage.over(orphan.pods.iter().copied()).len() != 1 {
        return false;
    }
    if orphan.budget.allowance.disruptions(orphan.pods.len()) > 0 {
        return true;
    }
    let blocking = TimedCondition::OrphanedBudgetBlocks { uid: &orphan.budget.uid };
    !decider.has_persisted(&blocking, decider.timings().repair_after)
}

fn is_up_to_date(present: &Budget, desired: &DesiredBudget<'_>, owner: &OwnerRef) -> bool {
    let Ok(min_available) = i32::try_from(desired.min_available) else { return false };
    present.our_owner_uid.as_ref() == Some(&owner.uid)
        && !present.is_backed_up
        && present.selector.as_ref() == Some(&desired.selector)
        && present.allowance == Allowance::MinAvailable(IntOrString::Int(min_available))
}

/// Whether some pod would be under both this budget and another.
fn would_overlap_another_budget(decider: &Decider<'_>, desired: &DesiredBudget<'_>, coverage: &Coverage<'_>) -> bool {
    // `coverage` knows neither an absent pod nor a budget that was just written, so selectors are compared too.
    let our_budgets = decider.namespace.budgets.iter().filter(|(_, budget)| budget.our_owner_uid.is_some());
    let cached_selectors = our_budgets.filter_map(|(name, budget)| Some((name, budget.selector.as_ref()?)));
    for (name, selector) in cached_selectors.chain(decider.timers.uncached_budgets()) {
        if *name != desired.name && named_pods(selector).any(|pod| names_pod(&desired.selector, pod)) {
            return true;
        }
    }
    coverage.over(coverage.selected_by(&desired.selector)).iter().any(|covering| *covering.name != desired.name)
}

/// Whether the present version of a budget names or selects a pod that the desired version does not.
fn selects_pods_that_left(present: &Budget, desired: &DesiredBudget<'_>, coverage: &Coverage<'_>) -> bool {
    let Some(old_selector) = &present.selector else { return false };
    named_pods(old_selector).any(|pod| !names_pod(&desired.selector, pod))
        || coverage.selected_by(old_selector).iter().any(|pod| !desired.selector.matches(|key| pod.label(key)))
}

/// The pods that a selector lists by a StatefulSet's `pod-name` label.
fn named_pods(selector: &Selector) -> impl Iterator<Item = &Text> {
    let rules = selector.match_expressions.iter();
    rules.filter(|rule| rule.key == *POD_NAME_LABEL && rule.operator == Operator::In).flat_map(|rule| &rule.values)
}

fn names_pod(selector: &Selector, pod_name: &Text) -> bool {
    named_pods(selector).any(|name| name == pod_name)
}

fn new_budget(desired: &DesiredBudget<'_>, owner: &OwnerRef) -> NewBudget {
    NewBudget {
        name: desired.name.clone(),
        labels: desired.identity.labels(desired.shard_name),
        selector: desired.selector.clone(),
        min_available: desired.min_available,
        owner: owner.clone(),
        event_if_refused: desired.event_if_refused.clone(),
    }
}
