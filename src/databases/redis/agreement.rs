//! Finds a Redis Cluster's shards, as most of its primaries report them.
//!
//! Each server has its own picture of the cluster, which may be old or plain wrong, so no single reply is trusted.
//! Each primary's reply is a vote for the shards that it lists.
//!
//! Say the primaries a, c and e are asked. If a and c list the shards {a,d} {c,b} {e,f}, and e still lists {a,b}
//! {c,d} {e,f}, the first list has two of its three primaries and is taken. If all three differ, the previous shards
//! are kept, with the reason why they could not be confirmed.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::cluster_nodes::{RedisNodes, is_node_id};
use super::shard_names::name_shards;
use crate::model::{ObservedShard, Pod, ReportedShards, Text};

/// One reply of a server, or why there was none. The reason is in our words, and never in the server's.
pub type Reply = Result<String, &'static str>;

/// A hash of one way of dividing the servers into shards. Hash slots are left out, so that a reshard is no disagreement.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LayoutKey(u64);

/// The primaries that reported one layout.
struct Votes {
    count: usize,
    /// How many shards, and so how many primaries, the layout has.
    shards: usize,
}

/// Why one pod gave no usable reply. These are ordered by the pod's name first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FailedQuestion<'a> {
    pod: &'a Text,
    why: String,
}

/// One round of questions to a workload's pods: first `CLUSTER MYID`, and then `CLUSTER NODES`.
pub struct Poll<'a> {
    previous_shards: &'a [ObservedShard],
    pods: &'a [Arc<Pod>],
    node_id_by_pod: HashMap<&'a Text, Text>,
    votes: HashMap<LayoutKey, Votes>,
    /// A reply that has the layout which was last agreed on. No other reply is kept, since each may be large.
    leading_reply: Option<RedisNodes>,
    failure: Option<FailedQuestion<'a>>,
}

impl<'a> Poll<'a> {
    pub fn new(previous_shards: &'a [ObservedShard], pods: &'a [Arc<Pod>]) -> Self {
        Self {
            previous_shards,
            pods,
            node_id_by_pod: HashMap::default(),
            votes: HashMap::default(),
            leading_reply: None,
            failure: None,
        }
    }

    /// Keeps only the failure of the first pod by name, so that the same trouble reads the same in each round.
    fn note_failure(&mut self, pod: &'a Text, why: String) {
        let failure = FailedQuestion { pod, why };
        if self.failure.as_ref().is_none_or(|kept| failure < *kept) {
            self.failure = Some(failure);
        }
    }

    /// Takes the reply to `CLUSTER MYID`.
    pub fn record_id_reply(&mut self, pod: &'a Text, reply: Reply) {
        match reply {
            Ok(id) if is_node_id(&id) => {
                self.node_id_by_pod.insert(pod, id.into());
            }
            Ok(_) => self.note_failure(pod, "gave a node ID that is none".into()),
            Err(why) => self.note_failure(pod, why.into()),
        }
    }

