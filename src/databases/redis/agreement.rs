//! A Redis Cluster's layout, as most of its primaries tell it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{MAX_SERVERS, RedisNodes, Server};
use crate::model::{Layout, ObservedShard, Pod, Text};

/// One reply of a server, or why there was none, in words of our own.
pub type Reply = Result<String, &'static str>;

/// One round of questions to a workload's pods.
pub struct Poll<'a> {
    last: &'a [ObservedShard],
    pods: &'a [Arc<Pod>],
    /// By pod, the ID that its server gave.
    ids: HashMap<&'a Text, Text>,
    /// Each distinct account, by its shards' IDs: one copy of it, and how many of its primaries gave it.
    accounts: HashMap<Vec<Vec<Text>>, (RedisNodes, usize)>,
    failure: Option<(&'a Text, String)>,
}

impl<'a> Poll<'a> {
    pub fn new(last: &'a [ObservedShard], pods: &'a [Arc<Pod>]) -> Self {
        Self { last, pods, ids: HashMap::default(), accounts: HashMap::default(), failure: None }
    }

    /// The first pod's by name, so that the same trouble is told in the same words each round.
    fn note_failure(&mut self, pod: &'a Text, why: String) {
        self.failure = self.failure.take().into_iter().chain([(pod, why)]).min();
    }

    /// Takes the reply to `CLUSTER MYID`.
    pub fn hear_id(&mut self, pod: &'a Text, heard: Reply) {
        match heard {
            Ok(id) if Server::is_id(&id) => drop(self.ids.insert(pod, id.into())),
            Ok(_) => self.note_failure(pod, "gave a node ID that is none".into()),
            Err(why) => self.note_failure(pod, why.into()),
        }
    }

