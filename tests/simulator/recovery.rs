//! The end of every history: capacity comes back, every member must run, every rollout and repair must end, and every
//! node must drain.

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, Drain, Phase, Pod};
use super::database::{Quorum, Shard};
use super::excuses::Excuse;
use super::history::{Event, NodeEvent, OwnRule, WorkloadEvent, ZONES};
use super::objects;
use super::scheduler::{Attempt, Rules};
use super::watches::Kind;
use super::world::World;

const AMPLE_CORES: i64 = 64;
/// In each zone: enough for a Redis shard whose volumes are all there, and one to drain.
const AMPLE_NODES: usize = 4;

impl World {
    pub fn recover(&mut self) -> Result<(), Broken> {
        self.cluster.note("capacity comes back");
        self.happen(Event::StartWebhook);
        for workload in 0..self.cluster.workloads.len() {
            self.happen(Event::Workload(workload, WorkloadEvent::Configure(("repair", "auto"))));
        }
        self.cluster.dead_zones.clear();
        for name in self.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
            self.cluster.edit_node(&name, |node| {
                node.is_cordoned = false;
                node.is_down = false;
                node.drain = Drain::None;
                node.cores = AMPLE_CORES;
            });
        }
        for zone in ZONES {
            let present = self.cluster.nodes.values().filter(|node| node.zone() == zone).count();
            for _ in present..AMPLE_NODES.max(present + 1) {
                self.add_node(zone, AMPLE_CORES);
            }
        }
        self.cluster.replace_lost_disks();
        self.end_backoffs();
        self.settle()?;
        self.check_members_run()?;
        self.check_rollouts_ended()?;
        self.check_repair_finished()?;
        let nodes = self.cluster.nodes.keys().filter(|node| !self.cluster.pods_on(node).is_empty());
        for node in nodes.cloned().collect::<Vec<_>>() {
            self.drain(&node)?;
        }
        Ok(())
    }

    fn check_members_run(&mut self) -> Result<(), Broken> {
        let cluster = &self.cluster;
        let mut results = Vec::new();
        for pod in cluster.pods.values() {
            let is_own_doing = pod.phase != Phase::Ready && cluster.is_kept_down_by_own_rule(pod);
            let reason = if is_own_doing { Reason::Excused(Excuse::KeptDownByOwnRule) } else { Reason::Unexplained };
            let how = format!("{} is {:?}", pod.name, pod.phase);
            results.push((pod.phase != Phase::Ready).then_some(Violation { reason, how }));
        }
        for violation in results {
            self.record(Check::EveryMemberRuns, violation)?;
        }
        Ok(())
    }

    fn drain(&mut self, node: &str) -> Result<(), Broken> {
        self.befall_node(node, NodeEvent::Drain);
        self.run_until_or_rest(|cluster| cluster.pods_on(node).is_empty())?;
        let staying = self.cluster.pods_on(node).into_iter().map(|name| {
            let refusal = self.drains.refusals.get(&name).map(|refusal| &refusal.why);
            let reason = self.cluster.why_drain_is_held(&self.cluster.pods[&name], node);
            Violation { reason, how: format!("{name} stays on {node}: {refusal:?}") }
        });
        self.record(Check::EveryNodeDrains, Violation::gravest(staying))?;
        self.befall_node(node, NodeEvent::Restore);
        self.run_until_or_rest(Cluster::is_every_member_running)
    }

    fn run_until_or_rest(&mut self, is_done: impl Fn(&Cluster) -> bool) -> Result<(), Broken> {
        self.run_until(|world| if is_done(&world.cluster) { 0 } else { world.at_rest_from() })?;
        if is_done(&self.cluster) { Ok(()) } else { self.check_waits() }
    }
}

impl Cluster {
    /// A person deletes the claim and the pod of each member whose local disk went with its node.
    fn replace_lost_disks(&mut self) {
        for pod in self.claims.keys().cloned().collect::<Vec<_>>() {
            let lost = self.volume(&pod).filter(|volume| !self.nodes.values().any(|node| volume.reaches(node)));
            let Some(volume) = lost.cloned() else { continue };
            self.note(&format!("the lost disk of {pod} is given up"));
            self.claims.remove(&pod);
            self.publish_deletion(Kind::Claim, &objects::claim(&pod, None, false));
            self.publish_deletion(Kind::Volume, &objects::volume(&pod, &volume));
            for workload in &mut self.workloads {
                workload.database.wipe(&pod);
            }
            if self.pods.contains_key(&pod) {
                self.remove_pod(&pod);
            }
        }
    }

    fn is_every_member_running(&self) -> bool {
        let mut shards = self.workloads.iter().flat_map(|workload| &workload.database.shards);
        shards.all(|shard| shard.running_members() == shard.members.len())
    }

    fn is_kept_down_by_own_rule(&self, pod: &Pod) -> bool {
        self.workload_of(pod).own_rule != OwnRule::None
            && pod.node.is_none()
            && !Attempt::new(self, pod, Rules::NoWebhook).has_open_node()
    }

    /// A drain may wait only for a member that is down: a sibling or, for what may be a Redis primary, another primary.
    fn why_drain_is_held(&self, pod: &Pod, node: &str) -> Reason {
        let workload = self.workload_of(pod);
        let database = &workload.database;
        let mut awaited = self.siblings_with_leftovers(pod);
        let is_known_replica = workload.is_live()
            && database.has_majority_of_primaries()
            && database.shards.iter().all(|shard| shard.primary != pod.name);
        if database.quorum == Quorum::Primaries && !is_known_replica {
            awaited.extend(database.shards.iter().map(|shard| shard.primary.clone()));
        }
        // Where the pairing is only assumed, any member may be the real sibling.
        if database.quorum == Quorum::Primaries && !workload.is_live() {
            awaited.extend(database.shards.iter().flat_map(Shard::pods));
        }
        awaited.retain(|other| !self.is_running(other));
        let reasons = awaited.iter().map(|other| self.why_member_is_awaited(pod, other, node));
        reasons.max().unwrap_or(Reason::Unexplained)
    }

    /// Whether the database would be down without this member, which runs, and the others on its node.
    fn is_needed(&self, pod: &Pod, node: &str) -> bool {
        let database = &self.workload_of(pod).database;
        let with_primary = database.shards.iter().filter(|shard| shard.has_running_primary()).count();
        let is_needed_primary = database.quorum == Quorum::Primaries
            && with_primary < database.shards.len()
            && (with_primary - 1) * 2 <= database.shards.len();
        is_needed_primary || !database.can_spare(&pod.name, &self.pods_on(node))
    }

    fn why_member_is_awaited(&self, held: &Pod, name: &str, drained_node: &str) -> Reason {
        let workload = held.slot.workload;
        // Under `OrderedReady`, a pod is not created while one with a lower ordinal is not Ready.
        let first_unready = || {
            let sets = &self.workloads[workload].sets;
            let set = sets.iter().position(|set| name.rsplit_once('-').unwrap().0 == set.name)?;
            self.pods_of_set(workload, set).filter(|pod| pod.phase != Phase::Ready).min_by_key(|pod| pod.slot.ordinal)
        };
        let Some(pod) = self.pods.get(name).or_else(first_unready) else { return Reason::Unexplained };
        if self.is_away_from_disk_on(&pod.name, &self.nodes[drained_node]) && self.is_needed(held, drained_node) {
            Reason::Excused(Excuse::DatabaseNeedsTheNode)
        } else if self.is_kept_down_by_own_rule(pod) {
            Reason::Excused(Excuse::KeptDownByOwnRule)
        } else {
            Reason::Unexplained
        }
    }
}
