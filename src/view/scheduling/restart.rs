//! Whether an evicted pod has somewhere to start again. A cluster's every member is asked about, so this
//! is an estimate: each pod is taken alone, and hard spreads of its own are not looked at.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::fit::NodeFit;
use crate::model::{LEGACY_ZONE, LabelIndex, Node, NodeFilter, Pod, Resources, Text, ZONE};
use crate::placement::{ClosedDomains, Load, Mode, NodeId, Nodes, SlotId};
use crate::view::WorkloadView;
use crate::workload::{Enabled, Wait};

/// Until when an evicted pod is Pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    /// Or until its node returns, if that is sooner.
    WaitEnds,
    NodeReturns,
}

/// A pod that a drain would evict.
pub(in crate::view) struct Evictee<'a> {
    pub namespace: &'a Text,
    pub pod: &'a Arc<Pod>,
    /// Its node, as a place in the list of those that are planned for.
    pub node: usize,
    pub volumes: Vec<Arc<NodeFilter>>,
    pub slot: Option<(&'a WorkloadView, SlotId)>,
    pub gets_rules: bool,
}

/// Open nodes with their free room, by zone.
type Open<'a> = BTreeMap<Option<&'a Text>, Vec<(NodeId, &'a Node, Resources)>>;

pub(in crate::view) struct Restarts<'a> {
    nodes: Vec<(NodeId, &'a Node)>,
    labels: LabelIndex<'a>,
    load: &'a Load,
    /// By the addresses of a pod's filter and its volumes'.
    open: HashMap<Vec<*const NodeFilter>, Rc<Open<'a>>>,
}

/// The domains that rules close to one pod. Whole zones are apart, so that they are passed over at once.
#[derive(Default)]
struct Barred<'a> {
    zones: HashSet<&'a Text>,
    others: ClosedDomains,
}

impl<'a> Barred<'a> {
    fn bar(&mut self, key: &Text, node: &'a Node) {
        match node.zone().filter(|_| [ZONE, LEGACY_ZONE].contains(&key.as_str())) {
            Some(zone) => drop(self.zones.insert(zone)),
            None => self.others.close(key, node),
        }
    }
}

impl<'a> Restarts<'a> {
    pub fn new(nodes: &'a Nodes, load: &'a Load) -> Self {
        let mut labels = LabelIndex::default();
        nodes.iter().enumerate().for_each(|(place, (_, node))| labels.add(place, node.labels.pairs()));
        Self { nodes: nodes.iter().collect(), labels, load, open: HashMap::default() }
    }

    fn open_to(&mut self, Evictee { pod, volumes, .. }: &Evictee<'_>) -> Rc<Open<'a>> {
        let (filter, Self { nodes, labels, load, open }) = (&pod.template.filter, self);
        let made = open.entry([filter].into_iter().chain(volumes).map(Arc::as_ptr).collect()).or_insert_with(|| {
            // Each local volume has a filter of its own, which names one node.
            let narrowed = volumes.iter().find_map(|volume| match volume.terms.as_slice() {
                [term] => labels.candidates([].into_iter(), &term.match_expressions),
                _ => None,
            });
            let mut by_zone = Open::new();
            for &(id, node) in
                narrowed.unwrap_or_else(|| (0..nodes.len()).collect()).iter().filter_map(|at| nodes.get(*at))
            {
                // Pods of any size share this list, so room is left out here and checked for each pod.
                let no_requests = Resources::default();
                if (NodeFit { filter, volumes, new_volumes: &[], requests: no_requests }).can_run(
                    node,
                    no_requests,
                    None,
                ) {
                    let free = node.allocatable - load.get(&node.name).copied().unwrap_or_default();
                    by_zone.entry(node.zone()).or_default().push((id, node, free));
                }
            }
            Rc::new(by_zone)
        });
        made.clone()
    }

    /// None if the pod can start again while these nodes are cordoned.
    pub fn pending(&mut self, evictee: &Evictee<'_>, is_cordoned: impl Fn(NodeId) -> bool) -> Option<Until> {
        let (open, template) = (self.open_to(evictee), &evictee.pod.template);
        let fit = NodeFit {
            filter: &template.filter,
            volumes: &evictee.volumes,
            new_volumes: &[],
            requests: template.requests,
        };
        let has_node = |barred: &Barred<'_>| {
            let zones = open.iter().filter(|(zone, _)| zone.is_none_or(|zone| !barred.zones.contains(zone)));
            let mut nodes = zones.flat_map(|(_, nodes)| nodes);
            nodes.any(|(id, node, free)| !is_cordoned(*id) && fit.can_run(node, *free, Some(&barred.others)))
        };
        let mut barred = Barred::default();
        let Some((view, id)) = evictee.slot else { return (!has_node(&barred)).then_some(Until::NodeReturns) };
        let is_on_local_disk = !evictee.volumes.is_empty()
            && evictee
                .volumes
                .iter()
                .flat_map(|volume| volume.keys())
                .any(|key| !key.ends_with("zone") && !key.ends_with("region"));
        if view.problem.slot(id).is_some_and(|slot| slot.usable.has_node_pool()) && !is_on_local_disk {
            return None;
        }
        for term in template.constraints.anti_affinity() {
            let others = view.bound_pods(&view.problem).filter(|(other, _)| other.name != evictee.pod.name);
            let repelling = others.filter(|(other, _)| term.selects(&template.labels, |key| other.label(key)));
            repelling.filter_map(|(_, node)| view.node(node)).for_each(|node| barred.bar(&term.topology_key, node));
        }
        let settings = &view.identity.settings;
        let mut full = if evictee.gets_rules && settings.enabled == Enabled::True {
            view.problem.full_domains(id)
        } else {
            Vec::new()
        };
        // A member whose volume fixes its zone gets no rule there.
        full.retain(|(key, ..)| evictee.volumes.is_empty() || ![ZONE, LEGACY_ZONE].contains(&key.as_str()));
        let gives_way = |mode: Mode| mode == Mode::Balanced && settings.wait != Wait::Forever;
        [(false, Until::NodeReturns), (true, Until::WaitEnds)].into_iter().find_map(|(passing, until)| {
            let rules = full.iter().filter(|(_, mode, _)| gives_way(*mode) == passing);
            rules.for_each(|(key, _, node)| barred.bar(key, node));
            (!has_node(&barred)).then_some(until)
        })
    }
}
