//! The real pairing of a Redis Cluster, from the output of `CLUSTER NODES`.

use std::net::IpAddr;

use super::Pod;
use super::pod::split_ordinal;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RedisNodesError {
    #[error("line {0} is not a line of `cluster nodes`: expected ID ADDRESS FLAGS PRIMARY and four more fields")]
    Malformed(usize),
    #[error("line {0} names a primary that is not listed")]
    UnknownPrimary(usize),
    #[error("no primary holds a hash slot")]
    Empty,
}

#[derive(Clone, Debug, PartialEq)]
struct Server {
    ip: Option<IpAddr>,
    /// The first part of the announced host name, which for a StatefulSet's pod is its name.
    host: Option<String>,
    address: String,
}

/// Shards in the order of their hash slots, each with its primary first.
#[derive(Debug, PartialEq)]
pub struct RedisNodes(Vec<Vec<Server>>);

impl RedisNodes {
    pub fn parse(text: &str) -> Result<Self, RedisNodesError> {
        let (mut primaries, mut replicas) = (Vec::new(), Vec::new());
        // `nodes.conf` has the same lines and one of variables, and `redis-cli -a` adds a warning.
        let is_noise = |line: &str| line.is_empty() || line.starts_with("vars ") || line.starts_with("Warning:");
        for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !is_noise(line)) {
            let fields: Vec<_> = line.split_whitespace().collect();
            let [id, address, flags, primary, _, _, _, _, slots @ ..] = fields.as_slice() else {
                return Err(RedisNodesError::Malformed(number));
            };
            let server = Server::at(address).ok_or(RedisNodesError::Malformed(number))?;
            let has = |flag: &str| flags.split(',').any(|known| known.eq_ignore_ascii_case(flag));
            let lowest = slots.iter().filter_map(|range| range.split('-').next()?.parse::<u16>().ok()).min();
            if has("master") {
                primaries.push((lowest, *id, vec![server]));
            } else if has("slave") && !has("noaddr") {
                replicas.push((number, *primary, server));
            }
        }
        for (number, primary, server) in replicas {
            let shard = primaries.iter_mut().find(|(_, id, _)| *id == primary);
            shard.ok_or(RedisNodesError::UnknownPrimary(number))?.2.push(server);
        }
        primaries.retain(|(lowest, ..)| lowest.is_some());
        primaries.sort_by_key(|(lowest, ..)| *lowest);
        let shards: Vec<_> = primaries.into_iter().map(|(.., servers)| servers).collect();
        if shards.is_empty() { Err(RedisNodesError::Empty) } else { Ok(Self(shards)) }
    }

    /// Whether any of these pods is one of the servers.
    pub fn is_about(&self, pods: &[&Pod]) -> bool {
        self.0.iter().flatten().any(|server| pods.iter().any(|pod| server.is(pod)))
    }

    /// The `shard-by` value that states this pairing, or why there is none.
    pub fn shard_by(&self, pods: &[&Pod]) -> Result<String, String> {
        let mut sets = pods.iter().filter_map(|pod| split_ordinal(&pod.name)).map(|(set, _)| set);
        let is_one_set = sets.next().is_some_and(|first| sets.all(|set| set == first));
        let entry = |server: &Server| {
            let pod = pods
                .iter()
                .find(|pod| server.is(pod))
                .ok_or_else(|| format!("no pod of the workload is at {}", server.address))?;
            let (set, ordinal) =
                split_ordinal(&pod.name).ok_or_else(|| format!("the name of pod {} ends in no ordinal", pod.name))?;
            Ok((
                if is_one_set { String::new() } else { format!("{}-", set.rsplit('-').next().unwrap_or(set)) },
                ordinal,
            ))
        };
        let shards = self.0.iter().map(|servers| {
            let mut entries = servers.iter().map(entry).collect::<Result<Vec<_>, String>>()?;
            entries.get_mut(1..).unwrap_or_default().sort();
            Ok(entries.iter().map(|(set, ordinal)| format!("{set}{ordinal}")).collect::<Vec<_>>().join(","))
        });
        Ok(format!("list:{}", shards.collect::<Result<Vec<_>, String>>()?.join(";")))
    }
}

impl Server {
    /// Reads `IP:PORT@BUS[,HOSTNAME[,…]]`.
    fn at(address: &str) -> Option<Self> {
        let mut parts = address.split(',');
        let endpoint = parts.next()?.split('@').next()?;
        let (place, _) = endpoint.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok())?;
        let ip = place.trim_matches(['[', ']']).parse().ok();
        let host = parts.next().filter(|host| !host.is_empty()).or(Some(place).filter(|_| ip.is_none()));
        let host =
            host.and_then(|host| host.split('.').next()).filter(|host| !host.is_empty()).map(str::to_ascii_lowercase);
        Some(Self { ip, host, address: endpoint.into() })
    }

    fn is(&self, pod: &Pod) -> bool {
        self.ip.is_some() && self.ip == pod.ip || self.host.as_deref() == Some(&pod.name)
    }
}
