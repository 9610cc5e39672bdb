//! Takes what came of a write: updates the timers, and says which Events follow.

use std::time::Instant;

use super::action::{EvictionPurpose, PlannedEviction, Write, WriteOutcome};
use super::timers::{LastMove, MoveProgress, Timers};
use crate::model::Timings;
use crate::telemetry::{EventNote, EventReason};

/// Returns the Events to publish.
pub fn record_outcome(
    timers: &mut Timers,
    write: Write,
    outcome: WriteOutcome,
    timings: &Timings,
    now: Instant,
) -> Vec<EventNote> {
    if let Some(retry_at) = timers.backoffs.record(&write, &outcome, timings, now) {
        timers.decide_again_by(retry_at);
    }
    match (write, outcome) {
        (Write::StoreEndedWaits { events, .. }, WriteOutcome::Done) => events,
        (Write::EvictPod(eviction), WriteOutcome::Done) => {
            remember_if_repair(timers, &eviction, MoveProgress::UnderWay, now);
            vec![eviction.event_if_evicted]
        }
        (Write::EvictPod(eviction), WriteOutcome::Unknown) => {
            remember_if_repair(timers, &eviction, MoveProgress::Unconfirmed, now);
            Vec::new()
        }
        (Write::EvictPod(eviction), WriteOutcome::Refused(why)) => {
            let text = format!("the eviction of {} was refused, and will be tried again: {why}", eviction.pod.name);
            vec![EventNote { reason: EventReason::MoveRefused, text, ..eviction.event_if_evicted }]
        }
        (Write::ApplyBudget(budget), WriteOutcome::Done | WriteOutcome::Unknown) => {
            timers.remember_written_budget(budget.name, budget.selector, now);
            Vec::new()
        }
        (Write::ApplyBudget(budget), WriteOutcome::Refused(why)) => {
            let text = format!("{}: {why}", budget.event_if_refused.text);
            vec![EventNote { text, ..budget.event_if_refused }]
        }
        _ => Vec::new(),
    }
}

fn remember_if_repair(timers: &mut Timers, eviction: &PlannedEviction, progress: MoveProgress, now: Instant) {
    let EvictionPurpose::Repair { excess } = eviction.purpose else { return };
    let last_move =
        LastMove { evicted_at: now, pod: eviction.pod.uid, shard: eviction.shard.clone(), excess, progress };
    timers.last_moves.insert(eviction.workload.clone(), last_move);
}
