//! Asks one database round after round, and stores each answer in a Lease, from which every shardspread pod and every
//! command reads it. `probes` does the asking.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::context::{API_DEADLINE, Leader};
use super::databases::AskedDatabases;
use crate::cluster::api::owner_references;
use crate::cluster::{ApiClient, DatabaseRecord, now};
use crate::databases::sync::SyncQuestion;
use crate::leader::decide::AskedDatabase;
use crate::model::{ReportedShards, Text, stable_hash};
use crate::probes::{Asker, DatabaseProbe};

/// However often a workload's pods change, its database gets this much rest between two rounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);

/// Waking a thread costs about as much as a question does. So databases at rest are asked in groups, this far apart.
const BEAT: Duration = Duration::from_millis(250);

fn at_next_beat(time: Instant) -> Instant {
    static FIRST_BEAT: LazyLock<Instant> = LazyLock::new(Instant::now);
    let past_last_beat = time.duration_since(*FIRST_BEAT).as_nanos() % BEAT.as_nanos();
    time + BEAT.saturating_sub(Duration::from_nanos(past_last_beat.try_into().unwrap_or_default()))
}

pub(super) struct Poller {
    leader: Arc<Leader>,
    namespace: Text,
    database: watch::Receiver<Arc<AskedDatabase>>,
    /// Read only for the owner of the Lease.
    all_databases: watch::Receiver<Arc<AskedDatabases>>,
    probe: DatabaseProbe,
    did_last_store_fail: bool,
    /// When a Redis Cluster was last seen to change its shards, its primaries or its state.
    changed_at: Option<Instant>,
}

#[derive(PartialEq)]
enum Pace {
    AtRest,
    /// Something may be waiting for the next answer.
    Quick,
    /// A Redis Cluster that forms or fails over passes through several states, none of which should stay on record.
    Changing,
}

impl Poller {
    pub fn new(
        leader: Arc<Leader>,
        namespace: Text,
        database: watch::Receiver<Arc<AskedDatabase>>,
        all_databases: watch::Receiver<Arc<AskedDatabases>>,
    ) -> Self {
        let probe = DatabaseProbe::new(leader.prober.clone(), Asker::Leader, namespace.clone());
        Self { leader, namespace, database, all_databases, probe, did_last_store_fail: false, changed_at: None }
    }

    pub async fn run(mut self, start_delay: Duration) -> Infallible {
        sleep(start_delay).await;
        loop {
            let began = Instant::now();
            // In an old cache, a member's address may belong to some other pod by now. The round is boxed so that a
            // task which rests takes little memory.
            let pace = if self.leader.has_fresh_cache() { Box::pin(self.ask_and_store()).await } else { Pace::Quick };
            let timings = &self.leader.timings;
            let next_round = match pace {
                Pace::AtRest => at_next_beat(began + timings.poll_interval),
                Pace::Quick => Instant::now() + timings.quick_poll_pause,
                Pace::Changing => Instant::now() + timings.quick_poll_pause / 6,
            };
            let earliest_round = Instant::now() + SHORTEST_PAUSE.min(timings.quick_poll_pause);
            let _ = timeout_at(next_round, self.database.changed()).await;
            if Instant::now() < earliest_round {
                sleep_until(earliest_round).await;
            }
        }
    }

    async fn ask_and_store(&mut self) -> Pace {
        let database = self.database.borrow_and_update().clone();
        let record = self.ask(&database).await;
        let has_member_behind = record.sync.members.iter().any(|member| member.state.lag().is_some());
        if database.is_asked_for_shards && self.has_cluster_changed(&record) {
            self.changed_at = Some(Instant::now());
        }

        let storing = timeout(API_DEADLINE, self.store(record));
        let result = storing.await.unwrap_or_else(|timed_out| Err(timed_out.into()));
        // Of several failures in a row, only the first is logged.
        if !self.did_last_store_fail
            && let Err(error) = &result
        {
            let (namespace, workload) = (&self.namespace, &database.workload);
            tracing::warn!(error = format!("{error:#}"), %namespace, %workload, "cannot store a database's answer");
        }
        self.did_last_store_fail = result.is_err();
        if self.changed_at.is_some_and(|time| time.elapsed() < self.leader.timings.quick_poll_pause * 2) {
            return Pace::Changing;
        }
        if has_member_behind || database.is_asked_for_shards || result.is_err() { Pace::Quick } else { Pace::AtRest }
    }

    fn has_cluster_changed(&self, record: &DatabaseRecord) -> bool {
        let index = self.leader.cluster.index();
        index.database(&record.namespace, &record.workload).is_none_or(|stored| {
            stored.layout.shards != record.layout.shards || stored.sync.is_cluster_down != record.sync.is_cluster_down
        })
    }

    async fn ask(&mut self, database: &AskedDatabase) -> DatabaseRecord {
        let AskedDatabase { workload, secrets, .. } = database;
        let namespace = self.namespace.clone();
        // However old the last report is, it still says which slots have answered before.
        let stored = self.leader.cluster.index().database(&namespace, workload).map(|record| record.sync.clone());
        let last_sync = stored.unwrap_or_default();

        let mut layout = ReportedShards::default();
        if database.is_asked_for_shards {
            let (pods, last_shards) = self.leader.cluster.index().pods_and_last_shards(&namespace, workload);
            layout = self.probe.ask_for_layout(secrets, pods, last_shards, &last_sync).await;
        }
        let mut sync = Arc::default();
        if let Some(question) = &database.sync {
            let question = self.with_current_pods(question);
            sync = Arc::new(self.probe.ask_whether_in_sync(secrets, &question, &last_sync).await);
        }
        DatabaseRecord { namespace, workload: workload.clone(), asked_at: now(), layout, sync }
    }

    /// The question is from the namespace's last decision, and a pod may have been replaced since.
    fn with_current_pods(&self, question: &SyncQuestion) -> SyncQuestion {
        let index = self.leader.cluster.index();
        let records = index.namespace(&self.namespace);
        let mut question = question.clone();
        for member in question.shards.iter_mut().flat_map(|shard| &mut shard.members) {
            member.pod = member.pod.as_ref().and_then(|pod| records.pod(&pod.name)).cloned();
        }
        question
    }

    /// Writes the Lease if the record has changed, or its time is due to be renewed.
    async fn store(&self, record: DatabaseRecord) -> anyhow::Result<()> {
        let Leader { cluster, webhook_name, timings, .. } = &*self.leader;
        let lease_name = format!("{webhook_name}-layout-{:016x}", stable_hash(&[&record.namespace, &record.workload]));
        let stored = cluster.index().databases.get(lease_name.as_str()).cloned().unwrap_or_default();
        let is_recent = stored.record.asked_at.apart_from(record.asked_at) < timings.record_renewal;
        if is_recent && record.is_renewal_of(&stored.record) {
            return Ok(());
        }

        let mut lease = stored.replacement_lease(&lease_name, record, now());
        let owners = owner_references(self.all_databases.borrow().owner.as_ref());
        json_patch::merge(&mut lease, &json!({"metadata": {"ownerReferences": owners}}));

        let api = self.leader.api();
        let current_lease = match api.swap_lease(&lease_name, lease).await? {
            Some(written) => Some(written),
            // Another write came first. The next round starts from what that one stored.
            None => api.lease(&lease_name).await?,
        };
        cluster.learn_lease(&lease_name, current_lease.as_ref())
    }
}
