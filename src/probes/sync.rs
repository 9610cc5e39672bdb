//! Asks each member of a database whether it is in sync.
//!
//! A shard's members are asked together. A standby that is read just before its busy primary seems further behind than
//! it is, so one that seems behind is read once more, now that the primary has been.

use std::net::SocketAddr;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::http;
use super::limits::{Reservation, SMALL_REPLY_BYTES};
use super::probe::{DatabaseProbe, Dialler};
use super::redis::Login;
use super::secret::SecretFault;
use crate::databases::Protocol;
use crate::databases::redis::ClusterState;
use crate::databases::sync::{AskedMember, AskedShard, MemberReply, Outcome, Round, SyncQuestion};
use crate::model::{Lag, MemberReport, NoAnswer, Pod, SyncReport, SyncState};
use crate::workload::RedisSecrets;

/// A shard's replies stay in memory until all have come, so only so many shards are asked at a time.
const MAX_SHARDS_AT_ONCE: usize = 8;

/// What came of asking one member.
struct Heard {
    outcome: Outcome,
    cluster_state: Option<ClusterState>,
    _memory: Reservation,
}

impl From<Result<MemberReply, NoAnswer>> for Heard {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, cluster_state: None, _memory: Reservation::default() }
    }
}

struct SyncRound<'a> {
    question: &'a SyncQuestion,
    dialler: Dialler<'a>,
    login: &'a Result<Login, SecretFault>,
    round: Round<'a>,
    /// A member that has no connection by this time is not asked.
    latest_start: Instant,
}

impl DatabaseProbe {
    /// One round. `previous` is the report of the leader's last round.
    pub async fn ask_whether_in_sync(
        &mut self,
        secrets: &RedisSecrets,
        question: &SyncQuestion,
        previous: &SyncReport,
    ) -> SyncReport {
        let is_redis = matches!(question.check.protocol(), Protocol::Redis);
        let login = if is_redis { self.take_login(secrets).await } else { Ok(Login::default()) };
        let now = self.prober.cluster.index().now();
        let round = SyncRound {
            question,
            dialler: self.dialler(&question.check, previous),
            login: &login,
            round: Round { previous, now, timings: &self.prober.timings },
            latest_start: Instant::now() + self.question_time(),
        };
        let mut report = round.ask_shards().await;
        match login {
            Ok(login) if is_redis && report.members.iter().any(|member| member.has_answered) => {
                self.keep_login(secrets, login);
            }
            Ok(_) => {}
            Err(fault) => report.secret_fault = Some(fault.sentence.into()),
        }
        report
    }
}

impl SyncRound<'_> {
    async fn ask_shards(self) -> SyncReport {
        let mut questions = Vec::new();
        for shard in &self.question.shards {
            questions.push(self.ask_shard(shard));
        }
        let mut shards = stream::iter(questions).buffer_unordered(MAX_SHARDS_AT_ONCE);
        let mut members = Vec::new();
        let mut cluster_states = Vec::new();
        while let Some((reports, states)) = shards.next().await {
            members.extend(reports);
            cluster_states.extend(states);
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        SyncReport { members, is_cluster_down: ClusterState::do_most_fail(&cluster_states), secret_fault: None }
    }

    async fn ask_shard(&self, shard: &AskedShard) -> (Vec<MemberReport>, Vec<ClusterState>) {
        let judge = |heard: &[Heard]| {
            self.round.judge_shard(shard, &heard.iter().map(|heard| &heard.outcome).collect::<Vec<_>>())
        };
        let mut heard = join_all(shard.members.iter().map(|member| self.ask_member(member))).await;
        let first_reports = judge(&heard);

        let seems_behind = |member: &AskedMember| {
            let mut reports = first_reports.iter();
            reports.any(|report| report.name == member.name && matches!(report.state, SyncState::Behind(Lag::Bytes(_))))
        };
        let mut second_readings = Vec::new();
        for (member, heard) in shard.members.iter().zip(&mut heard).filter(|(member, _)| seems_behind(member)) {
            second_readings.push(async move {
                let second = self.ask_member(member).await;
                if second.outcome.is_ok() {
                    *heard = second;
                }
            });
        }
        let reports = if join_all(second_readings).await.is_empty() { first_reports } else { judge(&heard) };

        // A server that has yet to join says `fail` about a cluster of its own.
        let has_known_shards = self.question.shards.iter().any(|shard| shard.is_known);
        if has_known_shards && !shard.is_known {
            return (reports, Vec::new());
        }
        (reports, heard.iter().filter_map(|heard| heard.cluster_state).collect())
    }

    async fn ask_member(&self, member: &AskedMember) -> Heard {
        let Some(pod) = &member.pod else { return Err(NoAnswer::NoAddress).into() };
        let asking = self.dialler.ask(pod, self.latest_start, |address| self.exchange(pod, address));
        asking.await.unwrap_or_else(|why| Err(why).into())
    }

    async fn exchange(&self, pod: &Pod, address: SocketAddr) -> Result<Heard, NoAnswer> {
        let check = &self.question.check;
        let limits = &self.dialler.limits;
        match check.protocol() {
            Protocol::Http { path, max_body_bytes } => {
                let uses_tls = self.question.uses_https || pod.template.speaks_https_on(address.port());
                let request = http::Request { path, posted: None, uses_tls, max_body_bytes };
                let reply = http::send(address, request, limits).await?;
                Ok(Heard { _memory: reply.memory, ..check.parse_reply(reply.status, &reply.body).into() })
            }
            Protocol::Word(word) => Ok(check.parse_reply(200, &send_word(address, word).await?).into()),
            Protocol::Redis => {
                let login = self.login.as_ref().map_err(|fault| fault.kind)?;
                let (text, cluster_state) =
                    login.ask_about_replication(address, self.question.is_cluster, limits).await?;
                Ok(Heard { cluster_state, ..check.parse_reply(200, &text).into() })
            }
        }
    }
}

/// ZooKeeper answers one word, and closes the connection.
async fn send_word(address: SocketAddr, word: &str) -> Result<String, NoAnswer> {
    let mut stream = TcpStream::connect(address).await.map_err(|_| NoAnswer::Unreachable)?;
    stream.write_all(word.as_bytes()).await.map_err(|_| NoAnswer::Unreadable)?;
    let mut reply = String::new();
    stream.take(SMALL_REPLY_BYTES as u64).read_to_string(&mut reply).await.map_err(|_| NoAnswer::Unreadable)?;
    Ok(reply)
}
