//! A slot that needs a node, in the form that the planner's inner loops read.

use std::rc::Rc;
use std::sync::Arc;

use crate::model::Resources;
use crate::placement::problem::{ClosedDomains, SlotId};
use crate::placement::topology::{AllowedNodes, DomainId, UsableNodes};

/// A set of numbers below 64, as one bit for each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct SmallSet(u64);

impl SmallSet {
    pub fn insert(&mut self, number: usize) {
        self.0 |= 1 << number;
    }

    pub fn contains(self, number: usize) -> bool {
        self.0 >> number & 1 == 1
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

pub struct Task<'a> {
    pub id: SlotId,
    pub requests: Resources,
    /// Where the task's walk of the ring begins.
    pub start: usize,
    pub volume: Option<&'a AllowedNodes>,
    pub usable: &'a Arc<UsableNodes>,
    pub closed: Option<&'a ClosedDomains>,
    /// By depth.
    pub caps: Rc<[usize]>,
    /// The depths at which the task's domain is already certain. The draft counts the task in those domains from the
    /// outset, and never refuses them to the task.
    pub pinned_depths: SmallSet,
    pub pinned_zone: Option<DomainId>,
    /// The indices of those of the problem's `own_caps` that count this task.
    pub own_caps: SmallSet,
}

impl Task<'_> {
    /// A sort key that is lower for a task with fewer nodes to choose from.
    pub fn freedom_of_choice(&self) -> (bool, usize) {
        let is_unconfined = self.volume.is_none() && self.closed.is_none();
        (is_unconfined, self.usable.count())
    }

    /// Whether the two tasks ask the same of a node. A task with a volume is like no task, not even itself.
    pub fn is_like(&self, other: &Self) -> bool {
        self.requests == other.requests
            && self.own_caps == other.own_caps
            && self.volume.is_none()
            && other.volume.is_none()
            && Arc::ptr_eq(self.usable, other.usable)
            && self.closed.map(std::ptr::from_ref) == other.closed.map(std::ptr::from_ref)
    }
}
