//! Asks a database for a planned switchover. These are the only commands we send that change a database.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::http;
use super::probe::{DatabaseProbe, Dialler};
use super::redis::{ClusterCommand, Login};
use super::resp::RespError;
use crate::databases::patroni::switchover as patroni;
use crate::databases::redis::check_failover_candidate;
use crate::databases::sync::{MemberReply, ReplicationRole};
use crate::databases::{Engine, SwitchoverEngine, SwitchoverError, SyncCheck, WhyImpossible};
use crate::model::{NoAnswer, Pod, SyncReport, Text};
use crate::workload::RedisSecrets;

/// Patroni answers once the switchover has ended, and by default gives up on it after 20 seconds.
const PATRONI_DEADLINE: Duration = Duration::from_secs(45);
/// `GET /cluster` has some 300 bytes for each member.
const MAX_CLUSTER_REPLY_BYTES: u32 = 256 << 10;
/// Redis abandons a manual failover after five seconds.
const REDIS_DEADLINE: Duration = Duration::from_secs(7);
const REDIS_POLL_PAUSE: Duration = Duration::from_millis(100);

pub struct SwitchoverRequest {
    pub namespace: Text,
    pub engine: SwitchoverEngine,
    pub secrets: RedisSecrets,
    /// Whether the preset says that the engine speaks HTTPS.
    pub uses_https: bool,
    pub primary: Arc<Pod>,
    /// The siblings that are in sync, with the best first.
    pub candidates: Vec<Arc<Pod>>,
}

/// The real databases, or a test's model of them.
pub trait SwitchoverClient {
    /// Returns the name of the new primary's pod.
    fn switch_over(&self, request: &SwitchoverRequest) -> impl Future<Output = Result<Text, SwitchoverError>> + Send;
}

struct Switchover<'a> {
    request: &'a SwitchoverRequest,
    check: &'a SyncCheck,
    dialler: Dialler<'a>,
    /// How long each step may wait for a free connection.
    queue_time: Duration,
}

impl DatabaseProbe {
    pub(super) async fn switch_over(&mut self, request: &SwitchoverRequest) -> Result<Text, SwitchoverError> {
        let (engine, login) = match request.engine {
            SwitchoverEngine::Patroni => (Engine::Patroni, Login::default()),
            SwitchoverEngine::RedisCluster => {
                (Engine::Redis, self.take_login(&request.secrets).await.map_err(|fault| fault.kind)?)
            }
        };
        let (check, no_report) = (SyncCheck::Engine(engine), SyncReport::default());
        let dialler = self.dialler(&check, &no_report);
        let switchover = Switchover { request, check: &check, dialler, queue_time: self.question_time() };
        match request.engine {
            SwitchoverEngine::Patroni => switchover.of_patroni().await,
            SwitchoverEngine::RedisCluster => switchover.of_redis(&login).await,
        }
    }
}

/// For the step that sends the command. Once a connection was made, the command may have arrived.
fn after_command(why: NoAnswer) -> SwitchoverError {
    match why {
        NoAnswer::TimedOut | NoAnswer::Unreadable => SwitchoverError::Unconfirmed,
        _ => why.into(),
    }
}

impl Switchover<'_> {
    fn latest_start(&self) -> Instant {
        Instant::now() + self.queue_time
    }

    async fn of_patroni(&self) -> Result<Text, SwitchoverError> {
        let SwitchoverRequest { primary, candidates, uses_https, .. } = self.request;
        let limits = &self.dialler.limits;
        let uses_tls = *uses_https || primary.template.speaks_https_on(self.check.port(&primary.template));

        let get = http::Request {
            path: patroni::CLUSTER_PATH,
            posted: None,
            uses_tls,
            max_body_bytes: MAX_CLUSTER_REPLY_BYTES,
        };
        let cluster =
            self.dialler.ask(primary, self.latest_start(), |address| http::send(address, get, limits)).await?;
        let candidate = patroni::choose_candidate(cluster.status, &cluster.body, primary, candidates)?;
        drop(cluster);

        let body = patroni::request_body(primary, candidate);
        let post = http::Request { path: patroni::SWITCHOVER_PATH, posted: Some(&body), uses_tls, max_body_bytes: 0 };
        let sending = |address| http::send(address, post, limits);
        let answer = self.dialler.ask_within(PATRONI_DEADLINE, primary, self.latest_start(), sending).await;
        patroni::outcome(answer.map_err(after_command)?.status)?;
        Ok(candidate.name.clone())
    }

    async fn of_redis(&self, login: &Login) -> Result<Text, SwitchoverError> {
        let candidate = self.choose_redis_candidate(login).await?;
        let answer = self.dialler.ask(candidate, self.latest_start(), |address| login.begin_failover(address)).await;
        match answer.map_err(after_command)? {
            Ok(()) => {}
            Err(RespError::Refused(code)) if code == "NOPERM" => return Err(WhyImpossible::NotPermitted.into()),
            Err(RespError::Refused(_)) => return Err(WhyImpossible::Refused.into()),
            Err(RespError::Unreadable) => return Err(SwitchoverError::Unconfirmed),
        }
        // `OK` says only that the failover has begun.
        let deadline = Instant::now() + REDIS_DEADLINE;
        while Instant::now() < deadline {
            sleep(REDIS_POLL_PAUSE).await;
            if self.is_redis_primary(login, candidate).await {
                return Ok(candidate.name.clone());
            }
        }
        Err(SwitchoverError::Unconfirmed)
    }

    async fn choose_redis_candidate(&self, login: &Login) -> Result<&Arc<Pod>, SwitchoverError> {
        let primary_id = self.ask_redis(login, &self.request.primary, ClusterCommand::MyId).await?;
        let mut why_not = WhyImpossible::NoEligibleCandidate;
        for candidate in &self.request.candidates {
            let cluster_nodes = self.ask_redis(login, candidate, ClusterCommand::Nodes).await?;
            match check_failover_candidate(&cluster_nodes, &primary_id) {
                Ok(()) => return Ok(candidate),
                Err(why) => why_not = why,
            }
        }
        Err(why_not.into())
    }

    async fn ask_redis(&self, login: &Login, pod: &Pod, command: ClusterCommand) -> Result<String, NoAnswer> {
        let asking = |address| login.ask_about_cluster(address, command, &self.dialler.limits);
        self.dialler.ask(pod, self.latest_start(), asking).await
    }

    async fn is_redis_primary(&self, login: &Login, pod: &Pod) -> bool {
        let asking = |address| login.ask_about_replication(address, false, &self.dialler.limits);
        let Ok((text, _)) = self.dialler.ask(pod, self.latest_start(), asking).await else { return false };
        let reply = self.check.parse_reply(200, &text);
        matches!(reply, Ok(MemberReply::Replication(reply)) if !matches!(reply.role, ReplicationRole::Standby(_)))
    }
}
