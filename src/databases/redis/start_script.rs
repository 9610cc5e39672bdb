//! Bitnami's Redis and Valkey cluster charts state their shape only in the pod's environment and start script.
//!
//! The environment has `REDIS_NODES`, which lists every server's host name. The script has a line such as
//! `export REDIS_CLUSTER_REPLICAS="1"`, which is the number of replicas for each primary.

use crate::model::RedisScript;

impl RedisScript {
    /// Takes a container's environment, and its command and arguments. None if neither gives the number of replicas.
    pub fn read<'a>(
        env: impl Iterator<Item = (&'a str, &'a str)> + Clone,
        script: impl Iterator<Item = &'a str>,
    ) -> Option<Self> {
        let statements = script.flat_map(|text| text.split(['\n', ';']));
        let exports = statements.filter_map(|line| line.trim().strip_prefix("export ")?.trim().split_once('='));
        let replicas = find_variable(exports.chain(env.clone()), "_CLUSTER_REPLICAS")?;
        // The value may be quoted, and a comment may follow it.
        let replicas: u16 = replicas.split_whitespace().next()?.trim_matches(['"', '\'']).parse().ok()?;
        let nodes = find_variable(env, "_NODES").map(count_hosts).filter(|count| *count > 0);
        Some(Self { nodes, replicas: replicas.into() })
    }
}

/// The value of the first variable whose name is `REDIS` or `VALKEY` followed by `suffix`.
fn find_variable<'a>(mut variables: impl Iterator<Item = (&'a str, &'a str)>, suffix: &str) -> Option<&'a str> {
    let (_, value) = variables.find(|(name, _)| matches!(name.strip_suffix(suffix), Some("REDIS" | "VALKEY")))?;
    Some(value)
}

fn count_hosts(hosts: &str) -> usize {
    hosts.split([' ', ',', ';', '\n']).filter(|host| !host.trim().is_empty()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bitnami_script_is_read_however_it_is_quoted() {
        let peers = [("VALKEY_NODES", "a b c d e f ")];
        for (script, env, expected) in [
            ("if x; then\n  export REDIS_CLUSTER_REPLICAS=\"1\"\nfi", &peers[..], Some((Some(6), 1))),
            ("export VALKEY_CLUSTER_REPLICAS='2' # each\r\n", &[], Some((None, 2))),
            ("true; export REDIS_CLUSTER_REPLICAS=0; run", &peers, Some((Some(6), 0))),
            ("# export REDIS_CLUSTER_REPLICAS=1", &peers, None),
            ("export REDIS_CLUSTER_REPLICAS=\"$COUNT\"", &peers, None),
            ("sleep infinity", &[("REDIS_CLUSTER_REPLICAS", "1")], Some((None, 1))),
        ] {
            let read = RedisScript::read(env.iter().copied(), [script].into_iter());
            assert_eq!(read.map(|script| (script.nodes, script.replicas)), expected, "{script:?}");
        }
    }
}
