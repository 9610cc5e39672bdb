//! Keeps the copies of a shard's data apart where the shard also has arbiters, which vote and hold no data.
//!
//! Two data members and an arbiter in two zones get a cap of 2 members for each zone. That cap allows both copies
//! in one zone, with the arbiter alone in the other. So the copies get a cap of their own, here 1, which does not
//! count the arbiter.

use std::borrow::Cow;
use std::sync::Arc;

use super::tally::Tally;
use super::{Mode, OwnCap, Problem, ShardToPlace, SlotId};
use crate::model::{HOSTNAME, LevelKind};

/// One shard without its arbiters.
pub(super) struct Copies {
    /// Has that shard only. Arbiters come last in a shard, so each copy keeps its position.
    pub problem: Problem,
    /// The depths of the levels at which the copies' own cap is to be enforced, in place of the shard's.
    pub depths: Vec<usize>,
}

impl Copies {
    /// The slot in `problem` of the copy that has this slot in the whole workload.
    pub fn slot(id: SlotId) -> SlotId {
        SlotId { shard: 0, ..id }
    }
}

impl Problem {
    /// None unless this slot holds data, and its shard's caps would let the copies crowd at some level.
    pub(super) fn copies(&self, id: SlotId) -> Option<Copies> {
        let shard = self.shards.get(id.shard)?;
        let copy_count = shard.slots.len() - shard.arbiters;
        if shard.arbiters == 0 || id.position >= copy_count {
            return None;
        }
        let (copies, arbiters) = shard.slots.split_at_checked(copy_count)?;
        let mut copies = copies.to_vec();
        if self.topology.policy.node == Mode::Required {
            for node in arbiters.iter().filter_map(|arbiter| self.node(arbiter.fixed_node()?)) {
                for copy in &mut copies {
                    Arc::make_mut(copy.closed.get_or_insert_default()).close(&HOSTNAME.into(), node);
                }
            }
        }
        let problem = Self {
            topology: self.topology.clone(),
            seed: self.seed,
            shards: vec![ShardToPlace { separation: shard.separation, ..ShardToPlace::new(copies) }],
            own_caps: Arc::default(),
            load: self.load.clone(),
            released: self.released.clone(),
        };

        let caps = self.caps(id).into_iter().zip(problem.caps(Copies::slot(id)));
        let mut depths = Vec::new();
        for ((depth, level), (shard_cap, copy_cap)) in self.topology.levels.iter().enumerate().zip(caps) {
            // A pod can have one hard spread on a key. The copies' may replace the shard's only if it keeps that too.
            let keeps_shard_cap = copy_cap.saturating_add(shard.arbiters) <= shard_cap && copy_cap < shard_cap;
            if level.mode == Mode::Balanced
                && level.kind != LevelKind::Node
                && keeps_shard_cap
                && !self.arbiters_fill_a_domain(id, depth)
            {
                depths.push(depth);
            }
        }
        (!depths.is_empty()).then_some(Copies { problem, depths })
    }

    /// Whether arbiters have every node of some domain, so that a copy would wait there for ever.
    fn arbiters_fill_a_domain(&self, copy: SlotId, depth: usize) -> bool {
        let (Some(shard), Some(slot)) = (self.shards.get(copy.shard), self.slot(copy)) else { return false };
        let Some(level) = self.topology.levels.get(depth) else { return false };
        let arbiters = self.slots_of(copy.shard).skip(shard.slots.len() - shard.arbiters);
        let by_domain: Tally<_> = arbiters.filter_map(|(id, _)| self.held(id, depth)).collect();
        by_domain.iter().any(|(name, arbiters)| {
            let domain = level.find(&self.topology.nodes, name);
            let groups = || slot.usable.groups.iter().filter(|group| group.path.get(depth) == Some(&domain));
            let nodes: usize = groups().map(|group| group.nodes).sum();
            self.topology.policy.node == Mode::Required
                && (1..=arbiters).contains(&nodes)
                && !groups().any(|group| group.can_grow)
        })
    }

    /// The problem with the copies' caps among those that the plan heeds.
    pub(super) fn with_caps_on_copies(&self) -> Cow<'_, Self> {
        let first = SlotId { shard: 0, position: 0 };
        let mut added = Vec::new();
        for shard in 0..self.shards.len() {
            let Some(Copies { problem, depths }) = self.copies(SlotId { shard, ..first }) else { continue };
            let caps = self.topology.levels.iter().zip(problem.caps(first)).enumerate();
            for (depth, (level, cap)) in caps.filter(|(depth, _)| depths.contains(depth)) {
                // Copies that their volumes hold together must still get a place in the plan.
                let held: Tally<_> = problem.slots().filter_map(|(id, _)| problem.held(id, depth)).collect();
                let cap = held.iter().map(|(_, count)| count).fold(cap, usize::max);
                let slots = problem.slots().map(|(id, _)| SlotId { shard, ..id }).collect();
                added.push(OwnCap { key: level.key.clone(), cap, slots });
            }
        }
        if added.is_empty() {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Self { own_caps: self.own_caps.iter().cloned().chain(added).collect(), ..self.clone() })
    }
}
