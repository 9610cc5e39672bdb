//! The durations that safety depends on, and how they must relate to each other.
//!
//! For example, only one replica may lead, so a leader must step down before its Lease can be taken.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The API server gives up on a request after this long.
const API_REQUEST_LIFE: Duration = Duration::from_mins(1);
/// The longest `timeoutSeconds` that the API server accepts for a webhook.
const SLOWEST_WEBHOOK: Duration = Duration::from_secs(30);
/// Cluster API asks again this long after an eviction was refused. No drainer that we know of is slower.
const SLOWEST_DRAINER_RETRY: Duration = Duration::from_secs(20);

/// Only `repair_after` is a setting. Tests replace the others by name, with the hidden flag `--timing`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    /// `--repair-after`: how long a shard must be crowded before a member is moved, and the pause between two moves.
    pub repair_after: Duration,

    // The eviction webhook. A grant is the record, in a Lease, of an eviction that was allowed.
    /// The longest that the review of an eviction may take. A shorter webhook timeout shortens it.
    pub eviction_deadline: Duration,
    /// With a cache older than this, the eviction of a member is refused.
    pub eviction_max_cache_age: Duration,
    /// With a cache older than this a replica turns unready, so that it stops refusing evictions.
    pub unready_cache_age: Duration,
    /// A pod that is still there this long after its grant is taken to have been refused by something else.
    pub grant_lapse: Duration,
    /// For this long after a pod's first grant, the grant is renewed even if a sibling waits. It covers one retry of
    /// `kubectl drain`, so that a passing refusal by a budget does not cost the pod its turn.
    pub grant_retry_window: Duration,
    /// How long a grant stays in its Lease, and so how long it can hold the siblings of a member that is not back.
    pub grants_kept: Duration,
    /// The same for a grant that says which node is being drained. The drain of one node can take this long.
    pub drained_node_kept: Duration,
    /// A pod that is refused because a sibling has a grant is next in line for this long. Otherwise a sibling that
    /// is granted again and again, and never goes, could keep the pod waiting for ever.
    pub turn_kept: Duration,
    /// The time that a Redis Cluster is given to fail over after a possible primary was evicted.
    pub failover_pause: Duration,
    /// How long an eviction is refused before the `DrainHeld` Event. A member is usually back sooner.
    pub drain_held_event_delay: Duration,

    // Handovers and rollouts.
    /// The leader starts a switchover only if the primary's disruption was refused within this time.
    pub handover_request_life: Duration,
    /// The longest that a primary is held for a switchover that has not begun, or that has begun and not worked.
    pub handover_limit: Duration,
    /// The time that an operator which reacts to a cordon gets to switch over by itself.
    pub operator_head_start: Duration,
    /// How long a rollout waits for members that make no progress.
    pub rollout_patience: Duration,
    /// A held rollout is reviewed, and its entry is written again, after this long.
    pub held_rollout_renewal: Duration,

    // The cache.
    /// The API server is asked to end each watch after this long. Whole seconds only.
    pub watch_length: Duration,
    /// A watch that has been silent for this long is dead.
    pub watch_silence: Duration,
    /// The pause between two checks that the API server answers, and the time that each check may take.
    pub probe_interval: Duration,

    // The election.
    /// Another replica may take the Lease once it has not changed for this long.
    pub lease_duration: Duration,
    /// A leader that has not renewed the Lease for this long steps down.
    pub lease_renew_deadline: Duration,
    /// The pause between two attempts to take or renew the Lease.
    pub lease_retry: Duration,
    /// A replica whose cache is older than this does not try to take the Lease.
    pub candidate_max_cache_age: Duration,
    /// The leader writes nothing, and asks no database, from a cache older than this.
    pub leader_max_cache_age: Duration,
    /// A leader whose cache is older than this leaves the Lease to a replica that can write.
    pub step_down_cache_age: Duration,

    // The leader's decisions. A wait is the time that a member spends Pending under hard rules. When a wait ends, the
    // leader records that in a ConfigMap, and has the pod made again with looser rules.
    /// How long the leader waits for the answer to an eviction, or to a write of a label, a budget or an ended wait.
    pub write_deadline: Duration,
    /// How long the same pods of a shard must have been ready before one is moved. Operators restart pods without
    /// asking any budget, and a shard looks whole between two of their steps.
    pub shard_settle_time: Duration,
    /// How long an eviction that got no answer may still take effect.
    pub unanswered_eviction_life: Duration,
    /// How long a state must last before it is worth an Event. Rollouts and failovers pass sooner.
    pub event_delay: Duration,
    /// How long the leader must have been ready before a member without rules counts as having missed the webhook.
    /// It covers a readiness probe, and the time that API servers take to see a namespace's label.
    pub reviews_expected_after: Duration,
    /// The least that a Pending member waits for a zone by default. Nodes of a pool that is scaling up arrive one by
    /// one, and for a while it looks as if zones were gone.
    pub shortest_default_wait: Duration,
    /// The same for a zone that is only guessed, if the member needs a new volume. cluster-autoscaler looks for Pending
    /// pods every ten seconds, and a volume that is made before it has looked stays in the wrong zone.
    pub shortest_wait_for_autoscaler: Duration,
    /// For this long after a wait ends, a pod with the stricter rules is taken to have been admitted just before.
    pub wait_just_ended: Duration,
    /// The time that the other replicas get to see that a wait has ended, before one of them admits the new pod.
    pub ended_wait_propagation: Duration,
    /// How long a pod that is no member keeps our labels. A pod can be seen before the owner that makes it a member.
    pub owner_grace: Duration,
    /// The pause between two searches for Leases that are no longer needed.
    pub sweep_interval: Duration,

    // Asking the databases.
    /// The time from one round of questions to the next, for a database that is at rest.
    pub poll_interval: Duration,
    /// The pause between two rounds while a member is behind, and always for a Redis Cluster that we follow.
    pub quick_poll_pause: Duration,
    /// The time for each of the two questions that find a Redis Cluster's layout, and the longest that any question
    /// waits for a free connection.
    pub question_time: Duration,
    /// How long a member that has answered before counts as behind once it is silent. After that it is unknown.
    pub silence_limit: Duration,
    /// After ClickHouse replicas have differed by the same tables for this long, that no longer holds an eviction.
    pub table_difference_limit: Duration,
    /// A database's record that has not changed is stored again, with a new time, after this long.
    pub record_renewal: Duration,
    /// A database's record counts as outdated once its time is this old.
    pub record_outdated_after: Duration,

    // The certificate.
    /// The pause between two reads of the self-managed CA's Secret.
    pub ca_poll_pause: Duration,
    /// The least time that API servers get to see a new CA, before a certificate from that CA is served.
    pub ca_propagation: Duration,
    /// The time that they get where a certificate from the old CA can be served meanwhile. One may lag for minutes.
    pub ca_overlap: Duration,
}

