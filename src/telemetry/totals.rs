//! The totals behind the gauges that only the leader sets.

use std::ops::AddAssign;

use crate::model::{LevelKind, SyncSummary};
use crate::view::Health;

/// What the leader counts in one workload, or in several once they are added up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeaderTotals {
    // Shards that have more members in one domain than it may hold, by the domain's level.
    pub(super) violating_shards_by_zone: i64,
    pub(super) violating_shards_by_other: i64,
    pub(super) violating_shards_by_node: i64,
    /// The same shards, each counted once.
    pub crowded_shards: i64,
    /// Members that are bound to a node.
    pub members: i64,
    pub members_without_rules: i64,
    /// Pending members that wait for a node which keeps their shard apart.
    pub members_waiting: i64,
    /// Members that are Terminating on a node that is not Ready.
    pub members_stuck: i64,
    /// In the order of `SyncSummary::ALL`.
    pub(super) serving_members_by_sync: [i64; 3],
    /// In the order of `Health::ALL`.
    pub(super) workloads_by_health: [i64; 4],
    /// Workloads with a risk that a better layout or a recovered member would end.
    pub workloads_with_fixable_risk: i64,
    pub workloads_with_piled_primaries: i64,
}

impl LeaderTotals {
    pub fn count_workload(&mut self, health: Health) {
        for (counted_health, count) in Health::ALL.into_iter().zip(&mut self.workloads_by_health) {
            if counted_health == health {
                *count += 1;
            }
        }
    }

    pub fn count_serving_member(&mut self, sync: SyncSummary) {
        for (counted_sync, count) in SyncSummary::ALL.into_iter().zip(&mut self.serving_members_by_sync) {
            if counted_sync == sync {
                *count += 1;
            }
        }
    }

    pub fn count_violating_shard(&mut self, kind: &LevelKind) {
        match kind {
            LevelKind::Zone => self.violating_shards_by_zone += 1,
            LevelKind::Other(_) => self.violating_shards_by_other += 1,
            LevelKind::Node => self.violating_shards_by_node += 1,
        }
    }
}

impl AddAssign for LeaderTotals {
    fn add_assign(&mut self, other: Self) {
        self.violating_shards_by_zone += other.violating_shards_by_zone;
        self.violating_shards_by_other += other.violating_shards_by_other;
        self.violating_shards_by_node += other.violating_shards_by_node;
        self.crowded_shards += other.crowded_shards;
        self.members += other.members;
        self.members_stuck += other.members_stuck;
        self.members_without_rules += other.members_without_rules;
        self.members_waiting += other.members_waiting;
        for (count, other_count) in self.workloads_by_health.iter_mut().zip(other.workloads_by_health) {
            *count += other_count;
        }
        for (count, other_count) in self.serving_members_by_sync.iter_mut().zip(other.serving_members_by_sync) {
            *count += other_count;
        }
        self.workloads_with_fixable_risk += other.workloads_with_fixable_risk;
        self.workloads_with_piled_primaries += other.workloads_with_piled_primaries;
    }
}
