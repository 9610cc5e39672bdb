//! The gauges by namespace and workload, by which an alert can be routed to a team.
//!
//! Their labels come from users' objects. So only workloads that need attention have any, and only so many of those.

use std::cmp::Reverse;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::totals::LeaderTotals;
use crate::model::{SyncSummary, Text, to_label_value};
use crate::view::Health;

/// Each has one series for its health, and at most seven for its findings.
const MAX_LISTED_WORKLOADS: usize = 500;

/// What the leader has counted in one workload that needs attention.
#[derive(Clone, PartialEq)]
pub struct WorkloadFindings {
    name: Text,
    health: Health,
    /// By the value of the label `finding`.
    counts: [(&'static str, i64); 7],
}

impl WorkloadFindings {
    /// None for a workload that is safe and has no finding.
    pub fn new(name: &Text, totals: &LeaderTotals) -> Option<Self> {
        let (health, _) = Health::ALL.into_iter().zip(totals.workloads_by_health).find(|(_, count)| *count > 0)?;
        let mut by_sync = SyncSummary::ALL.into_iter().zip(totals.serving_members_by_sync);
        let counts = [
            ("mendable_risk", totals.workloads_with_fixable_risk),
            ("crowded_shards", totals.crowded_shards),
            ("piled_primaries", totals.workloads_with_piled_primaries),
            ("members_behind", by_sync.find(|(sync, _)| *sync == SyncSummary::Behind).map_or(0, |(_, count)| count)),
            ("members_waiting", totals.members_waiting),
            ("members_stuck", totals.members_stuck),
            ("members_without_rules", totals.members_without_rules),
        ];
        let needs_attention = health != Health::Safe || counts.iter().any(|(_, count)| *count > 0);
        needs_attention.then(|| Self { name: name.clone(), health, counts })
    }
}

type Labels = [(&'static str, String); 3];

pub(super) struct WorkloadGauges {
    pub health: Family<Labels, Gauge>,
    pub findings: Family<Labels, Gauge>,
    pub not_listed: Gauge,
}

impl WorkloadGauges {
    /// Lists the worst first. Namespaces take turns among equally bad ones, so that no tenant fills the list.
    pub fn set<'a>(&self, by_namespace: impl Iterator<Item = (&'a Text, &'a [WorkloadFindings])>) {
        let mut all = Vec::new();
        for (namespace, workloads) in by_namespace {
            for health in Health::ALL {
                let alike = workloads.iter().filter(|workload| workload.health == health);
                all.extend(alike.enumerate().map(|(turn, workload)| (turn, namespace, workload)));
            }
        }
        all.sort_by_key(|(turn, namespace, workload)| (Reverse(workload.health), *turn, *namespace));
        self.not_listed.set(all.len().saturating_sub(MAX_LISTED_WORKLOADS).try_into().unwrap_or(i64::MAX));

        self.health.clear();
        self.findings.clear();
        for (_, namespace, WorkloadFindings { name, health, counts }) in all.into_iter().take(MAX_LISTED_WORKLOADS) {
            let labels = |key, value: &str| {
                [
                    ("namespace", namespace.to_string()),
                    ("workload", to_label_value(name).to_string()),
                    (key, value.into()),
                ]
            };
            self.health.get_or_create(&labels("health", health.name())).set(1);
            for (finding, count) in counts.iter().filter(|(_, count)| *count > 0) {
                self.findings.get_or_create(&labels("finding", finding)).set(*count);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::telemetry::Metrics;

    #[test]
    fn the_worst_are_listed_and_no_namespace_fills_the_list() {
        let workload = |name: &str, health| {
            let mut totals = LeaderTotals::default();
            totals.count_workload(health);
            WorkloadFindings::new(&name.into(), &totals)
        };
        assert!(workload("fine", Health::Safe).is_none());
        let many: Vec<_> = (0..600).filter_map(|number| workload(&format!("db-{number}"), Health::AtRisk)).collect();
        let few: Vec<_> =
            workload("a\"b\n", Health::AtRisk).into_iter().chain(workload("gone", Health::Down)).collect();
        let metrics = Metrics::default();
        metrics.set_workloads([(&"big".into(), &many[..]), (&"small".into(), &few[..])].into_iter());
        let text = metrics.render(Duration::ZERO, Duration::ZERO).unwrap();
        assert_eq!(text.matches("shardspread_workload_health{").count(), MAX_LISTED_WORKLOADS);
        assert!(text.contains(r#"{namespace="small",workload="gone",health="down"} 1"#), "{text}");
        assert!(text.contains(r#"{namespace="small",workload="ab-"#) && text.contains("not_listed 102"), "{text}");
    }
}
