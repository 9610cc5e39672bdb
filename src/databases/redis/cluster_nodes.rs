//! Parses a reply to `CLUSTER NODES`, which has one line for each server of a Redis Cluster:
//!
//! ```text
//! ID  ADDRESS                FLAGS         PRIMARY  PING PONG EPOCH  LINK       HASH SLOTS
//! a   127.0.0.1:6379@16379   master        -        0    0    1      connected  0-7999
//! d   127.0.0.4:6379@16379   myself,slave  a        0    0    1      connected
//! ```

use std::net::IpAddr;

use foldhash::HashSet;

use crate::model::{Pod, Text};

/// The largest cluster that Redis recommends.
pub const MAX_SERVERS: usize = 1000;
/// Redis makes its node IDs of 40 hexadecimal digits.
const MAX_ID_LENGTH: usize = 40;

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

/// One server, as a line of the reply describes it.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ListedServer {
    pub id: Text,
    pub has_failed: bool,
    /// False once another server has taken its address. A port of 0 is no sign of that: `nodes.conf` has that port for
    /// every server of a cluster that speaks only TLS.
    pub has_address: bool,
    /// `IP:PORT` or `HOST:PORT`.
    pub address: String,
    ip: Option<IpAddr>,
    /// The first part of the announced host name, which for a StatefulSet's pod is the pod's name.
    host: Option<String>,
}

/// One reply to `CLUSTER NODES`.
#[derive(Debug, PartialEq)]
pub struct RedisNodes {
    /// In the order of their hash slots, each with its primary first.
    pub(super) shards: Vec<Vec<ListedServer>>,
    /// Servers that are listed and are in no shard, as an old primary is from its failover until it returns.
    pub(super) idle: Vec<ListedServer>,
}

/// A primary and its replicas, which are a shard only if the primary holds a hash slot.
struct ReplicationGroup<'a> {
    primary_id: &'a str,
    lowest_hash_slot: Option<u16>,
    servers: Vec<ListedServer>,
}

/// A replica, whose primary may be on a later line.
struct ReplicaLine<'a> {
    line_number: usize,
    primary_id: &'a str,
    server: ListedServer,
}

impl RedisNodes {
    pub fn parse(text: &str) -> Result<Self, RedisNodesError> {
        let mut groups = Vec::new();
        let mut replicas = Vec::new();
        let mut seen_ids = HashSet::default();
        for (line_number, line) in (1..).zip(text.lines().map(str::trim)) {
            // `nodes.conf` has the same lines and one of variables, and `redis-cli -a` adds a warning.
            if line.is_empty() || line.starts_with("vars ") || line.starts_with("Warning:") {
                continue;
            }
            let fields: Vec<_> = line.split_whitespace().collect();
            let [id, address, flags, primary_id, _ping, _pong, _epoch, _link, hash_slots @ ..] = fields.as_slice()
            else {
                return Err(RedisNodesError::Malformed(line_number));
            };
            let server = ListedServer::parse(id, address, flags).ok_or(RedisNodesError::Malformed(line_number))?;
            if groups.len() + replicas.len() >= MAX_SERVERS {
                return Err(RedisNodesError::TooMany);
            }
            if !seen_ids.insert(*id) {
                return Err(RedisNodesError::RepeatedId(line_number));
            }
            if has_flag(flags, "master") {
                let lowest_hash_slot = lowest_hash_slot(hash_slots);
                groups.push(ReplicationGroup { primary_id: id, lowest_hash_slot, servers: vec![server] });
            } else if has_flag(flags, "slave") {
                replicas.push(ReplicaLine { line_number, primary_id, server });
            }
        }
        Self::from_groups(groups, replicas)
    }

