//! The task that measures the cache's age, and frees what the cache no longer uses.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Client;
use tokio::time::{sleep, timeout};

use super::cache::Cluster;
use crate::model::Timings;

/// A sweep passes over every shared string and template with the index locked, so it is done seldom.
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

impl Cluster {
    /// For ever, asks the API server for its version to learn whether it can be reached, and now and then sweeps.
    pub async fn probe_and_sweep(self: Arc<Self>, client: Client, timings: Arc<Timings>) -> Infallible {
        let mut swept_at = Instant::now();
        let mut was_reachable = true;
        loop {
            let is_reachable = matches!(timeout(timings.probe_interval, client.apiserver_version()).await, Ok(Ok(_)));
            if is_reachable {
                self.watch_states.lock().note_api_server_answered();
            }
            if is_reachable && !was_reachable {
                self.api_server_returned.notify_waiters();
            }
            was_reachable = is_reachable;
            if swept_at.elapsed() > SWEEP_INTERVAL {
                swept_at = Instant::now();
                self.expire_direct_reads();
                self.index.write().free_unused();
            }
            sleep(timings.probe_interval).await;
        }
    }

    fn expire_direct_reads(&self) {
        let mut index = self.index.write();
        self.direct_reads.lock().expire(|key| index.remove(key.resource, &key.namespace, &key.name));
    }
}
