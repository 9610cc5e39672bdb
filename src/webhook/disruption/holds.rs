//! Remembers how long this shardspread pod has been refusing each eviction. That decides when the `DrainHeld` Event is
//! written, and is reported as the metric `drain_held_seconds`.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::Uid;

/// A drain that has not asked for this long has ended, or has been answered by another shardspread pod.
const FORGET_AFTER: Duration = Duration::from_mins(2);

/// By the uid of the pod that is held.
#[derive(Default)]
pub struct HeldEvictions(Mutex<HashMap<Uid, RefusalTimes>>);

struct RefusalTimes {
    first: Instant,
    last: Instant,
}

impl RefusalTimes {
    fn is_recent(&self, now: Instant) -> bool {
        now.duration_since(self.last) < FORGET_AFTER
    }

    fn held_for(&self) -> Duration {
        self.last.duration_since(self.first)
    }
}

impl HeldEvictions {
    /// Returns how long the pod has been held.
    pub(super) fn note_refusal(&self, pod: Uid, now: Instant) -> Duration {
        let mut by_pod = self.0.lock();
        by_pod.retain(|_, times| times.is_recent(now));
        let times = by_pod.entry(pod).or_insert(RefusalTimes { first: now, last: now });
        times.last = now;
        times.held_for()
    }

    pub(super) fn forget(&self, pod: Uid) {
        self.0.lock().remove(&pod);
    }

    /// The longest that a pod has been held, among those that a drain is still asking for.
    pub fn longest(&self, now: Instant) -> Duration {
        let by_pod = self.0.lock();
        by_pod.values().filter(|times| times.is_recent(now)).map(RefusalTimes::held_for).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_lasts_while_the_drain_keeps_asking() {
        let holds = HeldEvictions::default();
        let pod = Uid::parse("1");
        let start = Instant::now();
        let at = |minutes| start + Duration::from_mins(minutes);
        for minute in 0..=16 {
            assert_eq!(holds.note_refusal(pod, at(minute)), Duration::from_mins(minute));
        }
        assert_eq!([17, 19].map(|minute| holds.longest(at(minute)).as_secs()), [960, 0]);
        assert_eq!(holds.note_refusal(pod, at(19)), Duration::ZERO);
        holds.note_refusal(pod, at(20));
        holds.forget(pod);
        assert_eq!(holds.longest(at(20)), Duration::ZERO);
    }
}