/// Something that must be true of the timings. Its message says what would go wrong otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimingRule {
    #[error("grant_lapse must outlast our review and any other webhook's, or two evictions can be under way at once")]
    GrantOutlastsOtherWebhooks,
    #[error("grants_kept must cover grant_lapse and failover_pause, and drained_node_kept must cover grants_kept")]
    GrantIsKeptWhileNeeded,
    #[error("turn_kept must exceed the slowest drainer's retry, or a waiting pod loses its turn")]
    TurnOutlastsRetry,
    #[error("handover_request_life must be within grant_lapse, or a switchover can begin while a sibling goes")]
    HandoverHoldsItsGrant,
    #[error("grants_kept must cover two held_rollout_renewals, or a held rollout is forgotten and never woken")]
    HeldRolloutIsRenewedInTime,
    #[error("unready_cache_age must cover eviction_max_cache_age, or a replica that can still judge is not asked")]
    UnreadyOnlyWhenUnsure,
    #[error("watch_silence must exceed watch_length, or an idle watch is taken for dead")]
    IdleWatchIsNotSilent,
    #[error("each limit on the cache's age must cover two probe_intervals, or a healthy cache looks old")]
    HealthyCacheIsFresh,
    #[error("candidate_max_cache_age, leader_max_cache_age and step_down_cache_age must rise in that order")]
    NewLeaderCanWrite,
    #[error("lease_renew_deadline must exceed two lease_retry pauses, or one failed renewal ends a term")]
    RenewalIsRetried,
    #[error("lease_duration must exceed lease_renew_deadline, or two replicas lead at once")]
    LeaderStepsDownFirst,
    #[error("ended_wait_propagation must be within wait_just_ended and shortest_default_wait, or it never applies")]
    EndedWaitIsSeenInTime,
    #[error("record_outdated_after must cover two renewals of a record, or a database that answers looks outdated")]
    RecordIsRenewedInTime,
}

