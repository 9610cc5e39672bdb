//! Every Prometheus metric. Only the labels in `workloads` come from a tenant's objects, and their number has a cap.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use strum::IntoEnumIterator;

use super::label_values::{AdmissionOutcome, EvictionOutcome, HandoverOutcome, MoveCause};
use super::totals::LeaderTotals;
use super::workloads::{WorkloadFindings, WorkloadGauges};
use crate::model::{SyncSummary, Text, UnixMillis, to_label_value};
use crate::placement::ZoneState;
use crate::view::Health;

/// The name and the value of a series' only label.
type MetricLabel = [(&'static str, &'static str); 1];
/// The same, where the value is one of the resources that are watched, or a zone.
type ResourceLabel = [(&'static str, String); 1];

fn label(name: &'static str, value: impl Into<&'static str>) -> MetricLabel {
    [(name, value.into())]
}

fn whole_seconds(duration: Duration) -> i64 {
    duration.as_secs().try_into().unwrap_or(i64::MAX)
}

/// How far the watch of one resource has got. The watch reports a change only once that is in the cache.
pub struct WatchProgress {
    objects: Gauge,
    resource_version: Gauge,
}

impl WatchProgress {
    pub fn set_objects(&self, count: usize) {
        self.objects.set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn count_added(&self) {
        self.objects.inc();
    }

    pub fn count_deleted(&self) {
        self.objects.dec();
    }

    /// Kubernetes does not promise that a resource version is a number. Any other version is reported as 0.
    pub fn set_resource_version(&self, resource_version: &str) {
        self.resource_version.set(resource_version.parse().unwrap_or_default());
    }
}

/// `Metrics::default` gives the name and the meaning of each metric.
pub struct Metrics {
    registry: Registry,
    admissions: Family<MetricLabel, Counter>,
    admission_duration: Histogram,
    evictions: Family<MetricLabel, Counter>,
    deletes: Family<MetricLabel, Counter>,
    callers_refused: Counter,
    drain_held: Gauge,
    cache_age: Gauge,
    cache_objects: Family<ResourceLabel, Gauge>,
    cache_resource_version: Family<ResourceLabel, Gauge>,
    certificate_expiry: Gauge,
    leader: Gauge,
    leader_caught_up: Gauge<f64, AtomicU64>,
    violating_shards: Family<MetricLabel, Gauge>,
    workloads: Family<MetricLabel, Gauge>,
    workloads_with_fixable_risk: Gauge,
    workloads_with_piled_primaries: Gauge,
    members: Gauge,
    members_without_rules: Gauge,
    members_waiting: Gauge,
    ready_members: Family<MetricLabel, Gauge>,
    waits_ended: Counter,
    members_missed: Counter,
    moves: Family<MetricLabel, Counter>,
    repair_failovers: Counter,
    handovers: Family<MetricLabel, Counter>,
    rollouts_without_limit: Gauge,
    members_stuck: Gauge,
    zone_down: Family<ResourceLabel, Gauge>,
    by_workload: WorkloadGauges,
    /// Held while a family is emptied and filled again, so that no scrape sees it half full.
    refill: Mutex<()>,
}

/// Makes metrics, and registers each as it is made. A scrape lists them in that order.
struct MetricsBuilder(Registry);

impl MetricsBuilder {
    fn add<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        let metric = M::default();
        self.0.register(name, help, metric.clone());
        metric
    }

    /// The buckets double from 125 microseconds to four seconds, which is as long as a review can take.
    fn add_durations(&mut self, name: &str, help: &str) -> Histogram {
        let histogram = Histogram::new(exponential_buckets(0.000_125, 2.0, 16));
        self.0.register(name, help, histogram.clone());
        histogram
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut builder = MetricsBuilder(Registry::with_prefix("shardspread"));
        let metrics = Self {
            admissions: builder.add("admissions", "Pod reviews, by outcome"),
            admission_duration: builder.add_durations("admission_duration_seconds", "Time to answer a review"),
            evictions: builder.add("evictions", "Eviction reviews, by outcome"),
            deletes: builder.add("deletes", "Reviews of a controller's delete, by outcome"),
            callers_refused: builder.add("callers_refused", "Connections that were closed, as they came from a pod"),
            drain_held: builder.add("drain_held_seconds", "The longest that one pod's eviction has been refused"),
            cache_age: builder.add("cache_age_seconds", "Time since the cache was last known to be current"),
            cache_objects: builder.add("cache_objects", "Objects that the watch has seen, by resource"),
            cache_resource_version: builder
                .add("cache_resource_version", "The last version that was seen, by resource"),
            certificate_expiry: builder
                .add("certificate_expiry_timestamp_seconds", "When the serving certificate expires"),
            leader: builder.add("leader", "Whether this replica runs the loops that write"),
            leader_caught_up: builder.add(
                "leader_caught_up_timestamp_seconds",
                "The leader has acted on every change and timer from before this time",
            ),
            violating_shards: builder
                .add("violating_shards", "Shards with more members in one domain than it may hold, by level"),
            workloads: builder.add("workloads", "Workloads in namespaces that opted in, by health"),
            workloads_with_fixable_risk: builder.add(
                "workloads_with_mendable_risk",
                "Workloads with a risk that a better layout or a recovered member would end",
            ),
            workloads_with_piled_primaries: builder.add(
                "workloads_with_piled_primaries",
                "Workloads in which the loss of one zone or node would stop every failover",
            ),
            members: builder.add("members", "Bound members in namespaces that opted in"),
            members_without_rules: builder
                .add("members_without_rules", "Bound members that were admitted without rules"),
            members_waiting: builder
                .add("members_waiting", "Pending members that wait for a node which keeps their shard apart"),
            ready_members: builder
                .add("ready_members", "Ready members, by whether their database says that they are in sync"),
            waits_ended: builder.add("waits_ended", "Times that a workload stopped waiting for a domain"),
            members_missed: builder
                .add("members_missed", "Members that were created without a review while the leader was ready"),
            moves: builder.add("moves", "Pods evicted, by cause"),
            repair_failovers: builder.add("repair_failovers", "Failovers that were made to spread the primaries"),
            handovers: builder.add("handovers", "Switchovers before a primary's disruption, by outcome"),
            rollouts_without_limit: builder
                .add("rollouts_held_without_limit", "Rollouts that stay held until a sibling recovers"),
            members_stuck: builder.add("members_stuck", "Members that are Terminating on a node that is not Ready"),
            zone_down: builder.add("zone_down", "Whether the zone is down: it has nodes, and none is Ready"),
            by_workload: WorkloadGauges {
                health: builder.add("workload_health", "1 for the health of a workload that needs attention"),
                findings: builder.add("workload_findings", "What is wrong with a workload, by finding"),
                not_listed: builder.add("workloads_not_listed", "Workloads that need attention, and are over the cap"),
            },
            refill: Mutex::default(),
            registry: builder.0,
        };
        metrics.start_series_at_zero();
        metrics
    }
}

impl Metrics {
    /// A series that first appears with the value 1 hides that event from Prometheus' `increase`.
    fn start_series_at_zero(&self) {
        for outcome in AdmissionOutcome::iter() {
            self.admissions.get_or_create_owned(&label("outcome", outcome));
        }
        for outcome in EvictionOutcome::iter() {
            self.evictions.get_or_create_owned(&label("outcome", outcome));
            self.deletes.get_or_create_owned(&label("outcome", outcome));
        }
        for outcome in HandoverOutcome::iter() {
            self.handovers.get_or_create_owned(&label("outcome", outcome));
        }
        for cause in MoveCause::iter() {
            self.moves.get_or_create_owned(&label("cause", cause));
        }
        self.set_leader_totals(LeaderTotals::default());
    }

    pub fn count_admission(&self, outcome: AdmissionOutcome, took: Duration) {
        self.admissions.get_or_create(&label("outcome", outcome)).inc();
        self.admission_duration.observe(took.as_secs_f64());
    }

    pub fn count_eviction(&self, outcome: EvictionOutcome) {
        self.evictions.get_or_create(&label("outcome", outcome)).inc();
    }

    pub fn count_delete(&self, outcome: EvictionOutcome) {
        self.deletes.get_or_create(&label("outcome", outcome)).inc();
    }

    pub fn count_handover(&self, outcome: HandoverOutcome) {
        self.handovers.get_or_create(&label("outcome", outcome)).inc();
    }

    pub fn set_rollouts_without_limit(&self, count: usize) {
        self.rollouts_without_limit.set(count.try_into().unwrap_or(i64::MAX));
    }

    pub fn count_refused_caller(&self) {
        self.callers_refused.inc();
    }

    pub fn count_move(&self, cause: MoveCause) {
        self.moves.get_or_create(&label("cause", cause)).inc();
    }

    pub fn count_repair_failover(&self) {
        self.repair_failovers.inc();
    }

    pub fn count_ended_wait(&self) {
        self.waits_ended.inc();
    }

    pub fn count_missed_members(&self, count: u64) {
        self.members_missed.inc_by(count);
    }

    pub fn set_leader(&self, is_leader: bool) {
        self.leader.set(is_leader.into());
    }

    pub fn set_leader_caught_up(&self, time: UnixMillis) {
        self.leader_caught_up.set(Duration::from_millis(time.0).as_secs_f64());
    }

    pub fn watch_progress(&self, resource: String) -> WatchProgress {
        let label = [("resource", resource)];
        WatchProgress {
            objects: self.cache_objects.get_or_create_owned(&label),
            resource_version: self.cache_resource_version.get_or_create_owned(&label),
        }
    }

    pub fn set_certificate_expiry(&self, unix_seconds: i64) {
        self.certificate_expiry.set(unix_seconds);
    }

    pub fn set_leader_totals(&self, totals: LeaderTotals) {
        self.violating_shards.get_or_create(&label("level", "zone")).set(totals.violating_shards_by_zone);
        self.violating_shards.get_or_create(&label("level", "other")).set(totals.violating_shards_by_other);
        self.violating_shards.get_or_create(&label("level", "node")).set(totals.violating_shards_by_node);
        for (health, count) in Health::ALL.into_iter().zip(totals.workloads_by_health) {
            self.workloads.get_or_create(&label("health", health.name())).set(count);
        }
        self.workloads_with_fixable_risk.set(totals.workloads_with_fixable_risk);
        self.workloads_with_piled_primaries.set(totals.workloads_with_piled_primaries);
        for (sync, count) in SyncSummary::ALL.into_iter().zip(totals.serving_members_by_sync) {
            self.ready_members.get_or_create(&label("sync", sync)).set(count);
        }
        self.members.set(totals.members);
        self.members_without_rules.set(totals.members_without_rules);
        self.members_waiting.set(totals.members_waiting);
        self.members_stuck.set(totals.members_stuck);
    }

    pub fn set_workloads<'a>(&self, by_namespace: impl Iterator<Item = (&'a Text, &'a [WorkloadFindings])>) {
        let _refill = self.refill.lock();
        self.by_workload.set(by_namespace);
    }

    pub fn set_zones<'a>(&self, zones: impl Iterator<Item = (&'a Text, &'a ZoneState)>) {
        let _refill = self.refill.lock();
        self.zone_down.clear();
        for (zone, state) in zones {
            let label = [("zone", to_label_value(zone).to_string())];
            self.zone_down.get_or_create(&label).set((*state == ZoneState::Down).into());
        }
    }

    /// For a shardspread pod that no longer leads.
    pub fn clear_leader_gauges(&self) {
        self.set_leader_totals(LeaderTotals::default());
        self.set_workloads(std::iter::empty());
        self.set_zones(std::iter::empty());
    }

    /// The text of a scrape. The two arguments change as time passes, so the caller works them out for each scrape.
    pub fn render(&self, cache_age: Duration, longest_drain_held: Duration) -> Result<String, std::fmt::Error> {
        self.cache_age.set(whole_seconds(cache_age));
        self.drain_held.set(whole_seconds(longest_drain_held));
        let mut text = String::new();
        let _refill = self.refill.lock();
        prometheus_text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
