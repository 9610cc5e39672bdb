//! How even a layout must be, as limits that the search checks each time it places a member.
//!
//! Four members on three empty nodes are perfectly even if at most three nodes hold more than 0 members, at most one
//! node holds more than 1, and no node holds more than 2. Such limits only tighten as members are placed, which is
//! what keeps the first layout that fits them the same while the plan is carried out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::hash::Hash;

use super::domain_counts::DomainCounts;
use super::draft::DraftPlan;
use super::task::Task;
use crate::placement::tally::{Tally, UNLIMITED};
use crate::placement::topology::{DomainId, NodeId};

#[derive(Clone)]
pub struct Evenness {
    on_nodes: CountLimits,
    in_zones: CountLimits,
}

/// Limits on the fields of `DomainCounts` that have the same names.
#[derive(Clone)]
struct CountLimits {
    /// For each count, how many domains may hold more members than that count. None sets no limit.
    domains_above: Option<Tally<usize>>,
    position_excess: usize,
}

/// A zone that can take another member. The order of the fields is the order in which zones are chosen, least first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ZoneWithRoom {
    members_on_emptiest_node: usize,
    members_in_zone: usize,
    zone: Option<DomainId>,
    places_left: usize,
}

/// For one zone: how many of its nodes hold each number of members.
struct NodesByMemberCount(BTreeMap<usize, usize>);

impl NodesByMemberCount {
    fn all_empty(node_count: usize) -> Self {
        Self(BTreeMap::from([(0, node_count)]))
    }

    fn members_on_emptiest_node(&self) -> usize {
        self.0.keys().next().copied().unwrap_or(0)
    }

    /// Notes that one of the emptiest nodes now holds this many members.
    fn raise_emptiest_node_to(&mut self, members: usize) {
        if let Some(mut emptiest) = self.0.first_entry() {
            *emptiest.get_mut() -= 1;
            if *emptiest.get() == 0 {
                emptiest.remove();
            }
        }
        *self.0.entry(members).or_default() += 1;
    }
}

impl Evenness {
    /// The evenness that would come of giving each task the emptiest node, in the emptiest zone that can take more.
    /// No layout is more even, so a layout that reaches this evenness is certainly among the best.
    pub fn perfect(draft: &DraftPlan<'_>, tasks: &[&Task<'_>]) -> Self {
        let mut nodes_by_zone = nodes_by_zone(draft);
        let zones = nodes_by_zone.iter().map(|(zone, nodes)| ZoneWithRoom {
            members_on_emptiest_node: nodes.members_on_emptiest_node(),
            members_in_zone: draft.in_zones.members.get(zone),
            zone: *zone,
            places_left: draft.most_that_can_enter(*zone, tasks),
        });
        let mut emptiest_first: BinaryHeap<_> = zones.filter(|zone| zone.places_left > 0).map(Reverse).collect();

        let mut nodes_above = draft.on_nodes.domains_above.clone();
        let mut zones_above = draft.in_zones.domains_above.clone();
        for _ in tasks {
            let Some(Reverse(chosen)) = emptiest_first.pop() else { break };
            nodes_above.add(chosen.members_on_emptiest_node);
            zones_above.add(chosen.members_in_zone);
            if chosen.places_left > 1
                && let Some(nodes) = nodes_by_zone.get_mut(&chosen.zone)
            {
                nodes.raise_emptiest_node_to(chosen.members_on_emptiest_node + 1);
                emptiest_first.push(Reverse(ZoneWithRoom {
                    members_on_emptiest_node: nodes.members_on_emptiest_node(),
                    members_in_zone: chosen.members_in_zone + 1,
                    zone: chosen.zone,
                    places_left: chosen.places_left - 1,
                }));
            }
        }
        Self {
            on_nodes: CountLimits { domains_above: Some(nodes_above), position_excess: 0 },
            in_zones: CountLimits { domains_above: Some(zones_above), position_excess: 0 },
        }
    }

    /// As even as this draft over nodes and zones, with no limit on positions.
    pub fn of(draft: &DraftPlan<'_>) -> Self {
        let limits = |domains_above: &Tally<usize>| CountLimits {
            domains_above: Some(domains_above.clone()),
            position_excess: UNLIMITED,
        };
        Self { on_nodes: limits(&draft.on_nodes.domains_above), in_zones: limits(&draft.in_zones.domains_above) }
    }

    /// Allows every layout.
    pub fn any() -> Self {
        let no_limits = CountLimits { domains_above: None, position_excess: UNLIMITED };
        Self { on_nodes: no_limits.clone(), in_zones: no_limits }
    }

    /// The same evenness, with other limits on the members beyond their position's fair share.
    pub fn with_position_excess(&self, on_nodes: usize, in_zones: usize) -> Self {
        Self {
            on_nodes: CountLimits { position_excess: on_nodes, ..self.on_nodes.clone() },
            in_zones: CountLimits { position_excess: in_zones, ..self.in_zones.clone() },
        }
    }

    /// Whether the draft stays within the limits if the task is put on this node.
    pub fn allows(&self, draft: &DraftPlan<'_>, task: &Task<'_>, node: NodeId) -> bool {
        self.on_nodes.allow_one_more(&draft.on_nodes, task.id.position, node)
            && self.in_zones.allow_one_more(&draft.in_zones, task.id.position, draft.zone(node))
    }
}

fn nodes_by_zone(draft: &DraftPlan<'_>) -> BTreeMap<Option<DomainId>, NodesByMemberCount> {
    let mut by_zone: BTreeMap<_, _> =
        draft.ring.zone_sizes().map(|(zone, node_count)| (zone, NodesByMemberCount::all_empty(node_count))).collect();
    for (node, members) in draft.on_nodes.members.iter() {
        if members > 0
            && draft.ring.contains(*node)
            && let Some(nodes) = by_zone.get_mut(&draft.zone(*node))
        {
            nodes.raise_emptiest_node_to(members);
        }
    }
    by_zone
}

impl CountLimits {
    fn allow_one_more<K: Copy + Eq + Hash>(&self, counts: &DomainCounts<K>, position: usize, domain: K) -> bool {
        let members = counts.members.get(&domain);
        if let Some(limit) = &self.domains_above
            && counts.domains_above.get(&members) >= limit.get(&members)
        {
            return false;
        }
        counts.position_excess + usize::from(counts.would_exceed_share(position, domain)) <= self.position_excess
    }
}
