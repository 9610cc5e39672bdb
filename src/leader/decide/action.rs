//! What the leader can decide to do, and what can come of a write.

use std::sync::Arc;

use super::repair::RepairStep;
use crate::model::{EndedWait, Labels, OwnerRef, Pod, Selector, Text};
use crate::telemetry::{EventNote, MoveCause};

pub enum Action {
    Write(Write),
    Publish(EventNote),
}

/// One change to an object, or to a database, in the namespace that was decided.
pub enum Write {
    LabelPod {
        pod: Arc<Pod>,
        /// Each of our label keys with its new value. None removes the label.
        labels: Vec<(&'static str, Option<Text>)>,
    },
    EvictPod(Box<PlannedEviction>),
    FailOver(Box<PlannedFailover>),
    ApplyBudget(Box<NewBudget>),
    DeleteBudget {
        name: Text,
        uid: Text,
    },
    /// Replaces the namespace's list of ended waits.
    StoreEndedWaits {
        waits: Vec<EndedWait>,
        /// Published once the list is stored.
        events: Vec<EventNote>,
    },
}

/// A [`Write`] without its data. The log of a failed write shows these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WriteKind {
    PatchPod,
    EvictPod,
    FailOver,
    ApplyBudget,
    DeleteBudget,
    PatchWaits,
}

/// A PodDisruptionBudget to create or replace.
pub struct NewBudget {
    pub name: Text,
    pub labels: Labels,
    pub selector: Selector,
    pub min_available: usize,
    pub owner: OwnerRef,
    /// Published, with the API server's message added, if the budget is refused.
    pub event_if_refused: EventNote,
}

pub struct PlannedEviction {
    pub pod: Arc<Pod>,
    pub workload: Text,
    pub shard: Text,
    pub purpose: EvictionPurpose,
    pub event_if_evicted: EventNote,
}

pub struct PlannedFailover {
    pub primary: Arc<Pod>,
    pub replica: Arc<Pod>,
    pub workload: Text,
    pub step: RepairStep,
    pub event_if_done: EventNote,
}

pub enum EvictionPurpose {
    /// To move a running member.
    Repair(RepairStep),
    /// To replace the Pending pod at `position` in its shard with a pod that gets today's rules.
    Recreation { position: usize },
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriteOutcome {
    Done,
    /// The object has been deleted or changed since the cache saw it.
    Superseded,
    /// With the API server's message.
    Refused(String),
    /// There was no answer, so the write may yet take effect.
    Unknown,
}

impl EvictionPurpose {
    /// The label under which the metrics count the eviction.
    pub fn cause(&self) -> MoveCause {
        match self {
            Self::Repair(_) => MoveCause::Repair,
            Self::Recreation { .. } => MoveCause::StaleRules,
        }
    }
}

impl Write {
    pub fn kind(&self) -> WriteKind {
        match self {
            Self::LabelPod { .. } => WriteKind::PatchPod,
            Self::EvictPod(_) => WriteKind::EvictPod,
            Self::FailOver(_) => WriteKind::FailOver,
            Self::ApplyBudget(_) => WriteKind::ApplyBudget,
            Self::DeleteBudget { .. } => WriteKind::DeleteBudget,
            Self::StoreEndedWaits { .. } => WriteKind::PatchWaits,
        }
    }

    /// The write with the highest urgency is made first.
    pub(super) fn urgency(&self) -> u8 {
        match self {
            // A pod under two PodDisruptionBudgets cannot be evicted at all.
            Self::DeleteBudget { .. } => 4,
            Self::StoreEndedWaits { .. } => 3,
            Self::EvictPod(_) | Self::FailOver(_) => 2,
            // A budget blocks drains for as long as its members lack the labels that it selects.
            Self::LabelPod { .. } => 1,
            Self::ApplyBudget(_) => 0,
        }
    }

    /// The name of the pod or budget. Empty for the ended waits: they are in one ConfigMap, which only `run` knows.
    pub fn object_name(&self) -> Text {
        match self {
            Self::LabelPod { pod, .. } => pod.name.clone(),
            Self::EvictPod(eviction) => eviction.pod.name.clone(),
            Self::FailOver(failover) => failover.primary.name.clone(),
            Self::ApplyBudget(budget) => budget.name.clone(),
            Self::DeleteBudget { name, .. } => name.clone(),
            Self::StoreEndedWaits { .. } => Text::default(),
        }
    }
}
