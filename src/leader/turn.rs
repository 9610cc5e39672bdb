//! One namespace's turn: a decision if one is due, and then some of its writes.
//!
//! Namespaces share only the lanes and the pace, and queue for each in the order in which they come. One that
//! is costly to decide, or whose writes hang, rests alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;
use tokio::task::JoinError;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep_until};

use super::Leader;
use super::decide::{Action, Options, Timers, Write, WriteOutcome, decide};
use super::run::WRITE_GAP;
use crate::cluster;
use crate::model::{Text, UnixMillis};
use crate::telemetry::Findings;
use crate::workload::SecretKey;

/// A namespace rests nine times as long as its decision took, so it takes at most a tenth of one core.
const REST_FACTOR: u32 = 9;
/// A namespace whose last decision took longer uses the slow lane.
const SLOW: Duration = Duration::from_millis(100);
/// The quick lane is idle for this many times as long as it works, however many namespaces have changed.
const LANE_REST_FACTOR: u32 = 2;
/// After this long, what is left to write is decided afresh.
const WRITING: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// What all namespaces take turns at.
pub struct Shared {
    /// Each holds the time at which it is free again.
    quick_lane: Mutex<Instant>,
    slow_lane: Mutex<Instant>,
    pace: Mutex<Interval>,
}

impl Shared {
    pub fn new() -> Self {
        let mut pace = interval(WRITE_GAP);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { quick_lane: Instant::now().into(), slow_lane: Instant::now().into(), pace: pace.into() }
    }
}

/// What the last decision found.
#[derive(Clone, Default)]
pub struct Found {
    pub findings: Findings,
    pub live: Vec<(Text, Option<SecretKey>)>,
}

/// One namespace between two turns.
#[derive(Default)]
pub struct Guarded {
    pub found: Found,
    /// The index's count at the last decision, and the owner that it was made with.
    decided_with: Option<(u64, Option<Text>)>,
    /// When the last decision began. None if its writes were dropped.
    decided_at: Option<UnixMillis>,
    took: Duration,
    decide_from: Option<Instant>,
    timers: Timers,
    /// The most urgent last.
    writes: Vec<Write>,
    /// How many writes in a row have had no answer.
    unanswered: u32,
    /// The urgency of that kind of write, and until when none of it is made.
    backoff: Option<(u8, Instant)>,
}

impl Guarded {
    /// Whether something has changed, or a timer has run out, since the last decision.
    fn needs_decision(&self, changed_at: u64, options: &Options) -> bool {
        let owner = options.owner.as_ref().map(|owner| &owner.uid);
        let is_current =
            self.decided_with.as_ref().is_some_and(|(at, with)| (*at, with.as_ref()) == (changed_at, owner));
        !is_current || self.timers.is_due(Instant::now())
    }

    fn is_due(&self, changed_at: u64, options: &Options) -> bool {
        self.needs_decision(changed_at, options) && self.decide_from.is_none_or(|from| Instant::now() >= from)
    }

    /// A time before which every change and timer has been acted on. None while writes are left.
    pub fn caught_up_at(&self, changed_at: u64, options: &Options, now: UnixMillis) -> Option<UnixMillis> {
        if !self.writes.is_empty() {
            return None;
        }
        if self.needs_decision(changed_at, options) { self.decided_at } else { Some(now) }
    }

    /// The place of the most urgent write that may be made now.
    fn next_write(&self) -> Option<usize> {
        let paused = self.backoff.filter(|(_, until)| Instant::now() < *until).map(|(urgency, _)| urgency);
        self.writes.iter().rposition(|write| Some(write.urgency()) != paused)
    }

    pub fn wants_turn(&self, changed_at: u64, options: &Options) -> bool {
        self.is_due(changed_at, options) || self.next_write().is_some()
    }

    pub async fn take_turn(
        mut self,
        guard: Arc<Leader>,
        shared: &Shared,
        namespace: &Text,
        options: &Options,
    ) -> Result<Self, JoinError> {
        let changed_at = guard.cluster.index().changed_at(namespace);
        if self.is_due(changed_at, options) {
            self = self.decide(&guard, shared, namespace, options).await?;
        }
        let started = Instant::now();
        while let Some(at) = self.next_write().filter(|_| started.elapsed() < WRITING) {
            shared.pace.lock().await.tick().await;
            if !guard.cluster.is_fresh(guard.timings.leader_max_cache_age) {
                (self.writes, self.decided_with, self.decided_at) = (Vec::new(), None, None);
                break;
            }
            let write = self.writes.remove(at);
            let outcome = guard.write(namespace, &write, options).await;
            if outcome == WriteOutcome::Unknown {
                self.unanswered += 1;
                let pause = Duration::from_secs(1 << self.unanswered.min(5)).min(LONGEST_BACKOFF);
                self.backoff = Some((write.urgency(), Instant::now() + pause));
            } else if self.backoff.is_some_and(|(urgency, _)| urgency == write.urgency()) {
                (self.unanswered, self.backoff) = (0, None);
            }
            let notes = self.timers.note_write(write, outcome, options, Instant::now());
            notes.into_iter().for_each(|note| guard.events.publish(note));
        }
        Ok(self)
    }

    async fn decide(
        mut self,
        guard: &Arc<Leader>,
        shared: &Shared,
        namespace: &Text,
        options: &Options,
    ) -> Result<Self, JoinError> {
        let mut free_at = if self.took < SLOW { &shared.quick_lane } else { &shared.slow_lane }.lock().await;
        sleep_until((*free_at).into()).await;
        let (cluster, name, options) = (guard.cluster.clone(), namespace.clone(), options.clone());
        let deciding = tokio::task::spawn_blocking(move || {
            self.decided_at = Some(cluster::now());
            let (started, changed_at) = (Instant::now(), cluster.index().changed_at(&name));
            let decided = decide(&cluster.namespace_view(&name), &mut self.timers, &options, started);
            (self.decided_with, self.took) =
                (Some((changed_at, options.owner.map(|owner| owner.uid))), started.elapsed());
            (self, decided)
        });
        let (mut guarded, decided) = deciding.await?;
        if decided.missed_members > 0 {
            guard.metrics.count_missed_members(decided.missed_members);
            tracing::warn!(%namespace, "the API server created members without reaching a replica; run `shardspread status`");
        }
        *free_at = Instant::now() + guarded.took.min(SLOW) * LANE_REST_FACTOR;
        guarded.decide_from = Some(Instant::now() + guarded.took * REST_FACTOR);
        (guarded.found, guarded.writes) = (Found { findings: decided.findings, live: decided.live }, Vec::new());
        for action in decided.actions.into_iter().rev() {
            match action {
                Action::Publish(note) => guard.events.publish(note),
                Action::Write(write) => guarded.writes.push(write),
            }
        }
        Ok(guarded)
    }
}
