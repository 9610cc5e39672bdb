//! The checks on taking a member down on purpose. They are judged at the delete, by what is true in the model.

use std::collections::BTreeSet;

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, Pod, Stop, StopCause, zone_of};
use super::database::{MemberState, Quorum, Shard, Succession};
use super::excuses::Excuse;
use super::history::{Disk, Engine};
use super::placement_checks::has_ended_wait;
use super::reviews::{Passage, Review};
use super::watches::Kind;
use super::workload::Workload;
use super::world::World;

/// The seconds that the product gives a Redis Cluster to fail over.
const FAILOVER_PAUSE: u64 = 30;
/// The seconds for which the product holds a rollout whose sibling makes no progress.
const ROLLOUT_PATIENCE: u64 = 300;

impl World {
    /// Deletes a pod for an eviction or a rollout, and checks that its database could spare it.
    pub fn disrupt(&mut self, name: &str, cause: StopCause) -> Result<(), Broken> {
        let results = Disruption::new(&self.cluster, name, &cause).map_or(Vec::new(), |it| it.check());
        let mut blame = None;
        for (check, violation) in results {
            blame = blame.or(violation.as_ref().map(|violation| violation.reason));
            self.record(check, violation)?;
        }
        if let StopCause::Disruption(review) = &cause
            && review.passage == Passage::WebhookDown
        {
            blame = Some(Reason::Excused(Excuse::WebhookWasDown));
        }
        self.cluster.delete_pod(name, cause, blame);
        Ok(())
    }

    /// A shard has a primary again, which must have every write that was acknowledged.
    pub fn check_succession(&mut self, workload: usize, succession: &Succession) -> Result<(), Broken> {
        let Succession { old_primary, new_primary, lost_writes, blame } = succession;
        self.cluster.note(&format!("{new_primary} is the primary after {old_primary}"));
        if *lost_writes == 0 {
            return self.record(Check::NoWriteIsLost, None);
        }
        let workload = &self.cluster.workloads[workload];
        let came_back_empty =
            old_primary == new_primary && workload.database.quorum == Quorum::Primaries && workload.disk == Disk::None;
        let review = self.cluster.stops.get(old_primary).and_then(|stop| match &stop.cause {
            StopCause::Disruption(review) => Some(review),
            StopCause::NodeDeleted | StopCause::Other => None,
        });
        let why_no_handover = match review {
            Some(review) if came_back_empty => why_no_handover(workload, old_primary, review),
            _ => None,
        };
        let reason = match (blame, why_no_handover) {
            _ if workload.database.siblings(new_primary).is_empty() => Reason::Excused(Excuse::NoOtherCopy),
            (Some(reason), _) => *reason,
            (None, Some(excuse)) => Reason::Excused(excuse),
            (None, None) => Reason::Unexplained,
        };
        let how = format!("{new_primary} lacks {lost_writes} writes that {old_primary} acknowledged");
        self.record(Check::NoWriteIsLost, Some(Violation { reason, how }))
    }
}

/// Why a Redis primary was let go before it had handed its role over.
fn why_no_handover(workload: &Workload, primary: &str, review: &Review) -> Option<Excuse> {
    if !workload.is_live() {
        Some(Excuse::DatabaseIsNotAsked)
    } else if !review.was_running {
        Some(Excuse::StartedAfterReview)
    } else if !workload.are_shards_seen(&review.seen) {
        Some(Excuse::ShardsChanged)
    } else if workload.database.shard_of(primary)?.promoted_at >= review.second {
        Some(Excuse::PromotedAfterReview)
    } else if !review.had_most_primaries {
        Some(Excuse::NoHandoverPossible)
    } else {
        None
    }
}

/// A member that runs, just before it is deleted.
struct Disruption<'a> {
    cluster: &'a Cluster,
    workload: &'a Workload,
    shard: &'a Shard,
    pod: &'a str,
    review: &'a Review,
}

impl<'a> Disruption<'a> {
    /// None if the delete takes nothing from the database.
    fn new(cluster: &'a Cluster, pod: &'a str, cause: &'a StopCause) -> Option<Self> {
        if !cluster.is_running(pod) {
            return None;
        }
        let workload = cluster.workload_of(&cluster.pods[pod]);
        let StopCause::Disruption(review) = cause else { return None };
        Some(Self { cluster, workload, shard: workload.database.shard_of(pod)?, pod, review })
    }

