//! Ends the wait of a Pending member for a zone or node that does not come, and forgets that once it has come.
//!
//! Zone c is down, and orders-2 stays Pending so as not to share a zone. After its `wait`, we store an [`EndedWait`]:
//! "orders no longer waits for zone c". Every shardspread pod reads that record, so the rules for a new orders-2 let
//! it share a zone, and `pending` recreates the pod. The record goes once orders-2 has a node and zone c is back.

use std::time::Duration;

use foldhash::HashSet;

use super::action::Write;
use super::decider::{Decider, find_workload};
use super::timers::TimedCondition;
use crate::model::{Awaited, EndedWait, Pod, Text, Timings, UnixMillis, WaitScope};
use crate::placement::SlotId;
use crate::telemetry::{EventNote, EventReason};
use crate::view::{Diagnosis, NamespaceView, WorkloadView};
use crate::workload::{Repair, Wait};

/// The waits of one member whose time is up, and the Event to publish once they are stored.
pub(super) struct ExpiredWaits {
    waits: Vec<EndedWait>,
    event: EventNote,
}

impl ExpiredWaits {
    /// For the view's subject. `text` is the Event's.
    fn new(decider: &Decider<'_>, view: &WorkloadView, expired: Vec<Awaited>, text: String) -> Option<Self> {
        let identity = view.identity();
        let (id, _) = view.subject()?;
        let shard = &view.membership().shards.get(id.shard)?.name;
        let mut members = find_workload(decider.namespace, &identity.workload)?.overrides.iter();
        let has_own_wait = members.any(|(_, other)| other.settings.wait != identity.settings.wait);
        let waits = expired.into_iter().map(|awaited| EndedWait {
            workload: identity.workload.clone(),
            awaited,
            shard: shard.clone(),
            position: id.position,
            scope: if has_own_wait { WaitScope::Shard } else { WaitScope::Workload },
        });
        Some(Self { waits: waits.collect(), event: decider.workload_event(identity, EventReason::WaitEnded, text) })
    }
}

/// How long a member waits under `wait: auto`.
pub(super) fn default_wait(timings: &Timings) -> Duration {
    timings.repair_after.max(timings.shortest_default_wait)
}

pub(super) fn has_wait_just_ended(decider: &mut Decider<'_>, workload: &Text) -> bool {
    for ended in decider.namespace.ended_waits.iter().filter(|ended| ended.workload == *workload) {
        let first_seen = decider.timers.observe(&TimedCondition::WaitEnded(ended), decider.now);
        if decider.now < first_seen + decider.timings().wait_just_ended {
            return true;
        }
    }
    false
}

/// `view` is built around a member that the scheduler has refused. Counts and reports that member if it is waiting,
/// and returns those of its waits whose time is up.
pub(super) fn check_wait(
    decider: &mut Decider<'_>,
    view: &WorkloadView,
    diagnosis: &Diagnosis,
) -> Option<ExpiredWaits> {
    let identity = view.identity();
    let (id, pod) = view.subject()?;
    let shard = &view.membership().shards.get(id.shard)?.name;
    let shard_title = view.title(shard);
    if diagnosis.awaited.is_empty() {
        report_shortage(decider, view, diagnosis, pod, &shard_title);
        return None;
    }
    decider.decision.findings.members_waiting += 1;

    let waiting = TimedCondition::MemberWaiting { pod: pod.uid, is_unexplained: diagnosis.is_unexplained };
    let time_already_waited = time_waited_under_earlier_leader(decider, pod);
    let waiting_since =
        decider.timers.observe(&waiting, decider.now.checked_sub(time_already_waited).unwrap_or(decider.now));
    let mut expired = Vec::new();
    let mut shortest_limit = None;
    for (awaited, is_guessed) in &diagnosis.awaited {
        let Some(limit) = wait_limit(decider.timings(), identity.settings.wait, diagnosis, *is_guessed) else {
            continue;
        };
        if shortest_limit.is_none_or(|shortest| limit < shortest) {
            shortest_limit = Some(limit);
        }
        if decider.timers.has_reached(waiting_since + limit, decider.now) {
            expired.push(awaited.clone());
        }
    }
    if expired.is_empty() {
        let text = still_waiting_text(&decider.namespace.name, pod, &shard_title, diagnosis, shortest_limit);
        decider.publish_if_persistent(decider.workload_event(identity, EventReason::MemberWaiting, text));
        return None;
    }

    let text = format!(
        "stopped waiting for {}, so {} may be placed with another member of {shard_title}. {}",
        Awaited::any_of(&expired),
        pod.name,
        how_to_spread_later(diagnosis, identity.settings.repair)
    );
    ExpiredWaits::new(decider, view, expired, text)
}

