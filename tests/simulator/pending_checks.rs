//! The check on members that are Pending once the cluster is at rest, and every wait that can end has ended.

use super::checks::{Broken, Check, Reason, Violation};
use super::cluster::{Cluster, HOST, Node, Phase, Pod};
use super::excuses::Excuse;
use super::history::Disk;
use super::scheduler::{Attempt, Rules};
use super::world::World;

impl World {
    /// Each node that a Pending member could use with no webhook must be closed to it for the sake of a promise.
    pub fn check_waits(&mut self) -> Result<(), Broken> {
        let refused = self.cluster.pods.values().filter(|pod| pod.phase == Phase::Refused);
        let results: Vec<_> = refused.map(|pod| self.cluster.needless_wait(pod)).collect();
        for violation in results {
            self.record(Check::WaitsHaveAReason, violation)?;
        }
        Ok(())
    }
}

impl Cluster {
    fn needless_wait(&self, pod: &Pod) -> Option<Violation> {
        let open = Attempt::new(self, pod, Rules::NoWebhook).open_nodes();
        let node = open.into_iter().find(|node| !self.is_kept_off(pod, node))?;
        let reason = match self.member(pod) {
            Some(_) if self.has_shards_that_cannot_be_learned(pod) => Reason::Excused(Excuse::ShardsChanged),
            Some(_) => Reason::Unexplained,
            None => Reason::Excused(Excuse::BeingScaledAway),
        };
        Some(Violation { reason, how: format!("{} is Pending, and could use {}", pod.name, node.name) })
    }

    /// Whether the pod's Redis Cluster was paired anew after the layout that its rules came from, and has too few
    /// primaries running to confirm another.
    fn has_shards_that_cannot_be_learned(&self, pod: &Pod) -> bool {
        let workload = self.workload_of(pod);
        workload.is_live()
            && !workload.database.has_majority_of_primaries()
            && pod.owed.as_ref().is_some_and(|owed| !workload.are_shards_seen(&owed.seen))
    }

    /// A member that a scale-down has yet to remove is a sibling still, unless the database itself says otherwise.
    pub fn siblings_with_leftovers(&self, pod: &Pod) -> Vec<String> {
        let workload = self.workload_of(pod);
        if workload.is_live() {
            return workload.database.siblings(&pod.name);
        }
        let sizes = workload.sets.iter().enumerate().map(|(index, set)| {
            let implied = self.pods_of_set(pod.slot.workload, index).map(|other| other.slot.ordinal + 1);
            implied.fold(set.replicas, usize::max)
        });
        let shards = workload.shards_at_sizes(&sizes.collect::<Vec<_>>());
        let mut shard = shards.into_iter().find(|pods| pods.contains(&pod.name)).unwrap();
        shard.retain(|other| *other != pod.name);
        shard
    }

    /// Whether a promise, or `max-per-node`, closes the node to the pod for as long as it takes.
    fn is_kept_off(&self, pod: &Pod, node: &Node) -> bool {
        let workload = self.workload_of(pod);
        let own_volume = self.volume(&pod.name);
        if own_volume.is_some_and(|volume| volume.key == HOST) {
            return false;
        }
        let waits_for_ever = match workload.setting("wait", "auto") {
            "auto" => workload.disk != Disk::None && own_volume.is_none(),
            wait => wait == "forever",
        };
        let is_firm = |mode: &str| mode == "required" || (mode == "balanced" && waits_for_ever);

        let siblings = self.siblings_with_leftovers(pod);
        let holds_node = |sibling: &String| {
            self.node_of(sibling).is_some_and(|on| on.name == node.name)
                || self.volume(sibling).is_some_and(|volume| volume.key == HOST && volume.reaches(node))
        };
        let siblings_in_zone = siblings.iter().filter(|sibling| self.holds_zone(sibling, node.zone())).count();
        let nodes_in_zone = self.nodes.values().filter(|other| other.zone() == node.zone()).count();
        let is_node_needed =
            siblings.iter().any(holds_node) || (workload.disk == Disk::Zonal && siblings_in_zone >= nodes_in_zone);
        if is_firm(workload.setting("node", "required")) && is_node_needed {
            return true;
        }
        // The rest rank below a member's return to its volume.
        if own_volume.is_some() {
            return false;
        }
        if is_firm(workload.setting("zone", "balanced")) && siblings_in_zone > 0 {
            return true;
        }
        let on_node = self.pods_on(&node.name);
        let of_workload = on_node.iter().filter(|other| self.pods[*other].slot.workload == pod.slot.workload).count();
        workload.settings.get("max-per-node").is_some_and(|cap| of_workload >= cap.parse().unwrap())
    }
}
