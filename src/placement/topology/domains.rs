//! Which zones and racks count for one kind of pod. The caps divide a shard's members among the domains that count.
//!
//! A domain counts if it has a node that the pod can use, or can get one. Say the only node is in zone a, and a
//! NodePool offers zones a, b and c. Then three zones count, so three members get a cap of one in each zone, and
//! Karpenter launches nodes in b and c.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::level::Level;
use super::node_pool::{NodePool, NodePoolOffer};
use super::nodes::{NodeId, Nodes};
use super::policy::Policy;
use crate::model::{Awaited, LevelKind, Node, NodeAvailability, PodNeeds, Text};

/// Nearly every cloud region has this many zones.
const USUAL_ZONE_COUNT: usize = 3;
/// A name that no real zone has. A pod that accepts it has not limited itself to a list of zones.
const ANY_OTHER_ZONE: &str = "any-other-zone";

#[derive(Clone, Debug, PartialEq)]
pub enum WhyDomainCounts {
    UsableNode,
    /// As `UsableNode`, in a zone that is down. Only reports tell the two apart: members wait for such a zone.
    Down,
    /// The zone is in the workload's `zones` setting.
    Declared,
    /// The NodePool of this name can launch a node for the pod in the zone.
    NodePool(Text),
    /// The pod can use no node there, and we only suppose that such a node can come.
    Guessed,
}

impl fmt::Display for WhyDomainCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UsableNode => f.write_str("has a usable node"),
            Self::Down => f.write_str("is down: none of its nodes is Ready"),
            Self::Declared => f.write_str("declared"),
            Self::NodePool(name) => write!(f, "offered by NodePool {name}"),
            Self::Guessed => f.write_str("guessed, as more nodes must come"),
        }
    }
}

/// Whether guessed domains count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Guesses {
    Included,
    Excluded,
}

impl Guesses {
    pub(super) fn let_count(self, why: &WhyDomainCounts) -> bool {
        self == Self::Included || *why != WhyDomainCounts::Guessed
    }
}

/// What is known of the zones in which further nodes would come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NewNodeZones {
    /// No zone is declared, and no NodePool offers one.
    Unstated,
    /// The zones are declared, or are those of NodePools whose zones are known.
    Known,
    /// A NodePool serves the pod, and its zones cannot be read.
    UnknownUnderNodePool,
}

/// What the NodePools and the `zones` setting say about the zones of one kind of pod.
pub(super) struct StatedZones {
    pub new_node_zones: NewNodeZones,
    /// Whether the pod can run on some NodePool's nodes.
    pub has_node_pool: bool,
    /// The zones that NodePools offer, each with the first NodePool that does.
    pub offered: BTreeMap<Text, WhyDomainCounts>,
    /// The declared zones that the pod's own rules allow.
    declared: BTreeSet<Text>,
    /// The zones that the pod could have used, had they been declared.
    pub undeclared: BTreeSet<Text>,
}

/// The domains that count, or may be guessed, for one kind of pod.
#[derive(Debug, PartialEq)]
pub(super) struct CountedDomains {
    /// For each level above the node.
    pub by_depth: Vec<BTreeMap<Text, WhyDomainCounts>>,
    /// How many more zones are guessed, whose names we cannot know.
    pub unnamed_zones: usize,
}

impl StatedZones {
    pub fn from_node_pools(pools: &[NodePool], needs: &PodNeeds) -> Self {
        let mut offered = BTreeMap::new();
        let mut has_node_pool = false;
        let mut has_unknown_zones = false;
        for pool in pools {
            match pool.offer_for(needs) {
                NodePoolOffer::Nothing => continue,
                NodePoolOffer::UnknownZones => has_unknown_zones = true,
                NodePoolOffer::Zones(zones) => {
                    for zone in zones {
                        offered.entry(zone).or_insert_with(|| WhyDomainCounts::NodePool(pool.name.clone()));
                    }
                }
            }
            has_node_pool = true;
        }
        let new_node_zones = if has_unknown_zones {
            NewNodeZones::UnknownUnderNodePool
        } else if offered.is_empty() {
            NewNodeZones::Unstated
        } else {
            NewNodeZones::Known
        };
        Self { new_node_zones, has_node_pool, offered, declared: BTreeSet::new(), undeclared: BTreeSet::new() }
    }

