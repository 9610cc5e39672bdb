//! Keeps ordinary pods from posting reviews.
//!
//! No managed cluster lets a webhook authenticate the API server. But the API server does not call from the address of
//! a tenant's pod, so a connection from such an address is closed.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::telemetry::Metrics;

/// A caller that keeps trying must not fill the log.
const WARNING_INTERVAL: Duration = Duration::from_mins(1);

pub struct CallerFilter {
    cluster: Arc<Cluster>,
    metrics: Arc<Metrics>,
    /// With an older cache, nobody is turned away: an address may have passed to the API server's proxy since.
    max_cache_age: Duration,
    warned_at: Mutex<Option<Instant>>,
}

impl CallerFilter {
    pub fn new(cluster: Arc<Cluster>, metrics: Arc<Metrics>, max_cache_age: Duration) -> Self {
        Self { cluster, metrics, max_cache_age, warned_at: Mutex::default() }
    }

    /// Whether a connection from this address must be closed. If so, that is counted and logged.
    pub fn turns_away(&self, caller: IpAddr) -> bool {
        let is_untrusted = self.cluster.index().callers.is_untrusted_pod(caller);
        if !is_untrusted || !self.cluster.is_fresh(self.max_cache_age) {
            return false;
        }
        self.metrics.count_refused_caller();
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!(
                %caller,
                "closed a connection from a pod. If the API server calls through that pod, add its namespace to \
                 the chart's webhook.callerNamespaces"
            );
        }
        true
    }
}
