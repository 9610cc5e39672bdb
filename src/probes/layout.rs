//! Asks the servers of a Redis Cluster, or a Valkey one, which pods form which shard.
//!
//! A round has two questions. Every pod gets `CLUSTER MYID`, which tells us the server that runs in it. Then the pods
//! that answered get `CLUSTER NODES`, the last known primaries first, until most primaries agree. For three shards of
//! two, that takes six replies to the first question and two to the second. [`Poll`] weighs the replies.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::probe::{DatabaseProbe, Dialler};
use super::redis::{ClusterCommand, Login};
use crate::databases::redis::{MAX_SERVERS, Poll};
use crate::databases::{Engine, SyncCheck};
use crate::model::{NoAnswer, ObservedShard, Pod, ReportedShards, SyncReport, Text};
use crate::workload::RedisSecrets;

/// Once the primaries agree, the questions that are under way are dropped. So few are started at a time.
const MAX_QUESTIONS_AT_ONCE: usize = 16;

impl DatabaseProbe {
    /// One round. If it fails, the layout has `last_shards` and says why they could not be confirmed.
    pub async fn ask_for_layout(
        &mut self,
        secrets: &RedisSecrets,
        mut pods: Vec<Arc<Pod>>,
        last_shards: Vec<ObservedShard>,
        last_sync: &SyncReport,
    ) -> ReportedShards {
        if pods.len() > MAX_SERVERS {
            let fault = Some(format!("it has more than {MAX_SERVERS} pods").into());
            return ReportedShards { shards: last_shards, fault };
        }
        let login = match self.take_login(secrets).await {
            Ok(login) => login,
            Err(fault) => return ReportedShards { shards: last_shards, fault: Some(fault.sentence.into()) },
        };
        // Time may run out before all are asked. So Ready pods go first, as they are likely to answer, and among them
        // those that are in no known shard. Ready only orders the questions, and decides nothing about a member.
        let pods_in_known_shards: HashSet<_> = last_shards.iter().flat_map(|shard| &shard.pods).collect();
        pods.sort_by_key(|pod| (!pod.is_ready(), pods_in_known_shards.contains(&pod.name)));

        let dialler = self.dialler(&SyncCheck::Engine(Engine::Redis), last_sync);
        let round = LayoutRound { dialler, login: &login, time_per_question: self.question_time() };
        let layout = round.ask_both_questions(&pods, &last_shards).await;
        if layout.fault.is_none() {
            self.keep_login(secrets, login);
        }
        layout
    }
}

struct LayoutRound<'a> {
    dialler: Dialler<'a>,
    login: &'a Login,
    time_per_question: Duration,
}

impl LayoutRound<'_> {
    async fn ask_both_questions(self, pods: &[Arc<Pod>], last_shards: &[ObservedShard]) -> ReportedShards {
        let mut poll = Poll::new(last_shards, pods);
        let mut ids = pin!(self.ask_pods(pods.iter().collect(), ClusterCommand::MyId));
        while let Some((pod_name, reply)) = ids.next().await {
            // A pod that has yet to start is no reason why the others cannot be asked.
            if reply != Err(NoAnswer::NoAddress) {
                poll.record_id_reply(pod_name, reply.map_err(NoAnswer::describe));
            }
        }

        let mut node_lists = pin!(self.ask_pods(poll.pods_that_answered(), ClusterCommand::Nodes));
        while !poll.is_settled()
            && let Some((pod_name, reply)) = node_lists.next().await
        {
            poll.record_nodes_reply(pod_name, reply.map_err(NoAnswer::describe));
        }
        poll.finish()
    }

    /// Yields each pod's name with its reply as that arrives. The stream ends when the time is up, even if some pods
    /// have not been asked.
    fn ask_pods<'p>(
        &self,
        pods: Vec<&'p Arc<Pod>>,
        command: ClusterCommand,
    ) -> impl Stream<Item = (&'p Text, Result<String, NoAnswer>)> {
        let deadline = Instant::now() + self.time_per_question;
        let mut questions = Vec::new();
        for pod in pods {
            questions.push(async move {
                let exchange = |address| self.login.ask_about_cluster(address, command, &self.dialler.limits);
                (&pod.name, self.dialler.ask(pod, deadline, exchange).await)
            });
        }
        stream::iter(questions).buffer_unordered(MAX_QUESTIONS_AT_ONCE).take_until(sleep_until(deadline))
    }
}
