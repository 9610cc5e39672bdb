//! Finds the members that the API server created without calling us.

use foldhash::HashSet;

use super::Decider;
use crate::model::{ADMITTED_LABEL, Pod, Uid};
use crate::telemetry::Reason;
use crate::workload::Enabled;

/// The second in which the newest pod of the last decision was created, and the pods of that second. Only the API
/// server's clock is used.
#[derive(Default)]
pub(super) struct Newest(u32, HashSet<Uid>);

impl Newest {
    fn precedes(&self, pod: &Pod) -> bool {
        pod.created_at > self.0 || (pod.created_at == self.0 && !self.1.contains(&pod.uid))
    }
}

/// A pod that is over a limit is left unchanged, and so shows nothing.
fn has_missed_us(pod: &Pod) -> bool {
    !pod.has_our_rules() && pod.label(ADMITTED_LABEL).is_none() && pod.template.over_limit.is_none()
}

impl Decider<'_> {
    pub(super) fn count_missed_members(&mut self) {
        let namespace = self.namespace;
        let is_expected = self.options.is_ready
            && namespace.has_opted_in
            && self.has_stood("reviews are expected", self.options.timings.reviews_expected_after);
        let second = namespace.pods.iter().map(|pod| pod.created_at).max().unwrap_or_default();
        let uids = namespace.pods.iter().filter(|pod| pod.created_at == second).map(|pod| pod.uid).collect();
        let last = std::mem::replace(&mut self.timers.newest, is_expected.then_some(Newest(second, uids)));
        let Some(last) = last.filter(|_| is_expected) else { return };
        for (pod, identity) in namespace.workloads.iter().flat_map(|workload| workload.overrides.iter()) {
            if identity.settings.enabled == Enabled::True && last.precedes(pod) && has_missed_us(pod) {
                self.out.missed_members += 1;
                let text = "a pod was created without rules, as the API server did not reach shardspread, which was ready. \
                            Run `shardspread status`, mend the network path, and then evict the pod";
                self.say(identity, Reason::WebhookMissed, text.into());
            }
        }
    }
}
