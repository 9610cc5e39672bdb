//! Asks each live Redis Cluster for its layout, and keeps the answer in a shared record.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::{Stream, StreamExt, stream};
use tokio::sync::{Semaphore, watch};
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::Leader;
use super::request::owner_references;
use super::run::DEADLINE;
use crate::cluster::{ApiClient, ApiServer, LayoutRecord, now};
use crate::databases::redis::{MAX_SERVERS, Poll, Reply};
use crate::model::{Layout, OwnerRef, Pod, PodState, Text, stable_hash};
use crate::probes::login::Login;
use crate::probes::redis;
use crate::probes::redis::Question;
use crate::workload::SecretKey;

const CONNECTIONS_FOR_ONE: usize = 16;
const CONNECTIONS_IN_ALL: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Database {
    pub namespace: Text,
    pub workload: Text,
    pub secret: Option<SecretKey>,
}

#[derive(Clone, Default)]
pub struct Followed {
    pub databases: HashSet<Database>,
    pub owner: Option<OwnerRef>,
}

struct Poller {
    guard: Arc<Leader>,
    database: Database,
    followed: watch::Receiver<Followed>,
    connections: Arc<Semaphore>,
    /// Kept until a round fails.
    login: Option<Login>,
}

impl Leader {
    /// Each database has a task of its own, so that a slow one delays no other.
    pub(super) async fn follow_databases(
        self: Arc<Self>,
        followed: watch::Receiver<Followed>,
    ) -> Result<Infallible, JoinError> {
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::<Database, AbortHandle>::default());
        let connections = Arc::new(Semaphore::new(CONNECTIONS_IN_ALL));
        loop {
            let wanted = followed.borrow().databases.clone();
            running.extract_if(|database, _| !wanted.contains(database)).for_each(|(_, task)| task.abort());
            for database in wanted {
                running.entry(database).or_insert_with_key(|database| {
                    let (guard, followed, connections) = (self.clone(), followed.clone(), connections.clone());
                    tasks.spawn(Poller { guard, database: database.clone(), followed, connections, login: None }.run())
                });
            }
            while let Some(Err(ended)) = tasks.try_join_next() {
                if ended.is_panic() {
                    return Err(ended);
                }
            }
            sleep(Duration::from_millis(250)).await;
        }
    }
}

impl Poller {
    async fn run(mut self) -> Infallible {
        let Database { namespace, workload, .. } = self.database.clone();
        let name = format!("{}-layout-{:016x}", self.guard.webhook_name, stable_hash(&[&namespace, &workload]));
        let mut was_stored = true;
        loop {
            // In an old cache, a member's address may be a stranger's by now.
            if self.guard.cluster.age() <= self.guard.timings.leader_max_cache_age {
                let layout = self.ask().await;
                let stored = timeout(DEADLINE, self.store(&name, layout)).await.unwrap_or_else(|late| Err(late.into()));
                if let Some(error) = stored.as_ref().err().filter(|_| was_stored) {
                    tracing::warn!(error = format!("{error:#}"), %namespace, %workload, "cannot store a layout");
                }
                was_stored = stored.is_ok();
            }
            sleep(self.guard.timings.redis_poll_pause).await;
        }
    }

    async fn ask(&mut self) -> Layout {
        let Database { namespace, workload, secret } = &self.database;
        let (last, mut pods) = {
            let index = self.guard.cluster.index();
            let pods: Vec<_> = index.namespace(namespace).members(workload).cloned().collect();
            let last = index.layout(namespace, workload).cloned().or_else(|| Layout::from_labels(pods.iter()));
            (last.unwrap_or_default().shards, pods)
        };
        let login = match self.login.take() {
            _ if pods.len() > MAX_SERVERS => Err(format!("it has more than {} pods", MAX_SERVERS)),
            Some(login) => Ok(login),
            None => {
                Login::read(
                    &self.guard.client,
                    &format!("{}:{}", self.guard.waits.namespace, self.guard.webhook_name),
                    namespace,
                    secret.as_ref(),
                )
                .await
            }
        };
        let login = match login {
            Ok(login) => login,
            Err(fault) => return Layout { shards: last, fault: Some(fault.into()) },
        };
        // Time may run out before all are asked, so the likely to answer and the not yet known go first.
        let known: HashSet<_> = last.iter().flat_map(|shard| &shard.pods).collect();
        pods.sort_by_key(|pod| (!pod.is_ready(), known.contains(&pod.name)));
        let mut poll = Poll::new(&last, &pods);
        let mut answers = pin!(self.put(Question::MyId, pods.iter().collect(), &login));
        while let Some((pod, heard)) = answers.next().await {
            poll.hear_id(pod, heard);
        }
        let mut answers = pin!(self.put(Question::Nodes, poll.witnesses(), &login));
        while !poll.is_settled()
            && let Some((pod, heard)) = answers.next().await
        {
            poll.hear_nodes(pod, heard);
        }
        let layout = poll.finish();
        self.login = layout.fault.is_none().then(|| login.clone());
        layout
    }

    /// Only the pods' own addresses are dialled. One that is leaving may already have lost its address.
    fn put<'a>(
        &self,
        question: Question,
        pods: Vec<&'a Arc<Pod>>,
        login: &'a Login,
    ) -> impl Stream<Item = (&'a Text, Reply)> + use<'a> {
        let mut questions = Vec::new();
        for pod in pods.into_iter().filter(|pod| pod.state != PodState::Terminating) {
            let (Some(ip), connections) = (pod.ip, self.connections.clone()) else { continue };
            questions.push(async move {
                let _permit = connections.acquire().await;
                (&pod.name, redis::ask(SocketAddr::new(ip, pod.template.redis_port()), login, question).await)
            });
        }
        stream::iter(questions)
            .buffer_unordered(CONNECTIONS_FOR_ONE)
            .take_until(sleep(self.guard.timings.redis_question_time))
    }

    async fn store(&self, name: &str, layout: Layout) -> anyhow::Result<()> {
        let (Database { namespace, workload, .. }, cluster) = (&self.database, &self.guard.cluster);
        let stored = cluster.index().layouts.get(name).cloned().unwrap_or_default();
        if stored.record.layout == layout
            && stored.record.asked_at.apart_from(now()) < self.guard.timings.layout_renewal
        {
            return Ok(());
        }
        let record = LayoutRecord { namespace: namespace.clone(), workload: workload.clone(), asked_at: now(), layout };
        let mut lease = stored.successor(name, record);
        let owners = owner_references(self.followed.borrow().owner.as_ref());
        json_patch::merge(&mut lease, &serde_json::json!({"metadata": {"ownerReferences": owners}}));
        let api = ApiServer { client: self.guard.client.clone(), namespace: self.guard.waits.namespace.clone() };
        let current = match api.swap_lease(name, lease).await? {
            Some(written) => Some(written),
            None => api.lease(name).await?,
        };
        cluster.learn_lease(name, current)
    }
}
