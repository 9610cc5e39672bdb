//! Keeps our labels true on running pods.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Decider, Write};
use crate::model::{Labels, PAIRED_AS_LABEL, Pod, PodState, ROLE_LABEL, SHARD_LABEL, Text, WORKLOAD_LABEL};
use crate::view::{Workload, WorkloadView};
use crate::workload::{Enabled, Stage};

impl Decider<'_> {
    fn relabel(
        &mut self,
        pod: &Arc<Pod>,
        labels: &Labels,
        further: impl Iterator<Item = (&'static str, Option<Text>)>,
    ) {
        let changes: Vec<_> = [WORKLOAD_LABEL, SHARD_LABEL]
            .map(|key| (key, labels.get(key).cloned()))
            .into_iter()
            .chain(further)
            .collect();
        if changes.iter().any(|(key, value)| pod.template.labels.get(key) != value.as_ref()) {
            self.write(Write::Label { pod: pod.clone(), changes });
        }
    }

    pub(super) fn label_members(&mut self, workload: &Workload, view: &WorkloadView) {
        if workload.has_unknown_shards() {
            return;
        }
        let (identity, membership) = (view.identity(), view.membership());
        let roles: HashMap<_, _> = (membership.members().filter(|_| membership.is_live))
            .filter_map(|(_, member)| Some((&member.slot.pod.as_ref()?.name, member.last_known_role())))
            .collect();
        let in_shards = membership.shards.iter().flat_map(|shard| shard.pods().map(move |pod| (pod, Some(shard))));
        for (pod, shard) in in_shards.chain(membership.without_slot.iter().map(|pod| (pod, None))) {
            if pod.state == PodState::Terminating
                || workload.overrides.enabled(pod) == Enabled::False
                || identity.is_stand_in(&pod.template)
            {
                continue;
            }
            // While the database reports no shards, the labels are the last that is known of them.
            let is_undivided = shard.is_some_and(|shard| shard.stage == Stage::Undivided)
                && identity.origin.resource_key.is_some()
                && !membership.is_live;
            let kept = pod.template.labels.get(SHARD_LABEL).filter(|_| is_undivided);
            self.relabel(
                pod,
                &identity.labels(kept.or(shard.map(|shard| &shard.name))),
                identity.further_labels(roles.get(&pod.name).copied()),
            );
        }
    }

    /// A pod whose annotation is misspelt keeps its labels, and with them its budget.
    pub(super) fn unlabel_non_members(&mut self) {
        for (pod, _) in self.namespace.labelled_non_members.iter().filter(|(_, faults)| faults.is_empty()) {
            if self.has_stood(("no member", pod.uid), self.options.timings.owner_grace) {
                self.relabel(pod, &Labels::default(), [(ROLE_LABEL, None), (PAIRED_AS_LABEL, None)].into_iter());
            }
        }
    }
}
