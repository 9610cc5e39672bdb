//! Asks one database, round after round, within the limits on time and connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::addresses::{Loopback, address_to_dial};
use super::limits::{Lane, Limits, NamespaceLimits};
use super::redis::Login;
use super::secret::{SecretFault, SecretReader};
use crate::cluster::{ApiServer, Cluster};
use crate::databases::SyncCheck;
use crate::model::{MemberReport, NoAnswer, Pod, SyncReport, Text, Timings};
use crate::workload::RedisSecrets;

/// How long one server has to accept a connection and answer.
const SERVER_DEADLINE: Duration = Duration::from_secs(2);
/// For all databases together. Reviews have their own, so that the leader's rounds cannot hold up an eviction.
const MAX_LEADER_CONNECTIONS: usize = 192;
const MAX_REVIEW_CONNECTIONS: usize = 128;

/// What all the probes of one shardspread pod share.
pub struct Prober {
    pub(super) cluster: Arc<Cluster>,
    api: ApiServer,
    /// The name of our ServiceAccount.
    service_account: String,
    loopback: Loopback,
    pub(super) timings: Timings,
    leader_limits: Limits,
    review_limits: Limits,
}

impl Prober {
    pub fn new(
        cluster: Arc<Cluster>,
        api: ApiServer,
        service_account: String,
        loopback: Loopback,
        timings: &Timings,
    ) -> Self {
        Self {
            cluster,
            api,
            service_account,
            loopback,
            timings: *timings,
            leader_limits: Limits::new(MAX_LEADER_CONNECTIONS),
            review_limits: Limits::new(MAX_REVIEW_CONNECTIONS),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    Leader,
    /// The review of an eviction, which has this long in all.
    Review(Duration),
}

pub struct DatabaseProbe {
    pub(super) prober: Arc<Prober>,
    asker: Asker,
    namespace: Text,
    /// Kept, with the Secrets that it came from, until a round fails. The password may have changed by then.
    kept_login: Option<(RedisSecrets, Login)>,
}

/// The dialling of one round.
pub(super) struct Dialler<'a> {
    probe: &'a DatabaseProbe,
    check: &'a SyncCheck,
    /// Says which servers timed out last time.
    previous: &'a SyncReport,
    pub limits: NamespaceLimits,
}

impl DatabaseProbe {
    pub fn new(prober: Arc<Prober>, asker: Asker, namespace: Text) -> Self {
        Self { prober, asker, namespace, kept_login: None }
    }

    pub(super) async fn take_login(&mut self, secrets: &RedisSecrets) -> Result<Login, SecretFault> {
        if let Some((source, login)) = self.kept_login.take()
            && source == *secrets
        {
            return Ok(login);
        }
        let Prober { api, service_account, .. } = &*self.prober;
        Login::read(&SecretReader { api, service_account, namespace: &self.namespace }, secrets).await
    }

    pub(super) fn keep_login(&mut self, secrets: &RedisSecrets, login: Login) {
        self.kept_login = Some((secrets.clone(), login));
    }

    /// How long a question may wait for free connections, and how long each question about the layout may take.
    pub(super) fn question_time(&self) -> Duration {
        match self.asker {
            Asker::Leader => self.prober.timings.question_time,
            // A review may ask three questions, and must leave time to write its grant.
            Asker::Review(time) => time / 5,
        }
    }

    pub(super) fn dialler<'a>(&'a self, check: &'a SyncCheck, previous: &'a SyncReport) -> Dialler<'a> {
        let limits = if self.asker == Asker::Leader { &self.prober.leader_limits } else { &self.prober.review_limits };
        Dialler { probe: self, check, previous, limits: limits.of_namespace(&self.namespace) }
    }
}

impl Dialler<'_> {
    /// Runs `exchange` with the pod's address, once a connection is free. It gives up if none is by `latest_start`.
    pub async fn ask<Reply, Exchange: Future<Output = Result<Reply, NoAnswer>>>(
        &self,
        pod: &Pod,
        latest_start: Instant,
        exchange: impl FnOnce(SocketAddr) -> Exchange,
    ) -> Result<Reply, NoAnswer> {
        let time = match self.probe.asker {
            Asker::Leader => SERVER_DEADLINE,
            Asker::Review(time) => SERVER_DEADLINE.min(time / 2),
        };
        self.ask_within(time, pod, latest_start, exchange).await
    }

    /// As `ask`, for an exchange that may take `time`.
    pub async fn ask_within<Reply, Exchange: Future<Output = Result<Reply, NoAnswer>>>(
        &self,
        time: Duration,
        pod: &Pod,
        latest_start: Instant,
        exchange: impl FnOnce(SocketAddr) -> Exchange,
    ) -> Result<Reply, NoAnswer> {
        let DatabaseProbe { prober, asker, namespace, .. } = self.probe;
        let surroundings = prober.cluster.index().surroundings(namespace, pod);
        let address = address_to_dial(pod, self.check, surroundings, prober.loopback)?;

        let timed_out = self.previous.member(&pod.name).filter(|report| report.has_timed_out());
        // Each review would only wait in vain for a server behind a NetworkPolicy. The leader goes on trying.
        if *asker != Asker::Leader && timed_out.is_some_and(|report: &MemberReport| !report.has_answered) {
            return Err(NoAnswer::TimedOut);
        }
        let lane = if timed_out.is_some() { Lane::Slow } else { Lane::Usual };
        let Ok(_connection) = timeout_at(latest_start, self.limits.reserve_connection(lane)).await else {
            return Err(if lane == Lane::Slow { NoAnswer::TimedOut } else { NoAnswer::NoFreeConnection });
        };
        // An exchange has buffers of some kilobytes, which a question that only waits for its turn can do without.
        timeout(time, Box::pin(exchange(address))).await.unwrap_or(Err(NoAnswer::TimedOut))
    }
}
