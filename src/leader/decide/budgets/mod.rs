//! Keeps a PodDisruptionBudget for each shard, which lets one member go at a time even while shardspread is down.
//!
//! In go a namespace's workloads, pods and budgets. Out come the budgets to write and to delete. One fact shapes all
//! of this: the API server refuses every eviction of a pod that two budgets select.
//!
//! - `desired` works out which budgets a workload should have.
//! - `reconcile` compares those with the budgets that exist.
//! - `others` looks at the budgets that are not ours, to which ours give way.

mod desired;
mod others;
mod reconcile;

pub(super) use self::reconcile::reconcile_budgets;
