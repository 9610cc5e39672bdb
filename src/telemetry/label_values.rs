//! The outcomes and causes that the counters are split by. A label's value is its variant's name in snake case, so
//! renaming a variant changes a released metric.

use strum::{EnumIter, IntoStaticStr};

/// What came of the review of a pod's creation.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AdmissionOutcome {
    /// A member that was given its rules.
    Placed,
    /// A member that was given rules, but not all that its settings ask for.
    Weakened,
    /// A member that gets only labels, because of its settings or because it names its node.
    Reported,
    /// A member that should have had rules, and got none.
    Unprotected,
    /// A pod that is no member, or is switched off.
    Ignored,
    /// A review that could not be read as a pod.
    Unreadable,
}

/// What came of the review of an eviction, or of a delete.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum EvictionOutcome {
    Granted,
    Refused,
    /// Allowed, since it was not ours to judge.
    Ignored,
    /// Refused, since it could not be judged.
    Unsure,
}

/// Why the leader evicted a pod.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum MoveCause {
    /// To move a running member to a better place.
    Repair,
    /// To recreate a Pending pod with newer rules.
    StaleRules,
}

/// What came of a switchover that the leader set out to make.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum HandoverOutcome {
    Done,
    Failed,
    /// The database or our login does not allow one.
    Impossible,
}
