//! Keeps our two labels true on running pods.

use std::sync::Arc;
use std::time::Duration;

use super::inspection::{Inspection, Wishes};
use super::write::Write;
use crate::cluster::Survey;
use crate::placement::Labels;
use crate::workload::{Enabled, Life, Pod, SHARD_LABEL, Stage, WORKLOAD_LABEL};

/// A pod can be seen before the owner whose settings make it a member.
const OWNER_GRACE: Duration = Duration::from_secs(10);

fn carries(pod: &Pod, labels: &Labels) -> bool {
    [WORKLOAD_LABEL, SHARD_LABEL].iter().all(|key| pod.template.labels.get(key) == labels.get(key))
}

impl Inspection<'_> {
    pub(super) fn label_members(&mut self, survey: &Survey, wishes: &Wishes) {
        let identity = &survey.identity;
        let seated = survey
            .roster
            .shards
            .iter()
            .flat_map(|shard| shard.seats.iter().filter_map(move |seat| Some((seat.pod.as_ref()?, Some(shard)))));
        for (pod, shard) in seated.chain(survey.roster.unseated.iter().map(|pod| (pod, None))) {
            if pod.life == Life::Terminating
                || wishes.enabled(pod) == Enabled::False
                || identity.is_stand_in(&pod.template)
            {
                continue;
            }
            // While the database reports no shards, the labels are the last that is known of them.
            let is_undivided =
                shard.is_some_and(|shard| shard.stage == Stage::Undivided) && identity.lineage.resource_key.is_some();
            let kept = pod.template.labels.get(SHARD_LABEL).filter(|_| is_undivided);
            let labels = identity.labels(kept.or(shard.map(|shard| &shard.name)));
            if !carries(pod, &labels) {
                self.memory.queue(Write::Label { pod: pod.clone(), labels });
            }
        }
    }

    pub(super) fn unlabel_strangers(&mut self) {
        let none = Labels::default();
        let labelled: Vec<Arc<Pod>> = {
            let index = self.guard.cluster.index();
            let (records, context) = (index.namespace(self.namespace), index.context(self.namespace));
            let strangers = records.strangers().filter(|pod| records.has_opted_in() && !carries(pod, &none));
            strangers.filter(|pod| !context.lineage(&pod.name, &pod.template).claims_our_labels()).cloned().collect()
        };
        for pod in labelled {
            if self.memory.has_stood(("stranger", &pod.uid), OWNER_GRACE) {
                self.memory.queue(Write::Label { pod, labels: none.clone() });
            }
        }
    }
}
