//! Elects the leader: the one shardspread pod that runs the loops in `leader`. It is the holder of a Lease.
//!
//! Every write of the Lease carries the version that was read, so of two pods that try at once only one succeeds.
//!
//! No two machines' clocks are ever compared. Say that the leader's node dies. Another pod keeps reading the Lease, and
//! measures on its own monotonic clock how long the Lease's version has stayed the same. After `lease_duration` it
//! takes the Lease. A leader that is only cut off has stepped down by then, since `lease_renew_deadline` is shorter.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::task::JoinError;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::phase::{PhaseWatch, ServerPhase};
use crate::cluster::Cluster;
use crate::leader::Leader;
use crate::model::{Timings, UnixMillis};
use crate::telemetry::Metrics;

/// The cache ages without any event to wait for, so its age is polled. The limits on that age are in seconds.
const CACHE_AGE_POLL_PAUSE: Duration = Duration::from_millis(100);

pub struct Election {
    leases: Api<Lease>,
    lease_name: String,
    /// The name of this shardspread pod, which it writes as the Lease's holder.
    own_name: String,
    timings: Timings,
    /// The Lease's resource version when it was last read.
    last_version: Option<String>,
    /// When that version was first read.
    last_version_since: Instant,
}

/// Who holds the Lease after an attempt to take or renew it.
#[derive(Clone, Copy, PartialEq)]
enum LeaseHolder {
    ThisPod,
    AnotherPod,
    /// The API server did not answer, or another write came first.
    Unknown,
}

impl Election {
    pub fn new(client: Client, namespace: &str, lease_name: String, own_name: &str, timings: &Timings) -> Self {
        Self {
            leases: Api::namespaced(client, namespace),
            lease_name,
            own_name: own_name.into(),
            timings: *timings,
            last_version: None,
            last_version_since: Instant::now(),
        }
    }

    /// Leads whenever it can, until the shutdown begins. Fails if one of the leader's tasks panics.
    pub async fn run(mut self, leader: Arc<Leader>, mut phase: PhaseWatch) -> Result<(), JoinError> {
        tokio::select! {
            failure = self.lead_whenever_possible(&leader) => return Err(failure),
            () = phase.reached(ServerPhase::Draining) => {}
        }
        self.step_down(&leader.metrics).await;
        Ok(())
    }

    async fn lead_whenever_possible(&mut self, leader: &Arc<Leader>) -> JoinError {
        loop {
            let acquired_at = self.acquire(&leader.cluster).await;
            tracing::info!("leading");
            leader.metrics.set_leader(true);
            tokio::select! {
                Err(failure) = leader.clone().lead() => return failure,
                () = self.renew_until_lost(acquired_at) => tracing::warn!("no longer leading"),
                () = wait_until(|| !leader.cluster.is_fresh(leader.timings.step_down_cache_age)) => {
                    tracing::warn!("no longer leading, as the cache is out of date");
                }
            }
            self.step_down(&leader.metrics).await;
        }
    }

    /// Waits until this pod holds the Lease. Returns the time at which the successful attempt began, since the write
    /// may have happened at any time after that.
    async fn acquire(&mut self, cluster: &Cluster) -> Instant {
        loop {
            wait_until(|| cluster.is_fresh(self.timings.candidate_max_cache_age)).await;
            let began = Instant::now();
            if timeout(self.timings.lease_renew_deadline, self.attempt()).await == Ok(LeaseHolder::ThisPod) {
                return began;
            }
            sleep(self.timings.lease_retry).await;
        }
    }

    /// Returns when another pod holds the Lease, or no renewal has succeeded for `lease_renew_deadline`.
    async fn renew_until_lost(&mut self, mut renewed_at: Instant) {
        loop {
            let deadline = renewed_at + self.timings.lease_renew_deadline;
            let pause_and_attempt = async {
                sleep(self.timings.lease_retry).await;
                let began = Instant::now();
                (began, self.attempt().await)
            };
            let Ok((began, holder)) = timeout_at(deadline, pause_and_attempt).await else { return };
            match holder {
                LeaseHolder::ThisPod => renewed_at = began,
                LeaseHolder::Unknown => {}
                LeaseHolder::AnotherPod => return,
            }
        }
    }

    async fn attempt(&mut self) -> LeaseHolder {
        match self.take_or_renew().await {
            Ok(holder) => holder,
            Err(kube::Error::Api(status)) if status.code == 409 => LeaseHolder::Unknown,
            Err(error) => {
                tracing::warn!(%error, "cannot reach the Lease");
                LeaseHolder::Unknown
            }
        }
    }

    async fn take_or_renew(&mut self) -> kube::Result<LeaseHolder> {
        let existing = self.leases.get_opt(&self.lease_name).await?;
        let exists = existing.is_some();
        let mut lease = existing.unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(self.lease_name.clone()), ..ObjectMeta::default() },
            spec: None,
        });
        if self.last_version != lease.metadata.resource_version {
            self.last_version.clone_from(&lease.metadata.resource_version);
            self.last_version_since = Instant::now();
        }

        let spec = lease.spec.get_or_insert_with(LeaseSpec::default);
        let now = MicroTime(Timestamp::now());
        let holder = spec.holder_identity.as_deref().filter(|holder| !holder.is_empty());
        if holder != Some(self.own_name.as_str()) {
            let has_expired = self.last_version_since.elapsed() >= self.timings.lease_duration;
            if holder.is_some() && !has_expired {
                return Ok(LeaseHolder::AnotherPod);
            }
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.holder_identity = Some(self.own_name.clone());
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = self.timings.lease_duration.as_secs().try_into().ok();

        if exists {
            self.leases.replace(&self.lease_name, &PostParams::default(), &lease).await?;
        } else {
            self.leases.create(&PostParams::default(), &lease).await?;
        }
        Ok(LeaseHolder::ThisPod)
    }

    /// Clears the gauges that only a leader sets, and hands the Lease back so that the next leader need not wait.
    async fn step_down(&self, metrics: &Metrics) {
        metrics.set_leader(false);
        metrics.set_rollouts_without_limit(0);
        metrics.set_leader_caught_up(UnixMillis::default());
        metrics.clear_leader_gauges();
        // A Lease that cannot be handed back expires.
        let _ = timeout(self.timings.lease_retry, self.release()).await;
    }

    async fn release(&self) -> kube::Result<()> {
        let mut lease = self.leases.get(&self.lease_name).await?;
        if let Some(spec) = &mut lease.spec
            && spec.holder_identity.as_ref() == Some(&self.own_name)
        {
            spec.holder_identity = None;
            self.leases.replace(&self.lease_name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

async fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        sleep(CACHE_AGE_POLL_PAUSE).await;
    }
}
