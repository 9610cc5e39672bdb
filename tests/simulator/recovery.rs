//! The end of every history: capacity comes back, every member must run, and every node must drain.

use super::cluster::{Drain, HOST, Phase};
use super::history::{Event, OwnRule, ZONES};
use super::objects;
use super::promises::{Broken, Promise};
use super::scheduler::{Attempt, Rules};
use super::world::World;

const AMPLE_CORES: i64 = 64;
/// In each zone: enough for a Redis shard whose volumes are all there, and one to drain.
const AMPLE_NODES: usize = 4;

impl World {
    pub fn recover(&mut self) -> Result<(), Broken> {
        self.cluster.note("capacity comes back");
        self.happen(&Event::StartWebhook)?;
        self.cluster.dead_zones.clear();
        for name in self.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
            self.cluster.edit_node(&name, |node| {
                (node.is_cordoned, node.is_down, node.drain, node.cores) = (false, false, Drain::None, AMPLE_CORES);
            });
        }
        for zone in ZONES {
            let present = self.cluster.nodes.values().filter(|node| node.zone() == zone).count();
            (present..AMPLE_NODES.max(present + 1)).for_each(|_| self.add_node(zone, AMPLE_CORES));
        }
        self.replace_lost_disks();
        self.settle()?;
        let cluster = &self.cluster;
        for pod in cluster.pods.values().filter(|pod| pod.phase != Phase::Ready) {
            let is_its_own_doing = cluster.sets[pod.set].own_rule != OwnRule::None
                && Attempt::new(cluster, pod, Rules::NoWebhook).open_nodes().is_empty();
            Promise::EveryMemberRuns.check(is_its_own_doing, || format!("{} is {:?}", pod.name, pod.phase))?;
        }
        let in_use: Vec<_> = cluster.nodes.keys().filter(|node| !cluster.pods_on(node).is_empty()).cloned().collect();
        in_use.iter().try_for_each(|node| self.drain(node))
    }

    /// A person deletes the claim and the pod of each member whose local disk went with its node.
    fn replace_lost_disks(&mut self) {
        let cluster = &mut self.cluster;
        for pod in cluster.claims.keys().cloned().collect::<Vec<_>>() {
            let lost = cluster.volume(&pod).filter(|volume| !cluster.nodes.values().any(|node| volume.reaches(node)));
            let Some(volume) = lost.cloned() else { continue };
            cluster.claims.remove(&pod);
            cluster.publish(&objects::claim(&pod, None, false), true);
            cluster.publish(&objects::volume(&pod, &volume), true);
            if cluster.pods.contains_key(&pod) {
                cluster.remove_pod(&pod);
            }
        }
    }

    fn drain(&mut self, node: &str) -> Result<(), Broken> {
        self.cluster.note(&format!("{node} is drained"));
        self.cluster.befall(node, &Event::Drain { node: 0 });
        self.settle()?;
        let cluster = &self.cluster;
        for name in cluster.pods_on(node) {
            let (pod, why) = (&cluster.pods[&name], cluster.refusals.get(&name));
            let set = &cluster.sets[pod.set];
            // The drain waits for a sibling that can return only to this node, or that a rule of its own keeps down.
            let is_tied_here = |other: &String| {
                cluster.volume(other).is_some_and(|volume| volume.key == HOST && volume.reaches(&cluster.nodes[node]))
            };
            let members: Vec<_> = (0..set.replicas).map(|ordinal| set.pod_name(ordinal)).collect();
            // No replica is promoted in the model, so a live primary also waits for another that is tied here.
            let is_live_primary = set.is_live() && set.is_primary(pod.ordinal);
            let is_unhealthy =
                set.siblings(pod.ordinal).iter().any(|other| !cluster.is_ready(other) && is_tied_here(other))
                    || ((set.own_rule != OwnRule::None || is_live_primary)
                        && members.iter().any(|other| !cluster.is_ready(other)));
            Promise::EveryNodeDrains.check(is_unhealthy, || format!("{name} stays on {node}: {why:?}"))?;
        }
        self.cluster.befall(node, &Event::Restore { node: 0 });
        self.settle()
    }
}
