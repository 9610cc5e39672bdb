//! Elects the replica that runs the loops that write.
//!
//! Every write carries the version that was read, and expiry is judged on our own monotonic clock
//! from when the Lease last changed, so no two machines' clocks are ever compared.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Phase;
use crate::cluster::Cluster;
use crate::leader::Leader;
use crate::model::{Timings, UnixMillis};
use crate::telemetry::Findings;

pub struct Election {
    api: Api<Lease>,
    name: String,
    identity: String,
    timings: Timings,
    /// The last version that was seen, and since when.
    seen: (Option<String>, Instant),
}

impl Election {
    pub fn new(client: Client, namespace: &str, name: String, replica: &str, timings: &Timings) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            name,
            identity: replica.into(),
            timings: *timings,
            seen: (None, Instant::now()),
        }
    }

    /// Leads whenever it can. On shutdown it hands the Lease back, so that the next leader need not wait.
    pub async fn run(mut self, guard: Arc<Leader>, mut phases: watch::Receiver<Phase>) -> Result<(), JoinError> {
        let terms = async {
            loop {
                let since = self.acquire(&guard.cluster).await;
                tracing::info!("leading");
                guard.metrics.set_leader(true);
                tokio::select! {
                    Err(death) = guard.clone().lead() => return death,
                    () = self.hold(since) => tracing::warn!("no longer leading"),
                    () = wait_until(|| !guard.cluster.is_fresh(guard.timings.step_down_cache_age)) => {
                        tracing::warn!("no longer leading, as the cache is out of date");
                    }
                }
                step_down(&guard);
                let _ = timeout(self.timings.lease_retry, self.release()).await;
            }
        };
        tokio::select! {
            death = terms => return Err(death),
            () = async { drop(phases.wait_for(|phase| *phase > Phase::Serving).await) } => step_down(&guard),
        }
        let _ = timeout(self.timings.lease_retry, self.release()).await;
        Ok(())
    }

    /// Returns when the winning attempt began.
    async fn acquire(&mut self, cluster: &Cluster) -> Instant {
        loop {
            wait_until(|| cluster.is_fresh(self.timings.candidate_max_cache_age)).await;
            let began = Instant::now();
            if timeout(self.timings.lease_renew_deadline, self.claim()).await == Ok(Some(true)) {
                return began;
            }
            sleep(self.timings.lease_retry).await;
        }
    }

    async fn hold(&mut self, mut renewed: Instant) {
        loop {
            let deadline = renewed + self.timings.lease_renew_deadline;
            let attempt = async {
                sleep(self.timings.lease_retry).await;
                (Instant::now(), self.claim().await)
            };
            match timeout_at(deadline, attempt).await {
                Ok((began, Some(true))) => renewed = began,
                Ok((_, None)) => {}
                Ok((_, Some(false))) | Err(_) => return,
            }
        }
    }

    /// Whether the Lease is now ours. None if the API server did not say.
    async fn claim(&mut self) -> Option<bool> {
        match self.take_or_renew().await {
            Ok(is_ours) => Some(is_ours),
            Err(kube::Error::Api(status)) if status.code == 409 => None,
            Err(error) => {
                tracing::warn!(%error, "cannot reach the Lease");
                None
            }
        }
    }

    async fn take_or_renew(&mut self) -> kube::Result<bool> {
        let found = self.api.get_opt(&self.name).await?;
        let is_new = found.is_none();
        let mut lease = found.unwrap_or_else(|| Lease {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            spec: None,
        });
        if self.seen.0 != lease.metadata.resource_version {
            self.seen = (lease.metadata.resource_version.clone(), Instant::now());
        }
        let spec = lease.spec.get_or_insert_with(LeaseSpec::default);
        let now = Some(MicroTime(Timestamp::now()));
        match spec.holder_identity.as_deref().filter(|holder| !holder.is_empty()) {
            Some(holder) if holder == self.identity => {}
            Some(_) if self.seen.1.elapsed() < self.timings.lease_duration => return Ok(false),
            _ => {
                (spec.acquire_time, spec.lease_transitions) =
                    (now.clone(), Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1))));
            }
        }
        (spec.holder_identity, spec.renew_time, spec.lease_duration_seconds) =
            (Some(self.identity.clone()), now, self.timings.lease_duration.as_secs().try_into().ok());
        let params = PostParams::default();
        if is_new {
            self.api.create(&params, &lease).await?
        } else {
            self.api.replace(&self.name, &params, &lease).await?
        };
        Ok(true)
    }

    async fn release(&self) -> kube::Result<()> {
        let mut lease = self.api.get(&self.name).await?;
        if lease.spec.as_mut().and_then(|spec| spec.holder_identity.take()).as_ref() == Some(&self.identity) {
            self.api.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}

async fn wait_until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(100)).await;
    }
}

fn step_down(guard: &Leader) {
    guard.metrics.set_leader(false);
    guard.metrics.set_leader_caught_up(UnixMillis::default());
    guard.metrics.set_findings(Findings::default());
}
