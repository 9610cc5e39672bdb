//! Asks a database on behalf of the review of an eviction, which cannot wait for the leader's next round.
//!
//! A database has one question of each kind at a time, however many reviews there are. Say that ten arrive while a
//! question is under way. Its answer may be older than they are, so the first of them asks again, and the other nine
//! take that answer.

use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Asker, DatabaseProbe, Prober, SwitchoverClient, SwitchoverRequest};
use crate::databases::SwitchoverError;
use crate::databases::sync::SyncQuestion;
use crate::model::{ObservedShard, Pod, ReportedShards, SyncReport, Text};
use crate::workload::RedisSecrets;

/// What both kinds of question have.
#[derive(Clone)]
pub struct FreshQuestion {
    pub namespace: Text,
    pub workload: Text,
    pub secrets: RedisSecrets,
    /// The leader's last report. Empty if there is no recent one.
    pub last_sync: Arc<SyncReport>,
    /// An answer to a question that began before this will not do.
    pub not_before: Instant,
    /// How long the whole review may take.
    pub review_time: Duration,
}

/// Which pods of a database form which shard, and which are the primaries?
pub struct LayoutQuestion {
    pub about: FreshQuestion,
    pub pods: Vec<Arc<Pod>>,
    pub last_shards: Vec<ObservedShard>,
}

/// Which members of one shard are in sync?
pub struct ShardQuestion {
    pub about: FreshQuestion,
    pub shard: Text,
    pub sync: SyncQuestion,
}

/// The questions that the review of an eviction puts to a database, or to a test's model of one.
pub trait DatabaseClient {
    /// If the database does not answer, the layout has `last_shards` and says why.
    fn layout(&self, question: LayoutQuestion) -> impl Future<Output = ReportedShards> + Send;

    fn sync(&self, question: ShardQuestion) -> impl Future<Output = SyncReport> + Send;
}

/// The real databases.
pub struct OnDemandProbes {
    prober: Arc<Prober>,
    layouts: SharedAnswers<ReportedShards>,
    shards: SharedAnswers<SyncReport>,
}

impl OnDemandProbes {
    pub fn new(prober: Arc<Prober>) -> Self {
        Self { prober, layouts: SharedAnswers::default(), shards: SharedAnswers::default() }
    }

    fn probe(&self, about: &FreshQuestion) -> DatabaseProbe {
        DatabaseProbe::new(self.prober.clone(), Asker::Review(about.review_time), about.namespace.clone())
    }
}

impl DatabaseClient for OnDemandProbes {
    async fn layout(&self, LayoutQuestion { about, pods, last_shards }: LayoutQuestion) -> ReportedShards {
        let mut probe = self.probe(&about);
        let asking = probe.ask_for_layout(&about.secrets, pods, last_shards, &about.last_sync);
        self.layouts.answer(&about, Text::default(), asking).await
    }

    async fn sync(&self, ShardQuestion { about, shard, sync }: ShardQuestion) -> SyncReport {
        let mut probe = self.probe(&about);
        self.shards.answer(&about, shard, probe.ask_whether_in_sync(&about.secrets, &sync, &about.last_sync)).await
    }
}

impl SwitchoverClient for OnDemandProbes {
    async fn switch_over(&self, request: &SwitchoverRequest) -> Result<Text, SwitchoverError> {
        DatabaseProbe::new(self.prober.clone(), Asker::Leader, request.namespace.clone()).switch_over(request).await
    }
}

/// The answer, and when its question began. It is locked while a question is under way.
type LastAnswer<T> = tokio::sync::Mutex<Option<(Instant, T)>>;

/// By namespace, workload and shard. An entry lives only while some review is asking, or waiting to.
#[derive(Default)]
struct SharedAnswers<T>(Mutex<HashMap<[Text; 3], Weak<LastAnswer<T>>>>);

impl<T: Clone> SharedAnswers<T> {
    /// Runs `asking` only if no other review has a new enough answer by the time that it is this one's turn.
    async fn answer(&self, about: &FreshQuestion, shard: Text, asking: impl Future<Output = T>) -> T {
        let last_answer = self.entry([about.namespace.clone(), about.workload.clone(), shard]);
        let mut last_answer = last_answer.lock().await;
        if let Some((asked_at, answer)) = &*last_answer
            && *asked_at >= about.not_before
        {
            return answer.clone();
        }
        let asked_at = Instant::now();
        let answer = asking.await;
        *last_answer = Some((asked_at, answer.clone()));
        answer
    }

    fn entry(&self, key: [Text; 3]) -> Arc<LastAnswer<T>> {
        let mut entries = self.0.lock();
        entries.retain(|_, answer| answer.strong_count() > 0);
        let entry = entries.entry(key).or_default();
        let last_answer = entry.upgrade().unwrap_or_default();
        *entry = Arc::downgrade(&last_answer);
        last_answer
    }
}
