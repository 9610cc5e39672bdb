//! Ends the wait of a member that holds out for a domain, and forgets that once the domain is back.

use std::time::Duration;

use super::{Decider, Write};
use crate::model::{Awaited, EndedWait, Text};
use crate::placement::SlotId;
use crate::telemetry::{EventNote, Reason};
use crate::view::{Diagnosis, WorkloadView};
use crate::workload::{Switch, Wait};

/// All namespaces share one ConfigMap. Past this the oldest go, and each costs one more wait.
const MOST_IN_A_NAMESPACE: usize = 100;

/// The waits that end for one member, and the Event that says so.
pub struct Ending {
    waits: Vec<EndedWait>,
    note: EventNote,
}

impl Decider<'_> {
    pub(super) fn default_wait(&self) -> Duration {
        self.options.timings.repair_after.max(self.options.timings.shortest_default_wait)
    }

    pub(super) fn has_just_ended_wait(&mut self, workload: &Text) -> bool {
        let mut own = self.namespace.ended_waits.iter().filter(|ended| ended.workload == *workload);
        own.any(|ended| self.now < self.timers.since(ended, self.now) + self.options.timings.wait_just_ended)
    }

    /// None is for ever.
    fn longest_wait(&self, wait: Wait, diagnosis: &Diagnosis, is_guessed: bool) -> Option<Duration> {
        let stated = match wait {
            Wait::For(stated) => Some(stated),
            Wait::Auto if !diagnosis.binds_new_volume => Some(self.default_wait()),
            Wait::Auto | Wait::Forever => None,
        };
        let longest = if is_guessed { stated.into_iter().chain([self.default_wait()]).min() } else { stated };
        // The scheduler may simply not have tried a node that has just come.
        longest.map(|longest| {
            if diagnosis.is_unexplained { longest.max(self.options.timings.shortest_default_wait) } else { longest }
        })
    }

    /// Takes a view around a member that the scheduler has refused.
    pub(super) fn wait(&mut self, view: &WorkloadView, diagnosis: &Diagnosis) -> Option<Ending> {
        let (identity, (id, pod)) = (view.identity(), view.subject()?);
        let shard = &view.membership().shards.get(id.shard)?.name;
        let title = view.title(shard);
        if diagnosis.awaited.is_empty() {
            let shortage = diagnosis
                .shortage
                .as_ref()
                .filter(|_| diagnosis.held_by.is_empty() && diagnosis.recreation.is_none())?;
            self.out.findings.members_waiting += 1;
            self.say_if_lasting(
                identity,
                Reason::MemberWaiting,
                format!("{} is Pending: {title} {shortage}", pod.name),
            );
            return None;
        }
        self.out.findings.members_waiting += 1;
        let since = self.timers.since(("waiting", pod.uid, diagnosis.is_unexplained), self.now);
        let (mut ended, mut shortest) = (Vec::new(), None);
        for (awaited, is_guessed) in &diagnosis.awaited {
            let Some(longest) = self.longest_wait(identity.settings.wait, diagnosis, *is_guessed) else { continue };
            shortest = shortest.into_iter().chain([longest]).min();
            if self.timers.has_reached(since + longest, self.now) {
                ended.push(awaited.clone());
            }
        }
        if ended.is_empty() {
            let awaited: Vec<_> = diagnosis.awaited.iter().map(|(awaited, _)| awaited.clone()).collect();
            let text = format!(
                "{name} waits {how_long} for {}, to keep {title} apart. To let it double up now, run: \
                 kubectl -n {} annotate pod {name} shardspread.io/wait=0s --overwrite",
                Awaited::any_of(&awaited),
                self.namespace.name,
                name = pod.name,
                how_long = shortest.map_or("with no limit".into(), |longest| format!("up to {}s", longest.as_secs())),
            );
            self.say_if_lasting(identity, Reason::MemberWaiting, text);
            return None;
        }
        let mending = match (diagnosis.binds_new_volume, identity.settings.repair) {
            (true, _) => {
                "Its new volume makes that last: once such a node exists, shardspread audit lists the move that mends it"
            }
            (false, Switch::On) => "Once such a node exists, repair moves a member there",
            (false, Switch::Off) => "Once such a node exists, evict the pod, or set shardspread.io/repair=on",
        };
        let text = format!(
            "stopped waiting for {}, so {} may double up with another member of {title}. {mending}",
            Awaited::any_of(&ended),
            pod.name
        );
        let record = |awaited| EndedWait {
            workload: identity.workload.clone(),
            awaited,
            shard: shard.clone(),
            position: id.position,
        };
        Some(Ending {
            waits: ended.into_iter().map(record).collect(),
            note: self.note(identity, Reason::WaitEnded, text),
        })
    }

    pub(super) fn record_waits(&mut self, endings: Vec<Ending>) {
        let before = &self.namespace.ended_waits;
        let mut waits: Vec<_> = before.iter().filter(|ended| self.still_holds(ended)).cloned().collect();
        let mut notes = Vec::new();
        for Ending { waits: ended, note } in endings {
            let known = waits.len();
            for new in ended {
                if !waits.iter().any(|old| (&old.workload, &old.awaited) == (&new.workload, &new.awaited)) {
                    waits.push(new);
                }
            }
            notes.extend((waits.len() > known).then_some(note));
        }
        waits.drain(..waits.len().saturating_sub(MOST_IN_A_NAMESPACE));
        if waits != *before {
            self.write(Write::RecordWaits { waits, notes });
        }
    }

    /// A record stays until its member has a node, or else the next pod could be made to wait again.
    fn still_holds(&mut self, ended: &EndedWait) -> bool {
        self.timers.since(ended, self.now);
        let workloads = &self.namespace.workloads;
        let found = workloads.binary_search_by_key(&&ended.workload, |found| &found.identity.workload).ok();
        let Some(workload) = found.and_then(|at| workloads.get(at)) else { return false };
        let Ok(view) = &workload.view else { return true };
        let shard = view.membership().shards.iter().position(|shard| shard.name == ended.shard);
        let slot = shard.map(|shard| SlotId { shard, position: ended.position });
        slot.filter(|slot| view.membership().member(*slot).is_some())
            .is_some_and(|slot| view.node_of(slot).is_none() || !view.has_come(slot, &ended.awaited))
    }
}