    fn from_groups(
        mut groups: Vec<ReplicationGroup<'_>>,
        replicas: Vec<ReplicaLine<'_>>,
    ) -> Result<Self, RedisNodesError> {
        let mut idle = Vec::new();
        for ReplicaLine { line_number, primary_id, server } in replicas {
            match groups.iter_mut().find(|group| group.primary_id == primary_id) {
                Some(group) => group.servers.push(server),
                None if server.has_failed => idle.push(server),
                None => return Err(RedisNodesError::UnknownPrimary(line_number)),
            }
        }
        for group in groups.extract_if(.., |group| group.lowest_hash_slot.is_none()) {
            idle.extend(group.servers);
        }
        if groups.is_empty() {
            return Err(RedisNodesError::Empty);
        }
        groups.sort_by_key(|group| group.lowest_hash_slot);
        Ok(Self { shards: groups.into_iter().map(|group| group.servers).collect(), idle })
    }

    pub(super) fn servers_in_shards(&self) -> impl Iterator<Item = &ListedServer> {
        self.shards.iter().flatten()
    }
}

fn has_flag(flags: &str, wanted: &str) -> bool {
    flags.split(',').any(|flag| flag.eq_ignore_ascii_case(wanted))
}

/// Each field is a hash slot or a range such as `0-7999`. A slot that is being moved, as in `[93->-ID]`, is skipped.
fn lowest_hash_slot(fields: &[&str]) -> Option<u16> {
    fields.iter().filter_map(|range| range.split('-').next()?.parse().ok()).min()
}

/// A node ID goes into stored records, and into commands that a person runs, so only letters and digits pass.
pub(super) fn is_node_id(text: &str) -> bool {
    (1..=MAX_ID_LENGTH).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric())
}

impl ListedServer {
    /// `address_field` is `IP:PORT@BUS_PORT[,HOSTNAME[,…]]`. A host name may stand in place of the IP address.
    fn parse(id: &str, address_field: &str, flags: &str) -> Option<Self> {
        let mut parts = address_field.split(',');
        let address = parts.next()?.split('@').next()?;
        let (ip_or_host, port) = address.rsplit_once(':')?;
        if port.parse::<u16>().is_err() || !is_node_id(id) {
            return None;
        }
        let ip = ip_or_host.trim_matches(['[', ']']).parse().ok();
        let host_name = match parts.next() {
            Some(announced) if !announced.is_empty() => announced,
            _ if ip.is_none() => ip_or_host,
            _ => "",
        };
        let host = host_name.split('.').next().filter(|first_part| !first_part.is_empty());
        Some(Self {
            id: id.into(),
            has_failed: has_flag(flags, "fail") || has_flag(flags, "fail?") || has_flag(flags, "noaddr"),
            has_address: !has_flag(flags, "noaddr") && !ip_or_host.is_empty(),
            address: address.into(),
            ip,
            host: host.map(str::to_ascii_lowercase),
        })
    }

    /// Whether the server has the pod's IP address, or announces the pod's name.
    pub fn is_at_address_of(&self, pod: &Pod) -> bool {
        pod.addresses.iter().any(|address| Some(address) == self.ip) || self.host.as_deref() == Some(&pod.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_0_of_a_cluster_that_speaks_only_tls_is_an_address() {
        let text = "a 127.0.0.1:0@16379,,tls-port=6379,shard-id=1 myself,master - 0 0 1 connected 0-16383\n\
                    b 127.0.0.2:0@16379,,tls-port=6379,shard-id=1 slave a 0 0 1 connected\n\
                    c :0@0,,tls-port=0,shard-id=1 slave,noaddr a 0 0 1 disconnected";
        let nodes = RedisNodes::parse(text).unwrap();
        assert_eq!(nodes.servers_in_shards().map(|server| server.has_address).collect::<Vec<_>>(), [true, true, false]);
    }

    #[test]
    fn a_reply_that_makes_no_sense_is_refused() {
        for (text, expected) in [
            ("NOAUTH Authentication required.", "line 1 is not a line of"),
            ("\nd 127.0.0.4:6379@1 slave a 0 0 1 connected", "line 2 names a primary that is not listed"),
            ("a :0@0 master - 0 0 1 connected 0\na :0@0 slave a 0 0 1 connected", "line 2 repeats the ID"),
            ("", "no primary holds a hash slot"),
        ] {
            assert!(RedisNodes::parse(text).unwrap_err().to_string().starts_with(expected), "{text:?}");
        }
    }
}
