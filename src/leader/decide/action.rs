//! What the guard can do, and what can come of it.

use std::sync::Arc;

use crate::model::{EndedWait, Labels, OwnerRef, Pod, Selector, Text};
use crate::telemetry::{EventNote, MoveCause};

pub enum Action {
    Write(Write),
    Publish(EventNote),
}

pub enum Write {
    /// A label of ours that is given no value is removed.
    Label {
        pod: Arc<Pod>,
        changes: Vec<(&'static str, Option<Text>)>,
    },
    PutBudget(Box<NewBudget>),
    DropBudget {
        name: Text,
        uid: Text,
    },
    Evict(Box<Eviction>),
    /// Replaces the namespace's ended waits. The Events are published once that is done.
    RecordWaits {
        waits: Vec<EndedWait>,
        notes: Vec<EventNote>,
    },
}

pub struct NewBudget {
    pub name: Text,
    pub labels: Labels,
    pub selector: Selector,
    pub min_available: usize,
    pub owner: OwnerRef,
    /// Published, with the cause, if the budget is refused.
    pub note: EventNote,
}

pub struct Eviction {
    pub pod: Arc<Pod>,
    pub workload: Text,
    pub shard: Text,
    pub purpose: Purpose,
    /// Published once the pod is evicted.
    pub note: EventNote,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    /// With how many members its shard has over its caps.
    Repair { excess: usize },
    /// Of the Pending pod at this position.
    Recreation { position: usize },
}

#[derive(Clone, Debug, PartialEq)]
pub enum WriteOutcome {
    Done,
    /// The object has gone or changed since it was seen.
    Superseded,
    /// With the API server's words.
    Refused(String),
    /// There was no answer, so the write may yet take effect.
    Unknown,
}

impl Purpose {
    pub fn cause(self) -> MoveCause {
        match self {
            Self::Repair { .. } => MoveCause::Repair,
            Self::Recreation { .. } => MoveCause::StaleRules,
        }
    }
}

impl Write {
    /// The highest is made first.
    pub fn urgency(&self) -> u8 {
        match self {
            // A pod under two budgets cannot be evicted at all.
            Self::DropBudget { .. } => 4,
            Self::RecordWaits { .. } => 3,
            Self::Evict(_) => 2,
            // Before budgets, which block drains for as long as their members lack labels.
            Self::Label { .. } => 1,
            Self::PutBudget(_) => 0,
        }
    }

    /// Of the pod or budget. The record of waits has one name, which only `run` knows.
    pub fn name(&self) -> Text {
        match self {
            Self::Label { pod, .. } => pod.name.clone(),
            Self::Evict(eviction) => eviction.pod.name.clone(),
            Self::PutBudget(budget) => budget.name.clone(),
            Self::DropBudget { name, .. } => name.clone(),
            Self::RecordWaits { .. } => Text::default(),
        }
    }
}