    /// The pods that have given their node ID. The previous primaries come first, since only a primary has a vote.
    pub fn pods_that_answered(&self) -> Vec<&'a Arc<Pod>> {
        let primaries: HashSet<_> = self.previous_shards.iter().filter_map(|shard| shard.pods.first()).collect();
        let mut pods: Vec<_> = self.pods.iter().filter(|pod| self.node_id_by_pod.contains_key(&pod.name)).collect();
        pods.sort_by_key(|pod| !primaries.contains(&pod.name));
        pods
    }

    /// Takes the reply to `CLUSTER NODES`, which is a vote if it lists the pod's own server as a primary.
    pub fn record_nodes_reply(&mut self, pod: &'a Text, reply: Reply) {
        let nodes = match reply.map(|text| RedisNodes::parse(&text)) {
            Ok(Ok(nodes)) => nodes,
            Ok(Err(error)) => return self.note_failure(pod, format!("says: {error}")),
            Err(why) => return self.note_failure(pod, why.into()),
        };
        let Some(node_id) = self.node_id_by_pod.get(pod) else { return };
        let is_primary = nodes.shards.iter().filter_map(|servers| servers.first()).any(|first| first.id == *node_id);
        if !is_primary {
            return;
        }
        let key = LayoutKey(self.votes.hasher().hash_one(shards_by_node_id(&nodes)));
        self.votes.entry(key).or_insert(Votes { count: 0, shards: nodes.shards.len() }).count += 1;
        if self.agreed_layout().is_some_and(|(agreed, _)| agreed == key) {
            self.leading_reply = Some(nodes);
        }
    }

    /// Of the layouts that most of their own primaries voted for, the one with the most votes, and how many those are.
    /// None if two tie.
    fn agreed_layout(&self) -> Option<(LayoutKey, usize)> {
        let with_majority = self.votes.iter().filter(|(_, votes)| votes.count * 2 > votes.shards);
        let (key, best) = with_majority.clone().max_by_key(|(_, votes)| votes.count)?;
        let is_tie = with_majority.filter(|(_, votes)| votes.count == best.count).count() > 1;
        if is_tie { None } else { Some((*key, best.count)) }
    }

    /// Whether no further reply could change the result.
    pub fn is_settled(&self) -> bool {
        !self.previous_shards.is_empty()
            && self.agreed_layout().is_some_and(|(_, votes)| votes * 2 > self.previous_shards.len())
    }

    /// The agreed shards or, if there are none, the previous shards and the reason.
    pub fn finish(self) -> ReportedShards {
        if let Some((_, votes)) = self.agreed_layout()
            && let Some(reply) = &self.leading_reply
            && votes > self.count_silent_shards_left_out(reply)
        {
            let mut shards = reply.shards_of_polled_pods(self.pods, &self.node_id_by_pod, self.previous_shards);
            name_shards(&mut shards, self.previous_shards);
            shards.sort_by(|a, b| a.name.natural_order().cmp(&b.name.natural_order()));
            return ReportedShards { shards, fault: None };
        }
        ReportedShards { shards: self.previous_shards.to_vec(), fault: Some(self.why_not_agreed().into()) }
    }

    /// A stray server that has given itself every hash slot is a majority of one. So a layout also needs more votes
    /// than there are previous shards which it leaves out, and whose primary's pod still exists but did not answer.
    /// A shard whose replica has taken over from a dead primary is not left out.
    fn count_silent_shards_left_out(&self, reply: &RedisNodes) -> usize {
        let listed_ids: HashSet<_> = reply.servers_in_shards().map(|server| &server.id).collect();
        let is_left_out = |shard: &&ObservedShard| {
            !shard.ids.is_empty() && !shard.ids.iter().any(|node_id| listed_ids.contains(node_id))
        };
        let is_silent =
            |name: &&Text| !self.node_id_by_pod.contains_key(name) && self.pods.iter().any(|pod| pod.name == **name);
        self.previous_shards.iter().filter(is_left_out).filter_map(|shard| shard.pods.first()).filter(is_silent).count()
    }

    fn why_not_agreed(&self) -> String {
        let summary = if !self.node_id_by_pod.is_empty() {
            "no majority of its primaries agrees on a layout"
        } else if self.failure.is_some() {
            "no member can be asked"
        } else {
            "no member has an IP address yet"
        };
        match &self.failure {
            Some(FailedQuestion { pod, why }) => format!("{summary}; {pod} {why}"),
            None => summary.into(),
        }
    }
}

