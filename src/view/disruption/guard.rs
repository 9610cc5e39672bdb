//! What guards a shard against evictions: our eviction webhook, and PodDisruptionBudgets.

use std::sync::Arc;

use super::Coverage;
use crate::model::{Budget, Pod, Text};
use crate::view::{Member, PodOverrides, WorkloadView};
use crate::workload::{Shard, ShardStage};

/// Why the eviction webhook lets any member of a shard go.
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
    /// How many members those budgets alone let go at once.
    pub budgets_let_go: usize,
    pub webhook: Result<(), Unguarded>,
}

impl WorkloadView {
    /// Whether the eviction webhook guards this shard, in a namespace that has opted in.
    pub fn check_guarded(&self, shard: &Shard<Member>, overrides: &PodOverrides) -> Result<(), Unguarded> {
        match shard.stage {
            ShardStage::Witnesses => Err(Unguarded::NoData),
            ShardStage::Forming | ShardStage::Undivided => Err(Unguarded::ShardsUnknown),
            ShardStage::Formed if !self.has_siblings(shard) => Err(Unguarded::ShardOfOne),
            ShardStage::Formed if !overrides.all_want_budget(shard.pods()) => Err(Unguarded::SwitchedOff),
            ShardStage::Formed => Ok(()),
        }
    }

    pub fn protection(
        &self,
        shard: &Shard<Member>,
        has_opted_in: bool,
        overrides: &PodOverrides,
        coverage: &Coverage<'_>,
    ) -> Protection {
        let pods: Vec<_> = shard.pods().filter(|pod| !self.identity.is_stand_in(&pod.template)).collect();
        let budgets = coverage.over(pods.iter().copied()).into_iter();
        let webhook = match self.check_guarded(shard, overrides) {
            Ok(()) | Err(Unguarded::SwitchedOff) if !has_opted_in => Err(Unguarded::NotOptedIn),
            checked => checked,
        };
        Protection {
            budgets: budgets.map(|covering| (covering.name.clone(), covering.budget.our_owner_uid.is_some())).collect(),
            budgets_let_go: coverage.lets_go(&pods),
            webhook,
        }
    }
}

/// Whether the API server will refuse a pod's eviction because of budgets that are not ours. It takes all the budgets
/// and pods of the namespace.
pub fn other_budgets_will_refuse<'a>(
    pod: &Pod,
    budgets: impl Iterator<Item = &'a Budget>,
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> bool {
    let mut over_pod = budgets.filter(|budget| budget.our_owner_uid.is_none() && budget.selects(pod));
    match (over_pod.next(), over_pod.next()) {
        (None, _) => false,
        (Some(only), None) => only.is_spent(pods),
        // The eviction of a pod under two budgets always fails.
        (Some(_), Some(_)) => true,
    }
}
