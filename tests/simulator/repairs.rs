//! The leader's repair: its failovers, and the checks on each of its steps and on where they lead.

use std::collections::BTreeMap;

use itertools::Itertools;
use shardspread::{Request, WriteOutcome};

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, Pod, zone_of};
use super::excuses::Excuse;
use super::history::{Disk, OwnRule};
use super::objects::NAMESPACE;
use super::replicas::{REPAIR_AFTER, RUNTIME};
use super::reviews::ApiServer;
use super::scheduler::{Attempt, Rules};
use super::watches::{Kind, Seen};
use super::workload::Workload;
use super::world::World;

/// With nothing else happening, no repair needs more steps than this for each pod of its workload.
const MOST_STEPS_PER_POD: usize = 2;

/// By workload, the steps that repair has taken since the last event of the history.
pub type RepairSteps = BTreeMap<usize, usize>;

impl Cluster {
    /// The names of the nodes that a workload's primaries are on.
    fn nodes_of_primaries(&self, workload: &Workload) -> Vec<&str> {
        let shards = workload.database.shards.iter();
        shards.filter_map(|shard| self.pods.get(&shard.primary)?.node.as_deref()).collect()
    }
}

/// Whether one of these domains has half of the primaries or more.
fn is_pile<'a>(domains: impl Iterator<Item = &'a str>, workload: &Workload) -> bool {
    domains.counts().values().any(|primaries| primaries * 2 >= workload.database.shards.len())
}

impl World {
    /// Our webhook has let the leader evict this pod. It must not be the primary of a database that says who that is.
    pub fn check_repair_spares_primary(&mut self, name: &str) -> Result<(), Broken> {
        let workload = self.cluster.workload_of(&self.cluster.pods[name]);
        let Some(shard) = workload.database.shard_of(name) else { return Ok(()) };
        let says_role = workload.is_live() || (workload.tells_roles() && shard.members.len() > 1);
        if !says_role || !self.cluster.is_running(name) {
            return Ok(());
        }
        let violation = (shard.primary == name).then(|| Violation::unexplained(format!("{name}, a primary, is moved")));
        self.record(Check::RepairIsAllowed, violation)
    }

    /// The leader asks for the eviction of a pod that has a node. `seen` is what it knew when it decided.
    pub fn check_repair(&mut self, name: &str, seen: &Seen) -> Result<(), Broken> {
        let pod = self.cluster.pods[name].clone();
        self.record(Check::RepairIsAllowed, forbidden_repair(&self.cluster, &pod, seen, pod.owed.is_some()))?;

        let own = self.cluster.pod_from_template(pod.slot);
        let admitted = self.admit(self.leadership.replica, pod.slot, &own)?;
        let next = Pod::new(&self.cluster, pod.slot, &own, admitted);
        if Attempt::new(&self.cluster, &next, Rules::All).has_open_node() {
            return self.record(Check::RepairedMemberStartsAgain, None);
        }
        let is_behind = [Kind::Node, Kind::Pod].into_iter().any(|kind| seen.is_behind_on(kind));
        let reason = if is_behind { Reason::Excused(Excuse::RoomTakenUnseen) } else { Reason::Unexplained };
        let how = format!("{name} is evicted, and its next pod fits nowhere");
        self.record(Check::RepairedMemberStartsAgain, Some(Violation { reason, how }))
    }

    /// A step has taken effect.
    pub fn count_repair_step(&mut self, workload: usize) -> Result<(), Broken> {
        let steps = self.repair_steps.entry(workload).or_default();
        *steps += 1;
        let pods = self.cluster.pods.values().filter(|pod| pod.slot.workload == workload).count();
        let how = format!("{} has had {steps} steps", self.cluster.workloads[workload].name);
        let violation = (*steps > pods * MOST_STEPS_PER_POD).then(|| Violation::unexplained(how));
        self.record(Check::RepairComesToRest, violation)
    }

    /// The leader asks for a failover, which the product judges again on fresh facts.
    pub fn fail_over_for_leader(&mut self, request: &Request, seen: &Seen) -> Result<WriteOutcome, Broken> {
        let api = ApiServer::new(&self.cluster, &self.drains.leases);
        let failover = self.replicas[self.leadership.replica].product.fail_over(NAMESPACE, request, &api, REPAIR_AFTER);
        let outcome = RUNTIME.with(|runtime| runtime.block_on(failover)).unwrap();
        let (written, switchovers) = (api.written.into_inner(), api.switchovers.into_inner());
        for lease in &written {
            self.cluster.publish(Kind::Lease, lease);
        }
        for (primary, replica) in switchovers {
            self.cluster.note(&format!("the leader has {primary} fail over to {replica}"));
            self.cluster.last_activity = self.cluster.second;
            let pod = self.cluster.pods[&primary].clone();
            let workload = self.cluster.workload_of(&pod);
            let is_piled = is_pile(self.cluster.nodes_of_primaries(workload).into_iter().map(zone_of), workload);
            let needless = || (!is_piled).then(|| Violation::unexplained(format!("{primary} is in no pile")));
            let violation = forbidden_repair(&self.cluster, &pod, seen, true).or_else(needless);
            self.record(Check::FailoverIsCalledFor, violation)?;
            self.count_repair_step(pod.slot.workload)?;
            let succession = self.cluster.workloads[pod.slot.workload].database.promote(&replica, self.cluster.second);
            self.check_succession(pod.slot.workload, &succession)?;
        }
        Ok(outcome)
    }

    /// With ample room and `repair: auto`, no node holds two members of a shard or a pile of primaries. That is asked of
    /// each workload whose members we placed, can ask, and are free to move.
    pub fn check_repair_finished(&mut self) -> Result<(), Broken> {
        for index in 0..self.cluster.workloads.len() {
            let (cluster, workload) = (&self.cluster, &self.cluster.workloads[index]);
            let is_free = workload.is_asked() && workload.disk == Disk::None && workload.own_rule == OwnRule::None;
            if !is_free || cluster.pods.values().any(|pod| pod.slot.workload == index && pod.owed.is_none()) {
                continue;
            }
            let shards = workload.database.layout();
            let shares_node = shards.iter().any(|pods| !pods.iter().map(|pod| &cluster.pods[pod].node).all_unique());
            let can_fail_over = workload.is_live() && shards.iter().all(|pods| pods.len() > 1);
            let is_piled = can_fail_over && is_pile(cluster.nodes_of_primaries(workload).into_iter(), workload);
            let reason = if self.leadership.has_given_up_repair() {
                Reason::Excused(Excuse::RepairGaveUp)
            } else {
                Reason::Unexplained
            };
            let how = format!("{} shares a node: {shares_node}, is piled: {is_piled}", workload.name);
            self.record(Check::RepairFinishes, (shares_node || is_piled).then_some(Violation { reason, how }))?;
        }
        Ok(())
    }
}

/// Under `repair: auto` the leader acts only on a pod that it placed, in a database that it can ask.
fn forbidden_repair(cluster: &Cluster, pod: &Pod, seen: &Seen, is_placed_by_us: bool) -> Option<Violation> {
    let workload = cluster.workload_of(pod);
    let setting = workload.setting("repair", "auto");
    if setting == "on" || (setting == "auto" && is_placed_by_us && workload.is_asked()) {
        return None;
    }
    let knew = seen.includes(Kind::StatefulSet, workload.configured_at);
    let reason = if knew { Reason::Unexplained } else { Reason::Excused(Excuse::SettingChanged) };
    Some(Violation { reason, how: format!("{} is moved with repair {setting}", pod.name) })
}