/// A new leader has no timers. So that it does not start every wait again, its first decision goes by the pod's status.
/// The pod may have been Pending for another reason, so a short wait is always left.
fn time_waited_under_earlier_leader(decider: &Decider<'_>, pod: &Pod) -> Duration {
    let refused_since = pod.unscheduled.as_ref().and_then(|unscheduled| unscheduled.refused_since);
    let (Some(refused_since), 1) = (refused_since, decider.timers.decision_count) else { return Duration::ZERO };
    let most = default_wait(decider.timings()).saturating_sub(decider.timings().shortest_default_wait);
    decider.namespace.viewed_at.since(UnixMillis::from_seconds(refused_since)).min(most)
}

/// `view` is built around a member whose node selector was narrowed as its scheduling gate was lifted. The zones and
/// racks that it lost will never come, so the wait for them ends at once.
pub(super) fn give_up_domains_lost_at_gate(
    decider: &Decider<'_>,
    view: &WorkloadView,
    diagnosis: &Diagnosis,
) -> Option<ExpiredWaits> {
    let (_, pod) = view.subject()?;
    let text = format!(
        "stopped waiting for {}, which {} cannot use since its scheduling gate was lifted",
        Awaited::any_of(&diagnosis.lost_at_gate),
        pod.name
    );
    ExpiredWaits::new(decider, view, diagnosis.lost_at_gate.clone(), text)
}

/// For a member that waits for no zone or node in particular, because the cluster has too few nodes for its shard.
fn report_shortage(
    decider: &mut Decider<'_>,
    view: &WorkloadView,
    diagnosis: &Diagnosis,
    pod: &Pod,
    shard_title: &str,
) {
    let Some(shortage) = &diagnosis.shortage else { return };
    // `pending` deals with a pod that is held by old rules, whether they are its own or another pod's.
    if !diagnosis.held_by.is_empty() || diagnosis.recreation.is_some() {
        return;
    }
    decider.decision.findings.members_waiting += 1;
    let text = format!("{} is Pending: {shard_title} {shortage}", pod.name);
    decider.publish_if_persistent(decider.workload_event(view.identity(), EventReason::MemberWaiting, text));
}

/// How long the member waits for one zone or node. None is for ever.
fn wait_limit(timings: &Timings, setting: Wait, diagnosis: &Diagnosis, is_guessed: bool) -> Option<Duration> {
    let mut default = default_wait(timings);
    if is_guessed && diagnosis.binds_new_volume {
        default = default.max(timings.shortest_wait_for_autoscaler);
    }
    let limit = match setting {
        // What we only guess to exist may never come, so it is not awaited for longer than the default.
        Wait::For(stated) if is_guessed => stated.min(default),
        Wait::For(stated) => stated,
        Wait::Auto | Wait::Forever if is_guessed => default,
        // A volume that is made in the wrong zone cannot be moved.
        Wait::Auto if diagnosis.binds_new_volume => return None,
        Wait::Auto => default,
        Wait::Forever => return None,
    };
    if diagnosis.is_unexplained {
        // The scheduler may simply not have tried a node that has just come.
        return Some(limit.max(timings.shortest_default_wait));
    }
    Some(limit)
}

