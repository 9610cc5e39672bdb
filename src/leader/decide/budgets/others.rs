//! The PodDisruptionBudgets that are not ours, such as an operator's.

use std::sync::Arc;

use crate::leader::decide::decider::Decider;
use crate::model::{Pod, PodState, Template};
use crate::telemetry::EventReason;
use crate::view::{Coverage, Member, WorkloadView};
use crate::workload::{Shard, Slot};

/// Whether a budget that is not ours would select the next pod of a member that is absent or terminating.
pub(super) fn will_select_a_replacement(shard: &Shard<Member>, coverage: &Coverage<'_>) -> bool {
    for slot in shard.slots() {
        let Some(template) = replacement_template(slot) else { continue };
        let pod_name = slot.name.as_deref().unwrap_or_default();
        let other_budgets = coverage.budgets.iter().filter(|covering| covering.budget.our_owner_uid.is_none());
        let mut selectors = other_budgets.filter_map(|covering| covering.budget.selector.as_ref());
        if selectors.any(|selector| selector.matches(|key| template.label(pod_name, key))) {
            return true;
        }
    }
    false
}

/// The template of the slot's next pod. None if its present pod is staying, or no template is known.
fn replacement_template(slot: &Slot) -> Option<&Arc<Template>> {
    match &slot.pod {
        Some(pod) if pod.state == PodState::Terminating => Some(&pod.template),
        Some(_) => None,
        None => Some(&slot.set.as_ref()?.set.as_ref()?.template),
    }
}

/// Publishes an Event if the shard's budgets would let a drain take all of its members at once.
pub(super) fn report_if_too_loose(
    decider: &mut Decider<'_>,
    view: &WorkloadView,
    shard_index: usize,
    coverage: &Coverage<'_>,
) {
    let Some(shard) = view.membership().shards.get(shard_index) else { return };
    let pods: Vec<&Arc<Pod>> = shard.slots().filter_map(|slot| slot.pod.as_ref()).collect();
    let budgets = coverage.over(pods.iter().copied());
    let has_all_of_several_pods = pods.len() >= shard.members.len().max(2);
    // A budget counts only pods that are Ready, and an operator at work has extra pods that it will soon remove.
    let is_at_rest = pods.iter().all(|pod| pod.is_ready()) && !view.is_operator_at_work();
    // The status also knows what the spec does not show, as that `maxUnavailable` needs a controller with a scale.
    let allows_nothing = budgets.iter().any(|covering| covering.budget.is_spent());
    if budgets.is_empty() || !has_all_of_several_pods || !is_at_rest || allows_nothing {
        return;
    }
    if coverage.lets_go(&pods) < pods.len() {
        return;
    }
    let text = format!(
        "budget {} lets a drain take all of {} at once, and ours cannot stand beside it. \
         The eviction webhook guards it, but only while shardspread is up",
        itertools::join(budgets.iter().map(|covering| covering.name), " and "),
        view.title(&shard.name)
    );
    decider.publish_if_persistent(decider.shard_event(view, shard_index, EventReason::BudgetTooLoose, text));
}
