//! Finds the pod that each server of a `CLUSTER NODES` reply runs in, and so turns shards of servers into shards
//! of pods.
//!
//! A reply comes from one of two places. A person may give one to `audit --redis-nodes`: only addresses are known
//! then, and a server that has no pod is an error to show. Or the leader has polled the pods: each pod has then said
//! which server it runs, and a server that has no pod is normal in an outage.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::cluster_nodes::{ListedServer, RedisNodes};
use crate::model::{ObservedShard, Pod, Text};

/// The servers whose pods have been found so far. No pod runs two servers.
#[derive(Default)]
struct ServerMatcher<'a> {
    pod_by_node_id: HashMap<&'a Text, &'a Text>,
    matched_pods: HashSet<&'a Text>,
}

impl<'a> ServerMatcher<'a> {
    fn has_pod_for(&self, node_id: &Text) -> bool {
        self.pod_by_node_id.contains_key(node_id)
    }

    /// Returns false, and changes nothing, if the pod has a server already.
    fn try_match(&mut self, node_id: &'a Text, pod: &'a Text) -> bool {
        let is_free = self.matched_pods.insert(pod);
        if is_free {
            self.pod_by_node_id.insert(node_id, pod);
        }
        is_free
    }

    /// A shard with no name yet. The primary stays first, and the replicas are sorted by their pods' names. A server
    /// that has no pod gets an empty pod name.
    fn shard_of<'s>(&self, servers: impl Iterator<Item = &'s ListedServer>) -> ObservedShard {
        let mut members = Vec::new();
        let mut failed = Vec::new();
        for server in servers {
            let pod = self.pod_by_node_id.get(&server.id).copied().cloned().unwrap_or_default();
            if server.has_failed && !pod.is_empty() {
                failed.push(pod.clone());
            }
            members.push((pod, server.id.clone()));
        }
        if let Some((_primary, replicas)) = members.split_first_mut() {
            replicas.sort_by(|(a_pod, a_id), (b_pod, b_id)| {
                (a_pod.natural_order(), a_id).cmp(&(b_pod.natural_order(), b_id))
            });
        }
        let (pods, ids) = members.into_iter().unzip();
        failed.sort();
        ObservedShard { pods, ids, failed, ..ObservedShard::default() }
    }
}

impl RedisNodes {
    /// The shards as these pods form them, matched by address alone and numbered from 0. None if no pod is one of
    /// the servers, since the reply is then about another workload.
    pub fn shards_of_pods(&self, pods: &[&Pod]) -> Result<Option<Vec<ObservedShard>>, String> {
        let pod_at_address_of = |server: &ListedServer| pods.iter().find(|pod| server.is_at_address_of(pod));
        if self.servers_in_shards().all(|server| pod_at_address_of(server).is_none()) {
            return Ok(None);
        }
        let mut matcher = ServerMatcher::default();
        let mut shards = Vec::new();
        for (number, servers) in self.shards.iter().enumerate() {
            let replicas = servers.iter().skip(1).filter(|replica| replica.has_address);
            let members = servers.first().into_iter().chain(replicas);
            for server in members.clone() {
                let Some(pod) = pod_at_address_of(server) else {
                    return Err(format!("no pod of the workload is at {}", server.address));
                };
                if !matcher.try_match(&server.id, &pod.name) {
                    return Err(format!("two servers are in pod {}", pod.name));
                }
            }
            shards.push(ObservedShard { name: number.to_string().into(), ..matcher.shard_of(members) });
        }
        Ok(Some(shards))
    }

    /// The shards as polled pods form them, with no names yet. `node_id_by_pod` has the replies to `CLUSTER MYID`.
    pub(super) fn shards_of_polled_pods(
        &self,
        pods: &[Arc<Pod>],
        node_id_by_pod: &HashMap<&Text, Text>,
        previous_shards: &[ObservedShard],
    ) -> Vec<ObservedShard> {
        let matcher = self.match_polled_pods(pods, node_id_by_pod, previous_shards);
        // A primary that is away during its failover is in no shard, and will return as a replica in its old shard.
        let has_answered = |server: &ListedServer| node_id_by_pod.values().any(|id| *id == server.id);
        let mut away: Vec<_> = self.idle.iter().filter(|server| server.has_failed || !has_answered(server)).collect();
        let mut shards = Vec::new();
        for servers in &self.shards {
            let previous_shard = servers
                .first()
                .and_then(|primary| previous_shards.iter().find(|previous| previous.ids.contains(&primary.id)));
            let previous_ids = previous_shard.map_or(&[][..], |previous| &previous.ids);
            let returning = away.extract_if(.., |server| previous_ids.contains(&server.id));
            shards.push(matcher.shard_of(servers.iter().chain(returning)));
        }
        shards
    }

    /// A server is in the pod that gave its ID, or else in the pod where it last was, or else at its address.
    fn match_polled_pods<'a>(
        &'a self,
        pods: &'a [Arc<Pod>],
        node_id_by_pod: &'a HashMap<&Text, Text>,
        previous_shards: &'a [ObservedShard],
    ) -> ServerMatcher<'a> {
        let mut matcher = ServerMatcher::default();
        for (pod, node_id) in node_id_by_pod {
            matcher.try_match(node_id, pod);
        }

        let listed_ids: HashSet<_> = self.servers_in_shards().chain(&self.idle).map(|server| &server.id).collect();
        for (node_id, pod) in previous_shards.iter().flat_map(|shard| shard.ids.iter().zip(&shard.pods)) {
            if listed_ids.contains(node_id) && !pod.is_empty() && !matcher.has_pod_for(node_id) {
                matcher.try_match(node_id, pod);
            }
        }

        for server in self.servers_in_shards() {
            // The address of a server that has failed may be another pod's by now.
            if server.has_failed || matcher.has_pod_for(&server.id) {
                continue;
            }
            for pod in pods {
                if server.is_at_address_of(pod) && matcher.try_match(&server.id, &pod.name) {
                    break;
                }
            }
        }
        matcher
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::databases::redis::stated_as_list;

    #[test]
    fn cluster_nodes_gives_the_pairing_by_address_or_host_name() {
        let pod = |name: &str, ip: &str| Pod {
            name: name.into(),
            addresses: ip.parse().into_iter().collect(),
            ..Pod::default()
        };
        let pods = [
            pod("c-leader-0", "127.0.0.1"),
            pod("c-leader-1", "::1"),
            pod("c-follower-0", ""),
            pod("c-follower-1", "127.0.0.4"),
        ];
        let text = "Warning: Using a password is unsafe\r\n\
        d 127.0.0.4:6379@16379 myself,slave a 0 0 1 connected\r\n\
        b ::1:6379@16379 master - 0 0 2 connected 8000-16383 [93->-a]\r\n\r\n\
        c 127.0.0.9:6379@16379,c-follower-0.c.svc slave b 0 0 2 connected\r\n\
        e :0@0 master,fail,noaddr - 0 0 0 disconnected\r\n\
        a 127.0.0.1:6379@16379,,tls-port=0 master - 0 0 1 connected 7 9-7999\r\n";
        let nodes = RedisNodes::parse(text).unwrap();
        assert_eq!(
            stated_as_list(&nodes.shards_of_pods(&pods.each_ref()).unwrap().unwrap()).unwrap(),
            "list:leader-0,follower-1;leader-1,follower-0"
        );
        assert_eq!(nodes.shards_of_pods(&[&pods[0]]).unwrap_err(), "no pod of the workload is at 127.0.0.4:6379");
    }
}
