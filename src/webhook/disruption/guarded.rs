//! Finds whether a pod is a member whose eviction we guard, and builds its view.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::{Cluster, Focus, FreshFacts};
use crate::model::{Grants, Pod, Text, stable_hash};
use crate::placement::{Quorum, SlotId};
use crate::telemetry::{EventNote, EventReason};
use crate::view::{PodOverrides, Requester, Unguarded, WorkloadView};
use crate::workload::{Identity, MembershipScope};

/// A member of a shard whose evictions we guard.
pub struct GuardedMember {
    pub pod: Arc<Pod>,
    /// The member's pod is its subject.
    pub view: WorkloadView,
    pub slot: SlotId,
    /// Whether the pod's own settings let it go unjudged, although some sibling is guarded.
    pub is_exempt: bool,
    /// The end of the name of the Lease that holds the member's grant.
    pub lease_hash: u64,
}

impl GuardedMember {
    /// None if the pod's shard cannot be told, or is not guarded.
    pub fn find(
        cluster: &Cluster,
        namespace: &str,
        pod: &Arc<Pod>,
        identity: Identity,
        fresh: Option<&FreshFacts>,
        requester: Requester,
    ) -> Option<Self> {
        // Where a majority of the primaries must stay up, an eviction depends on every shard. The view then covers the
        // whole workload, and all of its shards share one Lease.
        let scope =
            if identity.quorum() == Quorum::Primaries { MembershipScope::Workload } else { MembershipScope::Shard };
        let inputs = cluster.index().view_inputs(namespace, identity, Focus { fresh, ..Focus::on(pod, scope) }).ok()?;
        let view = cluster.finish_view(inputs);
        let (slot, _) = view.subject()?;
        let shard = view.membership().shards.get(slot.shard)?;
        let overrides = PodOverrides::new(cluster.index().context(namespace), shard.pods());
        match view.check_guarded(shard, &overrides) {
            Ok(()) => {}
            // The shard may be down to one only because its other member was just evicted. The grants tell.
            Err(Unguarded::ShardOfOne) if !view.is_size_known(shard) => {}
            // `budget: off` frees a drain from our checks, and never a move of our own.
            Err(Unguarded::SwitchedOff) if requester.is_spreading() => {}
            Err(_) => return None,
        }
        let shard_name = if view.quorum() == Quorum::Primaries { "" } else { &shard.name };
        let lease_hash = stable_hash(&[namespace, &view.identity().workload, shard_name]);
        let is_exempt = overrides.is_exempt(pod) && !requester.is_spreading();
        Some(Self { pod: pod.clone(), is_exempt, view, slot, lease_hash })
    }

    /// An Event on the set that makes the member's pod. None if the pod has no owner.
    pub fn event(&self, namespace: &Text, reason: EventReason, text: String) -> Option<EventNote> {
        let identity = self.view.identity();
        let subject = identity.origin.event_target(&identity.template)?;
        Some(EventNote { namespace: namespace.clone(), subject, reason, text })
    }

    /// The names of the pods that the ruling depends on, whether or not the cache has them.
    pub fn pods_to_read(&self, grants: &Grants) -> Vec<Text> {
        let mut names: BTreeSet<_> = grants.granted.iter().map(|grant| &grant.pod).collect();
        for (index, shard) in self.view.membership().shards.iter().enumerate() {
            if index == self.slot.shard || self.view.quorum() == Quorum::Primaries {
                names.extend(shard.slots().filter_map(|slot| slot.name.as_ref()));
                names.extend(shard.pods().chain(self.view.outsiders(index)).map(|pod| &pod.name));
            }
        }
        names.into_iter().cloned().collect()
    }
}