/// The node IDs of each shard, sorted so that two replies which list the same shards compare equal.
fn shards_by_node_id(nodes: &RedisNodes) -> BTreeSet<Vec<Text>> {
    let mut shards = BTreeSet::new();
    for servers in &nodes.shards {
        let mut ids: Vec<_> = servers.iter().map(|server| server.id.clone()).collect();
        if let Some((_primary, replicas)) = ids.split_first_mut() {
            replicas.sort();
        }
        shards.insert(ids);
    }
    shards
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    /// `ab cd` is two shards, with the primaries a and c. A server's ID is its letter, and so is its pod's name.
    /// `!a` is a primary that has failed and lost its hash slots.
    fn cluster_nodes(shards: &str) -> String {
        let lines = shards.split(' ').enumerate().flat_map(|(slot, shard)| {
            shard.char_indices().map(move |(position, id)| match position {
                _ if shard.starts_with('!') && position == 0 => String::new(),
                _ if shard.starts_with('!') => format!("{id} :0@0 master,fail - 0 0 1 disconnected"),
                0 => format!("{id} :0@0 master - 0 0 1 connected {slot}"),
                _ => format!("{id} :0@0 slave {} 0 0 1 connected", &shard[..1]),
            })
        });
        lines.format("\n").to_string()
    }

    /// `ab=ab cd` has the servers a and b give that reply. A capital is a new server in the same pod.
    fn poll(previous: &ReportedShards, answers: &str) -> ReportedShards {
        let pods: Vec<_> =
            ('a'..='g').map(|name| Arc::new(Pod { name: name.to_string().into(), ..Pod::default() })).collect();
        let mut poll = Poll::new(&previous.shards, &pods);
        for (servers, reply) in answers.split(", ").filter_map(|answer| answer.split_once('=')) {
            for id in servers.chars() {
                let pod = &pods.iter().find(|pod| pod.name.eq_ignore_ascii_case(&id.to_string())).unwrap().name;
                poll.record_id_reply(pod, Ok(id.into()));
                poll.record_nodes_reply(pod, Ok(cluster_nodes(reply)));
            }
        }
        poll.finish()
    }

    #[test]
    fn a_layout_needs_most_primaries_and_keeps_its_names() {
        let first = poll(&ReportedShards::default(), "abcdef=ab cd ef");
        for (answers, expected) in [
            ("ac=ab cd ef", "0:ab 1:cd 2:ef"),
            ("bc=ef cd ba", "0:ba 1:cd 2:ef"),
            ("bc=b cd ef !a", "0:ba 1:cd 2:ef"),
            ("bc=b cd ef !a, A=A", "0:b+1 1:cd 2:ef"),
            ("bde=b d ef !a !c", "0:ba 1:dc 2:ef"),
            ("bd=b d ef !a !c", "0:ba 1:dc 2:ef"),
            ("bdf=b d f !a !c !e", "0:ba 1:dc 2:fe"),
            ("b=b !a !c !e", "kept"),
            ("ac=ad cb ef, e=ab cd ef", "0:ad 1:cb 2:ef"),
            ("ace=b a cd ef", "0:a 1:cd 2:ef 3:b"),
            ("ace=a cd ef", "0:a 1:cd 2:ef"),
            ("ace=ab cd ef, B=B", "0:a+1 1:cd 2:ef"),
            ("aceB=abB cd ef", "0:ab 1:cd 2:ef"),
            ("abdf=ad cb ef", "kept"),
            ("a=ad cb ef, c=ab cf ed, e=af cd eb", "kept"),
            ("g=g", "kept"),
            ("", "kept"),
        ] {
            let ReportedShards { shards, fault } = poll(&first, answers);
            let spelt = shards.iter().map(|shard| format!("{}:{}+{}", shard.name, shard.pods.concat(), shard.lacking));
            let spelt = spelt.collect::<Vec<_>>().join(" ").replace("+0", "");
            assert_eq!(if fault.is_some() && shards == first.shards { "kept" } else { &spelt }, expected, "{answers}");
        }
    }

    #[test]
    fn the_pod_of_a_failed_server_is_noted() {
        let first = poll(&ReportedShards::default(), "abcdef=ab cd ef");
        let failed: Vec<_> =
            poll(&first, "bc=b cd ef !a").shards.into_iter().map(|shard| shard.failed.concat()).collect();
        assert_eq!(failed, ["a", "", ""]);
    }
}