    /// Evaluates each check that applies to this member.
    fn check(&self) -> Vec<(Check, Option<Violation>)> {
        let mut results = Vec::new();
        if self.shard.members.len() > 1 {
            results.push((Check::OneMemberAtATime, self.sibling_down()));
            if self.shard.member(self.pod).unwrap().state == MemberState::InSync {
                results.push((Check::SiblingsAreInSync, self.sibling_behind()));
            }
        }
        match self.workload.database.quorum {
            Quorum::Members => results.push((Check::MajorityIsKept, self.loses_most_members())),
            Quorum::Primaries if self.shard.primary == self.pod => {
                results.push((Check::MajorityIsKept, self.loses_most_primaries()));
            }
            Quorum::Primaries | Quorum::None => {}
        }
        if self.workload.database.quorum == Quorum::Primaries && !self.workload.is_live() {
            results.push((Check::FailoverHasItsTime, self.cuts_failover_short()));
        }
        results
    }

    fn violation(&self, reason: Reason, circumstance: &str) -> Violation {
        Violation { reason, how: format!("{} is deleted while {circumstance}", self.pod) }
    }

    fn other_shards(&self) -> impl Iterator<Item = &'a Shard> {
        self.workload.database.shards.iter().filter(|shard| shard.member(self.pod).is_none())
    }

    fn sibling_down(&self) -> Option<Violation> {
        let down = self.shard.members.iter().filter(|member| !member.is_running());
        Violation::gravest(down.map(|member| {
            let reason = self.why_unjudged().unwrap_or_else(|| {
                if self.has_no_node_to_wait_for(&member.pod) {
                    Reason::Excused(Excuse::MoreMembersThanNodes)
                } else if self.waits_for_drained_node(&member.pod) {
                    Reason::Excused(Excuse::WaitsForDrainedNode)
                } else {
                    self.why_stop_unnoticed(&member.pod)
                }
            });
            self.violation(reason, &format!("{} is down", member.pod))
        }))
    }

    /// Whether a sibling has neither a node nor a volume, in a shard that asks for more members than there are places
    /// for, and that keeps a copy and any majority without it.
    fn has_no_node_to_wait_for(&self, sibling: &str) -> bool {
        let review = self.review;
        let nodes = review.seen.nodes(self.cluster);
        let is_in_service = |name: &&&str| {
            let is_open = review.open_nodes.iter().any(|open| open == **name);
            is_open || !has_ended_wait(self.cluster, self.workload, &review.seen)
        };
        let nodes = nodes.iter().filter(is_in_service);
        let places = if self.workload.setting("zone", "balanced") == "required" {
            nodes.map(|name| zone_of(name)).collect::<BTreeSet<_>>().len()
        } else {
            nodes.count()
        };
        self.shard.members.len() > places
            && self.workload.database.can_spare(self.pod, &[self.pod.into()])
            && self.cluster.volume(sibling).is_none_or(|volume| volume.version > review.seen.version)
            && !self.cluster.is_ready(sibling)
    }

    /// Whether a sibling can only return to this member's node, which was closed when the eviction was reviewed.
    fn waits_for_drained_node(&self, sibling: &str) -> bool {
        let Some(node) = self.cluster.node_of(self.pod) else { return false };
        let was_closed = !self.review.open_nodes.contains(&node.name) || self.review.seen.is_behind_on(Kind::Node);
        was_closed
            && self.cluster.is_away_from_disk_on(sibling, node)
            && self.workload.database.can_spare(self.pod, &self.cluster.pods_on(&node.name))
    }

    fn sibling_behind(&self) -> Option<Violation> {
        let behind = self.shard.members.iter().filter(|member| matches!(member.state, MemberState::CatchingUp { .. }));
        Violation::gravest(behind.map(|member| {
            let reason = self.why_unjudged().unwrap_or_else(|| match self.workload.engine {
                Engine::AssumedRedis { .. } => Reason::Excused(Excuse::DatabaseIsNotAsked),
                _ => self.why_stop_unnoticed(&member.pod),
            });
            self.violation(reason, &format!("{} is Ready and behind", member.pod))
        }))
    }

    fn loses_most_members(&self) -> Option<Violation> {
        if (self.shard.running_members() - 1) * 2 > self.shard.members.len() {
            return None;
        }
        Some(self.violation(self.sibling_down()?.reason, "its majority needs it"))
    }

    fn loses_most_primaries(&self) -> Option<Violation> {
        let shards = self.workload.database.shards.len();
        let without_primary: Vec<_> = self.other_shards().filter(|shard| !shard.has_running_primary()).collect();
        if (shards - without_primary.len() - 1) * 2 > shards {
            return None;
        }
        Violation::gravest(without_primary.into_iter().map(|other| {
            let reason = self.why_unjudged().unwrap_or_else(|| self.why_lost_primary_unnoticed(other));
            self.violation(reason, &format!("{}, another primary, is down", other.primary))
        }))
    }

    /// Where the product only assumes the pairing, any member may be a primary. So after it lets one go, it must let
    /// none of another shard go until the pause is over.
    fn cuts_failover_short(&self) -> Option<Violation> {
        let members = self.other_shards().flat_map(|shard| &shard.members);
        let just_evicted = members.filter(|member| !member.is_running() && self.is_within_failover_pause(&member.pod));
        Violation::gravest(just_evicted.map(|member| {
            let reason = self.why_unjudged().unwrap_or_else(|| self.why_stop_unnoticed(&member.pod));
            self.violation(reason, &format!("{} has just been evicted", member.pod))
        }))
    }

    fn is_within_failover_pause(&self, other: &str) -> bool {
        let theirs = self.cluster.stops.get(other).and_then(|stop| self.grant_behind(stop));
        theirs.is_some_and(|theirs| theirs.second.abs_diff(self.review.second) < FAILOVER_PAUSE)
    }

    /// The review that granted the eviction which caused a stop, if the shards are still as they were then.
    fn grant_behind<'s>(&self, stop: &'s Stop) -> Option<&'s Review> {
        match &stop.cause {
            StopCause::Disruption(review)
                if review.passage == Passage::Granted && self.workload.are_shards_seen(&review.seen) =>
            {
                Some(review)
            }
            _ => None,
        }
    }

    /// Why the product did not weigh this member against its true shard at all, if it did not.
    fn why_unjudged(&self) -> Option<Reason> {
        let review = self.review;
        let has_stopped_waiting = review.rollout_held_for.is_some_and(|seconds| seconds >= ROLLOUT_PATIENCE);
        match review.passage {
            Passage::WebhookDown => Some(Reason::Excused(Excuse::WebhookWasDown)),
            _ if !review.was_running => Some(Reason::Excused(Excuse::StartedAfterReview)),
            _ if !self.workload.are_shards_seen(&review.seen) => Some(Reason::Excused(Excuse::ShardsChanged)),
            _ if has_stopped_waiting => Some(Reason::Excused(Excuse::RolloutStoppedWaiting)),
            Passage::Ignored | Passage::Granted => None,
        }
    }

    /// Why the review missed that another member is down.
    fn why_stop_unnoticed(&self, other: &str) -> Reason {
        let review = self.review;
        let Some(stop) = self.cluster.stops.get(other) else { return Reason::Unexplained };
        // Every eviction that we grant is in the Lease, which the review cannot miss.
        if self.grant_behind(stop).is_some() {
            return Reason::Unexplained;
        }
        if stop.version > review.seen.version {
            return Reason::Excused(Excuse::FailedAfterReview);
        }
        let was_pod_ready = stop.shown_at.is_none_or(|version| version > review.seen.version);
        if matches!(stop.cause, StopCause::NodeDeleted)
            && was_pod_ready
            && !review.seen.includes(Kind::Node, stop.version)
        {
            return Reason::Excused(Excuse::NodeDeletionNotYetInCache);
        }
        Reason::Unexplained
    }

    /// Why the review missed that this member is a primary, or that another shard has none.
    fn why_lost_primary_unnoticed(&self, other: &Shard) -> Reason {
        let review = self.review;
        if [self.shard, other].iter().any(|shard| shard.promoted_at >= review.second) {
            return Reason::Excused(Excuse::PromotedAfterReview);
        }
        let has_roles = self.workload.layout_seen(&review.seen).is_some_and(|layout| layout.is_confirmed)
            && self.workload.database.has_majority_of_primaries();
        if !has_roles && !self.is_within_failover_pause(&other.primary) {
            if other.running_members() > 0 {
                return Reason::Excused(Excuse::RolesNotKnown);
            }
            // With no roles, any one member whose stop went unnoticed makes its shard look as if it had a primary.
            return other.members.iter().map(|member| self.why_stop_unnoticed(&member.pod)).min().unwrap();
        }
        self.why_stop_unnoticed(&other.primary)
    }
}
