//! What every step of a decision reads, and where it puts its writes and Events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::action::{Action, Write};
use super::timers::{TimedCondition, Timers};
use crate::databases::sync::SyncQuestion;
use crate::model::{OwnerRef, Text, Timings};
use crate::placement::SlotId;
use crate::telemetry::{EventNote, EventReason, LeaderTotals, WorkloadFindings};
use crate::view::{NamespaceView, Workload, WorkloadView};
use crate::workload::{Identity, RedisSecrets};

/// The inputs of a decision that are the same for every namespace.
#[derive(Clone)]
pub struct DecisionInputs {
    pub timings: Timings,
    /// Our MutatingWebhookConfiguration. It owns all that we create, so that an uninstall leaves nothing behind.
    /// None while it cannot be read.
    pub owner: Option<OwnerRef>,
    /// Whether this shardspread pod could answer an admission review.
    pub can_answer_reviews: bool,
}

#[derive(Default)]
pub struct NamespaceDecision {
    /// The Events, and then the writes with the most urgent first.
    pub actions: Vec<Action>,
    /// The counts for the metrics.
    pub findings: LeaderTotals,
    /// The workloads that need attention.
    pub workload_findings: Vec<WorkloadFindings>,
    /// How many members were created without a call to our webhook since the last decision.
    pub missed_members: u64,
    pub asked_databases: Vec<Arc<AskedDatabase>>,
}

/// A workload whose database the leader must ask, and what it must ask.
#[derive(PartialEq)]
pub struct AskedDatabase {
    pub workload: Text,
    pub secrets: RedisSecrets,
    pub is_asked_for_shards: bool,
    pub sync: Option<SyncQuestion>,
}

/// A decision that is being made.
pub(super) struct Decider<'a> {
    pub namespace: &'a NamespaceView,
    pub timers: &'a mut Timers,
    pub inputs: &'a DecisionInputs,
    pub now: Instant,
    pub decision: NamespaceDecision,
}

pub(super) fn find_workload<'a>(namespace: &'a NamespaceView, name: &Text) -> Option<&'a Workload> {
    let position = namespace.workloads.binary_search_by_key(&name, |workload| &workload.identity.workload).ok()?;
    namespace.workloads.get(position)
}

impl<'a> Decider<'a> {
    pub fn timings(&self) -> &'a Timings {
        &self.inputs.timings
    }

    /// True once every decision for `duration` has passed `condition` here. A decision that does not do so resets the
    /// timer, so call this only while the condition holds.
    pub fn has_persisted(&mut self, condition: &TimedCondition<'_>, duration: Duration) -> bool {
        let since = self.timers.observe(condition, self.now);
        self.timers.has_reached(since + duration, self.now)
    }

    /// Adds the write to the decision, unless an earlier attempt has put it in a back-off.
    pub fn write(&mut self, write: Write) {
        if self.timers.may_write(&write, self.now) {
            self.decision.actions.push(Action::Write(write));
        }
    }

    pub fn publish(&mut self, event: EventNote) {
        self.decision.actions.push(Action::Publish(event));
    }

    /// For a state that any rollout or failover passes through. The Event is published only once every decision
    /// for `event_delay` has offered it.
    pub fn publish_if_persistent(&mut self, event: EventNote) {
        let condition =
            TimedCondition::EventApplies { subject: &event.subject, reason: event.reason, text: &event.text };
        if self.has_persisted(&condition, self.timings().event_delay) {
            self.publish(event);
        }
    }

    /// An Event on the workload's owner or, if the workload has none, on its Namespace.
    pub fn workload_event(&self, identity: &Identity, reason: EventReason, text: String) -> EventNote {
        match identity.origin.event_target(&identity.template) {
            Some(subject) => EventNote { namespace: self.namespace.name.clone(), subject, reason, text },
            None => self.namespace_event(reason, format!("{}: {text}", identity.workload)),
        }
    }

    pub fn namespace_event(&self, reason: EventReason, text: String) -> EventNote {
        let namespace = self.namespace.name.clone();
        let subject = OwnerRef {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            name: namespace.clone(),
            ..OwnerRef::default()
        };
        EventNote { namespace, subject: Arc::new(subject), reason, text }
    }

    /// An Event on the StatefulSet, or other set, that makes this member's pod.
    pub fn member_event(&self, view: &WorkloadView, slot: SlotId, reason: EventReason, text: String) -> EventNote {
        match view.set_of(slot) {
            Some(set) => EventNote { namespace: self.namespace.name.clone(), subject: set.clone(), reason, text },
            None => self.workload_event(view.identity(), reason, text),
        }
    }

    /// An Event on the set of the shard's first member.
    pub fn shard_event(&self, view: &WorkloadView, shard: usize, reason: EventReason, text: String) -> EventNote {
        self.member_event(view, SlotId { shard, position: 0 }, reason, text)
    }
}