/// With the default of `--repair-after`.
impl Default for Timings {
    fn default() -> Self {
        Self::new(Duration::from_mins(10))
    }
}

impl Timings {
    /// The timings that `serve` runs with.
    pub fn new(repair_after: Duration) -> Self {
        let seconds = Duration::from_secs;
        Self {
            repair_after,

            eviction_deadline: seconds(4),
            eviction_max_cache_age: seconds(10),
            unready_cache_age: seconds(300),
            grant_lapse: seconds(35),
            grant_retry_window: seconds(6),
            grants_kept: seconds(300),
            drained_node_kept: seconds(3600),
            turn_kept: seconds(30),
            failover_pause: seconds(30).min(repair_after),
            drain_held_event_delay: seconds(120).min(repair_after),

            handover_request_life: seconds(30),
            handover_limit: seconds(60),
            operator_head_start: seconds(60),
            rollout_patience: seconds(300),
            held_rollout_renewal: seconds(60),

            watch_length: seconds(30),
            watch_silence: seconds(35),
            probe_interval: seconds(2),

            lease_duration: seconds(15),
            lease_renew_deadline: seconds(10),
            lease_retry: seconds(2),
            candidate_max_cache_age: seconds(5),
            leader_max_cache_age: seconds(6),
            step_down_cache_age: seconds(15),

            write_deadline: seconds(5),
            shard_settle_time: seconds(60).min(repair_after),
            unanswered_eviction_life: API_REQUEST_LIFE,
            event_delay: seconds(30).min(repair_after),
            reviews_expected_after: seconds(10).min(repair_after),
            shortest_default_wait: seconds(10),
            shortest_wait_for_autoscaler: seconds(15),
            wait_just_ended: seconds(60),
            ended_wait_propagation: seconds(1),
            owner_grace: seconds(10),
            sweep_interval: seconds(10),

            poll_interval: seconds(9),
            quick_poll_pause: seconds(3),
            question_time: seconds(3),
            silence_limit: seconds(300),
            table_difference_limit: seconds(300),
            record_renewal: seconds(60),
            record_outdated_after: seconds(180),

            ca_poll_pause: seconds(2),
            ca_propagation: seconds(2),
            ca_overlap: seconds(300),
        }
    }

    /// A copy with one field replaced. None if no field has this name.
    pub fn with(self, field: &str, value: Duration) -> Option<Self> {
        let mut fields = serde_json::to_value(self).ok()?;
        *fields.get_mut(field)? = serde_json::to_value(value).ok()?;
        serde_json::from_value(fields).ok()
    }

    /// Fails with the first rule that is broken.
    pub fn check(&self) -> Result<(), TimingRule> {
        match self.broken_rules().first() {
            Some(rule) => Err(*rule),
            None => Ok(()),
        }
    }

