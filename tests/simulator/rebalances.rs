//! Runs of `shardspread rebalance --yes`, among whatever else happens.
//!
//! The product chooses each move, from a cache that may lag as a slow command's view would. The model makes the writes.
//! A run may be killed between the eviction and the deletion of the claim, or take seconds over it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, Phase, StopCause};
use super::database::Quorum;
use super::excuses::Excuse;
use super::objects::{self, NAMESPACE};
use super::reviews::Review;
use super::watches::Kind;
use super::world::{Act, Planned, World};

const LOOK_EVERY: u64 = 5;
/// `--timeout`, in seconds.
const TIMEOUT: u64 = 150;
/// The command deletes no claim if its eviction was checked longer ago than this many seconds.
const CHECK_HOLDS_FOR: u64 = 20;

struct Run {
    next_look: u64,
    gives_up_at: u64,
    moves_left: usize,
}

#[derive(Default)]
pub struct Rebalances {
    /// By workload.
    runs: BTreeMap<usize, Run>,
    /// By pod, the second at which its claim is to be deleted, and the second at which that was checked.
    deletions: BTreeMap<String, (u64, u64)>,
}

impl Cluster {
    /// A claim that is being deleted goes once no pod that has a node uses it.
    pub fn remove_claim_if_unused(&mut self, pod: &str) {
        if self.pods.get(pod).is_some_and(|pod| pod.node.is_some()) || self.deleted_claims.remove(pod).is_none() {
            return;
        }
        self.note(&format!("the claim of {pod} has gone"));
        self.claims.remove(pod);
        self.publish_deletion(Kind::Claim, &objects::claim(pod, None, false));
        for workload in &mut self.workloads {
            workload.database.wipe(pod);
        }
    }
}

impl World {
    /// For a Redis Cluster the command only prints the steps to a new volume.
    pub fn begin_rebalance(&mut self, workload: usize) {
        let now = self.cluster.second;
        if self.cluster.workloads[workload].database.quorum != Quorum::Primaries {
            let moves_left = 2 * self.cluster.pods.values().filter(|pod| pod.slot.workload == workload).count();
            self.rebalances.runs.insert(workload, Run { next_look: now, gives_up_at: now + TIMEOUT, moves_left });
        }
    }

    pub fn acts_of_rebalances(&self) -> Vec<Planned> {
        let Rebalances { runs, deletions } = &self.rebalances;
        let looks =
            runs.iter().map(|(workload, run)| Planned { due_at: run.next_look, act: Act::Rebalance(*workload) });
        let deletes =
            deletions.iter().map(|(pod, (due_at, _))| Planned { due_at: *due_at, act: Act::DeleteClaim(pod.clone()) });
        looks.chain(deletes).collect()
    }

    pub fn look_for_rebalance(&mut self, workload: usize) {
        let now = self.cluster.second;
        let mut run = self.rebalances.runs.remove(&workload).unwrap();
        let product = &self.replicas[self.rng.usize(..2)].product;
        product.set_time(Duration::from_secs(now));
        let next = product.next_rebalance_eviction(NAMESPACE, &self.cluster.workloads[workload].product_name());
        // With the webhook down, the command's dry run is not checked, and it stops.
        if matches!(next, Ok(None)) || !self.is_webhook_up || now >= run.gives_up_at || run.moves_left == 0 {
            return;
        }
        if let Ok(Some(eviction)) = next {
            let pod = eviction["metadata"]["name"].as_str().unwrap();
            if self.cluster.is_meant(pod, &eviction["deleteOptions"]["preconditions"])
                && self.begin_eviction(pod, &eviction).is_ok()
            {
                self.cluster.note(&format!("rebalance evicts {pod}: {}", eviction["metadata"]["annotations"]));
                run = Run { gives_up_at: now + TIMEOUT, moves_left: run.moves_left - 1, ..run };
            }
        }
        self.rebalances.runs.insert(workload, Run { next_look: now + LOOK_EVERY, ..run });
    }

    /// An eviction has taken effect.
    pub fn follow_eviction_by_rebalance(&mut self, pod: &str, review: &Review) {
        let due_at = self.cluster.second + [0, 0, 0, 3, 15, 60][self.rng.usize(..6)];
        if review.allows_new_volume && due_at <= review.second + CHECK_HOLDS_FOR {
            self.rebalances.deletions.insert(pod.into(), (due_at, review.second));
        }
    }

    pub fn delete_claim(&mut self, pod: &str) -> Result<(), Broken> {
        let (_, checked_at) = self.rebalances.deletions.remove(pod).unwrap();
        if !self.cluster.claims.contains_key(pod) {
            return Ok(());
        }
        self.check_a_copy_is_left(pod, checked_at)?;
        let cluster = &mut self.cluster;
        cluster.note(&format!("rebalance deletes the claim of {pod}"));
        let mut claim = objects::claim(pod, None, true);
        claim["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        cluster.publish(Kind::Claim, &claim);
        cluster.deleted_claims.insert(pod.into(), checked_at);
        // The next pod was made too soon. If it has a node it is evicted, as by a drain.
        if cluster.pods.get(pod).is_some_and(|pod| pod.node.is_none()) {
            cluster.remove_pod(pod);
        }
        cluster.remove_claim_if_unused(pod);
        Ok(())
    }

    /// A pod that held a deleted claim is about to go, and its data with it.
    pub fn check_before_pod_goes(&mut self, pod: &str) -> Result<(), Broken> {
        match self.cluster.deleted_claims.get(pod) {
            Some(&checked_at) if self.cluster.pods[pod].phase == Phase::Terminating => {
                self.check_a_copy_is_left(pod, checked_at)
            }
            _ => Ok(()),
        }
    }

    /// Some sibling must have every write that this member has.
    fn check_a_copy_is_left(&mut self, pod: &str, checked_at: u64) -> Result<(), Broken> {
        let cluster = &self.cluster;
        let of_pod = cluster.workloads.iter().find_map(|workload| Some((workload, workload.database.shard_of(pod)?)));
        let Some((workload, shard)) = of_pod else { return Ok(()) };
        let own = shard.member(pod).unwrap().position;
        let siblings = || shard.members.iter().filter(|member| member.pod != pod);
        let has_failed_since = siblings()
            .filter_map(|member| cluster.stops.get(&member.pod))
            .any(|stop| !matches!(stop.cause, StopCause::Disruption(_)) && stop.second >= checked_at);
        // A watch lags by a minute at most.
        let may_have_missed_new_shards = workload.resharded_second.is_some_and(|second| second + 60 >= checked_at);
        let reason = if has_failed_since {
            Reason::Excused(Excuse::FailedAfterReview)
        } else if may_have_missed_new_shards {
            Reason::Excused(Excuse::ShardsChanged)
        } else {
            Reason::Unexplained
        };
        let how = format!("{pod} gives up {own} writes, and no sibling has them all");
        let violation = siblings().all(|member| member.position < own).then_some(Violation { reason, how });
        self.record(Check::LastCopyIsKept, violation)
    }
}
