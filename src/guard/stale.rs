//! Recreates a pod that has never been scheduled and is held only by rules that we would no longer give.

use std::sync::Arc;
use std::time::Duration;

use super::inspection::Inspection;
use super::write::{Eviction, Write};
use crate::cluster::Survey;
use crate::placement::Rules;
use crate::telemetry::{MoveCause, Reason};
use crate::workload::{Certainty, Enabled, Life, Membership, Pod};

/// Nodes of a pool that is scaling up arrive one by one, and for a while it looks as if zones were gone.
const SHORTEST_WAIT: Duration = Duration::from_secs(10);
/// Slots planned in one inspection of a workload.
const EFFORT: usize = 20_000;

fn is_held(pod: &Pod) -> bool {
    let is_replaced = pod.template.is_owned_by("StatefulSet") || pod.template.is_owned_by("ReplicaSet");
    let is_refused =
        pod.waiting.as_ref().is_some_and(|waiting| waiting.refusal.is_some() && !waiting.ours.hard().is_empty());
    is_replaced && is_refused && pod.life != Life::Terminating
}

impl Inspection<'_> {
    pub(super) fn free_stale_pods(&mut self, survey: &Survey) {
        if matches!(survey.roster.certainty, Certainty::Outdated(_)) {
            return;
        }
        let most = (EFFORT / survey.problem.slots().count().max(1)).max(1);
        for pod in survey.roster.pods().filter(|pod| is_held(pod)).take(most) {
            let Some(fresh) = self.rules_that_would_free(pod) else { continue };
            let caps: Vec<_> = fresh.spread.iter().map(|spread| (&spread.topology_key, spread.max_skew)).collect();
            if self.memory.has_stood((&pod.uid, caps), self.guard.repair_after.max(SHORTEST_WAIT)) {
                let note = format!("recreated {}, which was Pending on rules that no longer fit the cluster", pod.name);
                let notice = self.notice(&survey.identity, Reason::StaleRules, note);
                self.memory.queue(Write::Evict(Box::new(Eviction {
                    pod: pod.clone(),
                    cause: MoveCause::StaleRules,
                    notice,
                    attempt: None,
                })));
            }
        }
    }

    /// The rules that the pod would get today, if they leave it a node and its present ones leave none.
    fn rules_that_would_free(&self, pod: &Arc<Pod>) -> Option<Rules> {
        let waiting = pod.waiting.as_ref()?;
        let sighting = {
            let index = self.guard.cluster.index();
            let Membership::Member(identity) = index.context(self.namespace).identify(&pod.name, &pod.template) else {
                return None;
            };
            index
                .sight(
                    self.namespace,
                    Some(*identity).filter(|identity| identity.settings.enabled == Enabled::True)?,
                    Some(pod),
                )
                .ok()?
        };
        let survey = sighting.survey();
        let (slot, plan) = (survey.roster.newcomer?, survey.problem.plan());
        let planned = plan.node(slot)?;
        let fresh = Some(survey.injection(&plan, slot, &waiting.own)?.rules.hard())
            .filter(|fresh| *fresh != waiting.ours.hard())?;

        let neighbours: Vec<_> = self.guard.cluster.index().namespace(self.namespace).pods().cloned().collect();
        let is_shut_out = pod
            .obstacles(&survey.problem, slot, &waiting.ours, &neighbours)?
            .iter()
            .all(|(_, obstacles)| !obstacles.is_empty());
        let would_start = pod
            .obstacles(&survey.problem, slot, &fresh, &neighbours)?
            .iter()
            .any(|(node, obstacles)| *node == planned && obstacles.is_empty());
        (is_shut_out && would_start).then_some(fresh)
    }
}
