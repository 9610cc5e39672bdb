//! The work queue, in which namespaces wait to decide and to write. It is all that they share, and it has every limit
//! on the leader's use of the processor and of the API server.
//!
//! Namespaces are served in the order in which they come. A decision cannot be interrupted, so there are two workers,
//! and a namespace that was slow to decide last time goes to the second. A write holds no place in the queue while it
//! waits for its answer. So neither a slow decision nor a write that hangs delays an ordinary namespace.
//!
//! Say `shop` takes 5 ms to decide and `huge` takes 2 s. After `shop`, its worker rests for 10 ms, and `shop` may be
//! decided again after 45 ms. `huge` occupies the other worker meanwhile, and is then not decided again for 18 s.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::{Interval, MissedTickBehavior, interval, sleep_until};

/// Fifty writes a second, at most.
pub(super) const WRITE_INTERVAL: Duration = Duration::from_millis(20);
/// A decision that takes this long is slow: it lasts a whole tick of the loop that starts the turns.
const SLOW_DECISION: Duration = Duration::from_millis(100);
/// A namespace rests nine times as long as its decision took, so that one namespace takes at most a tenth of a core.
const NAMESPACE_REST_FACTOR: u32 = 9;
/// A worker rests twice as long as a decision took, counted up to `SLOW_DECISION`. So all ordinary namespaces together
/// take at most a third of a core, however many of them have changed.
const WORKER_REST_FACTOR: u32 = 2;

/// What a namespace's last decision cost.
#[derive(Clone, Copy, Default)]
pub(super) struct DecisionCost {
    duration: Duration,
    /// None before the first decision.
    rest_until: Option<Instant>,
}

impl DecisionCost {
    /// Whether the namespace may be decided again.
    pub fn has_rested(self) -> bool {
        self.rest_until.is_none_or(|time| Instant::now() >= time)
    }
}

/// Tokio's mutexes are fair, so those who wait for one form a queue.
pub(super) struct WorkQueue {
    /// Each worker is locked while it decides, and holds the time at which its rest ends.
    ordinary_worker: Mutex<Instant>,
    slow_worker: Mutex<Instant>,
    write_ticks: Mutex<Interval>,
}

impl WorkQueue {
    pub fn new() -> Self {
        let mut write_ticks = interval(WRITE_INTERVAL);
        // A quiet time must not be made up for with a burst.
        write_ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            ordinary_worker: Mutex::new(Instant::now()),
            slow_worker: Mutex::new(Instant::now()),
            write_ticks: Mutex::new(write_ticks),
        }
    }

    /// Waits for a worker, and runs `decide` on a thread that answers no reviews. Fails if `decide` panics.
    pub async fn run_decision<T: Send + 'static>(
        &self,
        last_cost: DecisionCost,
        decide: impl FnOnce() -> T + Send + 'static,
    ) -> Result<(T, DecisionCost), JoinError> {
        let worker = if last_cost.duration < SLOW_DECISION { &self.ordinary_worker } else { &self.slow_worker };
        let mut worker_rests_until = worker.lock().await;
        sleep_until((*worker_rests_until).into()).await;

        let timed_decision = spawn_blocking(|| {
            let started_at = Instant::now();
            let result = decide();
            (result, started_at.elapsed())
        });
        let (result, duration) = timed_decision.await?;

        let now = Instant::now();
        *worker_rests_until = now + duration.min(SLOW_DECISION) * WORKER_REST_FACTOR;
        Ok((result, DecisionCost { duration, rest_until: Some(now + duration * NAMESPACE_REST_FACTOR) }))
    }

    /// Returns when the caller may make one write.
    pub async fn wait_to_write(&self) {
        self.write_ticks.lock().await.tick().await;
    }
}