    /// The pods that have answered, those that were primaries first.
    pub fn witnesses(&self) -> Vec<&'a Arc<Pod>> {
        let primaries: HashSet<_> = self.last.iter().filter_map(|shard| shard.pods.first()).collect();
        let mut pods: Vec<_> = self.pods.iter().filter(|pod| self.ids.contains_key(&pod.name)).collect();
        pods.sort_by_key(|pod| !primaries.contains(&pod.name));
        pods
    }

    /// Takes the reply to `CLUSTER NODES`. Hash slots are not compared, so a reshard is no disagreement.
    pub fn hear_nodes(&mut self, pod: &'a Text, heard: Reply) {
        let nodes = heard
            .map_err(Into::into)
            .and_then(|text| RedisNodes::parse(&text).map_err(|error| format!("says: {error}")));
        let nodes = match nodes {
            Ok(nodes) => nodes,
            Err(why) => return self.note_failure(pod, why),
        };
        let own = self.ids.get(pod);
        if nodes.shards.iter().any(|servers| servers.first().map(|primary| &primary.id) == own) {
            let sorted = |servers: &Vec<Server>| {
                let mut ids: Vec<_> = servers.iter().map(|server| server.id.clone()).collect();
                ids.get_mut(1..).unwrap_or_default().sort();
                ids
            };
            let account = nodes.shards.iter().map(sorted).collect::<BTreeSet<_>>().into_iter().collect();
            self.accounts.entry(account).or_insert((nodes, 0)).1 += 1;
        }
    }

    /// The account that most of its own primaries gave, with their number, unless another has as many.
    fn agreed(&self) -> Option<(&RedisNodes, usize)> {
        let agreed = || self.accounts.values().filter(|(nodes, votes)| votes * 2 > nodes.shards.len());
        let (nodes, most) = agreed().max_by_key(|(_, votes)| *votes)?;
        (agreed().filter(|(_, votes)| votes == most).count() == 1).then_some((nodes, *most))
    }

    /// Whether no further reply could change the result.
    pub fn is_settled(&self) -> bool {
        !self.last.is_empty() && self.agreed().is_some_and(|(_, votes)| votes * 2 > self.last.len())
    }

    pub fn finish(self) -> Layout {
        // A stray server that has given itself every hash slot is a majority of one.
        let outvotes_the_silent = |(nodes, votes): &(&RedisNodes, usize)| {
            let listed: HashSet<_> = nodes.shards.iter().flatten().map(|server| &server.id).collect();
            let primaries = self.last.iter().filter_map(|shard| shard.pods.first().zip(shard.ids.first()));
            let silent = primaries.filter(|(pod, id)| {
                !listed.contains(id) && !self.ids.contains_key(pod) && self.pods.iter().any(|other| other.name == **pod)
            });
            silent.count() < *votes
        };
        if let Some((nodes, _)) = self.agreed().filter(outvotes_the_silent) {
            return Layout { shards: self.shards(nodes), fault: None };
        }
        let detail = self.failure.map(|(pod, why)| format!("; {pod} {why}"));
        let fault = match (self.ids.is_empty(), detail) {
            (true, None) => "no member has an IP address yet".into(),
            (true, Some(detail)) => format!("no member can be asked{detail}"),
            (false, detail) => format!("no majority of its primaries agrees on a layout{}", detail.unwrap_or_default()),
        };
        Layout { shards: self.last.to_vec(), fault: Some(fault.into()) }
    }

    /// A server is in the pod that gave its ID; else where it last was; else at its address.
    fn shards(&self, nodes: &RedisNodes) -> Vec<ObservedShard> {
        let mut homes: HashMap<&Text, &Text> = self.ids.iter().map(|(pod, id)| (id, *pod)).collect();
        let mut taken: HashSet<&Text> = self.ids.keys().copied().collect();
        let listed: HashSet<_> = nodes.shards.iter().flatten().chain(&nodes.idle).map(|server| &server.id).collect();
        for (id, pod) in self.last.iter().flat_map(|shard| shard.ids.iter().zip(&shard.pods)) {
            if listed.contains(id) && !pod.is_empty() && !homes.contains_key(id) && taken.insert(pod) {
                homes.insert(id, pod);
            }
        }
        // The address of a server that has failed may be another pod's by now.
        for server in nodes.shards.iter().flatten().filter(|server| !server.has_failed) {
            if !homes.contains_key(&server.id)
                && let Some(pod) = self.pods.iter().find(|pod| server.is(pod) && taken.insert(&pod.name))
            {
                homes.insert(&server.id, &pod.name);
            }
        }
        // A primary that is away during its failover is in no shard, and will return as a replica in its old one.
        let away =
            nodes.idle.iter().filter(|server| server.has_failed || !self.ids.values().any(|id| *id == server.id));
        let mut away: Vec<_> = away.collect();
        let mut shards = Vec::new();
        for servers in &nodes.shards {
            let old = self.last.iter().find(|old| servers.first().is_some_and(|primary| old.ids.contains(&primary.id)));
            let was_here = |server: &mut &Server| old.is_some_and(|old| old.ids.contains(&server.id));
            let home = |server: &Server| homes.get(&server.id).copied().cloned().unwrap_or_default();
            let mut members: Vec<_> = servers
                .iter()
                .chain(away.extract_if(.., was_here))
                .map(|server| (home(server), server.id.clone()))
                .collect();
            members
                .get_mut(1..)
                .unwrap_or_default()
                .sort_by(|a, b| (a.0.natural_order(), &a.1).cmp(&(b.0.natural_order(), &b.1)));
            let (pods, ids) = members.into_iter().unzip();
            shards.push(ObservedShard { pods, ids, ..ObservedShard::default() });
        }
        self.name(&mut shards);
        shards.sort_by(|a, b| a.name.natural_order().cmp(&b.name.natural_order()));
        shards
    }

    /// A shard keeps the name of the one that its primary was in, so that labels and budgets outlast a
    /// failover or a reshard. A new shard takes the lowest free number.
    fn name(&self, shards: &mut [ObservedShard]) {
        let housed = |shard: &ObservedShard| shard.pods.iter().filter(|pod| !pod.is_empty()).count();
        let mut taken = HashSet::default();
        for depth in [1, usize::MAX] {
            for shard in shards.iter_mut().filter(|shard| shard.name.is_empty()) {
                let (pod, id) = (shard.pods.first().filter(|pod| !pod.is_empty()), shard.ids.first());
                let had_it = |old: &&ObservedShard| {
                    old.ids.iter().take(depth).any(|other| Some(other) == id)
                        || old.pods.iter().take(depth).any(|other| Some(other) == pod)
                };
                if let Some(old) = self.last.iter().filter(had_it).find(|old| taken.insert(old.name.clone())) {
                    // A failed server that is never forgotten must not be waited for once it has been replaced.
                    shard.lacking = (housed(old) + old.lacking).min(shard.pods.len()).saturating_sub(housed(shard));
                    shard.name = old.name.clone();
                }
            }
        }
        let free =
            (0..=MAX_SERVERS * 2).map(|number| Text::from(number.to_string())).filter(|name| !taken.contains(name));
        shards.iter_mut().filter(|shard| shard.name.is_empty()).zip(free).for_each(|(shard, name)| shard.name = name);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `ab cd` is two shards, with the primaries a and c. A server's ID is its letter, and so is its pod's name.
    /// `!a` is a primary that has failed and lost its hash slots.
    fn cluster_nodes(shards: &str) -> String {
        let lines = shards.split(' ').enumerate().flat_map(|(slot, shard)| {
            shard.char_indices().map(move |(at, id)| match at {
                _ if shard.starts_with('!') && at == 0 => String::new(),
                _ if shard.starts_with('!') => format!("{id} :0@0 master,fail - 0 0 1 disconnected"),
                0 => format!("{id} :0@0 master - 0 0 1 connected {slot}"),
                _ => format!("{id} :0@0 slave {} 0 0 1 connected", &shard[..1]),
            })
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    /// `ab=ab cd` has the servers a and b give that account. A capital is a new server in the same pod.
    fn poll(last: &Layout, answers: &str) -> Layout {
        let pods: Vec<_> =
            ('a'..='g').map(|name| Arc::new(Pod { name: name.to_string().into(), ..Pod::default() })).collect();
        let mut poll = Poll::new(&last.shards, &pods);
        for (servers, account) in answers.split(", ").filter_map(|answer| answer.split_once('=')) {
            for id in servers.chars() {
                let pod = &pods.iter().find(|pod| pod.name.eq_ignore_ascii_case(&id.to_string())).unwrap().name;
                poll.hear_id(pod, Ok(id.into()));
                poll.hear_nodes(pod, Ok(cluster_nodes(account)));
            }
        }
        poll.finish()
    }

    #[test]
    fn a_layout_needs_most_primaries_and_keeps_its_names() {
        let first = poll(&Layout::default(), "abcdef=ab cd ef");
        for (answers, expected) in [
            ("ac=ab cd ef", "0:ab 1:cd 2:ef"),
            ("bc=ef cd ba", "0:ba 1:cd 2:ef"),
            ("bc=b cd ef !a", "0:ba 1:cd 2:ef"),
            ("bc=b cd ef !a, A=A", "0:b+1 1:cd 2:ef"),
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
            let Layout { shards, fault } = poll(&first, answers);
            let spelt = shards.iter().map(|shard| format!("{}:{}+{}", shard.name, shard.pods.concat(), shard.lacking));
            let spelt = spelt.collect::<Vec<_>>().join(" ").replace("+0", "");
            assert_eq!(if fault.is_some() && shards == first.shards { "kept" } else { &spelt }, expected, "{answers}");
        }
    }
}
