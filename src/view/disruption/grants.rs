//! What has come of the evictions that were allowed lately.
//!
//! Two drains ask for orders-0 and orders-1 in the same second, and both pods are still Ready. The first review
//! records a grant for orders-0 in a Lease. The second finds that grant, and refuses orders-1.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Grant, Grants, HandoverStage, Pod, PodState, Text, Timings, UnixMillis};
use crate::view::WorkloadView;

/// We are never told whether an eviction that we allowed took place, so this is read from its pod.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GrantOutcome {
    /// The pod is still there, and its eviction may still be under way.
    Leaving,
    Gone,
    /// Something else must have refused the eviction.
    Stayed,
}

/// A grant that has not expired, and what has come of it.
pub(super) struct PastEviction<'a> {
    pub grant: &'a Grant,
    pub outcome: GrantOutcome,
    /// The name of the shard that the pod is in now or, if it has gone, that it was in.
    pub shard: &'a Text,
    /// The name of the pod's node, where that is known.
    pub node: Option<&'a Text>,
}

impl WorkloadView {
    pub(super) fn past_evictions<'a>(
        &'a self,
        grants: &'a Grants,
        now: UnixMillis,
        timings: &Timings,
    ) -> Vec<PastEviction<'a>> {
        let mut pods_by_name = HashMap::<&Text, (&Arc<Pod>, &Text)>::default();
        for (index, shard) in self.membership.shards.iter().enumerate() {
            pods_by_name.extend(shard.pods().chain(self.outsiders(index)).map(|pod| (&pod.name, (pod, &shard.name))));
        }
        let describe = |grant: &'a Grant| match pods_by_name.get(&grant.pod) {
            Some(&(pod, shard)) if pod.uid == grant.uid && pod.state != PodState::Terminating => {
                // A sibling that went just after a switchover could hand the role straight back.
                let has_just_handed_over = grants.handover_of(grant.uid).is_some_and(|handover| {
                    handover.stage != HandoverStage::Wanted && handover.has_time_left(now, timings)
                });
                let has_lapsed = grant.age(now) >= timings.grant_lapse && !has_just_handed_over;
                let outcome = if has_lapsed { GrantOutcome::Stayed } else { GrantOutcome::Leaving };
                PastEviction { grant, outcome, shard, node: pod.node.as_ref() }
            }
            _ => PastEviction { grant, outcome: GrantOutcome::Gone, shard: &grant.shard, node: grant.node.as_ref() },
        };
        grants.granted.iter().map(describe).collect()
    }
}
