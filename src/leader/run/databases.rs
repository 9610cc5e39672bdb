//! Keeps one task for each database that the decisions say to ask, so that a slow one delays no other.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinError, JoinSet};
use tokio::time::sleep;

use super::context::Leader;
use super::poller::Poller;
use crate::leader::decide::AskedDatabase;
use crate::model::{OwnerRef, Text};

/// The least time between two comparisons of the tasks with the list of databases.
const SUPERVISION_PAUSE: Duration = Duration::from_millis(250);
/// A new leader starts its tasks this far apart, so that neither their questions nor their writes come in bursts.
const START_INTERVAL: Duration = Duration::from_millis(8);

#[derive(Default)]
pub(super) struct AskedDatabases {
    /// By namespace and workload.
    pub databases: HashMap<(Text, Text), Arc<AskedDatabase>>,
    /// The owner to give to their Leases.
    pub owner: Option<OwnerRef>,
}

struct PollerTask {
    handle: AbortHandle,
    /// A change wakes the task, so that a new pod is asked at once.
    database: watch::Sender<Arc<AskedDatabase>>,
}

/// Fails only if a task panics.
pub(super) async fn follow_databases(
    leader: Arc<Leader>,
    mut asked: watch::Receiver<Arc<AskedDatabases>>,
) -> Result<Infallible, JoinError> {
    let mut tasks = JoinSet::new();
    let mut task_by_key = HashMap::<(Text, Text), PollerTask>::default();
    loop {
        sleep(SUPERVISION_PAUSE).await;
        // A task ends only by a panic, or because it was aborted below.
        while let Some(Err(error)) = tasks.try_join_next() {
            if error.is_panic() {
                return Err(error);
            }
        }
        if !asked.has_changed().unwrap_or(false) {
            continue;
        }
        let wanted = asked.borrow_and_update().clone();
        for (_, task) in task_by_key.extract_if(|key, _| !wanted.databases.contains_key(key)) {
            task.handle.abort();
        }
        let mut start_delay = Duration::ZERO;
        for (key, database) in &wanted.databases {
            if let Some(task) = task_by_key.get(key) {
                // An equal question replaces the old one too, so that only one of the two stays in memory.
                task.database.send_if_modified(|current| {
                    let old = std::mem::replace(current, database.clone());
                    !Arc::ptr_eq(&old, database) && old != *database
                });
                continue;
            }
            let (sender, receiver) = watch::channel(database.clone());
            let (namespace, _) = key;
            let poller = Poller::new(leader.clone(), namespace.clone(), receiver, asked.clone());
            task_by_key
                .insert(key.clone(), PollerTask { handle: tasks.spawn(poller.run(start_delay)), database: sender });
            start_delay += START_INTERVAL;
        }
    }
}