    fn broken_rules(&self) -> Vec<TimingRule> {
        let mut broken = Vec::new();
        let mut require = |rule, holds: bool| {
            if !holds {
                broken.push(rule);
            }
        };
        require(TimingRule::GrantOutlastsOtherWebhooks, self.grant_lapse > self.eviction_deadline + SLOWEST_WEBHOOK);
        require(
            TimingRule::GrantIsKeptWhileNeeded,
            [self.grant_lapse.max(self.failover_pause), self.grants_kept, self.drained_node_kept].is_sorted(),
        );
        require(TimingRule::TurnOutlastsRetry, self.turn_kept > SLOWEST_DRAINER_RETRY);
        require(TimingRule::HandoverHoldsItsGrant, self.handover_request_life < self.grant_lapse);
        require(TimingRule::HeldRolloutIsRenewedInTime, self.grants_kept >= self.held_rollout_renewal * 2);
        require(TimingRule::UnreadyOnlyWhenUnsure, self.unready_cache_age >= self.eviction_max_cache_age);
        require(TimingRule::IdleWatchIsNotSilent, self.watch_silence > self.watch_length);
        require(
            TimingRule::HealthyCacheIsFresh,
            self.candidate_max_cache_age.min(self.eviction_max_cache_age) >= self.probe_interval * 2,
        );
        require(
            TimingRule::NewLeaderCanWrite,
            [self.candidate_max_cache_age, self.leader_max_cache_age, self.step_down_cache_age].is_sorted(),
        );
        require(TimingRule::RenewalIsRetried, self.lease_renew_deadline > self.lease_retry * 2);
        require(TimingRule::LeaderStepsDownFirst, self.lease_duration > self.lease_renew_deadline);
        require(
            TimingRule::EndedWaitIsSeenInTime,
            self.ended_wait_propagation <= self.wait_just_ended.min(self.shortest_default_wait),
        );
        let longest_round = self.poll_interval.max(self.quick_poll_pause) + self.question_time * 4;
        require(
            TimingRule::RecordIsRenewedInTime,
            self.record_outdated_after >= (self.record_renewal + longest_round) * 2,
        );
        broken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_any_repair_after_no_rule_is_broken() {
        for seconds in [0, 1, 29, 600, 876_000 * 3600] {
            assert_eq!(Timings::new(Duration::from_secs(seconds)).broken_rules(), [], "{seconds}s");
        }
    }

    #[test]
    fn a_timing_that_breaks_a_rule_is_refused_with_that_rule() {
        for (field, seconds, rule) in [
            ("grant_lapse", 34, TimingRule::GrantOutlastsOtherWebhooks),
            ("grants_kept", 34, TimingRule::GrantIsKeptWhileNeeded),
            ("drained_node_kept", 299, TimingRule::GrantIsKeptWhileNeeded),
            ("turn_kept", 20, TimingRule::TurnOutlastsRetry),
            ("handover_request_life", 35, TimingRule::HandoverHoldsItsGrant),
            ("held_rollout_renewal", 151, TimingRule::HeldRolloutIsRenewedInTime),
            ("unready_cache_age", 9, TimingRule::UnreadyOnlyWhenUnsure),
            ("watch_silence", 30, TimingRule::IdleWatchIsNotSilent),
            ("probe_interval", 3, TimingRule::HealthyCacheIsFresh),
            ("leader_max_cache_age", 4, TimingRule::NewLeaderCanWrite),
            ("step_down_cache_age", 5, TimingRule::NewLeaderCanWrite),
            ("lease_retry", 5, TimingRule::RenewalIsRetried),
            ("lease_duration", 10, TimingRule::LeaderStepsDownFirst),
            ("shortest_default_wait", 0, TimingRule::EndedWaitIsSeenInTime),
            ("record_renewal", 90, TimingRule::RecordIsRenewedInTime),
        ] {
            let timings = Timings::default().with(field, Duration::from_secs(seconds)).unwrap();
            assert_eq!(timings.check(), Err(rule), "{field}={seconds}s");
        }
    }

    #[test]
    fn only_the_named_field_is_replaced() {
        let (second, shipped) = (Duration::from_secs(1), Timings::default());
        assert_eq!(shipped.with("owner_grace", second), Some(Timings { owner_grace: second, ..shipped }));
        assert_eq!(shipped.with("no_such_field", second), None);
    }
}
