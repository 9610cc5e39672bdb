//! What it means that a member did not answer.
//!
//! A slot that has never answered is probably behind a NetworkPolicy, and waiting for it would hold every drain. A
//! slot that has answered before and is silent now probably has a pod that is starting, or hangs. So that one counts as
//! behind, but only for a while: a NetworkPolicy may have been added since.

use super::{AskedMember, Round};
use crate::model::{Doubt, Lag, MemberReport, NoAnswer, SyncState, WhyUnknown};

impl Round<'_> {
    /// The member's report with only what its slot keeps from the last round.
    pub(super) fn inherited_report(&self, member: &AskedMember) -> MemberReport {
        let previous = self.previous.member(&member.name);
        // A pod with a made-up name cannot be traced to its slot, so it takes after its siblings.
        let has_made_up_name = member.pod.as_ref().is_some_and(|pod| !pod.template.is_numbered);
        let has_answered = match previous {
            Some(previous) => previous.has_answered,
            None => has_made_up_name && self.previous.members.iter().any(|sibling| sibling.has_answered),
        };
        MemberReport {
            name: member.name.clone(),
            uid: member.pod.as_ref().map(|pod| pod.uid).unwrap_or_default(),
            has_answered,
            table_difference: previous.and_then(|previous| previous.table_difference),
            ..MemberReport::default()
        }
    }

    pub(super) fn report_without_answer(&self, member: &AskedMember, why: NoAnswer) -> MemberReport {
        let report = self.inherited_report(member);
        let unknown = SyncState::Unknown(WhyUnknown::NoAnswer(why));
        if !report.has_answered || why == NoAnswer::NoAddress {
            return MemberReport { state: unknown, ..report };
        }
        if why.is_about_login() {
            return MemberReport { state: unknown, has_answered: false, ..report };
        }

        let previous = self.previous.member(&member.name).filter(|previous| previous.uid == report.uid);
        let silent_since = previous.and_then(|previous| previous.silent_since);
        if why == NoAnswer::NoFreeConnection {
            return MemberReport {
                state: SyncState::Behind(Lag::Unconfirmed(Doubt::NotAskedYet)),
                silent_since,
                ..report
            };
        }
        // The time runs only while the pod is Ready, so a slow start does not use it up.
        let is_ready = member.pod.as_ref().is_some_and(|pod| pod.is_ready());
        let silent_since = is_ready.then(|| silent_since.unwrap_or(self.now));
        if silent_since.is_some_and(|since| since.apart_from(self.now) >= self.timings.silence_limit) {
            return MemberReport { state: unknown, has_answered: false, ..report };
        }
        MemberReport { state: SyncState::Behind(Lag::Silent(why)), silent_since, ..report }
    }
}
