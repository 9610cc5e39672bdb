//! Bitnami's Redis and Valkey cluster charts state their shape only in the pod's environment and script.

use crate::model::RedisScript;

impl RedisScript {
    /// Takes a container's environment, and its command and arguments.
    pub fn read<'a>(
        env: impl Iterator<Item = (&'a str, &'a str)> + Clone,
        script: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let is = |name: &str, suffix: &str| matches!(name.strip_suffix(suffix), Some("REDIS" | "VALKEY"));
        let exports = script
            .flat_map(|text| text.split(['\n', ';']))
            .filter_map(|line| line.trim().strip_prefix("export ")?.trim().split_once('='));
        let (_, replicas) = exports.chain(env.clone()).find(|(name, _)| is(name, "_CLUSTER_REPLICAS"))?;
        let replicas = replicas.split_whitespace().next()?.trim_matches(['"', '\'']).parse::<u16>().ok()?.into();
        let peers = env.into_iter().find(|(name, _)| is(name, "_NODES"));
        let nodes =
            peers.map(|(_, peers)| peers.split([' ', ',', ';', '\n']).filter(|peer| !peer.trim().is_empty()).count());
        Some(Self { nodes: nodes.filter(|nodes| *nodes > 0), replicas })
    }
}
