//! What guards a shard against evictions: our eviction webhook, and PodDisruptionBudgets.

use std::collections::BTreeMap;

use super::{Coverage, Hold};
use crate::model::{Budget, Pod, ROLE_LABEL, Role, Text};
use crate::placement::Quorum;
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
        let is_switched_off = || {
            let mut pods = shard.pods().filter(|pod| !self.identity.is_stand_in(&pod.template)).peekable();
            pods.peek().is_some() && pods.all(|pod| overrides.is_exempt(pod))
        };
        match shard.stage {
            ShardStage::Witnesses => Err(Unguarded::NoData),
            ShardStage::Forming | ShardStage::Undivided => Err(Unguarded::ShardsUnknown),
            ShardStage::Formed if !self.has_siblings(shard) && !self.needs_most_primaries() => {
                Err(Unguarded::ShardOfOne)
            }
            ShardStage::Formed if is_switched_off() => Err(Unguarded::SwitchedOff),
            ShardStage::Formed => Ok(()),
        }
    }

    /// Whether a member's eviction bears on other shards, so that even a primary with no replica is guarded.
    pub fn needs_most_primaries(&self) -> bool {
        self.quorum() == Quorum::Primaries && self.membership.shards.len() > 1
    }

    /// Whether every shard is one primary with no replica, in a database that needs most of them.
    pub fn has_only_lone_primaries(&self) -> bool {
        self.needs_most_primaries() && !self.membership.shards.iter().any(|shard| self.has_siblings(shard))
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

    /// Why the API server would refuse the eviction of a Ready pod, if it would. `budgets` are those of its namespace.
    pub fn refusal_by_budgets(&self, pod: &Pod, budgets: &BTreeMap<Text, Budget>) -> Option<Hold> {
        let over_pod: Vec<_> = budgets.iter().filter(|(_, budget)| budget.selects(pod)).collect();
        match over_pod.as_slice() {
            [] => None,
            [(_, budget)] if !budget.is_spent() => None,
            [(name, budget)] if self.selects_as_primary(budget, pod) => Some(Hold::PrimaryBudgetSpent((*name).clone())),
            [(name, _)] => Some(Hold::BudgetSpent((*name).clone())),
            several => Some(Hold::SeveralBudgets(several.iter().map(|(name, _)| (*name).clone()).collect())),
        }
    }

    /// Whether the budget selects the pod by a label that marks it as the primary, so that a switchover would free it.
    pub(super) fn selects_as_primary(&self, budget: &Budget, pod: &Pod) -> bool {
        let preset = self.identity.origin.preset.as_ref();
        let marks_primary = |key: &str, value: &str| {
            let mut conditions = preset.iter().flat_map(|preset| &preset.primary);
            (key == ROLE_LABEL && Role::Primary.name() == Some(value))
                || conditions.any(|(role_key, values)| role_key.text() == *key && values.contains(&value.into()))
        };
        let as_replica =
            |key: &str| pod.label(key).map(|value| if marks_primary(key, value) { "replica" } else { value });
        budget.selects(pod) && budget.selector.as_ref().is_some_and(|selector| !selector.matches(as_replica))
    }
}
