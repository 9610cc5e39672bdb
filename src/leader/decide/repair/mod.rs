//! Reports crowded shards and piled primaries, and spreads them, one step of a workload at a time.
//!
//! Zone c was down when orders-2 was created, so orders-2 shares zone a with orders-0. Once zone c is back, the shard
//! counts as crowded. After `--repair-after` one of the two is evicted, and its next pod goes to zone c. When the shard
//! is whole again we check that the move helped. If it did not, it is not repeated.
//!
//! | File | Job |
//! | --- | --- |
//! | `report` | The Events and metrics, which do not depend on whether we may act |
//! | `choose` | Which step is next: to part a shard, to spread the primaries, or to even out the nodes |
//! | `take` | Turns a step into a write |
//! | `memory` | What came of the last step, and which steps are not tried again |

mod choose;
mod memory;
mod report;
mod take;

pub use self::memory::RepairStep;
pub(super) use self::memory::{RepairMemory, StepProgress};
use super::decider::Decider;
use crate::view::{Workload, WorkloadView};

/// One decision about one workload's repair.
struct Repairer<'a, 'd> {
    decider: &'a mut Decider<'d>,
    workload: &'a Workload,
    view: &'a WorkloadView,
    memory: RepairMemory,
}

pub(super) fn repair_workload(decider: &mut Decider<'_>, workload: &Workload, view: &WorkloadView) {
    let crowded_shards = report::report_crowded_shards(decider, view);
    let are_primaries_piled = report::report_piled_primaries(decider, view);
    let name = &view.identity().workload;
    let memory = decider.timers.repairs.remove(name);
    if crowded_shards.is_empty() && !are_primaries_piled && memory.is_none() {
        return;
    }

    let mut repairer = Repairer { decider, workload, view, memory: memory.unwrap_or_default() };
    repairer.take_next_step(&crowded_shards, are_primaries_piled);
    let Repairer { decider, memory, .. } = repairer;
    if !memory.is_empty() {
        decider.timers.repairs.insert(name.clone(), memory);
    }
}