    /// Applies the `zones` setting. Outside the declared zones, nodes become unusable and offers are dropped.
    ///
    /// If the pod can use some zones and none of those is declared, the declared names are likely wrong. The setting
    /// is then ignored.
    pub fn limit_to_declared(
        &mut self,
        nodes: &Nodes,
        availability_by_node: &mut [NodeAvailability],
        needs: &PodNeeds,
        policy: &Policy,
    ) {
        if policy.zones.is_empty() {
            return;
        }
        let is_declared = |zone: &Text| policy.zones.iter().any(|name| name.eq_ignore_ascii_case(zone));
        let zones_with_nodes = usable_nodes(nodes, availability_by_node).filter_map(|(_, node)| node.zone());
        let possible_zones: BTreeSet<_> = zones_with_nodes.chain(self.offered.keys()).cloned().collect();
        if !possible_zones.is_empty() && !possible_zones.iter().any(is_declared) {
            return;
        }

        for ((_, node), availability) in nodes.iter().zip(availability_by_node) {
            if node.zone().is_some_and(|zone| !is_declared(zone)) {
                *availability = NodeAvailability::Unusable;
            }
        }
        self.offered.retain(|zone, _| is_declared(zone));
        let as_the_cluster_spells_it = |zone: &Text| {
            let mut known_zones = possible_zones.iter().chain(nodes.iter().filter_map(|(_, node)| node.zone()));
            known_zones.find(|known| known.eq_ignore_ascii_case(zone)).unwrap_or(zone).clone()
        };
        self.declared =
            policy.zones.iter().map(as_the_cluster_spells_it).filter(|zone| needs.allows_zone(zone)).collect();
        self.undeclared = possible_zones.into_iter().filter(|zone| !is_declared(zone)).collect();
        if !self.declared.is_empty() {
            self.new_node_zones = NewNodeZones::Known;
        }
    }

    /// Where a zone counts for several reasons, a later reason here replaces an earlier reason.
    fn counted_zones(
        &self,
        level: &Level,
        usable: &[(NodeId, &Node)],
        needs: &PodNeeds,
    ) -> BTreeMap<Text, WhyDomainCounts> {
        let mut zones = BTreeMap::new();
        if self.new_node_zones != NewNodeZones::Known {
            let allowed = level.domain_names.iter().filter(|zone| needs.allows_zone(zone));
            zones.extend(allowed.map(|zone| (zone.clone(), WhyDomainCounts::Guessed)));
        }
        zones.extend(self.declared.iter().map(|zone| (zone.clone(), WhyDomainCounts::Declared)));
        zones.extend(domains_with_nodes(level, usable));
        zones.extend(self.offered.clone());
        zones
    }

    fn may_guess_unnamed_zones(&self, needs: &PodNeeds, policy: &Policy) -> bool {
        self.new_node_zones == NewNodeZones::UnknownUnderNodePool
            && needs.allows_zone(ANY_OTHER_ZONE)
            && !policy.ended_waits.contains(&Awaited::UnnamedZones)
    }
}

impl CountedDomains {
    /// `levels` are those above the node.
    pub fn new(
        levels: &[Level],
        usable: &[(NodeId, &Node)],
        zones: &StatedZones,
        needs: &PodNeeds,
        policy: &Policy,
    ) -> Self {
        let mut counted = Self { by_depth: Vec::with_capacity(levels.len()), unnamed_zones: 0 };
        for level in levels {
            let mut domains = if level.kind == LevelKind::Zone {
                zones.counted_zones(level, usable, needs)
            } else if usable.is_empty() {
                let allowed = level.domain_names.iter().filter(|name| needs.allows_value(&level.key, name));
                allowed.map(|name| (name.clone(), WhyDomainCounts::Guessed)).collect()
            } else {
                domains_with_nodes(level, usable).collect()
            };
            if level.kind == LevelKind::Zone && zones.may_guess_unnamed_zones(needs, policy) {
                counted.unnamed_zones = USUAL_ZONE_COUNT.saturating_sub(domains.len());
            }
            domains.retain(|name, _| !policy.has_stopped_waiting_for(&level.kind, name));
            counted.by_depth.push(domains);
        }
        counted
    }
}

fn domains_with_nodes(level: &Level, usable: &[(NodeId, &Node)]) -> impl Iterator<Item = (Text, WhyDomainCounts)> {
    let names: BTreeSet<_> = usable.iter().filter_map(|(_, node)| level.domain_name(node)).collect();
    names.into_iter().map(|name| (name.clone(), WhyDomainCounts::UsableNode))
}

pub(super) fn usable_nodes<'a>(
    nodes: &'a Nodes,
    availability_by_node: &[NodeAvailability],
) -> impl Iterator<Item = (NodeId, &'a Node)> {
    let with_availability = nodes.iter().zip(availability_by_node);
    with_availability.filter(|(_, availability)| availability.is_usable()).map(|(node, _)| node)
}
