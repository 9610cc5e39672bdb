//! Where reviews wait for their turn. Work that is too costly for the threads that answer reviews goes in as a `Job`,
//! and its result comes out, or nothing if its turn did not come in time.
//!
//! There is one mechanism, the first-come, first-served line of `lines.rs`. This file says which lines a review joins,
//! and `job.rs` says which work is costly. They guarantee the following.
//!
//! 1. **A small review is answered on the spot.** Work under the limits in `job.rs` never becomes a job.
//! 2. **A costly workload or namespace waits behind itself.** A job passes its workload's line, then its namespace's,
//!    and then the line for a thread. So a workload has at most one job in its namespace's line, and a namespace has
//!    at most one in the line for a thread.
//! 3. **No kind of job waits for another kind.** Each `JobKind` has its own lines and threads.
//! 4. **A burst of like pods is planned once.** `create/batch.rs` queues one job for the whole burst.
//! 5. **No review waits past its deadline.** A job leaves its lines when its time is up. A pod's creation then gets
//!    the fallback, and an eviction is told to try again.
//! 6. **Reviews under one Lease take turns,** in a line for that Lease.
//! 7. **Threads and memory are bounded.** Each kind of job runs on at most half of the cores, even if clients hang up.
//!    A line exists only while something is in it, and the listener limits how many reviews are under way.
//!
//! For example, there is one thread, and the namespace `shop` queues fifty large plans for `orders` and then one for
//! `carts`. The namespace `blog` then queues one. Of the fifty, 49 are still in the line of `orders`, and the plan for
//! `carts` is in the line of `shop`. So the plan of `blog` runs second, and the plan for `carts` third.

mod job;
mod lines;

use std::num::NonZero;
use std::sync::LazyLock;

use tokio::time::{Instant, timeout_at};

pub use self::job::{INLINE_EVICTION_SLOTS, INLINE_FALLBACK_SLOTS, INLINE_PLAN_SLOTS, Job, JobKind, has_costly_rules};
use self::lines::{Lines, PlaceInLine};
use crate::model::Text;

/// Half of the cores, so that a flood of one kind of job leaves the others for answering reviews.
static THREADS_PER_JOB_KIND: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2));

/// What a line is for.
#[derive(Clone, PartialEq, Eq, Hash)]
enum LineKey {
    Workload(Job),
    Namespace(JobKind, Text),
    Thread(JobKind),
    /// By the hash in the Lease's name.
    Lease(u64),
}

/// Clones share their lines.
#[derive(Clone, Default)]
pub struct Queue {
    lines: Lines<LineKey>,
}

/// A turn that has come. Dropping it lets the next in line go.
pub struct QueuePermit {
    _places: Vec<PlaceInLine<LineKey>>,
}

impl Queue {
    /// Runs `work` on another thread, in the job's turn. None if the turn has not come by `until`, or `work` panics.
    pub async fn run<T: Send + 'static>(
        &self,
        job: &Job,
        until: Instant,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let permit = self.wait_for_thread(job, until).await?;
        permit.run(work).await
    }

    /// None if the job's turn has not come by `until`.
    pub async fn wait_for_thread(&self, job: &Job, until: Instant) -> Option<QueuePermit> {
        let pass_lines = async {
            let workload = self.lines.wait(LineKey::Workload(job.clone()), 1).await;
            let namespace = self.lines.wait(LineKey::Namespace(job.kind, job.namespace.clone()), 1).await;
            let thread = self.lines.wait(LineKey::Thread(job.kind), *THREADS_PER_JOB_KIND).await;
            QueuePermit { _places: vec![workload, namespace, thread] }
        };
        timeout_at(until, pass_lines).await.ok()
    }

    /// Waits until no other review in this process is writing the Lease. The caller sets the deadline.
    pub async fn wait_for_lease(&self, lease_hash: u64) -> QueuePermit {
        QueuePermit { _places: vec![self.lines.wait(LineKey::Lease(lease_hash), 1).await] }
    }
}

impl QueuePermit {
    /// Runs `work` on another thread. None if `work` panics.
    ///
    /// The permit moves to that thread, because the work goes on even if the review's client hangs up.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let thread = tokio::task::spawn_blocking(move || {
            let result = work();
            drop(self);
            result
        });
        thread.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::time::Duration;

    use futures::FutureExt;

    use super::*;

    fn large_plan(namespace: &str, workload: &str) -> Job {
        Job { kind: JobKind::LargePlan, namespace: namespace.into(), workload: workload.into() }
    }

    fn much_later() -> Instant {
        Instant::now() + Duration::from_mins(1)
    }

    #[tokio::test]
    async fn a_busy_workload_or_namespace_waits_behind_itself() {
        let queue = Queue::default();
        let order = parking_lot::Mutex::new(Vec::new());
        let take_turn = async |namespace, workload| {
            let _permit = queue.wait_for_thread(&large_plan(namespace, workload), much_later()).await.unwrap();
            order.lock().push(workload);
            tokio::task::yield_now().await;
        };
        tokio::join!(
            biased;
            take_turn("shop", "orders"),
            take_turn("shop", "orders"),
            take_turn("shop", "carts"),
            take_turn("blog", "posts"),
        );
        assert_eq!(*order.lock(), ["orders", "posts", "carts", "orders"]);
    }

    #[tokio::test]
    async fn a_job_gives_up_at_its_deadline_and_never_waits_for_another_kind() {
        let queue = Queue::default();
        let job = large_plan("shop", "orders");
        let _running = queue.wait_for_thread(&job, much_later()).await.unwrap();
        assert_eq!(queue.run(&job, Instant::now(), || ()).await, None);
        for kind in [JobKind::SmallPlan, JobKind::Fallback, JobKind::EvictionView] {
            assert_eq!(queue.run(&Job { kind, ..job.clone() }, Instant::now(), || ()).await, Some(()));
        }
    }

    #[tokio::test]
    async fn work_keeps_its_turn_after_its_client_has_gone() {
        let queue = Queue::default();
        let job = large_plan("shop", "orders");
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        assert!(queue.run(&job, much_later(), move || finished.recv()).now_or_never().is_none());
        assert!(queue.wait_for_thread(&job, Instant::now()).await.is_none());
        drop(finish);
        assert!(queue.wait_for_thread(&job, much_later()).await.is_some());
    }

    #[tokio::test]
    async fn only_reviews_under_the_same_lease_take_turns() {
        let queue = Queue::default();
        let first = queue.wait_for_lease(1).await;
        let mut second = pin!(queue.wait_for_lease(1));
        assert!(second.as_mut().now_or_never().is_none());
        assert!(queue.wait_for_lease(2).now_or_never().is_some());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}
