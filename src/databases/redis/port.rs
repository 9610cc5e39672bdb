//! Finds the port on which a pod's Redis takes clients.

use crate::model::Template;

impl Template {
    /// Where Redis takes clients. Kubernetes does not need a port to be declared.
    pub fn redis_port(&self) -> u16 {
        const USUAL: u16 = 6379;
        let has = |name: &str, words: &[&str]| words.iter().any(|word| name.contains(word));
        let ports = self.containers.iter().flat_map(|container| &container.ports);
        let ports = ports.filter(|(name, _)| !has(name, &["bus", "gossip", "metrics", "exporter", "sentinel"]));
        let best = ports.min_by_key(|(name, port)| (*port != USUAL, !has(name, &["redis", "valkey", "client"])));
        best.map_or(USUAL, |(_, port)| *port)
    }
}
