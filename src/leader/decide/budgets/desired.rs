//! Works out which PodDisruptionBudgets a workload should have: their names, selectors and `minAvailable`.

use std::sync::Arc;

use foldhash::HashSet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::others;
use crate::leader::decide::decider::Decider;
use crate::leader::decide::timers::TimedCondition;
use crate::model::{Allowance, Pod, Selector, Text, stable_hash};
use crate::telemetry::{EventNote, EventReason};
use crate::view::{Coverage, Member, PodOverrides, Workload, WorkloadView};
use crate::workload::{Identity, Shard, ShardStage, Slot};

/// With the prefix and the hash, a budget's name then has at most 63 characters.
const MAX_READABLE_NAME_LENGTH: usize = 42;

pub(super) struct DesiredBudget<'a> {
    pub name: Text,
    pub identity: &'a Identity,
    /// None for a budget over the whole workload.
    pub shard_name: Option<&'a Text>,
    pub selector: Selector,
    pub min_available: usize,
    pub event_if_refused: EventNote,
}

/// One namespace's pods, as the choice of budgets needs them.
pub(super) struct NamespacePods<'a> {
    /// Which budget selects which pod.
    pub coverage: Coverage<'a>,
    /// The names of the pods that are members of any workload.
    pub member_names: HashSet<&'a Text>,
}

/// What one budget is for: one shard, or all of a workload's pods.
#[derive(Clone, Copy)]
struct BudgetScope<'a> {
    view: &'a WorkloadView,
    overrides: &'a PodOverrides,
    /// None for the whole workload.
    shard_index: Option<usize>,
}

impl<'a> BudgetScope<'a> {
    fn shard(self) -> Option<&'a Shard<Member>> {
        self.view.membership().shards.get(self.shard_index?)
    }

    fn shard_name(self) -> Option<&'a Text> {
        self.shard().map(|shard| &shard.name)
    }

    fn shards(self) -> &'a [Shard<Member>] {
        match self.shard() {
            Some(shard) => std::slice::from_ref(shard),
            None => &self.view.membership().shards,
        }
    }

    /// The pods that the budget must select. A pod with `budget: off` is not among them, and nor is the pod of a Job
    /// that only prepares a member's volume.
    fn pods(self) -> impl Iterator<Item = &'a Arc<Pod>> {
        self.shards().iter().flat_map(Shard::pods).filter(|pod| !self.overrides.is_exempt(pod))
    }

    /// Whether the pod's own settings take it out of the budget. A Job's pod only stands in for a member that wants one.
    fn is_freed(self, pod: &Pod) -> bool {
        self.overrides.is_exempt(pod) && !self.view.identity().is_stand_in(&pod.template)
    }

    /// The pods of the shard's sets that are not in this workload, as during a rollout that adds our annotation.
    fn outsiders(self) -> &'a [Arc<Pod>] {
        match self.shard_index {
            Some(index) => self.view.outsiders(index),
            None => &[],
        }
    }

    /// The slots that the budget counts on. In a shard that is still forming, those are the slots that have a pod.
    fn slots(self) -> impl Iterator<Item = &'a Slot> + Clone {
        self.shards().iter().flat_map(move |shard| {
            let slots = self.view.expected_members(shard).map(|member| &member.slot);
            slots.filter(move |slot| match &slot.pod {
                Some(pod) => !self.is_freed(pod),
                None => shard.stage != ShardStage::Forming,
            })
        })
    }
}

/// None if the workload's shards cannot be told, so that the budgets which it has are the best that is known.
pub(super) fn desired_budgets<'a>(
    decider: &mut Decider<'_>,
    workload: &'a Workload,
    view: &'a WorkloadView,
    pods: &NamespacePods<'_>,
) -> Option<Vec<DesiredBudget<'a>>> {
    if workload.cannot_tell_any_pods_shard() {
        return None;
    }
    let shards = &view.membership().shards;
    let overrides = &workload.overrides;
    let has_formed_shard = shards.iter().any(|shard| shard.stage == ShardStage::Formed);
    if !has_formed_shard && has_shard_budgets(view, &pods.coverage) {
        return None;
    }
    // A budget over one pod would hold it for ever, so primaries that have no replicas share one.
    if !has_formed_shard || view.has_only_lone_primaries() {
        let whole_workload = BudgetScope { view, overrides, shard_index: None };
        return Some(Vec::from_iter(desired_budget(decider, whole_workload, pods)));
    }
    // A budget over the whole workload is no longer desired, and is deleted before these are written.
    let mut budgets = Vec::new();
    for (index, shard) in shards.iter().enumerate() {
        let scope = BudgetScope { view, overrides, shard_index: Some(index) };
        if shard.stage == ShardStage::Formed
            && let Some(budget) = desired_budget(decider, scope, pods)
        {
            budgets.push(budget);
        }
    }
    Some(budgets)
}

/// Whether any budget of ours selects the workload's pods, besides the one over the whole workload.
fn has_shard_budgets(view: &WorkloadView, coverage: &Coverage<'_>) -> bool {
    let whole_workload = budget_name(&view.identity().workload, None);
    let budgets = coverage.over(view.membership().pods());
    budgets.iter().any(|covering| covering.budget.our_owner_uid.is_some() && *covering.name != whole_workload)
}

