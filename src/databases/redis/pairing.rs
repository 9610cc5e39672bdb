//! A Redis Cluster's pairing in terms of its pods' ordinals.

use itertools::Itertools;

use crate::model::{ObservedShard, split_ordinal};

/// The size that was given to `redis-cli --cluster create`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CreatedCluster {
    servers: usize,
    /// For each primary. It is less than `servers`, so there is at least one primary.
    replicas: usize,
}

/// Where the pairing puts one server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PairedServer {
    pub shard: usize,
    /// Orders the members of the shard. The first primary has rank 0.
    pub rank: usize,
}

impl CreatedCluster {
    /// None if the servers are too few for one primary and its replicas.
    pub fn new(servers: usize, replicas: usize) -> Option<Self> {
        if replicas < servers { Some(Self { servers, replicas }) } else { None }
    }

    pub fn servers(self) -> usize {
        self.servers
    }

    pub fn replicas(self) -> usize {
        self.replicas
    }

    fn shard_size(self) -> usize {
        self.replicas + 1
    }

    fn primaries(self) -> usize {
        self.servers / self.shard_size()
    }

    /// The pairing that `redis-cli` gives to servers on distinct addresses. None for an ordinal past the last.
    ///
    /// The first ordinals are the primaries. The others form a queue, whose first server goes to the back. Each
    /// shard in turn takes `replicas` servers from the queue, and any that remain go one to each shard. With six
    /// servers and one replica the queue is 4, 5, 3, so the shards are {0,4} {1,5} {2,3}.
    pub fn pair(self, ordinal: usize) -> Option<PairedServer> {
        let primaries = self.primaries();
        if ordinal < primaries {
            return Some(PairedServer { shard: ordinal, rank: 0 });
        }
        if ordinal >= self.servers {
            return None;
        }
        let queue_length = self.servers - primaries;
        let place_in_queue = (ordinal - primaries + queue_length - 1) % queue_length;
        let shard = match place_in_queue.checked_sub(primaries * self.replicas) {
            None => place_in_queue / self.replicas,
            Some(place_among_remaining) => place_among_remaining % primaries,
        };
        Some(PairedServer { shard, rank: 1 })
    }

    /// Redis does not pair its servers again when more are added. The added ordinals are taken to form new shards
    /// of the same size, in order: after six servers with one replica come {6,7} and {8,9}.
    pub fn pair_after_resize(self, ordinal: usize) -> PairedServer {
        self.pair(ordinal).unwrap_or_else(|| {
            let added_before = ordinal.saturating_sub(self.servers);
            PairedServer {
                shard: self.primaries() + added_before / self.shard_size(),
                rank: added_before % self.shard_size(),
            }
        })
    }
}

/// The `shard-by` value that states an observed pairing. None if a pod's name ends in no ordinal.
///
/// The pods of one StatefulSet give `list:0,4;1,5`. With several, each ordinal follows the last word of its set's
/// name, as in `list:leader-0,follower-1;leader-1,follower-0`.
pub fn stated_as_list(shards: &[ObservedShard]) -> Option<String> {
    let pods = shards.iter().flat_map(|shard| &shard.pods);
    let is_one_set = pods.filter_map(|pod| split_ordinal(pod)).map(|(set, _)| set).all_equal();
    let mut stated_shards = Vec::new();
    for shard in shards {
        let mut members = Vec::new();
        for pod in &shard.pods {
            let (set, ordinal) = split_ordinal(pod)?;
            let last_word = set.rsplit('-').next()?;
            members.push(if is_one_set { ordinal.to_string() } else { format!("{last_word}-{ordinal}") });
        }
        stated_shards.push(members.join(","));
    }
    Some(format!("list:{}", stated_shards.join(";")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ordinals of each shard, primary first.
    fn shards(servers: usize, replicas: usize) -> String {
        let cluster = CreatedCluster::new(servers, replicas).unwrap();
        let members_of = |shard: usize| {
            let members = (0..servers).filter(|ordinal| cluster.pair(*ordinal).unwrap().shard == shard);
            members.sorted_by_key(|ordinal| cluster.pair(*ordinal).unwrap().rank).join(",")
        };
        (0..cluster.primaries()).map(members_of).join(" ")
    }

    #[test]
    fn servers_are_paired_as_redis_cli_pairs_them() {
        for (servers, replicas, expected) in [
            (3, 0, "0 1 2"),
            (6, 1, "0,4 1,5 2,3"),
            (8, 1, "0,5 1,6 2,7 3,4"),
            (7, 1, "0,3,4 1,5 2,6"),
            (9, 2, "0,4,5 1,6,7 2,3,8"),
            (11, 2, "0,4,5,10 1,3,6,7 2,8,9"),
        ] {
            assert_eq!(shards(servers, replicas), expected, "{servers}/{replicas}");
        }
    }

    #[test]
    fn added_servers_form_new_shards() {
        let cluster = CreatedCluster::new(6, 1).unwrap();
        let shards: Vec<_> = (0..10).map(|ordinal| cluster.pair_after_resize(ordinal).shard).collect();
        assert_eq!(shards, [0, 1, 2, 2, 0, 1, 3, 3, 4, 4]);
    }
}
