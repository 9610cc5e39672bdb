//! Finds the port on which a pod's Redis takes clients.

use crate::model::Template;

/// The port that Redis listens on unless it is configured otherwise.
const DEFAULT_PORT: u16 = 6379;
/// A port whose name has one of these words is not for clients.
const OTHER_PORT_WORDS: [&str; 5] = ["bus", "gossip", "metrics", "exporter", "sentinel"];
/// A port whose name has one of these words is likely to be for clients.
const CLIENT_PORT_WORDS: [&str; 3] = ["redis", "valkey", "client"];

fn contains_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

impl Template {
    /// Of the declared ports that may be for clients: 6379, or else one that is named for clients, or else the
    /// first. With none it is 6379, since Kubernetes does not need a port to be declared.
    pub fn redis_port(&self) -> u16 {
        let candidates = self.ports().filter(|(name, _)| !contains_any(name, &OTHER_PORT_WORDS));
        let best =
            candidates.min_by_key(|(name, port)| (*port != DEFAULT_PORT, !contains_any(name, &CLIENT_PORT_WORDS)));
        best.map_or(DEFAULT_PORT, |(_, port)| *port)
    }
}
