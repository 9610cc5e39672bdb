//! Prometheus metrics. Every label value is a constant, so no tenant can add a series.

use std::ops::AddAssign;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::holds::Holds;
use crate::model::{LevelKind, UnixMillis};
use crate::view::Health;

type Label = [(&'static str, &'static str); 1];
/// Its value is one of the kinds that are watched.
type ResourceLabel = [(&'static str, String); 1];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// A member that was given its rules.
    Placed,
    /// A member that was given rules, but not all that it asked for.
    Weakened,
    /// A member that gets labels only, by its settings or because it names its node.
    Reported,
    /// A member that should have had rules.
    Unprotected,
    /// Not a member, or switched off.
    Ignored,
    Unreadable,
}

impl Outcome {
    const ALL: [Self; 6] =
        [Self::Placed, Self::Weakened, Self::Reported, Self::Unprotected, Self::Ignored, Self::Unreadable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Placed => "placed",
            Self::Weakened => "weakened",
            Self::Reported => "reported",
            Self::Unprotected => "unprotected",
            Self::Ignored => "ignored",
            Self::Unreadable => "unreadable",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EvictionOutcome {
    Granted,
    Refused,
    /// Not ours to judge.
    Ignored,
    /// Allowed, since it could not be judged.
    Unsure,
}

impl EvictionOutcome {
    const ALL: [Self; 4] = [Self::Granted, Self::Refused, Self::Ignored, Self::Unsure];

    fn label(self) -> Label {
        let name = match self {
            Self::Granted => "granted",
            Self::Refused => "refused",
            Self::Ignored => "ignored",
            Self::Unsure => "unsure",
        };
        [("outcome", name)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MoveCause {
    Repair,
    StaleRules,
}

impl MoveCause {
    fn label(self) -> Label {
        [("cause", if self == Self::Repair { "repair" } else { "stale_rules" })]
    }
}

/// What the leader counts among running members.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Findings {
    shards_by_zone: i64,
    shards_by_other: i64,
    shards_by_node: i64,
    pub members: i64,
    pub members_without_rules: i64,
    pub members_waiting: i64,
    /// In the order of `Health::ALL`.
    workloads: [i64; 4],
    pub mendable_workloads: i64,
}

impl Findings {
    pub fn count_workload(&mut self, health: Health) {
        Health::ALL.iter().zip(&mut self.workloads).for_each(|(own, count)| *count += i64::from(*own == health));
    }

    pub fn count_violating_shard(&mut self, kind: &LevelKind) {
        match kind {
            LevelKind::Zone => self.shards_by_zone += 1,
            LevelKind::Other(_) => self.shards_by_other += 1,
            LevelKind::Node => self.shards_by_node += 1,
        }
    }
}

impl AddAssign for Findings {
    fn add_assign(&mut self, other: Self) {
        self.shards_by_zone += other.shards_by_zone;
        self.shards_by_other += other.shards_by_other;
        self.shards_by_node += other.shards_by_node;
        self.members += other.members;
        self.members_without_rules += other.members_without_rules;
        self.members_waiting += other.members_waiting;
        self.workloads.iter_mut().zip(other.workloads).for_each(|(count, more)| *count += more);
        self.mendable_workloads += other.mendable_workloads;
    }
}

/// How far the watch of one kind has got. The watch reports a change only once it is in the cache.
pub struct WatchProgress {
    objects: Gauge,
    version: Gauge,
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

    /// Kubernetes does not promise that a resource version is a number. One that is not reads as 0.
    pub fn set_version(&self, resource_version: &str) {
        self.version.set(resource_version.parse().unwrap_or_default());
    }
}

pub struct Metrics {
    registry: Registry,
    admissions: Family<Label, Counter>,
    latency: Histogram,
    evictions: Family<Label, Counter>,
    pub holds: Holds,
    drain_held: Gauge,
    cache_age: Gauge,
    cache_objects: Family<ResourceLabel, Gauge>,
    cache_version: Family<ResourceLabel, Gauge>,
    certificate_expiry: Gauge,
    leader: Gauge,
    leader_caught_up: Gauge<f64, AtomicU64>,
    violating: Family<Label, Gauge>,
    workloads: Family<Label, Gauge>,
    mendable: Gauge,
    members: Gauge,
    without_rules: Gauge,
    waiting: Gauge,
    waits_ended: Counter,
    missed: Counter,
    moves: Family<Label, Counter>,
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("shardspread");
        let r = &mut registry;
        let buckets = Histogram::new(exponential_buckets(0.000_125, 2.0, 16));
        let metrics = Self {
            admissions: register(r, "admissions", "Pod reviews, by outcome", Family::default()),
            latency: register(r, "admission_duration_seconds", "Time to answer a review", buckets),
            evictions: register(r, "evictions", "Eviction reviews, by outcome", Family::default()),
            holds: Holds::default(),
            drain_held: register(
                r,
                "drain_held_seconds",
                "The longest that one pod's eviction has been refused",
                Gauge::default(),
            ),
            cache_age: register(
                r,
                "cache_age_seconds",
                "Time since the cache was last known to be current",
                Gauge::default(),
            ),
            cache_objects: register(
                r,
                "cache_objects",
                "Objects that the watch has seen, by resource",
                Family::default(),
            ),
            cache_version: register(
                r,
                "cache_resource_version",
                "The last version that was seen, by resource",
                Family::default(),
            ),
            certificate_expiry: register(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
                Gauge::default(),
            ),
            leader: register(r, "leader", "Whether this replica runs the loops that write", Gauge::default()),
            leader_caught_up: register(
                r,
                "leader_caught_up_timestamp_seconds",
                "The leader has acted on every change and timer from before this time",
                Gauge::default(),
            ),
            violating: register(
                r,
                "violating_shards",
                "Shards with more members in one domain than it may hold, by level",
                Family::default(),
            ),
            workloads: register(r, "workloads", "Workloads in namespaces that opted in, by health", Family::default()),
            mendable: register(
                r,
                "workloads_with_mendable_risk",
                "Workloads with a risk that a better layout or a recovered member would end",
                Gauge::default(),
            ),
            members: register(r, "members", "Bound members in namespaces that opted in", Gauge::default()),
            without_rules: register(
                r,
                "members_without_rules",
                "Bound members that were admitted without rules",
                Gauge::default(),
            ),
            waiting: register(
                r,
                "members_waiting",
                "Pending members that wait for a node which keeps their shard apart",
                Gauge::default(),
            ),
            waits_ended: register(
                r,
                "waits_ended",
                "Times that a workload stopped waiting for a domain",
                Counter::default(),
            ),
            missed: register(
                r,
                "members_missed",
                "Members that were created without a review while the leader was ready",
                Counter::default(),
            ),
            moves: register(r, "moves", "Pods evicted, by cause", Family::default()),
            registry,
        };
        // A series that starts at its first event hides that event from `increase`.
        for outcome in Outcome::ALL {
            metrics.admissions.get_or_create_owned(&[("outcome", outcome.name())]);
        }
        for outcome in EvictionOutcome::ALL {
            metrics.evictions.get_or_create_owned(&outcome.label());
        }
        for cause in [MoveCause::Repair, MoveCause::StaleRules] {
            metrics.moves.get_or_create_owned(&cause.label());
        }
        metrics.set_findings(Findings::default());
        metrics
    }
}

impl Metrics {
    pub fn count_admission(&self, outcome: Outcome, took: Duration) {
        self.admissions.get_or_create(&[("outcome", outcome.name())]).inc();
        self.latency.observe(took.as_secs_f64());
    }

    pub fn count_eviction(&self, outcome: EvictionOutcome) {
        self.evictions.get_or_create(&outcome.label()).inc();
    }

    pub fn count_move(&self, cause: MoveCause) {
        self.moves.get_or_create(&cause.label()).inc();
    }

    pub fn count_ended_wait(&self) {
        self.waits_ended.inc();
    }

    pub fn count_missed_members(&self, count: u64) {
        self.missed.inc_by(count);
    }

    pub fn set_leader(&self, leads: bool) {
        self.leader.set(leads.into());
    }

    pub fn set_leader_caught_up(&self, at: UnixMillis) {
        self.leader_caught_up.set(Duration::from_millis(at.0).as_secs_f64());
    }

    pub fn watch_progress(&self, resource: String) -> WatchProgress {
        let label = [("resource", resource)];
        WatchProgress {
            objects: self.cache_objects.get_or_create_owned(&label),
            version: self.cache_version.get_or_create_owned(&label),
        }
    }

    pub fn set_certificate_expiry(&self, unix_seconds: i64) {
        self.certificate_expiry.set(unix_seconds);
    }

    pub fn set_findings(&self, findings: Findings) {
        for (level, shards) in
            [("zone", findings.shards_by_zone), ("other", findings.shards_by_other), ("node", findings.shards_by_node)]
        {
            self.violating.get_or_create(&[("level", level)]).set(shards);
        }
        for (health, count) in Health::ALL.into_iter().zip(findings.workloads) {
            self.workloads.get_or_create(&[("health", health.name())]).set(count);
        }
        self.mendable.set(findings.mendable_workloads);
        self.members.set(findings.members);
        self.without_rules.set(findings.members_without_rules);
        self.waiting.set(findings.members_waiting);
    }

    pub fn render(&self, cache_age: Duration) -> Result<String, std::fmt::Error> {
        self.cache_age.set(cache_age.as_secs().try_into().unwrap_or(i64::MAX));
        self.drain_held.set(self.holds.longest(Instant::now()).as_secs().try_into().unwrap_or(i64::MAX));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
