//! What guards a shard against evictions: PodDisruptionBudgets, and our eviction webhook.

use crate::cluster::{InstalledWebhooks, Resource};
use crate::commands::Snapshot;
use crate::view::{Coverage, Member, PodOverrides, Protection, WorkloadView};
use crate::workload::Shard;

pub struct ShardGuard {
    /// What would guard the shard if the eviction webhook is installed.
    pub protection: Protection,
    /// None if the webhook configurations cannot be listed.
    pub is_webhook_installed: Option<bool>,
    pub could_list_budgets: bool,
}

impl ShardGuard {
    /// None if the eviction webhook would guard the shard, and we cannot see whether it is installed.
    pub fn is_guarded_by_webhook(&self) -> Option<bool> {
        if self.protection.webhook.is_ok() { self.is_webhook_installed } else { Some(false) }
    }
}

/// What the guards of all shards in one namespace are worked out from.
pub struct NamespaceGuards<'a> {
    coverage: Coverage<'a>,
    has_opted_in: bool,
    is_webhook_installed: Option<bool>,
    could_list_budgets: bool,
}

impl<'a> NamespaceGuards<'a> {
    pub fn new(snapshot: &'a Snapshot, namespace: &str, installed: InstalledWebhooks) -> Self {
        let records = snapshot.index.namespace(namespace);
        Self {
            coverage: Coverage::new(records.pods(), &records.budgets),
            has_opted_in: records.has_opted_in(),
            is_webhook_installed: installed.for_evictions,
            could_list_budgets: snapshot.could_list(Resource::Budget),
        }
    }

    pub fn of_shard(&self, view: &WorkloadView, shard: &Shard<Member>, overrides: &PodOverrides) -> ShardGuard {
        ShardGuard {
            protection: view.protection(shard, self.has_opted_in, overrides, &self.coverage),
            is_webhook_installed: self.is_webhook_installed,
            could_list_budgets: self.could_list_budgets,
        }
    }
}
