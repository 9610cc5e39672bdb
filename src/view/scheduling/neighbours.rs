//! The bound pods whose rules, or labels, matter to a workload.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use crate::model::Pod;
use crate::placement::{NodeId, SlotId};
use crate::view::WorkloadView;
use crate::view::build::SharedPods;

/// A bound pod in the workload's namespace.
pub(in crate::view) struct Neighbour {
    pub pod: Arc<Pod>,
    pub node: NodeId,
    /// A member follows its slot, so that supposed moves are seen.
    pub slot: Option<SlotId>,
}

/// They are gone through only when asked for, which a workload that is whole and apart never does.
pub(in crate::view) struct Neighbours {
    others: SharedPods,
    members: Vec<Arc<Pod>>,
    /// The cached pod that the subject takes the place of.
    replaced: Option<Arc<Pod>>,
    bound: OnceLock<Vec<Neighbour>>,
}

impl Neighbours {
    pub fn new(others: SharedPods, members: Vec<Arc<Pod>>, replaced: Option<Arc<Pod>>) -> Self {
        Self { others, members, replaced, bound: OnceLock::new() }
    }
}

impl WorkloadView {
    pub(in crate::view) fn neighbours(&self) -> &[Neighbour] {
        let Neighbours { others, members, replaced, bound } = &self.neighbours;
        bound.get_or_init(|| {
            let slots =
                self.membership.members().filter_map(|(id, slot)| Some((Arc::as_ptr(slot.slot.pod.as_ref()?), id)));
            let in_slots: HashMap<_, _> = slots.collect();
            let listed: HashSet<_> = members.iter().filter(|_| !others.is_empty()).map(Arc::as_ptr).collect();
            let pods = members.iter().chain(others.iter().filter(|pod| !listed.contains(&Arc::as_ptr(pod))));
            let neighbour = |pod: &Arc<Pod>| {
                let node = self.problem.topology.nodes.find(pod.node.as_ref()?)?;
                Some(Neighbour { pod: pod.clone(), node, slot: in_slots.get(&Arc::as_ptr(pod)).copied() })
            };
            pods.filter(|pod| replaced.as_ref().is_none_or(|old| !Arc::ptr_eq(old, pod)))
                .filter_map(neighbour)
                .collect()
        })
    }
}
