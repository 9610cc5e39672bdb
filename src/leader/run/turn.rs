//! One namespace's turn: a decision if one is due, and then some of its writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinError;

use super::context::Leader;
use super::queue::{DecisionCost, WorkQueue};
use super::send::send_write;
use crate::cluster::{self, Cluster};
use crate::leader::decide::{
    Action, AskedDatabase, DecisionInputs, NamespaceDecision, Timers, Write, WriteKind, decide, record_outcome,
};
use crate::model::{Text, UnixMillis};
use crate::telemetry::{LeaderTotals, WorkloadFindings};

/// A turn starts no write after this long, which is time for 25. If the namespace has changed meanwhile, its next
/// decision replaces the remaining writes.
const MAX_WRITING_TIME: Duration = Duration::from_millis(500);

/// What a namespace's last decision found, besides its actions.
#[derive(Clone, Default)]
pub(super) struct LastDecision {
    pub findings: LeaderTotals,
    pub workload_findings: Arc<[WorkloadFindings]>,
    pub asked_databases: Vec<Arc<AskedDatabase>>,
}

/// When a decision was made, and from which inputs.
struct DecisionStamp {
    started_at: UnixMillis,
    /// The index's count of changes to the namespace.
    change_count: u64,
    owner_uid: Option<Text>,
}

/// One namespace between two turns.
#[derive(Default)]
pub(super) struct NamespaceState {
    pub last_decision: LastDecision,
    /// None before the first decision, and after a decision's writes were dropped.
    stamp: Option<DecisionStamp>,
    cost: DecisionCost,
    timers: Timers,
    /// The most urgent last.
    unsent_writes: Vec<Write>,
}

impl NamespaceState {
    /// Whether something has changed, or a timer has run out, since the last decision.
    fn needs_decision(&self, change_count: u64, inputs: &DecisionInputs) -> bool {
        let Some(stamp) = &self.stamp else { return true };
        let owner_uid = inputs.owner.as_ref().map(|owner| &owner.uid);
        stamp.change_count != change_count
            || stamp.owner_uid.as_ref() != owner_uid
            || self.timers.is_due(Instant::now())
    }

    fn should_decide_now(&self, change_count: u64, inputs: &DecisionInputs) -> bool {
        self.needs_decision(change_count, inputs) && self.cost.has_rested()
    }

    /// The position in `unsent_writes` of the most urgent write that may be sent now.
    fn next_write(&self) -> Option<usize> {
        if self.unsent_writes.is_empty() {
            return None;
        }
        let paused_kind = self.timers.paused_write_kind(Instant::now());
        self.unsent_writes.iter().rposition(|write| Some(write.kind()) != paused_kind)
    }

    pub fn needs_turn(&self, change_count: u64, inputs: &DecisionInputs) -> bool {
        self.should_decide_now(change_count, inputs) || self.next_write().is_some()
    }

    /// A time before which every change and timer has been acted on. None while writes are left.
    pub fn caught_up_at(&self, change_count: u64, inputs: &DecisionInputs, now: UnixMillis) -> Option<UnixMillis> {
        if !self.unsent_writes.is_empty() {
            return None;
        }
        if self.needs_decision(change_count, inputs) {
            return self.stamp.as_ref().map(|stamp| stamp.started_at);
        }
        Some(now)
    }

    /// Fails only if the decision panics.
    pub async fn take_turn(
        mut self,
        leader: &Leader,
        queue: &WorkQueue,
        namespace: &Text,
        inputs: &DecisionInputs,
    ) -> Result<Self, JoinError> {
        let change_count = leader.cluster.index().changed_at(namespace);
        if self.should_decide_now(change_count, inputs) {
            let last_cost = self.cost;
            let job = self.into_decision_job(leader.cluster.clone(), namespace.clone(), inputs.clone());
            let ((state, decision), cost) = queue.run_decision(last_cost, job).await?;
            self = Self { cost, ..state };
            self.accept_decision(leader, namespace, decision);
        } else if self.needs_decision(change_count, inputs) {
            self.drop_unsent_disruptions();
        }
        self.send_writes(leader, queue, namespace, inputs).await;
        Ok(self)
    }

    /// While a namespace that has changed rests, its old decision may be wrong, as after `repair: off`. A label or a
    /// budget can be put right afterwards, and an eviction cannot. The next decision repeats those that still apply.
    fn drop_unsent_disruptions(&mut self) {
        self.unsent_writes.retain(|write| !matches!(write.kind(), WriteKind::EvictPod | WriteKind::FailOver));
    }

    /// The job runs on another thread, so it takes the state along and gives it back beside the decision.
    fn into_decision_job(
        mut self,
        cluster: Arc<Cluster>,
        namespace: Text,
        inputs: DecisionInputs,
    ) -> impl FnOnce() -> (Self, NamespaceDecision) {
        move || {
            let now = Instant::now();
            // The count is read before the view is built, so that a change in between leads to another decision.
            self.stamp = Some(DecisionStamp {
                started_at: cluster::now(),
                change_count: cluster.index().changed_at(&namespace),
                owner_uid: inputs.owner.as_ref().map(|owner| owner.uid.clone()),
            });
            let view = cluster.namespace_view(&namespace, self.timers.pod_to_resume_at());
            let decision = decide(&view, &mut self.timers, &inputs, now);
            (self, decision)
        }
    }

    /// Publishes the decision's Events, and replaces any unsent writes with its own.
    fn accept_decision(&mut self, leader: &Leader, namespace: &Text, decision: NamespaceDecision) {
        if decision.missed_members > 0 {
            leader.metrics.count_missed_members(decision.missed_members);
            tracing::warn!(%namespace, "the API server created members without reaching a replica; run `shardspread status`");
        }
        self.last_decision = LastDecision {
            findings: decision.findings,
            workload_findings: decision.workload_findings.into(),
            asked_databases: decision.asked_databases,
        };
        self.unsent_writes = Vec::new();
        for action in decision.actions.into_iter().rev() {
            match action {
                Action::Publish(event) => leader.events.publish(event),
                Action::Write(write) => self.unsent_writes.push(write),
            }
        }
    }

    async fn send_writes(&mut self, leader: &Leader, queue: &WorkQueue, namespace: &Text, inputs: &DecisionInputs) {
        let started_at = Instant::now();
        while started_at.elapsed() < MAX_WRITING_TIME
            && let Some(position) = self.next_write()
        {
            queue.wait_to_write().await;
            if !leader.has_fresh_cache() {
                // The writes may be wrong by now. With no stamp, the namespace is decided again once the cache is fresh.
                self.unsent_writes = Vec::new();
                self.stamp = None;
                return;
            }
            let write = self.unsent_writes.remove(position);
            let outcome = send_write(leader, namespace, &write, inputs.owner.as_ref()).await;
            for event in record_outcome(&mut self.timers, write, outcome, &inputs.timings, Instant::now()) {
                leader.events.publish(event);
            }
        }
    }
}
