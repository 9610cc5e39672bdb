//! The metrics and Events that follow from the review of an eviction or a delete.

use std::sync::Arc;
use std::time::Instant;

use super::evictor::Route;
use super::guarded::GuardedMember;
use super::holds::HeldEvictions;
use super::judge::ReviewResult;
use super::request::DisruptionRequest;
use crate::cluster::Cluster;
use crate::model::{GrantCause, Grants, Node, Role, Text, Timings};
use crate::telemetry::{EventNote, EventReason, Events, EvictionOutcome, Metrics};
use crate::view::Hold;

const WAY_OUT: &str =
    "To go on regardless, annotate this object with shardspread.io/guard-rollouts=off, or delete the pod yourself";

pub struct Reporter {
    pub cluster: Arc<Cluster>,
    pub metrics: Arc<Metrics>,
    pub events: Arc<Events>,
    pub timings: Timings,
    pub held_evictions: Arc<HeldEvictions>,
}

pub fn describe_hold(member: &GuardedMember, hold: &Hold) -> String {
    format!("{} must stay for now: {hold}", member.pod.name)
}

impl Reporter {
    pub fn count(&self, route: Route, outcome: EvictionOutcome) {
        match route {
            Route::Evict => self.metrics.count_eviction(outcome),
            Route::Delete => self.metrics.count_delete(outcome),
        }
    }

    pub fn publish(&self, namespace: &Text, member: &GuardedMember, reason: EventReason, text: String) {
        if let Some(event) = member.event(namespace, reason, text) {
            self.events.publish(event);
        }
    }

    /// `result` has the cause if the request could not be judged.
    pub fn report(&self, route: Route, request: &DisruptionRequest, result: &Result<ReviewResult, String>) {
        let namespace = &request.namespace;
        let outcome = match result {
            Ok(ReviewResult::Ignored) => EvictionOutcome::Ignored,
            Ok(ReviewResult::Granted(member, grants)) => {
                self.report_grant(route, namespace, member, grants);
                EvictionOutcome::Granted
            }
            Ok(ReviewResult::Refused(member, hold, grants)) => {
                tracing::debug!(%namespace, why = describe_hold(member, hold), "refused a disruption");
                match route {
                    Route::Evict => self.report_held_drain(namespace, member, hold),
                    Route::Delete => self.report_held_rollout(namespace, member, hold, grants),
                }
                EvictionOutcome::Refused
            }
            Err(cause) => {
                self.report_doubt(route, request, cause);
                EvictionOutcome::Unsure
            }
        };
        self.count(route, outcome);
    }

    fn report_doubt(&self, route: Route, request: &DisruptionRequest, cause: &str) {
        let DisruptionRequest { namespace, pod_name, .. } = request;
        let Some(pod) = self.cluster.index().namespace(namespace).pod(pod_name).cloned() else { return };
        if route == Route::Evict {
            self.held_evictions.note_refusal(pod.uid, Instant::now());
        } else if let Some(subject) = pod.template.owner.clone() {
            let text =
                format!("the rollout is waiting. The shard of {pod_name} could not be checked, as {cause}. {WAY_OUT}");
            self.events.publish(EventNote {
                namespace: namespace.clone(),
                subject,
                reason: EventReason::RolloutHeld,
                text,
            });
        }
    }

    fn report_grant(&self, route: Route, namespace: &Text, member: &GuardedMember, grants: &Grants) {
        let GuardedMember { pod, view, slot, .. } = member;
        self.held_evictions.forget(pod.uid);
        let Some(grant) = grants.of(pod.uid) else { return };
        if grant.cause == GrantCause::RolloutThatStoppedWaiting {
            let text = format!(
                "the rollout goes on with {}, as the member that it waited for made no progress, and may need this change",
                pod.name
            );
            self.publish(namespace, member, EventReason::RolloutStoppedWaiting, text);
        }
        let must_go = route == Route::Delete || view.node_of(*slot).is_some_and(Node::is_leaving);
        // Where a handover was tried, the leader has said what came of it.
        if must_go && grant.role == Role::Primary && view.may_we_hand_over() && grants.handover_of(pod.uid).is_none() {
            let text = "a primary goes with no handover, as no sibling was confirmed in sync in time".to_owned();
            self.publish(namespace, member, EventReason::NoHandover, text);
        }
    }

    /// Most refusals end once a sibling has restarted, so only one that lasts gets the `DrainHeld` Event.
    fn report_held_drain(&self, namespace: &Text, member: &GuardedMember, hold: &Hold) {
        let held_for = self.held_evictions.note_refusal(member.pod.uid, Instant::now());
        if held_for >= self.timings.drain_held_event_delay
            && let Some(node) = &member.pod.node
        {
            let text = format!("the drain of {node} is waiting. {}", describe_hold(member, hold));
            self.publish(namespace, member, EventReason::DrainHeld, text);
        }
    }

    /// Nobody reads the refusal that a controller gets, so the Event comes at once.
    fn report_held_rollout(&self, namespace: &Text, member: &GuardedMember, hold: &Hold, grants: &Grants) {
        if matches!(hold, Hold::HandingOver(_)) {
            return;
        }
        let now = self.cluster.index().now();
        let held_for = grants.rollout_of(member.pod.uid).map(|entry| entry.since.apart_from(now)).unwrap_or_default();
        let is_stuck = hold.has_no_limit() && held_for >= self.timings.rollout_patience;
        let text = format!("the rollout is waiting. {}. {WAY_OUT}", describe_hold(member, hold));
        self.publish(
            namespace,
            member,
            if is_stuck { EventReason::RolloutStuck } else { EventReason::RolloutHeld },
            text,
        );
    }
}
