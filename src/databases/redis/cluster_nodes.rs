//! The real pairing of a Redis Cluster, from the output of `CLUSTER NODES`.

use std::net::IpAddr;

use foldhash::HashSet;

use crate::model::{ObservedShard, Pod, Text, split_ordinal};

pub const MAX_SERVERS: usize = 1000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RedisNodesError {
    #[error("line {0} is not a line of `cluster nodes`: expected ID ADDRESS FLAGS PRIMARY and four more fields")]
    Malformed(usize),
    #[error("line {0} names a primary that is not listed")]
    UnknownPrimary(usize),
    #[error("line {0} repeats the ID of an earlier line")]
    RepeatedId(usize),
    #[error("no primary holds a hash slot")]
    Empty,
    #[error("it lists more than {MAX_SERVERS} servers")]
    TooMany,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub id: Text,
    pub has_failed: bool,
    ip: Option<IpAddr>,
    /// The first part of the announced host name, which for a StatefulSet's pod is its name.
    host: Option<String>,
    address: String,
}

#[derive(Debug, PartialEq)]
pub struct RedisNodes {
    /// In the order of their hash slots, each with its primary first.
    pub shards: Vec<Vec<Server>>,
    /// Listed, and in no shard: as a primary is after its failover, until it returns.
    pub idle: Vec<Server>,
}

impl RedisNodes {
    pub fn parse(text: &str) -> Result<Self, RedisNodesError> {
        let (mut primaries, mut replicas, mut ids) = (Vec::new(), Vec::new(), HashSet::default());
        // `nodes.conf` has the same lines and one of variables, and `redis-cli -a` adds a warning.
        let is_noise = |line: &str| line.is_empty() || line.starts_with("vars ") || line.starts_with("Warning:");
        for (number, line) in (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !is_noise(line)) {
            let fields: Vec<_> = line.split_whitespace().collect();
            let [id, address, flags, primary, _, _, _, _, slots @ ..] = fields.as_slice() else {
                return Err(RedisNodesError::Malformed(number));
            };
            let has = |flag: &str| flags.split(',').any(|known| known.eq_ignore_ascii_case(flag));
            let server = Server::at(id, address, has("fail") || has("fail?") || has("noaddr"));
            let server = server.ok_or(RedisNodesError::Malformed(number))?;
            if primaries.len() + replicas.len() >= MAX_SERVERS {
                return Err(RedisNodesError::TooMany);
            }
            if !ids.insert(*id) {
                return Err(RedisNodesError::RepeatedId(number));
            }
            let lowest = slots.iter().filter_map(|range| range.split('-').next()?.parse::<u16>().ok()).min();
            if has("master") {
                primaries.push((lowest, *id, vec![server]));
            } else if has("slave") {
                replicas.push((number, *primary, server));
            }
        }
        let mut idle = Vec::new();
        for (number, primary, server) in replicas {
            match primaries.iter_mut().find(|(_, id, _)| *id == primary) {
                Some((.., servers)) => servers.push(server),
                None if server.has_failed => idle.push(server),
                None => return Err(RedisNodesError::UnknownPrimary(number)),
            }
        }
        idle.extend(primaries.extract_if(.., |(lowest, ..)| lowest.is_none()).flat_map(|(.., servers)| servers));
        primaries.sort_by_key(|(lowest, ..)| *lowest);
        let shards: Vec<_> = primaries.into_iter().map(|(.., servers)| servers).collect();
        if shards.is_empty() { Err(RedisNodesError::Empty) } else { Ok(Self { shards, idle }) }
    }

    /// The shards as these pods form them. None if no pod is one of the servers.
    pub fn observe(&self, pods: &[&Pod]) -> Result<Option<Vec<ObservedShard>>, String> {
        if !self.shards.iter().flatten().any(|server| pods.iter().any(|pod| server.is(pod))) {
            return Ok(None);
        }
        let mut seen = HashSet::default();
        let mut shards = Vec::new();
        for (index, servers) in self.shards.iter().enumerate() {
            let mut names = Vec::new();
            for (_, server) in servers.iter().enumerate().filter(|(rank, server)| *rank == 0 || server.is_addressed()) {
                let pod = pods.iter().find(|pod| server.is(pod));
                let pod = pod.ok_or_else(|| format!("no pod of the workload is at {}", server.address))?;
                if !seen.insert(&pod.name) {
                    return Err(format!("two servers are in pod {}", pod.name));
                }
                names.push((pod.name.clone(), server.id.clone()));
            }
            names.get_mut(1..).unwrap_or_default().sort_by(|(a, _), (b, _)| a.natural_order().cmp(&b.natural_order()));
            let (pods, ids) = names.into_iter().unzip();
            shards.push(ObservedShard { name: index.to_string().into(), pods, ids, lacking: 0 });
        }
        Ok(Some(shards))
    }
}

/// The `shard-by` value that states an observed pairing. None if a pod's name ends in no ordinal.
pub fn stated_as_list(shards: &[ObservedShard]) -> Option<String> {
    let mut sets = shards.iter().flat_map(|shard| &shard.pods).filter_map(|pod| split_ordinal(pod)).map(|(set, _)| set);
    let is_one_set = sets.next().is_some_and(|first| sets.all(|set| set == first));
    let entry = |pod: &Text| {
        let (set, ordinal) = split_ordinal(pod)?;
        Some(if is_one_set { ordinal.to_string() } else { format!("{}-{ordinal}", set.rsplit('-').next()?) })
    };
    let shards = shards.iter().map(|shard| Some(shard.pods.iter().map(entry).collect::<Option<Vec<_>>>()?.join(",")));
    Some(format!("list:{}", shards.collect::<Option<Vec<_>>>()?.join(";")))
}

impl Server {
    /// Reads `IP:PORT@BUS[,HOSTNAME[,…]]`.
    fn at(id: &str, address: &str, has_failed: bool) -> Option<Self> {
        let mut parts = address.split(',');
        let endpoint = parts.next()?.split('@').next()?;
        let (place, _) = endpoint.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok())?;
        let ip = place.trim_matches(['[', ']']).parse().ok();
        let host = parts.next().filter(|host| !host.is_empty()).or(Some(place).filter(|_| ip.is_none()));
        let host =
            host.and_then(|host| host.split('.').next()).filter(|host| !host.is_empty()).map(str::to_ascii_lowercase);
        Self::is_id(id).then(|| Self { id: id.into(), has_failed, ip, host, address: endpoint.into() })
    }

    /// A server whose address another has taken is listed with none.
    fn is_addressed(&self) -> bool {
        !self.address.ends_with(":0")
    }

    /// An ID goes into records, and into commands that a person runs.
    pub fn is_id(text: &str) -> bool {
        (1..=40).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric())
    }

    pub fn is(&self, pod: &Pod) -> bool {
        self.ip.is_some() && self.ip == pod.ip || self.host.as_deref() == Some(&pod.name)
    }
}
