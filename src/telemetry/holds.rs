//! For how long this replica has been refusing the same evictions.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::Uid;

/// A drain that has not asked for this long has ended, or been served by another replica.
const FORGOTTEN: Duration = Duration::from_mins(2);

/// By pod, the first and the last refusal.
#[derive(Default)]
pub struct Holds(Mutex<HashMap<Uid, (Instant, Instant)>>);

impl Holds {
    /// Returns for how long the pod has been held.
    pub fn note_refusal(&self, pod: Uid, now: Instant) -> Duration {
        let mut holds = self.0.lock();
        holds.retain(|_, (_, last)| now.duration_since(*last) < FORGOTTEN);
        let (first, last) = holds.entry(pod).or_insert((now, now));
        *last = now;
        now.duration_since(*first)
    }

    pub fn release(&self, pod: Uid) {
        self.0.lock().remove(&pod);
    }

    pub(super) fn longest(&self, now: Instant) -> Duration {
        let holds = self.0.lock();
        let current = holds.values().filter(|(_, last)| now.duration_since(*last) < FORGOTTEN);
        current.map(|(first, last)| last.duration_since(*first)).max().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_lasts_while_the_drain_keeps_asking() {
        let (holds, start, pod) = (Holds::default(), Instant::now(), Uid::parse("1"));
        let at = |minutes| start + Duration::from_mins(minutes);
        (0..=16).for_each(|minute| assert_eq!(holds.note_refusal(pod, at(minute)), Duration::from_mins(minute)));
        assert_eq!([17, 19].map(|minute| holds.longest(at(minute)).as_secs()), [960, 0]);
        assert_eq!(holds.note_refusal(pod, at(19)), Duration::ZERO);
        holds.note_refusal(pod, at(20));
        holds.release(pod);
        assert_eq!(holds.longest(at(20)), Duration::ZERO);
    }
}
