//! What the leader remembers of one namespace between two decisions.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Options;
use super::action::{Eviction, Purpose, Write, WriteOutcome};
use super::missed::Newest;
use crate::model::{Budget, Selector, Text, Uid};
use crate::telemetry::{EventNote, Reason};

/// Volumes and other namespaces' pods matter too, and do not mark a namespace as changed.
const RESYNC: Duration = Duration::from_secs(30);
const SHORTEST_BACKOFF: Duration = Duration::from_secs(2);
/// A slot that has not been recreated for this long may be recreated at once again.
const RECREATIONS_FORGOTTEN: Duration = Duration::from_mins(20);

pub(super) struct LastMove {
    pub at: Instant,
    pub evicted: Uid,
    pub shard: Text,
    pub excess: usize,
    pub progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    /// The eviction got no answer, and its pod has not been seen to go.
    Unconfirmed,
    UnderWay,
    /// Its shard has been whole again, and the move judged.
    Over,
}

#[derive(Default)]
pub struct Timers {
    due_at: Option<Instant>,
    /// When each condition was first seen: by this decision, and by the one before.
    since: HashMap<u64, Instant>,
    since_before: HashMap<u64, Instant>,
    /// Until when a write is not tried again.
    paused: HashMap<(u8, Text), Instant>,
    /// By workload, shard and position: when its Pending pod was last recreated, and how often in a row.
    recreations: HashMap<(Text, Text, usize), (Instant, u32)>,
    /// By name, each budget that was written and has yet to be seen in the cache.
    unseen_budgets: HashMap<Text, (Selector, Instant)>,
    /// By workload.
    pub(super) last_moves: HashMap<Text, LastMove>,
    /// By workload and shard: the excess that a move failed to lower.
    pub(super) futile: HashMap<(Text, Text), usize>,
    pub(super) decisions: usize,
    /// None while no review is expected.
    pub(super) newest: Option<Newest>,
}

impl Timers {
    /// Whether a timer has run out, so that the same view could give other actions.
    pub fn is_due(&self, now: Instant) -> bool {
        self.due_at.is_none_or(|at| now >= at)
    }

    pub(super) fn wake_by(&mut self, at: Instant) {
        self.due_at = self.due_at.map(|due| due.min(at));
    }

    pub(super) fn begin(&mut self, now: Instant) {
        self.due_at = Some(now + RESYNC);
        self.since_before = self.since.drain().collect();
        self.paused.retain(|_, until| *until > now);
        self.recreations.retain(|_, (at, _)| now < *at + RECREATIONS_FORGOTTEN);
        self.decisions += 1;
    }

    /// Since when every decision has asked about this condition.
    pub(super) fn since(&mut self, condition: impl Hash, now: Instant) -> Instant {
        let key = self.since.hasher().hash_one(condition);
        *self.since.entry(key).or_insert_with(|| self.since_before.get(&key).copied().unwrap_or(now))
    }

    /// If the time has not come, the namespace is due again then.
    pub(super) fn has_reached(&mut self, at: Instant, now: Instant) -> bool {
        if now < at {
            self.wake_by(at);
        }
        now >= at
    }

    pub(super) fn budgets_just_put(&self) -> impl Iterator<Item = (&Text, &Selector)> {
        self.unseen_budgets.iter().map(|(name, (selector, _))| (name, selector))
    }

    /// One that someone else changed at once is never seen, and is forgotten in time.
    pub(super) fn forget_budgets_seen(&mut self, cached: &BTreeMap<Text, Budget>, now: Instant) {
        self.unseen_budgets.retain(|name, (selector, at)| {
            now < *at + RESYNC && cached.get(name).is_none_or(|budget| budget.selector.as_ref() != Some(selector))
        });
    }

    pub(super) fn may_write(&mut self, write: &Write, now: Instant) -> bool {
        let mut not_before = self.paused.get(&(write.urgency(), write.name())).copied();
        // If each new pod is no better than the last, as when the API server cannot reach us, the pause doubles.
        if let Write::Evict(eviction) = write
            && let Purpose::Recreation { position } = eviction.purpose
            && let Some((at, count)) =
                self.recreations.get(&(eviction.workload.clone(), eviction.shard.clone(), position))
        {
            not_before = not_before.max(Some(*at + Duration::from_secs(1 << (*count).min(9))));
        }
        not_before.is_none_or(|at| self.has_reached(at, now))
    }

    /// Takes what came of a write, and returns the Events that follow from it.
    pub fn note_write(
        &mut self,
        write: Write,
        outcome: WriteOutcome,
        options: &Options,
        now: Instant,
    ) -> Vec<EventNote> {
        // A write that fails must not use up the rate that others need.
        let pause = match (&write, &outcome) {
            (_, WriteOutcome::Done) => None,
            (Write::Evict(_), WriteOutcome::Refused(_)) => {
                Some(options.timings.repair_after.clamp(SHORTEST_BACKOFF, RESYNC))
            }
            (Write::Label { .. } | Write::PutBudget(_), _) => Some(RESYNC),
            _ => Some(SHORTEST_BACKOFF),
        };
        if let Some(pause) = pause {
            self.paused.insert((write.urgency(), write.name()), now + pause);
            self.wake_by(now + pause);
        }
        match (write, outcome) {
            (Write::RecordWaits { notes, .. }, WriteOutcome::Done) => notes,
            (Write::Evict(eviction), WriteOutcome::Done) => {
                self.note_eviction(&eviction, Progress::UnderWay, now);
                vec![eviction.note]
            }
            (Write::Evict(eviction), WriteOutcome::Unknown) => {
                self.note_eviction(&eviction, Progress::Unconfirmed, now);
                Vec::new()
            }
            (Write::Evict(eviction), WriteOutcome::Refused(why)) => {
                let text = format!("the eviction of {} was refused, and will be tried again: {why}", eviction.pod.name);
                vec![EventNote { reason: Reason::MoveRefused, text, ..eviction.note }]
            }
            (Write::PutBudget(budget), WriteOutcome::Done | WriteOutcome::Unknown) => {
                self.unseen_budgets.insert(budget.name, (budget.selector, now));
                Vec::new()
            }
            (Write::PutBudget(budget), WriteOutcome::Refused(why)) => {
                vec![EventNote { text: format!("{}: {why}", budget.note.text), ..budget.note }]
            }
            _ => Vec::new(),
        }
    }

    fn note_eviction(
        &mut self,
        Eviction { pod, workload, shard, purpose, .. }: &Eviction,
        progress: Progress,
        now: Instant,
    ) {
        match *purpose {
            Purpose::Repair { excess } => {
                self.last_moves.insert(
                    workload.clone(),
                    LastMove { at: now, evicted: pod.uid, shard: shard.clone(), excess, progress },
                );
            }
            Purpose::Recreation { position } => {
                let (at, count) =
                    self.recreations.entry((workload.clone(), shard.clone(), position)).or_insert((now, 0));
                (*at, *count) = (now, *count + 1);
            }
        }
    }
}
