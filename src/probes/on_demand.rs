//! Asks a database on behalf of the review of an eviction, which cannot wait for the leader's next round.
//!
//! A database has one such question at a time, however many reviews there are. Say that ten arrive while a question is
//! under way. Its answer may be older than they are, so the first of them asks again, and the other nine take that answer.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use kube::Client;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{ConnectionLimits, LayoutProbe, SecretReader};
use crate::cluster::ApiServer;
use crate::model::{ObservedShard, Pod, ReportedShards, Text};
use crate::workload::SecretKey;

/// For all databases together. These are apart from the leader's, so that its rounds cannot hold up an eviction.
const MAX_CONNECTIONS: usize = 64;

/// Which pods of a database form which shard, and which are the primaries?
pub struct LayoutQuestion {
    pub namespace: Text,
    pub workload: Text,
    /// The workload's `redis-secret`.
    pub secret: Option<SecretKey>,
    pub pods: Vec<Arc<Pod>>,
    pub last_shards: Vec<ObservedShard>,
    /// An answer to a question that began before this will not do.
    pub not_before: Instant,
    /// How long each of the two commands that make up the question may take.
    pub time_per_command: Duration,
}

/// The questions that the review of an eviction puts to a database, or to a test's model of one.
pub trait DatabaseClient {
    /// If the database does not answer, the layout has `last_shards` and says why.
    fn layout(&self, question: LayoutQuestion) -> impl Future<Output = ReportedShards> + Send;
}

struct Answer {
    asked_at: Instant,
    layout: ReportedShards,
}

/// Locked while a question is under way.
type LastAnswer = tokio::sync::Mutex<Option<Answer>>;

/// The real databases.
pub struct OnDemandProbes {
    client: Client,
    /// The namespace that shardspread runs in.
    own_namespace: String,
    service_account: String,
    limits: ConnectionLimits,
    /// By namespace and workload. An entry lives only while some review is asking, or waiting to.
    last_answers: Mutex<HashMap<(Text, Text), Weak<LastAnswer>>>,
}

impl OnDemandProbes {
    pub fn new(client: Client, own_namespace: String, service_account: String) -> Self {
        let limits = ConnectionLimits::new(MAX_CONNECTIONS, Duration::ZERO);
        Self { client, own_namespace, service_account, limits, last_answers: Mutex::default() }
    }

    fn last_answer_of(&self, question: &LayoutQuestion) -> Arc<LastAnswer> {
        let mut last_answers = self.last_answers.lock();
        last_answers.retain(|_, answer| answer.strong_count() > 0);
        let entry = last_answers.entry((question.namespace.clone(), question.workload.clone())).or_default();
        let last_answer = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&last_answer);
        last_answer
    }
}

impl DatabaseClient for OnDemandProbes {
    async fn layout(&self, question: LayoutQuestion) -> ReportedShards {
        let last_answer = self.last_answer_of(&question);
        let mut last_answer = last_answer.lock().await;
        if let Some(answer) = &*last_answer
            && answer.asked_at >= question.not_before
        {
            return answer.layout.clone();
        }
        let asked_at = Instant::now();
        let secrets = SecretReader {
            api: ApiServer { client: self.client.clone(), namespace: self.own_namespace.clone() },
            service_account: self.service_account.clone(),
            namespace: question.namespace,
        };
        let limits = self.limits.with_time_per_question(question.time_per_command);
        let layout = LayoutProbe::new(secrets, question.secret, limits).ask(question.pods, question.last_shards).await;
        *last_answer = Some(Answer { asked_at, layout: layout.clone() });
        layout
    }
}
