//! The bound pods of a namespace whose labels or anti-affinity can matter to a workload's members.

use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use crate::model::Pod;
use crate::placement::{NodeId, Problem, SlotId};
use crate::view::WorkloadView;
use crate::view::build::SharedPods;

/// A bound pod in the workload's namespace, which may be a member itself.
pub(super) struct Neighbour {
    pub pod: Arc<Pod>,
    pub node: NodeId,
    /// The slot that it fills, if it is a member.
    pub slot: Option<SlotId>,
}

/// The neighbours are listed only when first needed. A workload that is whole and apart never needs them.
pub(in crate::view) struct Neighbours {
    other_pods: SharedPods,
    own_pods: Vec<Arc<Pod>>,
    /// The cached pod that the subject takes the place of, which is no neighbour any more.
    replaced_pod: Option<Arc<Pod>>,
    bound: OnceLock<Vec<Neighbour>>,
}

impl Neighbours {
    pub fn new(other_pods: SharedPods, own_pods: Vec<Arc<Pod>>, replaced_pod: Option<Arc<Pod>>) -> Self {
        Self { other_pods, own_pods, replaced_pod, bound: OnceLock::new() }
    }
}

impl WorkloadView {
    pub(super) fn neighbours(&self) -> &[Neighbour] {
        self.neighbours.bound.get_or_init(|| self.list_neighbours())
    }

    fn list_neighbours(&self) -> Vec<Neighbour> {
        let Neighbours { other_pods, own_pods, replaced_pod, .. } = &self.neighbours;
        let slots_by_pod: HashMap<_, _> = (self.membership.members())
            .filter_map(|(id, member)| Some((Arc::as_ptr(member.slot.pod.as_ref()?), id)))
            .collect();
        // A member may be in both lists, and must be counted once.
        let listed_as_own: HashSet<_> =
            if other_pods.is_empty() { HashSet::default() } else { own_pods.iter().map(|pod| &pod.name).collect() };
        let others = other_pods.iter().filter(|pod| !listed_as_own.contains(&pod.name));

        let mut neighbours = Vec::new();
        for pod in own_pods.iter().chain(others) {
            if replaced_pod.as_ref().is_some_and(|replaced| Arc::ptr_eq(replaced, pod)) {
                continue;
            }
            if let Some(node) = pod.node.as_ref().and_then(|name| self.problem.topology.nodes.find(name)) {
                neighbours.push(Neighbour {
                    pod: pod.clone(),
                    node,
                    slot: slots_by_pod.get(&Arc::as_ptr(pod)).copied(),
                });
            }
        }
        neighbours
    }

    /// Each neighbour with its node. A member's node is taken from `problem`, in which it may be supposed elsewhere.
    pub(super) fn bound_pods<'a>(&'a self, problem: &'a Problem) -> impl Iterator<Item = (&'a Pod, NodeId)> {
        self.neighbours().iter().filter_map(|Neighbour { pod, node, slot }| match slot {
            Some(id) => Some((pod.as_ref(), problem.slot(*id)?.node?)),
            None => Some((pod.as_ref(), *node)),
        })
    }
}
