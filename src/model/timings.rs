//! The durations that safety depends on, and how they must relate to each other.
//!
//! For example, only one replica may lead, so a leader must step down before its Lease can be taken.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The API server gives up on a request after this long.
const API_REQUEST_LIFE: Duration = Duration::from_mins(1);
/// cluster-autoscaler asks again this long after an eviction was refused.
const AUTOSCALER_RETRY: Duration = Duration::from_secs(10);

/// Only `repair_after` is a setting. Tests replace the others by name, with the hidden flag `--timing`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    /// `--repair-after`: how long a shard must be crowded before a member is moved, and the pause between two moves.
    pub repair_after: Duration,

    // The eviction webhook. A grant is the record, in a Lease, of an eviction that was allowed.
    /// How long the review of an eviction may take. The chart's default webhook timeout is one second longer.
    pub eviction_deadline: Duration,
    /// With a cache older than this, evictions are allowed unchecked, with a warning.
    pub eviction_max_cache_age: Duration,
    /// A pod that is still there this long after its grant is taken to have been refused by something else.
    pub grant_lapse: Duration,
    /// For this long after a grant, its pod is read from the API server, in case the cache has not seen it go.
    pub grant_reread_for: Duration,
    /// How long a grant stays in its Lease.
    pub grants_kept: Duration,
    /// A pod that is refused because a sibling has a grant is next in line for this long. Otherwise a sibling that
    /// is granted again and again, and never goes, could keep the pod waiting for ever.
    pub turn_kept: Duration,
    /// The time that a Redis Cluster is given to fail over after a possible primary was evicted.
    pub failover_pause: Duration,
    /// How long an eviction is refused before the `DrainHeld` Event. A member is usually back sooner.
    pub drain_held_event_delay: Duration,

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
    /// For this long after a wait ends, a pod with the stricter rules is taken to have been admitted just before.
    pub wait_just_ended: Duration,
    /// The time that the other replicas get to see that a wait has ended, before one of them admits the new pod.
    pub ended_wait_propagation: Duration,
    /// How long a pod that is no member keeps our labels. A pod can be seen before the owner that makes it a member.
    pub owner_grace: Duration,
    /// The pause between two searches for Leases that are no longer needed.
    pub sweep_interval: Duration,

    // Asking a Redis Cluster for its layout.
    /// The pause between two rounds of questions.
    pub redis_poll_pause: Duration,
    /// The time for each of a round's two questions. A change that just misses one round is known by the end
    /// of the next: at worst after four questions and one pause, which is 15 seconds.
    pub redis_question_time: Duration,
    /// A layout that has not changed is stored again, with a new time, after this long.
    pub layout_renewal: Duration,
    /// The commands call a layout outdated once its time is this old.
    pub layout_outdated_after: Duration,

    // The certificate.
    /// The pause between two reads of the self-managed CA's Secret.
    pub ca_poll_pause: Duration,
    /// The time that every API server gets to see a new CA, before a certificate from that CA is served.
    pub ca_propagation: Duration,
}

/// Something that must be true of the timings. Its message says what would go wrong otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimingRule {
    #[error("grant_lapse must exceed eviction_deadline, or a grant could lapse before its answer is sent")]
    GrantOutlastsReview,
    #[error("grant_lapse must cover a whole API request, or a sibling is allowed while an eviction is under way")]
    GrantOutlastsEvictionRequest,
    #[error("grant_reread_for must cover grant_lapse and eviction_max_cache_age, or an evicted pod can look ready")]
    RereadOutlastsOldCache,
    #[error("grant_reread_for must cover grant_lapse and watch_silence, or an evicted pod can look ready")]
    RereadOutlastsSilentWatch,
    #[error("grants_kept must cover grant_reread_for and failover_pause, which both need the grant")]
    GrantIsKeptWhileNeeded,
    #[error("turn_kept must exceed grant_lapse and cluster-autoscaler's retry, or a waiting pod loses its turn")]
    TurnOutlastsRetry,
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
    #[error("layout_outdated_after must cover two renewals of a layout, or a cluster that answers looks outdated")]
    LayoutIsRenewedInTime,
}

impl TimingRule {
    /// The shipped timings break these, so they do not stop a start. Each is a race in the eviction guard, which
    /// `docs/testing.md` describes. A longer `grant_lapse` alone would stall a drain after every refused eviction.
    const KNOWN_EXCEPTIONS: [Self; 2] = [Self::GrantOutlastsEvictionRequest, Self::RereadOutlastsSilentWatch];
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
            grant_lapse: seconds(5),
            grant_reread_for: seconds(20),
            grants_kept: seconds(60),
            turn_kept: seconds(12),
            failover_pause: seconds(30).min(repair_after),
            drain_held_event_delay: seconds(120).min(repair_after),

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
            wait_just_ended: seconds(60),
            ended_wait_propagation: seconds(1),
            owner_grace: seconds(10),
            sweep_interval: seconds(10),

