//! What guards a shard against evictions, in words.

use serde::Serialize;

use crate::cluster::Index;
use crate::model::Text;
use crate::view::{Coverage, Member, PodOverrides, Protection, Unguarded, WorkloadView};
use crate::workload::Shard;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Guard {
    pub budgets: Vec<Text>,
    /// How many members the budgets alone let go at once.
    pub budgets_let_go: usize,
    /// Whether `/evict` guards it. None if it would, and we may not see whether it is installed.
    pub webhook: Option<bool>,
    pub summary: String,
}

/// One namespace's budgets, and the cluster's webhook.
pub struct Guards<'a> {
    coverage: Coverage<'a>,
    has_opted_in: bool,
    is_webhook_installed: Option<bool>,
    are_budgets_known: bool,
}

impl<'a> Guards<'a> {
    pub fn new(index: &'a Index, namespace: &str, is_webhook_installed: Option<bool>, are_budgets_known: bool) -> Self {
        let records = index.namespace(namespace);
        let coverage = Coverage::new(records.pods(), &records.budgets);
        Self { coverage, has_opted_in: records.has_opted_in(), is_webhook_installed, are_budgets_known }
    }

    pub fn of(&self, view: &WorkloadView, shard: &Shard<Member>, overrides: &PodOverrides) -> Guard {
        let Protection { budgets, budgets_let_go, webhook } =
            view.protection(shard, self.has_opted_in, overrides, &self.coverage);
        let theirs: Vec<_> = budgets.iter().filter(|(_, is_ours)| !is_ours).map(|(name, _)| name.as_str()).collect();
        let by_budget = match (budgets.is_empty(), theirs.is_empty()) {
            _ if !self.are_budgets_known => "budgets cannot be listed".into(),
            (true, _) => "no budget".into(),
            (false, true) => "our budget".into(),
            (false, false) if budgets_let_go > 1 => {
                format!("budget {}, which alone lets {budgets_let_go} members go at once", theirs.join(" and "))
            }
            (false, false) => format!("budget {}", theirs.join(" and ")),
        };
        let by_webhook = match (webhook, self.is_webhook_installed) {
            (Err(Unguarded::ShardOfOne), _) => "a shard of one is never held by the eviction webhook",
            (Err(Unguarded::NoData), _) => "a witness holds no data, and is never held by the eviction webhook",
            (Err(Unguarded::ShardsUnknown), _) => "no eviction webhook, as its shards are not known",
            (Err(Unguarded::NotOptedIn), _) => "no eviction webhook, as the namespace has not opted in",
            (Err(Unguarded::SwitchedOff), _) => "no eviction webhook, as its settings switch that off",
            (Ok(()), Some(false)) => "no eviction webhook, as none is installed",
            (Ok(()), Some(true)) => "the eviction webhook",
            (Ok(()), None) => "the eviction webhook, if it is installed",
        };
        Guard {
            summary: format!("{by_budget}; {by_webhook}"),
            budgets: budgets.iter().map(|(name, _)| name.clone()).collect(),
            budgets_let_go,
            webhook: if webhook.is_ok() { self.is_webhook_installed } else { Some(false) },
        }
    }
}