/// None if the scope should have no budget of ours.
fn desired_budget<'a>(
    decider: &mut Decider<'_>,
    scope: BudgetScope<'a>,
    pods: &NamespacePods<'_>,
) -> Option<DesiredBudget<'a>> {
    let view = scope.view;
    scope.pods().next()?;
    if is_under_other_budget(scope, &pods.coverage) {
        if let Some(index) = scope.shard_index {
            others::report_if_too_loose(decider, view, index, &pods.coverage);
        }
        return None;
    }

    let identity = view.identity();
    let shard_name = scope.shard_name();
    let first_shard = scope.shard_index.unwrap_or(0);
    let name = budget_name(&identity.workload, shard_name);
    let selector = choose_selector(scope, pods);
    // Where no selector can leave out a pod that has `budget: off`, the eviction webhook alone guards its siblings.
    let mut all_pods = scope.shards().iter().flat_map(Shard::pods);
    if all_pods.any(|pod| scope.is_freed(pod) && selector.matches(|key| pod.label(key))) {
        return None;
    }
    let minimum_for_size = view.budget_minimum(first_shard, expected_pod_count(scope, &selector));
    let min_available = delay_shrinking(decider, view, &name, minimum_for_size);
    if min_available == 0 {
        return None;
    }
    let guarded = match shard_name {
        Some(shard_name) => view.title(shard_name),
        None => "its pods".into(),
    };
    let text = format!("budget {name} was refused, so {guarded} may be unguarded while shardspread is down");
    let event_if_refused = decider.shard_event(view, first_shard, EventReason::BudgetRefused, text);
    Some(DesiredBudget { name, identity, shard_name, selector, min_available, event_if_refused })
}

/// Whether a budget that is not ours selects a pod of the scope, or will select one that is about to be created.
fn is_under_other_budget(scope: BudgetScope<'_>, coverage: &Coverage<'_>) -> bool {
    let budgets = coverage.over(scope.pods().chain(scope.outsiders()));
    budgets.iter().any(|covering| covering.budget.our_owner_uid.is_none())
        || scope.shards().iter().any(|shard| others::will_select_a_replacement(shard, coverage))
}

/// Prefers labels that the pods have without us, since a pod that is created while shardspread is down has those too.
/// Such a selector must select every pod of the scope, and besides them only outsiders that are in no workload.
fn choose_selector(scope: BudgetScope<'_>, pods: &NamespacePods<'_>) -> Selector {
    let mut selectable: HashSet<_> = scope.pods().map(|pod| &pod.name).collect();
    selectable.extend(scope.outsiders().iter().map(|pod| &pod.name).filter(|name| !pods.member_names.contains(name)));

    let identity = scope.view.identity();
    for selector in identity.budget_selectors(scope.shard(), &scope.slots()) {
        if scope.pods().all(|pod| selector.matches(|key| pod.label(key)))
            && pods.coverage.selected_by(&selector).iter().all(|pod| selectable.contains(&pod.name))
        {
            return selector;
        }
    }
    identity.labels(scope.shard_name()).into()
}

/// How many pods the selector matches while the scope is whole.
///
/// A StatefulSet of three has just got our annotation, and only orders-2 and orders-1 have been recreated. If the
/// selector needs our labels it does not match orders-0, so the budget is sized for two pods.
fn expected_pod_count(scope: BudgetScope<'_>, selector: &Selector) -> usize {
    let unselected_outsiders = scope.outsiders().iter().filter(|pod| !selector.matches(|key| pod.label(key))).count();
    let empty_slots = scope.slots().filter(|slot| slot.pod.is_none()).count();
    let members_yet_to_come = scope.shard().map_or(0, |shard| shard.lacking);
    scope.slots().count() + members_yet_to_come - unselected_outsiders.min(empty_slots)
}

/// The `minAvailable` to write now. Where nothing states a workload's size, an eviction looks like a scale-down, and
/// lowering the budget at once would let a drain take every member in turn.
fn delay_shrinking(decider: &mut Decider<'_>, view: &WorkloadView, name: &Text, min_available: usize) -> usize {
    let present = match decider.namespace.budgets.get(name).map(|budget| &budget.allowance) {
        Some(Allowance::MinAvailable(IntOrString::Int(count))) => usize::try_from(*count).unwrap_or(0),
        _ => 0,
    };
    if view.membership().is_size_stated || min_available >= present {
        return min_available;
    }
    let shrinking = TimedCondition::BudgetShouldShrink { name, min_available };
    if decider.has_persisted(&shrinking, decider.timings().repair_after) { min_available } else { present }
}

/// Budgets outlive releases, so this name can never change.
fn budget_name(workload: &str, shard: Option<&Text>) -> Text {
    let parts = [workload, shard.map_or("", Text::as_str)];
    let readable = parts.join("-").to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let readable: String = readable.chars().take(MAX_READABLE_NAME_LENGTH).collect();
    format!("shardspread-{}-{:08x}", readable.trim_matches('-'), stable_hash(&parts) >> 32).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_names_stay() {
        assert_eq!(
            budget_name("zalando-postgres.orders", Some(&"0".into())).as_str(),
            "shardspread-zalando-postgres-orders-0-746a3492"
        );
        assert_eq!(budget_name("ibm-redis.cache", None).as_str(), "shardspread-ibm-redis-cache-98bc3c07");
    }
}
