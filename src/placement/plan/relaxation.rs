//! The preferences that the planner gives up, one after another, until every slot has a node. It never gives up the
//! cap of a hard level.

use std::rc::Rc;

use crate::model::LevelKind;
use crate::placement::problem::{Problem, SlotId};
use crate::placement::tally::UNLIMITED;
use crate::placement::topology::{Mode, Ring};

/// What one attempt at a plan gives up.
#[derive(Clone, Copy)]
pub struct Relaxation<'a> {
    /// The nodes that the attempt may choose from.
    pub ring: &'a Ring,
    /// Added to the caps of the `preferred` levels above the node.
    extra_above_node: usize,
    /// Added to the node cap, if nodes are `preferred`.
    extra_on_node: usize,
    /// A volume that a scale-down left behind counts as a member at this depth and at all narrower levels. With None,
    /// such volumes are ignored.
    pub avoid_leftovers_from: Option<usize>,
}

impl<'a> Relaxation<'a> {
    /// Keeps every cap, and ignores leftover volumes.
    fn within(ring: &'a Ring) -> Self {
        Self { ring, extra_above_node: 0, extra_on_node: 0, avoid_leftovers_from: None }
    }

    /// The attempts to make, strictest first. In order, they give up: keeping away from leftover volumes, keeping to
    /// the nodes that the pods prefer, keeping off nodes that lack a label, and the caps of `preferred` levels.
    pub fn all_for(problem: &'a Problem) -> Vec<Self> {
        let topology = &problem.topology;
        let has_leftovers = problem.shards.iter().any(|shard| !shard.leftovers.is_empty());
        let mut attempts = Vec::new();
        for ring in topology.preferred_rings.iter().chain([&topology.ring]) {
            if has_leftovers {
                attempts.push(Self { avoid_leftovers_from: Some(0), ..Self::within(ring) });
                attempts.push(Self { avoid_leftovers_from: Some(topology.node_depth()), ..Self::within(ring) });
            }
            attempts.push(Self::within(ring));
        }
        if let Some(ring) = &topology.last_resort_ring {
            attempts.push(Self::within(ring));
        }
        if topology.levels.iter().any(|level| level.mode == Mode::Preferred) {
            let any_node = Self::within(topology.last_resort_ring.as_ref().unwrap_or(&topology.ring));
            attempts.extend([
                Self { extra_above_node: 1, ..any_node },
                Self { extra_above_node: UNLIMITED, ..any_node },
                Self { extra_above_node: UNLIMITED, extra_on_node: 1, ..any_node },
                Self { extra_above_node: UNLIMITED, extra_on_node: UNLIMITED, ..any_node },
            ]);
        }
        attempts
    }

    /// The slot's caps in this attempt, by depth.
    pub fn caps(&self, problem: &Problem, id: SlotId) -> Rc<[usize]> {
        let caps = problem.caps(id).into_iter().zip(&problem.topology.levels).map(|(cap, level)| {
            if level.mode.is_hard() {
                cap
            } else if level.kind == LevelKind::Node {
                cap.saturating_add(self.extra_on_node)
            } else {
                cap.saturating_add(self.extra_above_node)
            }
        });
        caps.collect()
    }
}
