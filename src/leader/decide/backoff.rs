//! Holds back the writes of one namespace that have not worked, so that they do not use up the rate that all share.
//!
//! There is one [`Backoff`], which doubles its delay from a first value up to a longest one:
//!
//! | After | What waits | Delays, in seconds |
//! | --- | --- | --- |
//! | A write that failed | That kind of write to that object | One fixed delay, from 2 to 30 |
//! | A write that got no answer | That kind of write to any object | 2, 4, 8, 16, 30 |
//! | The recreation of a Pending pod | The next recreation in its slot | 2, 4, … 512 |

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::action::{EvictionPurpose, PlannedEviction, Write, WriteKind, WriteOutcome};
use crate::model::{Text, Timings};

/// Time enough for the cache to show the change that made a write fail.
const SHORT_DELAY: Duration = Duration::from_secs(2);
/// The longest that a failed write waits. Every namespace is decided again this often in any case.
const LONG_DELAY: Duration = Duration::from_secs(30);
/// Eight doublings of the first delay, which is near the default of `--repair-after`.
const LONGEST_RECREATION_DELAY: Duration = Duration::from_secs(512);
/// A slot whose pod has not been recreated for this long starts again from the first delay. It is over twice the
/// longest delay, so a slot that keeps failing is never forgotten.
const RECREATIONS_FORGOTTEN_AFTER: Duration = Duration::from_mins(20);

#[derive(Clone, Copy)]
struct Backoff {
    started_at: Instant,
    delay: Duration,
}

impl Backoff {
    /// The back-off that follows `previous`: twice as long, and no longer than `longest`.
    fn doubled(previous: Option<Self>, longest: Duration, now: Instant) -> Self {
        let delay = previous.map_or(SHORT_DELAY, |previous| doubled_delay(previous.delay, longest));
        Self { started_at: now, delay }
    }

    fn ends_at(self) -> Instant {
        self.started_at + self.delay
    }
}

fn doubled_delay(delay: Duration, longest: Duration) -> Duration {
    (delay * 2).min(longest)
}

#[derive(PartialEq, Eq, Hash)]
struct RecreatedSlot {
    workload: Text,
    shard: Text,
    position: usize,
}

impl RecreatedSlot {
    /// None unless the write recreates a Pending pod.
    fn of(write: &Write) -> Option<Self> {
        let Write::EvictPod(eviction) = write else { return None };
        let PlannedEviction { workload, shard, purpose, .. } = &**eviction;
        let EvictionPurpose::Recreation { position } = *purpose else { return None };
        Some(Self { workload: workload.clone(), shard: shard.clone(), position })
    }
}

#[derive(Default)]
pub(super) struct Backoffs {
    /// By the kind of write and the object's name.
    failed_writes: HashMap<(WriteKind, Text), Backoff>,
    /// The kind of the last write that got no answer, until a write of that kind gets one. If another webhook hangs
    /// on every update of a pod, labels wait and budgets are still written.
    unanswered_kind: Option<(WriteKind, Backoff)>,
    /// Each new pod may be no better than the last, as when the API server cannot reach our webhook.
    recreations: HashMap<RecreatedSlot, Backoff>,
}

impl Backoffs {
    pub fn forget_old(&mut self, now: Instant) {
        self.failed_writes.retain(|_, backoff| now < backoff.ends_at());
        self.recreations.retain(|_, backoff| now < backoff.started_at + RECREATIONS_FORGOTTEN_AFTER);
    }

    /// The time before which this very write must not be decided on again, if there is one.
    pub fn not_before(&self, write: &Write) -> Option<Instant> {
        let after_failure = self.failed_writes.get(&(write.kind(), write.object_name()));
        let after_recreation = RecreatedSlot::of(write).and_then(|slot| self.recreations.get(&slot));
        after_failure.into_iter().chain(after_recreation).map(|backoff| backoff.ends_at()).max()
    }

    /// The kind of write that must not be sent now, if there is one.
    pub fn paused_kind(&self, now: Instant) -> Option<WriteKind> {
        let (kind, backoff) = self.unanswered_kind?;
        if now < backoff.ends_at() { Some(kind) } else { None }
    }

    /// Takes the outcome of a write. If the write failed, returns the time at which it may be tried again.
    pub fn record(
        &mut self,
        write: &Write,
        outcome: &WriteOutcome,
        timings: &Timings,
        now: Instant,
    ) -> Option<Instant> {
        if *outcome == WriteOutcome::Unknown {
            let previous = self.unanswered_kind.map(|(_, backoff)| backoff);
            self.unanswered_kind = Some((write.kind(), Backoff::doubled(previous, LONG_DELAY, now)));
        } else if self.unanswered_kind.is_some_and(|(kind, _)| kind == write.kind()) {
            self.unanswered_kind = None;
        }

        let may_have_taken_effect = matches!(outcome, WriteOutcome::Done | WriteOutcome::Unknown);
        if may_have_taken_effect && let Some(slot) = RecreatedSlot::of(write) {
            let previous = self.recreations.get(&slot).copied();
            self.recreations.insert(slot, Backoff::doubled(previous, LONGEST_RECREATION_DELAY, now));
        }

        let delay = match (write, outcome) {
            (_, WriteOutcome::Done) => return None,
            (Write::EvictPod(_) | Write::FailOver(_), WriteOutcome::Refused(_)) => {
                timings.repair_after.clamp(SHORT_DELAY, LONG_DELAY)
            }
            (Write::LabelPod { .. } | Write::ApplyBudget(_), _) => LONG_DELAY,
            _ => SHORT_DELAY,
        };
        let backoff = Backoff { started_at: now, delay };
        self.failed_writes.insert((write.kind(), write.object_name()), backoff);
        Some(backoff.ends_at())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays_in_seconds(longest: Duration, count: usize) -> Vec<u64> {
        let delays = std::iter::successors(Some(SHORT_DELAY), |delay| Some(doubled_delay(*delay, longest)));
        delays.take(count).map(|delay| delay.as_secs()).collect()
    }

    #[test]
    fn a_delay_doubles_up_to_its_limit() {
        assert_eq!(delays_in_seconds(LONG_DELAY, 6), [2, 4, 8, 16, 30, 30]);
        assert_eq!(delays_in_seconds(LONGEST_RECREATION_DELAY, 10), [2, 4, 8, 16, 32, 64, 128, 256, 512, 512]);
    }
}
