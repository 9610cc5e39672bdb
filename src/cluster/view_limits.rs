//! Limits on which workloads and which Pending pods the leader and `drain-plan` see.
//!
//! The views of a whole namespace are in memory at once. Quotas limit a tenant's pods, but nothing limits
//! `replicas: 20000`, and each Pending pod needs a view of its own. Without these limits, one namespace could use up
//! the leader's memory.
//!
//! A workload past a limit gets no view. A Pending pod past a limit only waits for a later decision, which begins where
//! this one stopped.

use crate::view::ViewInputs;
use crate::workload::{MAX_SLOTS, MembershipScope};

/// In a workload of more slots, an unschedulable pod's view has only its own shard, which gives the same hard rules.
const MAX_SLOTS_FOR_WHOLE_WORKLOAD: usize = 256;
/// The same goes for a workload with more unschedulable pods, since each view of the whole workload costs a plan of it.
const MAX_UNSCHEDULABLE_FOR_WHOLE_WORKLOAD: usize = 8;
/// The slots with no pod that one namespace's views may hold: enough for two workloads of the largest size.
const MAX_PODLESS_SLOTS: usize = 2 * MAX_SLOTS;
/// What the views of one namespace's unschedulable pods may cost in all, counted in slots built.
const MAX_UNSCHEDULABLE_COST: usize = 5 * MAX_SLOTS;
/// Passing over a pod, or a slot of another shard, is much cheaper than building a slot. This many count as one slot.
const PASSED_OVER_PER_SLOT_BUILT: usize = 16;

/// What one namespace has left of its limits, while its views are built.
pub struct ViewLimits {
    podless_slots_left: usize,
    unschedulable_cost_left: usize,
}

/// How many of a workload's slots count against the limit on slots with no pod.
pub fn podless_slots(workload_slots: usize, workload_pods: usize) -> usize {
    // A workload that is too large by itself is refused before any slot is built, and so costs nothing.
    if workload_slots > MAX_SLOTS { 0 } else { workload_slots.saturating_sub(workload_pods) }
}

/// How much of its workload the view of an unschedulable pod takes in.
pub fn scope_for_unschedulable_pod(workload_slots: usize, unschedulable_pods: usize) -> MembershipScope {
    if workload_slots <= MAX_SLOTS_FOR_WHOLE_WORKLOAD && unschedulable_pods <= MAX_UNSCHEDULABLE_FOR_WHOLE_WORKLOAD {
        MembershipScope::Workload
    } else {
        MembershipScope::Shard
    }
}

impl ViewLimits {
    pub fn new() -> Self {
        Self { podless_slots_left: MAX_PODLESS_SLOTS, unschedulable_cost_left: MAX_UNSCHEDULABLE_COST }
    }

    /// Whether a workload with this many podless slots may have a view. Ask for the smallest first, so that only the
    /// largest go without. Of workloads that lack 0, 15,000, 15,000 and 15,000 pods, the first three get a view.
    pub fn try_take_podless_slots(&mut self, slots: usize) -> bool {
        let fits = slots <= self.podless_slots_left;
        self.podless_slots_left = self.podless_slots_left.saturating_sub(slots);
        fits
    }

    pub fn allows_another_unschedulable_pod(&self) -> bool {
        self.unschedulable_cost_left > 0
    }

    /// Counts the work done for one unschedulable pod. `inputs` is None if no view came of that work.
    pub fn charge_unschedulable_pod(
        &mut self,
        inputs: Option<&ViewInputs>,
        workload_slots: usize,
        namespace_pods: usize,
    ) {
        let slots_built = inputs.map_or(0, ViewInputs::slot_count);
        let passed_over = workload_slots.min(MAX_SLOTS) + namespace_pods;
        let cost = slots_built + passed_over / PASSED_OVER_PER_SLOT_BUILT;
        self.unschedulable_cost_left = self.unschedulable_cost_left.saturating_sub(cost);
    }
}