fn still_waiting_text(
    namespace: &str,
    pod: &Pod,
    shard_title: &str,
    diagnosis: &Diagnosis,
    limit: Option<Duration>,
) -> String {
    let awaited: Vec<_> = diagnosis.awaited.iter().map(|(awaited, _)| awaited.clone()).collect();
    let how_long = match limit {
        Some(limit) => format!("up to {}s", limit.as_secs()),
        None => "with no limit".into(),
    };
    format!(
        "{name} waits {how_long} for {}, to keep {shard_title} apart. To stop waiting and place it with a sibling, run: \
         kubectl -n {namespace} annotate pod {name} shardspread.io/wait=0s --overwrite",
        Awaited::any_of(&awaited),
        name = pod.name,
    )
}

fn how_to_spread_later(diagnosis: &Diagnosis, repair: Repair) -> &'static str {
    if diagnosis.binds_new_volume {
        return "Its new volume will keep it there. Once such a node exists, run shardspread rebalance to move it";
    }
    match repair {
        Repair::Auto => "Once such a node exists, repair moves a member there if all are confirmed to be in sync",
        Repair::On => "Once such a node exists, repair moves a member there",
        Repair::Off => "Once such a node exists, evict the pod, or set shardspread.io/repair=on",
    }
}

/// Stores the namespace's ended waits if they have changed: without those that are no longer needed, and with `expired`.
///
/// The room for them is limited. Records of members that have found a node give way first, and the members that still
/// find no room try again a moment later. A record is never dropped while its member is Pending.
pub(super) fn record_ended_waits(decider: &mut Decider<'_>, expired: Vec<ExpiredWaits>) {
    let namespace = decider.namespace;
    let mut bytes = 0;
    let mut waits = Vec::new();
    let mut spare = Vec::new();
    for ended in &namespace.ended_waits {
        // This keeps the timer running that `has_wait_just_ended` reads.
        decider.timers.observe(&TimedCondition::WaitEnded(ended), decider.now);
        match need_for(namespace, ended) {
            RecordNeed::MemberIsPending => bytes += ended.stored_bytes(),
            RecordNeed::MemberMayRestart => spare.push(ended),
            RecordNeed::None => continue,
        }
        waits.push(ended.clone());
    }

    let mut events = Vec::new();
    let key = |ended: &EndedWait| (ended.workload.clone(), ended.awaited.clone(), ended.only_shard().cloned());
    let mut recorded: HashSet<_> = waits.iter().map(key).collect();
    for ExpiredWaits { waits: mut new, event } in expired {
        new.retain(|it| !recorded.contains(&key(it)));
        let new_bytes: usize = new.iter().map(EndedWait::stored_bytes).sum();
        if !new.is_empty() && bytes + new_bytes <= namespace.room_for_ended_waits {
            bytes += new_bytes;
            recorded.extend(new.iter().map(key));
            waits.extend(new);
            events.push(event);
        }
    }

    let newest_first = spare.into_iter().rev();
    let without_room: HashSet<_> = newest_first
        .filter(|ended| {
            bytes += ended.stored_bytes();
            bytes > namespace.room_for_ended_waits
        })
        .collect();
    waits.retain(|ended| !without_room.contains(ended));
    if waits != namespace.ended_waits {
        decider.write(Write::StoreEndedWaits { waits, events });
    }
}

enum RecordNeed {
    /// Without the record, the member's next pod would be made to wait again.
    MemberIsPending,
    /// The member has a node, and what it waited for has not come. The record spares it a wait if it restarts.
    MemberMayRestart,
    None,
}

fn need_for(namespace: &NamespaceView, ended: &EndedWait) -> RecordNeed {
    let Some(workload) = find_workload(namespace, &ended.workload) else { return RecordNeed::None };
    let Ok(view) = &workload.view else { return RecordNeed::MemberMayRestart };
    let shard = view.membership().shard_index(&ended.shard);
    match shard.map(|shard| SlotId { shard, position: ended.position }).filter(|slot| view.member(*slot).is_some()) {
        Some(slot) if view.node_of(slot).is_none() => RecordNeed::MemberIsPending,
        Some(slot) if !view.has_come(slot, &ended.awaited) => RecordNeed::MemberMayRestart,
        _ => RecordNeed::None,
    }
}
