//! Prepares one attempt at a plan: a draft with the members that already have their node, and a task for each other
//! slot.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::draft::DraftPlan;
use super::relaxation::Relaxation;
use super::starts::RingStarts;
use super::task::{SmallSet, Task};
use crate::model::LevelKind;
use crate::placement::problem::{OwnCap, Problem, Separation, ShardToPlace, SlotId};
use crate::placement::tally::UNLIMITED;
use crate::placement::topology::UsableNodes;

/// The state of the workload that a plan begins from.
#[derive(Clone, Copy, PartialEq)]
pub enum PlanFrom {
    /// As if no member had a pod or a volume yet.
    Scratch,
    /// With the pods and volumes where they are.
    CurrentLayout,
}

/// Slots with equal keys have the same caps. Sharing caps between shards saves most of the cost of a first plan.
#[derive(PartialEq, Eq, Hash)]
struct CapsKey {
    shard_size: usize,
    separation: Separation,
    /// None for a shard whose slots are all alike and have no node or volume. Only such shards share their caps.
    shard: Option<usize>,
    usable: *const UsableNodes,
}

/// The tasks are in slot order.
pub fn draft_and_tasks<'a>(
    problem: &'a Problem,
    from: PlanFrom,
    relaxation: Relaxation<'a>,
) -> (DraftPlan<'a>, Vec<Task<'a>>) {
    let mut draft = DraftPlan::blank(problem, relaxation.ring);
    let mut tasks = Vec::new();
    let mut starts = RingStarts::new(problem, relaxation.ring);
    let mut known_caps = HashMap::<CapsKey, Rc<[usize]>>::default();
    for (shard_index, shard) in problem.shards.iter().enumerate() {
        if let Some(first_depth) = relaxation.avoid_leftovers_from {
            reserve_for_leftovers(&mut draft, problem, shard_index, first_depth);
        }
        let shard_in_key = if can_share_caps(shard) { None } else { Some(shard_index) };
        for ((id, slot), start) in problem.slots_of(shard_index).zip(starts.next_shard(shard.slots.len())) {
            let caps_key = CapsKey {
                shard_size: shard.slots.len(),
                separation: shard.separation,
                shard: shard_in_key,
                usable: Arc::as_ptr(&slot.usable),
            };
            let mut task = Task {
                id,
                requests: slot.requests,
                start,
                volume: if from == PlanFrom::CurrentLayout { slot.volume.as_deref() } else { None },
                usable: &slot.usable,
                closed: slot.closed.as_deref(),
                caps: known_caps.entry(caps_key).or_insert_with(|| relaxation.caps(problem, id)).clone(),
                pinned_depths: SmallSet::default(),
                pinned_zone: None,
                own_caps: own_caps_that_count(problem, id),
            };
            // The problem's load includes a bound member, and the draft adds the member again when it is placed.
            if let Some(node) = slot.node {
                draft.remove_load(node, slot.requests);
            }
            if from == PlanFrom::CurrentLayout
                && let Some(node) = slot.fixed_node()
            {
                // The draft does not count a task at a level where its cap is `UNLIMITED`. But a member with no cap
                // of its own must still count against its siblings' caps.
                if shard.is_mixed {
                    task.caps = task.caps.iter().map(|cap| (*cap).min(UNLIMITED - 1)).collect();
                }
                draft.place(&task, node);
                continue;
            }
            if from == PlanFrom::CurrentLayout || slot.volume.is_none() {
                reserve_pinned_domains(&mut draft, problem, &mut task);
            }
            tasks.push(task);
        }
    }
    (draft, tasks)
}

fn can_share_caps(shard: &ShardToPlace) -> bool {
    !shard.is_mixed && shard.slots.iter().all(|slot| slot.node.is_none() && slot.volume.is_none())
}

fn own_caps_that_count(problem: &Problem, id: SlotId) -> SmallSet {
    let mut indices = SmallSet::default();
    for (index, own_cap) in problem.own_caps.iter().take(OwnCap::MOST).enumerate() {
        if own_cap.slots.contains(&id) {
            indices.insert(index);
        }
    }
    indices
}

/// Counts each volume that a scale-down left behind as a member, so that its member has a place if it comes back.
fn reserve_for_leftovers(draft: &mut DraftPlan<'_>, problem: &Problem, shard_index: usize, first_depth: usize) {
    let Some(shard) = problem.shards.get(shard_index) else { return };
    for volume in &shard.leftovers {
        for depth in first_depth..problem.topology.levels.len() {
            if let Some(domain) = volume.pinned_domain(depth) {
                draft.reserve_domain(shard_index, depth, domain);
            }
        }
    }
}

/// Counts the task in the domains that it is certain to end up in, so that no sibling that is placed earlier fills them.
fn reserve_pinned_domains(draft: &mut DraftPlan<'_>, problem: &Problem, task: &mut Task<'_>) {
    for (depth, level) in problem.topology.levels.iter().enumerate() {
        let Some(name) = problem.pinned_domain(task.id, depth) else { continue };
        task.pinned_depths.insert(depth);
        let domain = draft.reserve_domain(task.id.shard, depth, name);
        if level.kind == LevelKind::Zone {
            task.pinned_zone = domain;
        }
    }
}
