//! Which work is too costly for the threads that answer reviews. Work within these limits is done inline, on the
//! thread that read the review.
//!
//! The cost of a view or a plan grows with the workload's slots. The less that is done for each slot, the higher the
//! limit.

use crate::model::{SMALL_RECORD_BYTES, Template, Text, estimated_bytes};

/// A view and a first-fit plan of this many slots take microseconds.
pub const INLINE_PLAN_SLOTS: usize = 32;
/// The fallback views only the pod's shard, and plans nothing larger than `INLINE_PLAN_SLOTS`.
pub const INLINE_FALLBACK_SLOTS: usize = 256;
/// An eviction needs a view and no plan.
pub const INLINE_EVICTION_SLOTS: usize = 1000;
/// Each entry of a pod's node filter is compared with every node.
const INLINE_NODE_FILTER_ENTRIES: usize = 64;

/// Whether a pod's own scheduling rules make it costly to plan, however small its workload is.
pub fn has_costly_rules(template: &Template) -> bool {
    template.filter.size() > INLINE_NODE_FILTER_ENTRIES || estimated_bytes(&template.constraints) > SMALL_RECORD_BYTES
}

/// Jobs of different kinds never wait for each other.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum JobKind {
    /// The full search, for a workload within `INLINE_PLAN_SLOTS` that first fit could not place.
    SmallPlan,
    /// The plan of a workload over `INLINE_PLAN_SLOTS`, or with costly rules.
    LargePlan,
    /// The fallback for a workload over `INLINE_FALLBACK_SLOTS`, or with costly rules. It must not wait behind the
    /// large plans that its review has just given up on.
    Fallback,
    /// The view for an eviction from a workload over `INLINE_EVICTION_SLOTS`.
    EvictionView,
}

/// Says what kind of work is to be queued, and for whom.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Job {
    pub kind: JobKind,
    pub namespace: Text,
    pub workload: Text,
}
