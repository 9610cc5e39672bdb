//! The part of the cluster that a member is confined to, by its volumes or by a node pool of its own.

use std::sync::Arc;

use super::{NodeFilter, NodeId, Operator, Text, Tier, Topology};

#[derive(Debug, PartialEq)]
pub struct Confinement {
    /// Sorted, and usable or not.
    pub(super) nodes: Vec<NodeId>,
    /// For each level, the one domain that holds all of those nodes.
    pins: Vec<Option<Text>>,
}

impl Confinement {
    pub fn contains(&self, node: NodeId) -> bool {
        self.nodes.binary_search(&node).is_ok()
    }

    pub fn only_node(&self) -> Option<NodeId> {
        self.nodes.first().copied().filter(|_| self.nodes.len() == 1)
    }

    /// The domains that hold it, widest first.
    pub fn places<'a>(&'a self, topology: &'a Topology) -> impl Iterator<Item = (&'a Tier, &'a Text)> {
        topology.levels.iter().zip(&self.pins).filter_map(|(level, pin)| Some((&level.tier, pin.as_ref()?)))
    }

    pub(super) fn pin(&self, depth: usize) -> Option<&Text> {
        self.pins.get(depth)?.as_ref()
    }
}

impl Topology {
    /// The nodes that all of these filters select.
    ///
    /// Drivers name zones and hosts under labels of their own, so the domains are read from the
    /// nodes that match. A volume whose node is gone confines nothing: the pod may bind a new one.
    pub fn confinement(&self, filters: &[Arc<NodeFilter>]) -> Option<Arc<Confinement>> {
        if filters.is_empty() {
            return None;
        }
        self.confinements.get_or_make(filters.to_vec(), || self.confine(filters))
    }

    fn confine(&self, filters: &[Arc<NodeFilter>]) -> Option<Arc<Confinement>> {
        let nodes: Vec<_> =
            self.nodes.iter().filter(|(_, node)| filters.iter().all(|filter| filter.selects(node))).collect();
        let pins: Vec<_> = (self.levels.iter())
            .map(|level| match nodes.split_first() {
                Some(((_, first), rest)) => level
                    .name(first)
                    .filter(|name| rest.iter().all(|(_, node)| level.name(node) == Some(name)))
                    .cloned(),
                None => named_zone(filters).filter(|_| level.tier == Tier::Zone).cloned(),
            })
            .collect();
        let confines = !nodes.is_empty() || pins.iter().any(Option::is_some);
        confines.then(|| Arc::new(Confinement { nodes: nodes.iter().map(|(id, _)| *id).collect(), pins }))
    }
}

/// The zone of a zonal volume, for when that zone has no node to read it from.
fn named_zone(filters: &[Arc<NodeFilter>]) -> Option<&Text> {
    let rules = || filters.iter().flat_map(|filter| filter.requirements());
    let mut zones = rules()
        .filter(|rule| rule.key.ends_with("zone") && rule.operator == Operator::In)
        .flat_map(|rule| &rule.values);
    let first = zones.next()?;
    let is_zonal = rules().all(|rule| rule.key.ends_with("zone") || rule.key.ends_with("region"));
    (is_zonal && zones.all(|zone| zone == first)).then_some(first)
}
