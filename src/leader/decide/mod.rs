//! A view of one namespace, its timers and the time in; actions out.

mod action;
mod budgets;
mod labels;
mod missed;
mod pending;
mod repair;
mod timers;
mod waits;

use std::cmp::Reverse;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::action::{Action, NewBudget, Write, WriteOutcome};
pub use self::timers::Timers;
use crate::model::{OwnerRef, Text, Timings};
use crate::placement::SlotId;
use crate::telemetry::{EventNote, Findings, Reason};
use crate::view::{Health, NamespaceView, PairingTrust, Workload, WorkloadView};
use crate::workload::{Enabled, Identity, MembershipSource, SecretKey};

#[derive(Clone)]
pub struct Options {
    pub timings: Timings,
    /// Owns all that we create, so that an uninstall removes it. None while it cannot be read.
    pub owner: Option<OwnerRef>,
    /// Whether this replica could answer a review.
    pub is_ready: bool,
}

#[derive(Default)]
pub struct Decided {
    /// The most urgent first.
    pub actions: Vec<Action>,
    pub findings: Findings,
    /// Those that are new since the last decision.
    pub missed_members: u64,
    /// The workloads to ask for their layout, each with its `redis-secret`.
    pub live: Vec<(Text, Option<SecretKey>)>,
}

struct Decider<'a> {
    namespace: &'a NamespaceView,
    timers: &'a mut Timers,
    options: &'a Options,
    now: Instant,
    out: Decided,
}

pub fn decide(namespace: &NamespaceView, timers: &mut Timers, options: &Options, now: Instant) -> Decided {
    timers.begin(now);
    let is_present =
        |name| namespace.workloads.binary_search_by_key(&name, |found| found.identity.workload.clone()).is_ok();
    timers.last_moves.retain(|workload, _| is_present(workload.clone()));
    timers.futile.retain(|(workload, _), _| is_present(workload.clone()));

    let mut decider = Decider { namespace, timers, options, now, out: Decided::default() };
    let mut ended = Vec::new();
    for workload in &namespace.workloads {
        decider.report(workload);
        if let Ok(view) = &workload.view {
            decider.label_members(workload, view);
            decider.repair(workload, view);
        }
        for refused in &workload.refused {
            ended.extend(decider.tend_pending(refused));
        }
    }
    (0..namespace.workloads_without_pods).for_each(|_| decider.out.findings.count_workload(Health::Down));
    decider.count_missed_members();
    decider.unlabel_non_members();
    decider.keep_budgets();
    decider.record_waits(ended);
    decider.out.actions.sort_by_key(|action| match action {
        Action::Publish(_) => Reverse(u8::MAX),
        Action::Write(write) => Reverse(write.urgency()),
    });
    decider.out
}

impl Decider<'_> {
    fn report(&mut self, Workload { identity, overrides, view, .. }: &Workload) {
        for (pod, own) in
            overrides.iter().filter(|(pod, own)| pod.node.is_some() && own.settings.enabled != Enabled::False)
        {
            self.out.findings.members += 1;
            self.out.findings.members_without_rules +=
                i64::from(!pod.has_our_rules() && own.settings.enabled == Enabled::True);
        }
        let assessment = view.as_ref().ok().map(|view| view.assess(PairingTrust::MayHaveChanged));
        self.out.findings.count_workload(assessment.as_ref().map_or(Health::Unknown, |found| found.health));
        self.out.findings.mendable_workloads += i64::from(assessment.is_some_and(|found| found.has_mendable_risk()));
        if identity.settings.is_live {
            self.out.live.push((identity.workload.clone(), identity.settings.redis_secret.clone()));
        } else if view.as_ref().is_ok_and(|view| view.identity().pairing.as_ref().is_some_and(|kept| kept.is_resized)) {
            let text = "it has been resized, so its pairing is now a guess: running members keep their shards, and new ones are \
                        taken to form new shards. Set shardspread.io/membership=live to follow the real pairing";
            self.say(identity, Reason::PairingGuessed, text.into());
        }
        for fault in &identity.settings.faults {
            self.say(identity, Reason::BadSetting, fault.to_string());
        }
        match view.as_ref().map(|view| &view.membership().source) {
            Err(refusal) => self.say(identity, Reason::NoRules, format!("its pods get no rules: {refusal}")),
            Ok(MembershipSource::Outdated(why)) => {
                let text = format!("keeping the last known membership, and evicting nothing: {why}");
                self.say_if_lasting(identity, Reason::MembershipUnknown, text);
            }
            Ok(_) => {}
        }
    }

    /// Whether every decision for this long has asked about the same condition.
    fn has_stood(&mut self, condition: impl Hash, long: Duration) -> bool {
        let since = self.timers.since(condition, self.now);
        self.timers.has_reached(since + long, self.now)
    }

    fn write(&mut self, write: Write) {
        if self.timers.may_write(&write, self.now) {
            self.out.actions.push(Action::Write(write));
        }
    }

    fn note(&self, identity: &Identity, reason: Reason, text: String) -> EventNote {
        let namespace = self.namespace.name.clone();
        let Some(subject) = identity.origin.subject(&identity.template) else {
            let itself = OwnerRef {
                api_version: "v1".into(),
                kind: "Namespace".into(),
                name: namespace.clone(),
                ..OwnerRef::default()
            };
            return EventNote {
                namespace,
                subject: Arc::new(itself),
                reason,
                text: format!("{}: {text}", identity.workload),
            };
        };
        EventNote { namespace, subject, reason, text }
    }

    /// For the set that makes this slot's pod.
    fn note_on(&self, view: &WorkloadView, slot: SlotId, reason: Reason, text: String) -> EventNote {
        match view.set_of(slot) {
            Some(set) => EventNote { namespace: self.namespace.name.clone(), subject: set.clone(), reason, text },
            None => self.note(view.identity(), reason, text),
        }
    }

    /// For the set of the shard's first member.
    fn note_on_shard(&self, view: &WorkloadView, shard: usize, reason: Reason, text: String) -> EventNote {
        self.note_on(view, SlotId { shard, position: 0 }, reason, text)
    }

    fn publish(&mut self, note: EventNote) {
        self.out.actions.push(Action::Publish(note));
    }

    fn publish_if_lasting(&mut self, note: EventNote) {
        if self.has_stood((&note.subject, note.reason, &note.text), self.options.timings.event_delay) {
            self.publish(note);
        }
    }

    fn say(&mut self, identity: &Identity, reason: Reason, text: String) {
        self.publish(self.note(identity, reason, text));
    }

    fn say_if_lasting(&mut self, identity: &Identity, reason: Reason, text: String) {
        self.publish_if_lasting(self.note(identity, reason, text));
    }
}
