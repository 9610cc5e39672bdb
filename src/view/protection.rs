//! What guards a shard against evictions.

use super::{Coverage, PodOverrides, WorkloadView};
use crate::placement::Text;
use crate::workload::{Shard, Stage};

/// Why `/evict` lets any member of a shard go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unguarded {
    NotOptedIn,
    SwitchedOff,
    ShardOfOne,
    ShardsUnknown,
    NoData,
}

pub struct Protection {
    /// The budgets over its members, each with whether it is ours.
    pub budgets: Vec<(Text, bool)>,
    /// How many members those alone let go at once.
    pub budgets_let_go: usize,
    pub webhook: Result<(), Unguarded>,
}

impl WorkloadView {
    pub fn protection(
        &self,
        shard: &Shard,
        has_opted_in: bool,
        overrides: &PodOverrides,
        coverage: &Coverage<'_>,
    ) -> Protection {
        let pods: Vec<_> = shard.pods().filter(|pod| !self.identity.is_stand_in(&pod.template)).collect();
        let budgets = coverage.over(pods.iter().copied()).into_iter();
        let gaps = [
            (Unguarded::NoData, shard.stage == Stage::Witnesses),
            (Unguarded::ShardsUnknown, shard.stage != Stage::Formed),
            (Unguarded::ShardOfOne, !self.is_guarded(shard)),
            (Unguarded::NotOptedIn, !has_opted_in),
            (Unguarded::SwitchedOff, !pods.iter().all(|pod| overrides.wants_budget(pod))),
        ];
        Protection {
            budgets: budgets.map(|found| (found.name.clone(), found.budget.ours.is_some())).collect(),
            budgets_let_go: coverage.lets_go(&pods),
            webhook: gaps.into_iter().find(|(_, applies)| *applies).map_or(Ok(()), |(why, _)| Err(why)),
        }
    }
}
