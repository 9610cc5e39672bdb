//! Has each database with `membership: live` asked for its layout: which pods form which shard.
//!
//! `probes` does the asking. This file keeps one task for each database, limits their connections, and stores each
//! answer in a Lease, from which every shardspread pod and every command reads it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::context::{API_DEADLINE, Leader};
use crate::cluster::api::owner_references;
use crate::cluster::{ApiClient, LayoutRecord, now};
use crate::model::{OwnerRef, ReportedShards, Text, stable_hash};
use crate::probes::{ConnectionLimits, LayoutProbe, SecretReader};
use crate::workload::SecretKey;

/// Bounds the open files and the memory for replies, however many databases there are.
const MAX_CONNECTIONS: usize = 256;
/// How often the tasks are compared with the list of databases. It is short beside the pause between two rounds.
const SUPERVISION_INTERVAL: Duration = Duration::from_millis(250);

/// A database to ask. A change of `secret` makes it another one, so its task starts again with the new login.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LiveDatabase {
    pub namespace: Text,
    pub workload: Text,
    pub secret: Option<SecretKey>,
}

#[derive(Clone, Default)]
pub(super) struct LiveDatabases {
    pub databases: HashSet<LiveDatabase>,
    /// The owner to give to their Leases.
    pub owner: Option<OwnerRef>,
}

/// Each database has a task of its own, so that a slow one delays no other. Fails only if a task panics.
pub(super) async fn follow_databases(
    leader: Arc<Leader>,
    live: watch::Receiver<LiveDatabases>,
) -> Result<Infallible, JoinError> {
    let limits = ConnectionLimits::new(MAX_CONNECTIONS, leader.timings.redis_question_time);
    let mut tasks = JoinSet::new();
    let mut task_by_database = HashMap::<LiveDatabase, AbortHandle>::default();
    loop {
        let databases = live.borrow().databases.clone();
        for (_, task) in task_by_database.extract_if(|database, _| !databases.contains(database)) {
            task.abort();
        }
        for database in databases {
            task_by_database.entry(database).or_insert_with_key(|database| {
                let poller = LayoutPoller { leader: leader.clone(), database: database.clone(), live: live.clone() };
                tasks.spawn(poller.run(limits.clone()))
            });
        }
        // A task ends only by a panic, or because it was aborted above.
        while let Some(Err(error)) = tasks.try_join_next() {
            if error.is_panic() {
                return Err(error);
            }
        }
        sleep(SUPERVISION_INTERVAL).await;
    }
}

/// The task of one database.
struct LayoutPoller {
    leader: Arc<Leader>,
    database: LiveDatabase,
    live: watch::Receiver<LiveDatabases>,
}

impl LayoutPoller {
    async fn run(self, limits: ConnectionLimits) -> Infallible {
        let leader = &self.leader;
        let LiveDatabase { namespace, workload, secret } = &self.database;
        let lease_name = format!("{}-layout-{:016x}", leader.webhook_name, stable_hash(&[namespace, workload]));
        let secrets = SecretReader {
            api: leader.api(),
            service_account: leader.webhook_name.clone(),
            namespace: namespace.clone(),
        };
        let mut probe = LayoutProbe::new(secrets, secret.clone(), limits);
        let mut did_last_store_fail = false;
        loop {
            // In an old cache, a member's address may belong to some other pod by now.
            if leader.has_fresh_cache() {
                let (pods, last_shards) = leader.cluster.index().pods_and_last_shards(namespace, workload);
                let layout = probe.ask(pods, last_shards).await;
                let storing = timeout(API_DEADLINE, self.store(&lease_name, layout));
                let result = storing.await.unwrap_or_else(|timed_out| Err(timed_out.into()));
                // Of several failures in a row, only the first is logged.
                if !did_last_store_fail && let Err(error) = &result {
                    tracing::warn!(error = format!("{error:#}"), %namespace, %workload, "cannot store a layout");
                }
                did_last_store_fail = result.is_err();
            }
            sleep(leader.timings.redis_poll_pause).await;
        }
    }

    /// Writes the Lease if the layout has changed, or its time is due to be renewed.
    async fn store(&self, lease_name: &str, layout: ReportedShards) -> anyhow::Result<()> {
        let cluster = &self.leader.cluster;
        let stored = cluster.index().layouts.get(lease_name).cloned().unwrap_or_default();
        let is_recent = stored.record.asked_at.apart_from(now()) < self.leader.timings.layout_renewal;
        if stored.record.layout == layout && is_recent {
            return Ok(());
        }

        let LiveDatabase { namespace, workload, .. } = &self.database;
        let record = LayoutRecord { namespace: namespace.clone(), workload: workload.clone(), asked_at: now(), layout };
        let mut lease = stored.replacement_lease(lease_name, record, now());
        let owners = owner_references(self.live.borrow().owner.as_ref());
        json_patch::merge(&mut lease, &json!({"metadata": {"ownerReferences": owners}}));

        let api = self.leader.api();
        let current_lease = match api.swap_lease(lease_name, lease).await? {
            Some(written) => Some(written),
            // Another write came first. The next round starts from what that one stored.
            None => api.lease(lease_name).await?,
        };
        cluster.learn_lease(lease_name, current_lease.as_ref())
    }
}
