//! Takes costly plans off the threads that answer reviews, and shares the rest fairly.

use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::model::stable_hash;

const STRIPES: usize = 64;

/// One plan at a time for a workload and for a namespace. Each queue is first come, first served,
/// so a tenant with many large plans waits behind itself, and others wait for at most one of them.
pub struct Queue {
    workloads: Vec<Arc<Semaphore>>,
    namespaces: Vec<Arc<Semaphore>>,
    cores: Arc<Semaphore>,
}

impl Queue {
    pub fn new() -> Self {
        let stripes = || (0..STRIPES).map(|_| Arc::new(Semaphore::new(1))).collect();
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2);
        Self { workloads: stripes(), namespaces: stripes(), cores: Arc::new(Semaphore::new(cores)) }
    }

    /// None if its turn did not come in time.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        workload: &str,
        until: Instant,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        self.turn(namespace, workload, until).await?.run(job).await
    }

    pub async fn turn(&self, namespace: &str, workload: &str, until: Instant) -> Option<Turn> {
        let stripe = |stripes: &[Arc<Semaphore>], key: &[&str]| {
            stripes.get(usize::try_from(stable_hash(key) % STRIPES as u64).ok()?).cloned()
        };
        let gates = [
            stripe(&self.workloads, &[namespace, workload])?,
            stripe(&self.namespaces, &[namespace])?,
            self.cores.clone(),
        ];
        let turn = async {
            let mut permits = Vec::new();
            for gate in gates {
                permits.extend(gate.acquire_owned().await);
            }
            Turn(permits)
        };
        timeout_at(until, turn).await.ok()
    }
}

pub struct Turn(Vec<OwnedSemaphorePermit>);

impl Turn {
    /// The job holds the turn itself, since it runs on even if the client goes away.
    pub async fn run<T: Send + 'static>(self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        tokio::task::spawn_blocking(move || (job(), drop(self.0)).0).await.ok()
    }
}
