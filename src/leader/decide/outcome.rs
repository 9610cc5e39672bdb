//! Takes what came of a write: updates the timers, and says which Events follow.

use std::time::Instant;

use super::action::{EvictionPurpose, PlannedEviction, PlannedFailover, Write, WriteOutcome};
use super::repair::StepProgress;
use super::timers::Timers;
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
            remember_if_repair(timers, &eviction, StepProgress::UnderWay, now);
            vec![eviction.event_if_evicted]
        }
        (Write::EvictPod(eviction), WriteOutcome::Unknown) => {
            remember_if_repair(timers, &eviction, StepProgress::Unconfirmed, now);
            Vec::new()
        }
        (Write::EvictPod(eviction), WriteOutcome::Refused(why)) => {
            let text = format!("the eviction of {} was refused, and will be tried again: {why}", eviction.pod.name);
            vec![EventNote { reason: EventReason::MoveRefused, text, ..eviction.event_if_evicted }]
        }
        (Write::FailOver(failover), outcome) => record_failover(timers, *failover, outcome, now),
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

fn remember_if_repair(timers: &mut Timers, eviction: &PlannedEviction, progress: StepProgress, now: Instant) {
    let EvictionPurpose::Repair(step) = &eviction.purpose else { return };
    timers.repairs.entry(eviction.workload.clone()).or_default().begin(step.clone(), progress, now);
}

fn record_failover(
    timers: &mut Timers,
    failover: PlannedFailover,
    outcome: WriteOutcome,
    now: Instant,
) -> Vec<EventNote> {
    let PlannedFailover { primary, replica, workload, step, event_if_done } = failover;
    if outcome == WriteOutcome::Superseded {
        return Vec::new();
    }
    // Even a failover that fails can pause the clients, so every try counts.
    let memory = timers.repairs.entry(workload).or_default();
    memory.count_try(&step, now);
    let (reason, result) = match outcome {
        WriteOutcome::Done => {
            memory.begin(step, StepProgress::UnderWay, now);
            return vec![event_if_done];
        }
        WriteOutcome::Refused(why) => (EventReason::MoveRefused, format!("is not possible, as {why}")),
        WriteOutcome::Unknown | WriteOutcome::Superseded => {
            memory.begin(step, StepProgress::Unconfirmed, now);
            (EventReason::HandoverFailed, "was asked for, and was not seen to happen".into())
        }
    };
    let text = format!("a failover from {} to {}, to spread the primaries, {result}", primary.name, replica.name);
    vec![EventNote { reason, text, ..event_if_done }]
}
