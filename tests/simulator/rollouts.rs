//! A StatefulSet's deletes in a rolling update, and what the leader does about refusals: handovers and wake-ups.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use shardspread::{SwitchoverClient, SwitchoverError, SwitchoverRequest, Text};

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, Phase, StopCause};
use super::database::Quorum;
use super::excuses::Excuse;
use super::replicas::{REPAIR_AFTER, RUNTIME};
use super::reviews::{ApiServer, Review, delete_request};
use super::watches::Kind;
use super::world::World;

/// The real controller's longest pause. Here it comes after the first refusal, so that one missed wake-up is a hang.
const LONGEST_BACKOFF: u64 = 1000;
/// The product follows up every second or two, which would make a held rollout most of a run's work.
const FOLLOW_UP_EVERY: u64 = 4;

struct HeldDelete {
    uid: String,
    why: String,
    first_at: u64,
    retry_at: u64,
    /// The controller tries again at once if this changes.
    own_state: (u64, u64),
}

#[derive(Default)]
pub struct Rollouts {
    /// By pod.
    held: BTreeMap<String, HeldDelete>,
    /// By the uid of the old primary, the second of its last switchover.
    switched_at: BTreeMap<String, u64>,
}

impl Cluster {
    /// The generation of the pod's StatefulSet, and the newest version of any of its pods.
    fn state_seen_by_controller(&self, pod: &str) -> (u64, u64) {
        let slot = self.pods[pod].slot;
        let versions = self.pods_of_set(slot.workload, slot.set).map(|pod| pod.version);
        (self.set(slot).generation, versions.max().unwrap())
    }
}

impl SwitchoverClient for ApiServer<'_> {
    /// The model takes the first candidate unchecked, so that a bad choice shows as lost writes.
    fn switch_over(&self, request: &SwitchoverRequest) -> impl Future<Output = Result<Text, SwitchoverError>> + Send {
        let (primary, candidate) = (&request.primary.name, &request.candidates[0].name);
        let database = &self.cluster.workload_of(&self.cluster.pods[primary.as_str()]).database;
        let is_replica = database.shard_of(primary).is_some_and(|shard| shard.member(candidate).is_some());
        if !is_replica || (database.quorum == Quorum::Primaries && !database.has_majority_of_primaries()) {
            return ready(Err(SwitchoverError::Unconfirmed));
        }
        self.switchovers.lock().push((primary.to_string(), candidate.to_string()));
        ready(Ok(candidate.clone()))
    }
}

impl World {
    fn held_delete(&self, pod: &str) -> Option<&HeldDelete> {
        self.rollouts.held.get(pod).filter(|held| self.cluster.pods.get(pod).is_some_and(|pod| pod.uid == held.uid))
    }

    pub fn has_held_rollout(&self) -> bool {
        self.rollouts.held.keys().any(|pod| self.held_delete(pod).is_some())
    }

    /// The second from which a StatefulSet's controller tries to delete this pod.
    pub fn next_try_to_roll(&self, pod: &str) -> u64 {
        let held = self.held_delete(pod).filter(|held| held.own_state == self.cluster.state_seen_by_controller(pod));
        held.map_or(0, |held| held.retry_at)
    }

    /// Every controller's pause runs out.
    pub fn end_backoffs(&mut self) {
        for held in self.rollouts.held.values_mut() {
            held.retry_at = 0;
        }
    }