            redis_poll_pause: seconds(3),
            redis_question_time: seconds(3),
            layout_renewal: seconds(60),
            layout_outdated_after: seconds(180),

            ca_poll_pause: seconds(2),
            ca_propagation: seconds(2),
        }
    }

    /// A copy with one field replaced. None if no field has this name.
    pub fn with(self, field: &str, value: Duration) -> Option<Self> {
        let mut fields = serde_json::to_value(self).ok()?;
        *fields.get_mut(field)? = serde_json::to_value(value).ok()?;
        serde_json::from_value(fields).ok()
    }

    /// The first broken rule that is not a known exception.
    pub fn check(&self) -> Result<(), TimingRule> {
        match self.broken_rules().into_iter().find(|rule| !TimingRule::KNOWN_EXCEPTIONS.contains(rule)) {
            Some(rule) => Err(rule),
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
        require(TimingRule::GrantOutlastsReview, self.grant_lapse > self.eviction_deadline);
        require(TimingRule::GrantOutlastsEvictionRequest, self.grant_lapse >= API_REQUEST_LIFE);
        require(
            TimingRule::RereadOutlastsOldCache,
            self.grant_reread_for >= self.grant_lapse + self.eviction_max_cache_age,
        );
        require(TimingRule::RereadOutlastsSilentWatch, self.grant_reread_for >= self.grant_lapse + self.watch_silence);
        require(TimingRule::GrantIsKeptWhileNeeded, self.grants_kept >= self.grant_reread_for.max(self.failover_pause));
        require(TimingRule::TurnOutlastsRetry, self.turn_kept > self.grant_lapse.max(AUTOSCALER_RETRY));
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
        let longest_round = self.redis_poll_pause + self.redis_question_time * 2;
        require(
            TimingRule::LayoutIsRenewedInTime,
            self.layout_outdated_after >= (self.layout_renewal + longest_round) * 2,
        );
        broken
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_any_repair_after_only_the_known_exceptions_are_broken() {
        for seconds in [0, 1, 29, 600, 876_000 * 3600] {
            let timings = Timings::new(Duration::from_secs(seconds));
            let known = [TimingRule::GrantOutlastsEvictionRequest, TimingRule::RereadOutlastsSilentWatch];
            assert_eq!(timings.broken_rules(), known, "{seconds}s");
            assert_eq!(TimingRule::KNOWN_EXCEPTIONS, known);
            assert_eq!(timings.check(), Ok(()));
        }
    }

    #[test]
    fn a_timing_that_breaks_a_rule_is_refused_with_that_rule() {
        for (field, seconds, rule) in [
            ("grant_lapse", 4, TimingRule::GrantOutlastsReview),
            ("grant_reread_for", 14, TimingRule::RereadOutlastsOldCache),
            ("grants_kept", 29, TimingRule::GrantIsKeptWhileNeeded),
            ("grant_reread_for", 61, TimingRule::GrantIsKeptWhileNeeded),
            ("turn_kept", 10, TimingRule::TurnOutlastsRetry),
            ("watch_silence", 30, TimingRule::IdleWatchIsNotSilent),
            ("probe_interval", 3, TimingRule::HealthyCacheIsFresh),
            ("leader_max_cache_age", 4, TimingRule::NewLeaderCanWrite),
            ("step_down_cache_age", 5, TimingRule::NewLeaderCanWrite),
            ("lease_retry", 5, TimingRule::RenewalIsRetried),
            ("lease_duration", 10, TimingRule::LeaderStepsDownFirst),
            ("shortest_default_wait", 0, TimingRule::EndedWaitIsSeenInTime),
            ("layout_renewal", 90, TimingRule::LayoutIsRenewedInTime),
        ] {
            let timings = Timings::default().with(field, Duration::from_secs(seconds)).unwrap();
            assert_eq!(timings.check(), Err(rule), "{field}={seconds}s");
        }
    }

    #[test]
    fn the_known_exceptions_can_be_met() {
        let (minute, shipped) = (Duration::from_mins(1), Timings::default());
        let longer = Timings {
            grant_lapse: minute,
            turn_kept: minute * 2,
            grant_reread_for: minute * 2,
            grants_kept: minute * 2,
            ..shipped
        };
        assert_eq!(longer.broken_rules(), []);
    }

    #[test]
    fn only_the_named_field_is_replaced() {
        let (second, shipped) = (Duration::from_secs(1), Timings::default());
        assert_eq!(shipped.with("owner_grace", second), Some(Timings { owner_grace: second, ..shipped }));
        assert_eq!(shipped.with("no_such_field", second), None);
    }
}
