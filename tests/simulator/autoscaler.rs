//! Launches a node for a refused pod, in any zone where one would take it.

use super::cluster::{Drain, HOST, Node, Phase, ZONE};
use super::history::{Autoscaler, SUPPLIED_ZONES, ZONES};
use super::scheduler::{Attempt, Rules, names_a_host};
use super::world::{Act, World};

const MOST_NODES: usize = 24;
pub const CORES: i64 = 6;

impl World {
    /// The next node, which has yet to be added. Its hostname differs from its name, as it may on a cloud.
    pub fn next_node(&self, zone: &str, cores: i64) -> Node {
        let name = format!("{zone}{}", self.nodes_made);
        let pool = (self.autoscaler == Autoscaler::Karpenter).then(|| ("karpenter.sh/nodepool", "default".to_owned()));
        let labels = [(HOST, format!("{name}.host")), (ZONE, zone.into())].into_iter().chain(pool);
        let labels = labels.map(|(key, value)| (key.into(), value)).collect();
        Node { name, labels, cores, is_cordoned: false, is_down: false, drain: Drain::None }
    }

    pub fn add_node(&mut self, zone: &str, cores: i64) {
        let node = self.next_node(zone, cores);
        self.cluster.note(&format!("node {} joins, with {cores} cores", node.name));
        self.cluster.put_node(node);
        self.nodes_made += 1;
    }

    pub fn launch(&mut self, zone: &str) {
        self.add_node(zone, CORES);
    }

    pub fn launches(&self) -> Vec<Act> {
        let cluster = &self.cluster;
        if self.autoscaler == Autoscaler::None || cluster.nodes.len() >= MOST_NODES {
            return Vec::new();
        }
        let refused = cluster.pods.values().filter(|pod| pod.phase == Phase::Refused);
        let waiting: Vec<_> = refused
            .filter(|pod| self.autoscaler != Autoscaler::Karpenter || !names_a_host(&pod.spec))
            .map(|pod| Attempt::new(cluster, pod, Rules::All))
            .filter(|attempt| !attempt.has_open_node())
            .collect();
        let zones = ZONES[..SUPPLIED_ZONES].iter().filter(|zone| !cluster.dead_zones.contains(**zone));
        let wanted = zones.filter(|zone| waiting.iter().any(|attempt| attempt.fits(&self.next_node(zone, CORES))));
        wanted.map(|zone| Act::Launch(zone)).collect()
    }
}
