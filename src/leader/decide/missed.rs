//! Finds the members that the API server created without calling our webhook, as when a firewall is in the way.
//!
//! Each decision remembers the newest pods that it saw. A member that is newer than those, and that has no mark of
//! ours, was missed. Pods are compared only with each other, so our own clock plays no part.

use super::decider::Decider;
use super::timers::{NewestPods, TimedCondition};
use crate::model::Pod;
use crate::telemetry::EventReason;
use crate::view::NamespaceView;
use crate::workload::Enabled;

pub(super) fn count_missed_members(decider: &mut Decider<'_>) {
    let namespace = decider.namespace;
    let are_reviews_expected = decider.inputs.can_answer_reviews
        && namespace.has_opted_in
        && decider.has_persisted(&TimedCondition::ReviewsExpected, decider.timings().reviews_expected_after);
    if !are_reviews_expected {
        decider.timers.newest_pods = None;
        return;
    }
    let Some(previous_newest) = decider.timers.newest_pods.replace(newest_pods(namespace)) else { return };
    for (pod, identity) in namespace.workloads.iter().flat_map(|workload| workload.overrides.iter()) {
        if identity.settings.enabled == Enabled::True && is_newer(pod, &previous_newest) && pod.has_missed_webhook() {
            decider.decision.missed_members += 1;
            let text = "a pod was created without rules, as the API server did not reach shardspread, which was ready. \
                        Run `shardspread status`, fix the network path, and then evict the pod";
            decider.publish(decider.workload_event(identity, EventReason::WebhookMissed, text.into()));
        }
    }
}

fn newest_pods(namespace: &NamespaceView) -> NewestPods {
    let created_at = namespace.pods.iter().map(|pod| pod.created_at).max().unwrap_or_default();
    let uids = namespace.pods.iter().filter(|pod| pod.created_at == created_at).map(|pod| pod.uid).collect();
    NewestPods { created_at, uids }
}

fn is_newer(pod: &Pod, newest: &NewestPods) -> bool {
    pod.created_at > newest.created_at || (pod.created_at == newest.created_at && !newest.uids.contains(&pod.uid))
}