    pub fn roll(&mut self, name: &str) -> Result<(), Broken> {
        let now = self.cluster.second;
        let first_at = self.held_delete(name).map_or(now, |held| held.first_at);
        let why = match self.review_disruption(name, &delete_request(name)) {
            Ok(review) => {
                self.rollouts.held.remove(name);
                self.cluster.note(&format!("a rollout deletes {name}, as {:?}", review.passage));
                let review = Review { rollout_held_for: Some(now - first_at), ..review };
                return self.disrupt(name, StopCause::Disruption(review.into()));
            }
            Err(why) => why,
        };
        if self.held_delete(name).is_none_or(|held| held.why != why) {
            self.cluster.note(&format!("a rollout is refused {name}: {why}"));
        }
        // A replica that is in doubt records nothing, so only the controller's own retries follow.
        let pause = if why.contains("could not check") { FOLLOW_UP_EVERY } else { LONGEST_BACKOFF };
        let held = HeldDelete {
            uid: self.cluster.pods[name].uid.clone(),
            why,
            first_at,
            retry_at: now + pause,
            own_state: self.cluster.state_seen_by_controller(name),
        };
        self.rollouts.held.insert(name.into(), held);
        Ok(())
    }

    /// The leader's part. Returns whether it has woken a controller.
    pub fn follow_up_refusals(&mut self) -> Result<bool, Broken> {
        let now = self.cluster.second;
        if !now.is_multiple_of(FOLLOW_UP_EVERY) || (self.drains.refusals.is_empty() && !self.has_held_rollout()) {
            return Ok(false);
        }
        let leader = &self.replicas[self.leadership.replica];
        leader.product.set_time(Duration::from_secs(now));
        leader.product.set_cache_age(Duration::from_secs(leader.watches.believed_age(now)));
        let api = ApiServer::new(&self.cluster, &self.drains.leases);
        let woken = RUNTIME.with(|runtime| runtime.block_on(leader.product.follow_up(&api, REPAIR_AFTER))).unwrap();
        let (written, switchovers) = (api.written.into_inner(), api.switchovers.into_inner());
        for lease in &written {
            self.cluster.publish(Kind::Lease, lease);
        }
        for (primary, candidate) in switchovers {
            self.switch_over(&primary, &candidate)?;
        }
        for pod in &woken {
            if let Some(held) = self.rollouts.held.get_mut(pod) {
                held.retry_at = now;
            }
        }
        Ok(!woken.is_empty())
    }

    fn switch_over(&mut self, primary: &str, candidate: &str) -> Result<(), Broken> {
        /// A pod that switches over twice within this many seconds does so for one drain or rollout.
        const ONE_DRAIN: u64 = 60;
        let (now, pod) = (self.cluster.second, self.cluster.pods[primary].clone());
        self.cluster.note(&format!("the leader has {primary} hand over to {candidate}"));
        self.cluster.last_activity = now;
        let must_go = self.cluster.node_of(primary).is_some_and(|node| node.is_cordoned)
            || pod.revision != self.cluster.set(pod.slot).revision;
        let is_repeat = self.rollouts.switched_at.insert(pod.uid, now).is_some_and(|last| now < last + ONE_DRAIN);
        let how = format!("{primary} hands over, with must_go: {must_go}, is_repeat: {is_repeat}");
        self.record(Check::HandoverIsCalledFor, (!must_go || is_repeat).then(|| Violation::unexplained(how)))?;
        let succession = self.cluster.workloads[pod.slot.workload].database.promote(candidate, now);
        self.check_succession(pod.slot.workload, &succession)
    }

    /// With capacity back and the cluster at rest, every pod has its set's template.
    pub fn check_rollouts_ended(&mut self) -> Result<(), Broken> {
        for index in 0..self.cluster.workloads.len() {
            let cluster = &self.cluster;
            let pods = || cluster.pods.values().filter(|pod| pod.slot.workload == index);
            let violation = pods().find(|pod| pod.revision != cluster.set(pod.slot).revision).map(|pod| {
                // `EveryMemberRuns` has just passed, and it lets no other pod be down.
                let has_member_down = pods().any(|pod| pod.phase != Phase::Ready);
                let reason =
                    if has_member_down { Reason::Excused(Excuse::KeptDownByOwnRule) } else { Reason::Unexplained };
                let why = self.held_delete(&pod.name).map(|held| &held.why);
                Violation { reason, how: format!("{} is never replaced: {why:?}", pod.name) }
            });
            self.record(Check::EveryRolloutEnds, violation)?;
        }
        Ok(())
    }
}
