//! Keeps the members that hold a shard's data apart where the shard also has arbiters, which vote and hold no data.
//!
//! Two data members and an arbiter in two zones get a cap of 2 members for each zone. That cap allows both data
//! members in one zone, with the arbiter alone in the other. So the data members get a cap of their own, here 1, which
//! does not count the arbiter.

use std::borrow::Cow;
use std::sync::Arc;

use crate::model::{HOSTNAME, LevelKind};
use crate::placement::problem::{OwnCap, Problem, ShardToPlace, SlotId, SlotToPlace};
use crate::placement::tally::Tally;
use crate::placement::topology::Mode;

/// One shard without its arbiters.
pub(in crate::placement) struct DataMembers {
    /// A problem with only that shard. Arbiters come last in a shard, so each data member keeps its position.
    pub problem: Problem,
    /// The depths of the levels at which the data members' cap is to be enforced, in place of the whole shard's cap.
    pub depths: Vec<usize>,
}

impl DataMembers {
    /// Turns a data member's slot in the whole workload into its slot in `problem`.
    pub fn slot(id: SlotId) -> SlotId {
        SlotId { shard: 0, ..id }
    }
}

impl Problem {
    /// None unless this slot holds data, and its shard's caps would let too many data members share some domain.
    pub(in crate::placement) fn data_members(&self, id: SlotId) -> Option<DataMembers> {
        let shard = self.shards.get(id.shard)?;
        let data_member_count = shard.slots.len() - shard.arbiters;
        if shard.arbiters == 0 || id.position >= data_member_count {
            return None;
        }
        let (data_slots, arbiters) = shard.slots.split_at_checked(data_member_count)?;
        let data_slots = self.kept_off_nodes_of(arbiters, data_slots);
        let problem = Self {
            topology: self.topology.clone(),
            seed: self.seed,
            shards: vec![ShardToPlace { separation: shard.separation, ..ShardToPlace::new(data_slots) }],
            own_caps: Arc::default(),
            load: self.load.clone(),
            released: self.released.clone(),
        };

        let caps = self.caps(id).into_iter().zip(problem.caps(DataMembers::slot(id)));
        let mut depths = Vec::new();
        for ((depth, level), (shard_cap, data_cap)) in self.topology.levels.iter().enumerate().zip(caps) {
            // A pod can have only one hard spread on a key. The data members' spread may replace the shard's spread
            // only if the shard's cap still holds with every arbiter added to a full domain.
            let keeps_shard_cap = data_cap.saturating_add(shard.arbiters) <= shard_cap && data_cap < shard_cap;
            if level.mode == Mode::Balanced
                && level.kind != LevelKind::Node
                && keeps_shard_cap
                && !self.arbiters_fill_a_domain(id, depth)
            {
                depths.push(depth);
            }
        }
        if depths.is_empty() { None } else { Some(DataMembers { problem, depths }) }
    }

    /// Copies the data members' slots. Where nodes are `required`, the arbiters' nodes are closed to the copies.
    fn kept_off_nodes_of(&self, arbiters: &[SlotToPlace], data_slots: &[SlotToPlace]) -> Vec<SlotToPlace> {
        let mut data_slots = data_slots.to_vec();
        if self.topology.policy.node == Mode::Required {
            for node in arbiters.iter().filter_map(|arbiter| self.node(arbiter.fixed_node()?)) {
                for slot in &mut data_slots {
                    Arc::make_mut(slot.closed.get_or_insert_default()).close(&HOSTNAME.into(), node);
                }
            }
        }
        data_slots
    }

    /// Whether arbiters take every node of some domain, so that a data member would wait for that domain for ever.
    fn arbiters_fill_a_domain(&self, data_member: SlotId, depth: usize) -> bool {
        if self.topology.policy.node != Mode::Required {
            return false;
        }
        let Some((shard, slot)) = self.shards.get(data_member.shard).zip(self.slot(data_member)) else { return false };
        let Some(level) = self.topology.levels.get(depth) else { return false };
        let arbiters = self.slots_of(data_member.shard).skip(shard.slots.len() - shard.arbiters);
        let arbiters_by_domain: Tally<_> = arbiters.filter_map(|(id, _)| self.occupied_domain(id, depth)).collect();
        arbiters_by_domain.iter().any(|(name, arbiter_count)| {
            let domain = level.find_domain(&self.topology.nodes, name);
            let node_count: usize = slot.usable.groups_in(depth, domain).map(|group| group.node_count).sum();
            (1..=arbiter_count).contains(&node_count)
                && !slot.usable.groups_in(depth, domain).any(|group| group.can_grow)
        })
    }

    /// The problem with the data members' caps added to `own_caps`, so that the plan heeds those caps too.
    pub(in crate::placement) fn with_caps_on_data_members(&self) -> Cow<'_, Self> {
        let mut added_caps = Vec::new();
        for shard in 0..self.shards.len() {
            let first_slot = SlotId { shard, position: 0 };
            let Some(DataMembers { problem, depths }) = self.data_members(first_slot) else { continue };
            let caps = self.topology.levels.iter().zip(problem.caps(DataMembers::slot(first_slot))).enumerate();
            for (depth, (level, cap)) in caps.filter(|(depth, _)| depths.contains(depth)) {
                // Data members whose volumes are in one domain must still get a place in the plan.
                let by_domain: Tally<_> =
                    problem.slots().filter_map(|(id, _)| problem.occupied_domain(id, depth)).collect();
                let cap = cap.max(by_domain.highest_count());
                let slots = problem.slots().map(|(id, _)| SlotId { shard, ..id }).collect();
                added_caps.push(OwnCap { key: level.key.clone(), cap, slots });
            }
        }
        if added_caps.is_empty() {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Self { own_caps: self.own_caps.iter().cloned().chain(added_caps).collect(), ..self.clone() })
    }
}
