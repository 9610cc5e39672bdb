//! Keeps a pod out of the full domains that its spread or anti-affinity cannot be relied on to see as full.
//!
//! The scheduler counts only pods that are bound. Say orders-0 is absent and its volume is in zone a, and the cap is
//! one member in a zone. A spread would let orders-1 into zone a, so orders-1 also gets the required node affinity
//! `zone NotIn (a)`. A volume counts even while its member runs, since that member may restart while the new pod waits.

use std::collections::BTreeSet;

use super::injection::Injection;
use super::pod_in_shard::{Enforcement, PodInShard};
use crate::model::{LevelKind, Operator, Requirement, Rules, Text};
use crate::placement::tally::Tally;
use crate::placement::topology::{HostNaming, Level};

/// The most domains that one exclusion names, which bounds the pod's size. A spread still counts the members that run.
const MAX_EXCLUDED_DOMAINS: usize = 256;

impl<'a> PodInShard<'a, '_> {
    pub(super) fn add_exclusions(
        &self,
        depth: usize,
        level: &Level,
        cap: usize,
        enforcement: Enforcement,
        injection: &mut Injection,
    ) {
        let problem = self.problem;
        let siblings = || problem.siblings(self.pod.slot);
        let siblings_by_domain = problem.siblings_by_domain(self.pod.slot, depth);
        let is_full = |domain: &&Text| siblings_by_domain.get(domain) >= cap;

        let not_provisional = siblings().filter(|(_, sibling)| !sibling.is_volume_provisional());
        let mut kept_for_volumes: BTreeSet<_> =
            not_provisional.filter_map(|(_, sibling)| sibling.volume_domain(depth)).filter(is_full).collect();
        let pinned = siblings().filter_map(|(id, _)| problem.pinned_domain(id, depth));
        let of_unseen = self.siblings_unseen_by(enforcement, depth).filter_map(|id| problem.occupied_domain(id, depth));
        let mut excluded: BTreeSet<_> = pinned.chain(of_unseen).filter(is_full).collect();

        if level.kind == LevelKind::Node {
            match self.slot.usable.host_naming {
                HostNaming::Always => kept_for_volumes.extend(self.nodes_that_zonal_volumes_need(cap)),
                HostNaming::OnlyForAbsentSibling => {
                    let to_keep = self.open_nodes_of_absent_siblings(&injection.rules);
                    kept_for_volumes.retain(|node| to_keep.contains(node));
                    excluded.clear();
                }
                HostNaming::Never => return,
            }
            kept_for_volumes = self.hostnames_of(&kept_for_volumes);
            excluded = self.hostnames_of(&excluded);
        }
        excluded.extend(&kept_for_volumes);
        if level.kind == LevelKind::Zone {
            if self.can_keep_to_declared_zones() {
                excluded.extend(&self.slot.usable.undeclared_zones);
            }
            // A spread would take a false zone for one more zone with room in it.
            if enforcement == Enforcement::Spread {
                excluded.extend(&problem.topology.false_zones);
            }
        }
        if excluded.is_empty() {
            return;
        }

        let named = || excluded.iter().take(MAX_EXCLUDED_DOMAINS).copied();
        injection.rules.node_requirements.push(Requirement::new(level.key.clone(), Operator::NotIn, named().cloned()));
        for domain in named().filter(|domain| kept_for_volumes.contains(domain)) {
            injection.kept_for_volumes.push((level.key.clone(), domain.clone()));
        }
    }

    /// The names of the nodes with absent siblings' local volumes that this pod could otherwise land on. `rules` are
    /// those that it has so far, for zones and racks.
    fn open_nodes_of_absent_siblings(&self, rules: &Rules) -> Vec<&'a Text> {
        let problem = self.problem;
        let mut names = Vec::new();
        for (_, sibling) in problem.siblings(self.pod.slot) {
            if (sibling.node.is_none() || sibling.is_terminating)
                && sibling.is_fixed_by_volume(problem.topology.node_depth())
                && let Some(id) = sibling.fixed_node()
                && self.slot.usable.contains(id)
                && self.slot.can_reach_volume_from(id)
                && let Some(node) = problem.node(id)
                && rules.excluding(node).next().is_none()
            {
                names.push(&node.name);
            }
        }
        names
    }

    /// False if the pod's volume can be reached from no usable node, as when the volume is in an undeclared zone.
    fn can_keep_to_declared_zones(&self) -> bool {
        let Some(volume) = &self.slot.volume else { return true };
        volume.nodes.iter().any(|node| self.slot.usable.contains(*node))
    }

    /// Node affinity matches the hostname label, which need not be the node's name.
    fn hostnames_of(&self, node_names: &BTreeSet<&Text>) -> BTreeSet<&'a Text> {
        let nodes = &self.problem.topology.nodes;
        node_names.iter().filter_map(|name| nodes.get(nodes.find(name)?)?.hostname()).collect()
    }

    /// The names of the nodes in each zone that has no more nodes than the siblings with volumes there need. The zone
    /// itself stays open, so that the pod can use a new node in that zone.
    fn nodes_that_zonal_volumes_need(&self, node_cap: usize) -> Vec<&'a Text> {
        let problem = self.problem;
        let siblings_with_volumes =
            || problem.siblings(self.pod.slot).filter_map(|(_, sibling)| Some((sibling, sibling.volume.as_ref()?)));
        let volumes_by_zone: Tally<_> =
            siblings_with_volumes().filter_map(|(_, volume)| volume.pinned_zone()).collect();
        let zone_of_own_volume = self.slot.volume.as_ref().and_then(|volume| volume.pinned_zone());

        let mut seen_zones = BTreeSet::new();
        let mut needed_nodes = Vec::new();
        for (sibling, volume) in siblings_with_volumes() {
            let is_local = volume.pins_permanently(problem.topology.node_depth());
            let Some(zone) = volume.pinned_zone() else { continue };
            if is_local || Some(zone) == zone_of_own_volume || !seen_zones.insert(zone) {
                continue;
            }
            let usable_nodes = || volume.nodes.iter().filter(|node| sibling.usable.contains(**node));
            let volumes = volumes_by_zone.get(&zone);
            if usable_nodes().take(volumes + 1).count().saturating_mul(node_cap) <= volumes {
                needed_nodes.extend(usable_nodes().filter_map(|node| problem.node(*node)).map(|node| &node.name));
            }
        }
        needed_nodes
    }
}
