//! Which places are left for one slot, given where its siblings and their volumes are.

use std::iter::empty;

use foldhash::HashSet;

use super::problem::{Problem, SlotId};
use super::tally::{Tally, UNLIMITED};
use super::topology::{Guesses, Mode, NodeId, WhyDomainCounts};
use crate::model::{Awaited, LevelKind, Text};

impl Problem {
    /// The open nodes that have room for the slot's pod, and that neither anti-affinity nor other members close to it.
    /// The slot's volumes, and the caps above the node, are not considered.
    pub(super) fn spare_nodes(&self, id: SlotId) -> impl Iterator<Item = NodeId> {
        let taken = self.nodes_taken_by_members(id);
        let slot = self.slot(id);
        let spare = self.topology.nodes.iter().filter(move |(node_id, node)| {
            slot.is_some_and(|slot| {
                slot.usable.is_open(*node_id)
                    && !taken.contains(node_id)
                    && slot.requests.fits_in(self.free_room(*node_id))
                    && slot.closed.as_ref().is_none_or(|closed| !closed.contains(node))
            })
        });
        spare.map(|(node_id, _)| node_id)
    }

    /// The domains of one level that have an open node for the slot, or can get one. Their room is not considered.
    pub fn open_domains(&self, id: SlotId, kind: &LevelKind) -> Box<dyn Iterator<Item = &Text> + '_> {
        let Some((slot, depth)) = self.slot(id).zip(self.topology.depth_of(kind)) else { return Box::new(empty()) };
        let nodes = &self.topology.nodes;
        if *kind == LevelKind::Node {
            return Box::new(nodes.iter().filter(|(node, _)| slot.usable.is_open(*node)).map(|(_, node)| &node.name));
        }
        let Some(level) = self.topology.levels.get(depth) else { return Box::new(empty()) };
        let by_domain = nodes.by_label(&level.key);
        let domains = slot.usable.domains(depth, Guesses::Excluded).filter(move |(name, why)| match why {
            WhyDomainCounts::UsableNode => {
                by_domain.get(*name).into_iter().flatten().any(|node| slot.usable.is_open(*node))
            }
            _ => !nodes.is_zone_down(name),
        });
        Box::new(domains.map(|(name, _)| name))
    }

    /// Where nodes are `required`, the nodes of the slot's siblings. For a slot with no volume, also the nodes that
    /// are at `max-per-node`.
    fn nodes_taken_by_members(&self, id: SlotId) -> HashSet<NodeId> {
        let mut taken = HashSet::default();
        if self.topology.policy.node == Mode::Required {
            taken.extend(self.siblings(id).filter_map(|(_, sibling)| sibling.fixed_node()));
        }
        if let Some(cap) = self.topology.policy.max_per_node
            && self.slot(id).is_some_and(|slot| slot.volume.is_none())
        {
            let members_by_node: Tally<_> = self.slots().filter_map(|(_, slot)| slot.node).collect();
            taken.extend(members_by_node.iter().filter(|(_, count)| *count >= cap).map(|(node, _)| node));
        }
        taken
    }

    /// Whether siblings fill, or will need, every place at this depth that the slot's volume allows.
    ///
    /// Three absent members have volumes in a zone of two nodes, and the cap is one on a node. For each member there
    /// are two places and two rivals, so no place is left.
    pub(super) fn volume_leaves_no_place(&self, id: SlotId, depth: usize, cap: usize) -> bool {
        let Some((slot, level)) = self.slot(id).zip(self.topology.levels.get(depth)) else { return false };
        let Some(volume) = &slot.volume else { return false };
        let siblings_by_domain = self.siblings_by_domain(id, depth);
        if let Some(domain) = volume.pinned_domain(depth) {
            return siblings_by_domain.get(&domain) >= cap;
        }

        // A rival is a sibling that has no node yet, and whose volume allows exactly the same nodes.
        let unbound = self.siblings(id).filter(|(_, sibling)| sibling.node.is_none());
        let their_volumes = unbound.filter_map(|(_, sibling)| sibling.volume.as_ref());
        let rivals =
            their_volumes.filter(|other| other.pinned_domain(depth).is_none() && other.nodes == volume.nodes).count();

        let mut seen_domains = HashSet::default();
        let mut places = 0_usize;
        for node in volume.nodes.iter().filter(|node| slot.usable.contains(**node)).filter_map(|node| self.node(*node))
        {
            if self.topology.policy.has_stopped_waiting_for(&LevelKind::Node, &node.name) {
                continue;
            }
            let domain = level.domain_name(node);
            if seen_domains.insert(domain) {
                let places_in_domain =
                    domain.map_or(UNLIMITED, |name| cap.saturating_sub(siblings_by_domain.get(&name)));
                places = places.saturating_add(places_in_domain);
            }
            if places > rivals {
                return false;
            }
        }
        // With no usable node at all, the siblings are not what keeps the pod out.
        !seen_domains.is_empty()
    }

    /// For a slot whose zonal volume is in a zone with too few nodes: whether the pod should wait for one more node
    /// there before it shares a node with a sibling. It waits if a NodePool can add a node. It also waits if the
    /// siblings there were placed apart by our rules, since the zone must then have had enough nodes.
    pub(super) fn waits_for_node_near_volume(&self, id: SlotId, depth: usize) -> bool {
        let Some(slot) = self.slot(id) else { return false };
        let Some(volume) = &slot.volume else { return false };
        let Some(zone) = volume.pinned_zone() else { return false };
        if depth != self.topology.node_depth() || slot.is_volume_provisional() || volume.pins_permanently(depth) {
            return false;
        }

        let policy = &self.topology.policy;
        let mut nodes = volume.nodes.iter().filter_map(|node| self.node(*node));
        if (!policy.ended_waits.is_empty()
            && nodes.any(|node| policy.has_stopped_waiting_for(&LevelKind::Node, &node.name)))
            || policy.ended_waits.contains(&Awaited::NodeNearVolume(zone.clone()))
        {
            return false;
        }

        let siblings = self.siblings(id).map(|(_, sibling)| sibling);
        let mut nearby = siblings.filter(|sibling| sibling.node.is_some_and(|node| volume.contains(node))).peekable();
        let were_placed_apart = nearby.peek().is_some() && nearby.all(|sibling| sibling.has_node_rule);
        were_placed_apart || slot.usable.has_node_pool()
    }
}
