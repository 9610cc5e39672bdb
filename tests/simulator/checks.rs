//! The names of the checks, and the three ways in which one can come out.

use super::excuses::Excuse;
use super::world::World;

/// docs/simulator.md says what each one means, and when it is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    NoPodIsHarmed,
    OlderPodsKeepNobodyOut,
    ApartByNode,
    ApartByZone,
    ApartWhileWeAreDown,
    VolumesKeepTheirPlace,
    WaitsHaveAReason,
    OneMemberAtATime,
    SiblingsAreInSync,
    MajorityIsKept,
    FailoverHasItsTime,
    NoWriteIsLost,
    HandoverIsCalledFor,
    RepairIsAllowed,
    RepairedMemberStartsAgain,
    FailoverIsCalledFor,
    RepairComesToRest,
    RepairFinishes,
    LastCopyIsKept,
    LeaderWakesInTime,
    OneBudgetForEachPod,
    ComesToRest,
    EveryMemberRuns,
    EveryRolloutEnds,
    EveryNodeDrains,
}

impl Check {
    pub const ALL: [Self; 25] = [
        Self::NoPodIsHarmed,
        Self::OlderPodsKeepNobodyOut,
        Self::ApartByNode,
        Self::ApartByZone,
        Self::ApartWhileWeAreDown,
        Self::VolumesKeepTheirPlace,
        Self::WaitsHaveAReason,
        Self::OneMemberAtATime,
        Self::SiblingsAreInSync,
        Self::MajorityIsKept,
        Self::FailoverHasItsTime,
        Self::NoWriteIsLost,
        Self::HandoverIsCalledFor,
        Self::RepairIsAllowed,
        Self::RepairedMemberStartsAgain,
        Self::FailoverIsCalledFor,
        Self::RepairComesToRest,
        Self::RepairFinishes,
        Self::LastCopyIsKept,
        Self::LeaderWakesInTime,
        Self::OneBudgetForEachPod,
        Self::ComesToRest,
        Self::EveryMemberRuns,
        Self::EveryRolloutEnds,
        Self::EveryNodeDrains,
    ];
}

/// Why a check did not hold. A check is always evaluated first, and a reason is looked for only if it fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// The promise does not apply here.
    Excused(Excuse),
    /// This fails the run.
    Unexplained,
}

/// One evaluation of a check that did not hold.
pub struct Violation {
    pub reason: Reason,
    pub how: String,
}

impl Violation {
    pub fn unexplained(how: String) -> Self {
        Self { reason: Reason::Unexplained, how }
    }

    /// The one whose reason is gravest, so that an excuse for one sibling hides no failure about another.
    pub fn gravest(violations: impl IntoIterator<Item = Self>) -> Option<Self> {
        violations.into_iter().max_by_key(|violation| violation.reason)
    }
}

/// A violation that nothing explains. It ends the history.
#[derive(Debug, PartialEq)]
pub struct Broken {
    pub check: Check,
    pub how: String,
}

impl World {
    /// Counts one evaluation of a check. The history goes on after an excuse.
    pub fn record(&mut self, check: Check, violation: Option<Violation>) -> Result<(), Broken> {
        let Some(Violation { reason, how }) = violation else {
            self.counts.count(check, None);
            return Ok(());
        };
        self.counts.count(check, Some(reason));
        if reason == Reason::Unexplained {
            return Err(Broken { check, how });
        }
        self.cluster.note(&format!("{check:?} does not hold, {reason:?}: {how}"));
        Ok(())
    }
}
