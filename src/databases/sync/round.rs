//! Judges one round of replies, shard by shard.

use super::{AskedMember, AskedShard, Finding, MemberReply, Outcome, ShardReplies, replication};
use crate::databases::{clickhouse, zookeeper};
use crate::model::{
    Lag, MemberReport, NoAnswer, Role, SyncReport, SyncState, TableDifference, Timings, UnixMillis, WhyUnknown,
};

/// What a round is judged by, besides its replies.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// The report of the last round. Empty if there was none.
    pub previous: &'a SyncReport,
    pub now: UnixMillis,
    pub timings: &'a Timings,
}

/// A shard in the middle of being judged.
struct Hearing<'a> {
    shard: &'a AskedShard,
    answered: Vec<(&'a AskedMember, &'a MemberReply)>,
    /// The reports of the members that gave no reply.
    unanswered: Vec<MemberReport>,
}

impl Round<'_> {
    /// `outcomes` are in the order of the shard's members. The result is in no particular order.
    pub fn judge_shard(&self, shard: &AskedShard, outcomes: &[&Outcome]) -> Vec<MemberReport> {
        let mut hearing = Hearing { shard, answered: Vec::new(), unanswered: Vec::new() };
        for (member, outcome) in shard.members.iter().zip(outcomes) {
            match outcome {
                Ok(reply) => hearing.answered.push((member, reply)),
                Err(why) => hearing.unanswered.push(self.report_without_answer(member, *why)),
            }
        }
        let findings = hearing.judge_replies();
        let has_every_reply = hearing.unanswered.is_empty();
        let mut reports = hearing.unanswered;
        for ((member, _), finding) in hearing.answered.into_iter().zip(findings) {
            reports.push(self.report_with_answer(member, finding, has_every_reply));
        }
        reports
    }

    fn report_with_answer(&self, member: &AskedMember, finding: Finding, has_every_reply: bool) -> MemberReport {
        let Finding { mut state, role, is_observer, table_fingerprint } = finding;
        let report = self.inherited_report(member);
        let table_difference = match (table_fingerprint, report.table_difference) {
            (Some(fingerprint), Some(known)) if known.fingerprint == fingerprint => Some(known),
            (Some(fingerprint), _) => Some(TableDifference { fingerprint, since: self.now }),
            (None, _) if has_every_reply => None,
            // The sibling that has the tables may only be restarting, which must not start the time afresh.
            (None, known) => known,
        };
        if let (SyncState::Behind(Lag::Tables(tables)), Some(difference)) = (&mut state, table_difference) {
            tables.is_lasting = difference.since.apart_from(self.now) >= self.timings.table_difference_limit;
        }
        MemberReport { state, role, is_observer, has_answered: true, table_difference, ..report }
    }
}

impl<'a> Hearing<'a> {
    /// One finding for each member that answered, in order. All replies of a shard are of one kind.
    fn judge_replies(&mut self) -> Vec<Finding> {
        match self.answered.first().map(|(_, reply)| reply) {
            None => Vec::new(),
            Some(MemberReply::Status(_)) => {
                let shard = self.replies(|reply| if let MemberReply::Status(it) = reply { Some(it) } else { None });
                shard.replies().map(|status| judge_status(*status)).collect()
            }
            Some(MemberReply::Ensemble(_)) => {
                let shard = self.replies(|reply| if let MemberReply::Ensemble(it) = reply { Some(it) } else { None });
                shard.replies().map(|mode| zookeeper::judge(*mode, &shard)).collect()
            }
            Some(MemberReply::Tables(_)) => {
                let shard = self.replies(|reply| if let MemberReply::Tables(it) = reply { Some(it) } else { None });
                let writable = clickhouse::writable_tables(&shard);
                shard.replies().map(|tables| clickhouse::judge(tables, &writable, &shard)).collect()
            }
            Some(MemberReply::Replication(_)) => self.judge_replication(),
        }
    }

    fn judge_replication(&mut self) -> Vec<Finding> {
        let shard = self.replies(|reply| if let MemberReply::Replication(it) = reply { Some(it) } else { None });
        if !self.shard.is_known {
            return shard.replies().map(replication::judge_without_siblings).collect();
        }
        for report in self.unanswered.iter_mut().filter(|report| may_be_running(report)) {
            if replication::is_missed_by_primary(&report.name, &shard) && report.state.lag().is_none() {
                report.state = SyncState::Behind(Lag::NotStreaming);
            }
        }
        replication::judge(&shard)
    }

    fn replies<Reply>(&self, of_kind: fn(&MemberReply) -> Option<&Reply>) -> ShardReplies<'a, Reply> {
        let mut running = self.unanswered.iter().filter(|report| may_be_running(report));
        ShardReplies {
            answered: self.answered.iter().filter_map(|(member, reply)| Some((*member, of_kind(reply)?))).collect(),
            size: self.shard.members.len(),
            has_silent_member: running.clone().any(|report| report.state.lag().is_some()),
            has_unknown_member: running.any(|report| report.state.lag().is_none()),
        }
    }
}

fn may_be_running(report: &MemberReport) -> bool {
    report.state != SyncState::Unknown(WhyUnknown::NoAnswer(NoAnswer::NoAddress))
}

fn judge_status(status: u16) -> Finding {
    let state = if status == 200 { SyncState::InSync } else { SyncState::Behind(Lag::FailsCheck(status)) };
    Finding::new(state, Role::Unknown)
}
