//! The planned node of each slot.

use crate::placement::problem::{Problem, SlotId};
use crate::placement::topology::NodeId;

/// By shard and position. A slot for which no node was found has None.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan(Vec<Vec<Option<NodeId>>>);

impl Plan {
    pub(super) const NO_SLOTS: Self = Self(Vec::new());

    /// A plan with all the problem's slots, none of which has a node.
    pub(super) fn blank(problem: &Problem) -> Self {
        Self(problem.shards.iter().map(|shard| vec![None; shard.slots.len()]).collect())
    }

    pub fn node(&self, id: SlotId) -> Option<NodeId> {
        *self.0.get(id.shard)?.get(id.position)?
    }

    pub(super) fn set_node(&mut self, id: SlotId, node: Option<NodeId>) {
        if let Some(entry) = self.0.get_mut(id.shard).and_then(|shard| shard.get_mut(id.position)) {
            *entry = node;
        }
    }

    pub(super) fn unplaced_count(&self) -> usize {
        self.0.iter().flatten().filter(|node| node.is_none()).count()
    }
}
