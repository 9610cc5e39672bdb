//! `repair: auto`: what the leader does by itself, from what a database has confirmed.

use std::time::Duration;

use serde_json::{Value, json};
use shardspread::{Verb, WriteOutcome};

use super::leader::{Leader, REPAIR_AFTER, running};
use crate::admission::webhook::Webhook;
use crate::simulator::objects::reported_shards;
use crate::support::manifests::*;
use crate::support::text;

const REDIS: &str = "ibm-redis.cache";

/// The pod as it is once we have admitted it, and it runs on this node.
fn placed_by_us(node: &str, owner: &Value, pod: &Value) -> Value {
    running(node, Webhook::new(std::slice::from_ref(owner)).admit(pod).pod)
}

/// Stores the leader's record of a database in which each of these pods has this role and state.
fn report(leader: &Leader, workload: &str, shards: &Value, mut members: Vec<(&str, &str, Value)>) {
    members.sort_by_key(|(name, ..)| *name);
    let members = members.into_iter().map(|(name, role, state)| {
        json!({"name": name, "uid": leader.pod(name)["metadata"]["uid"], "role": role, "state": state})
    });
    let sync = json!({"members": members.collect::<Vec<_>>()});
    let record = json!({"version": 1, "namespace": "shop", "workload": workload, "shards": shards, "sync": sync});
    let metadata =
        json!({"name": "shardspread-layout-1", "annotations": {"shardspread.io/layout": record.to_string()}});
    leader.webhook.0.set_time(Duration::ZERO);
    leader.put(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}));
}

fn cordoned(name: &str) -> Value {
    merged(node(name, 16), &json!({"spec": {"unschedulable": true}}))
}

#[test]
fn a_member_moves_only_if_we_placed_it_and_every_member_is_confirmed_and_stays() {
    let (in_sync, behind) = (json!("inSync"), json!({"behind": "notStreaming"}));
    let unknown = json!({"unknown": {"noAnswer": "unreachable"}});
    for (what, settings, unplaced, third_state, more, evicted) in [
        ("nothing is in the way", "", "", &in_sync, None, Some("orders-0")),
        ("the third is behind", "", "", &behind, None, None),
        ("the third cannot be asked", "", "", &unknown, None, None),
        ("the third cannot be asked, under on", "repair=on", "", &unknown, None, Some("orders-0")),
        ("we placed only the primary", "", "orders-0", &in_sync, None, None),
        ("we placed only the primary, under on", "repair=on", "orders-0", &in_sync, None, Some("orders-0")),
        ("the third one's node is cordoned", "", "", &in_sync, Some(cordoned("b1")), None),
        ("repair is off", "repair=off", "", &in_sync, None, None),
    ] {
        let set = with_settings(postgres(3), settings);
        let pods = ["a1", "a2", "b1"].into_iter().enumerate().map(|(ordinal, node)| match member(&set, ordinal) {
            pod if pod["metadata"]["name"] == unplaced => running(node, pod),
            pod => placed_by_us(node, &set, &pod),
        });
        let mut leader = Leader::new("a1 a2 b1 b2 c1", &pods.chain([set.clone()]).chain(more).collect::<Vec<_>>());
        let members = vec![
            ("orders-0", "replica", in_sync.clone()),
            ("orders-1", "primary", in_sync.clone()),
            ("orders-2", "replica", third_state.clone()),
        ];
        report(&leader, "zalando-postgres.orders", &json!([]), members);
        assert_eq!(leader.run(100).first_evicted(), evicted, "{what}");
        assert!(leader.made(Verb::EvictPod).iter().all(|(second, _)| *second > REPAIR_AFTER), "{what}");
    }
}

/// A Redis Cluster under IBM's operator, which replaces each evicted pod where our rules prefer it.
struct Operated {
    leader: Leader,
    resource: Value,
    /// Each shard's pods, with its primary first.
    shards: Vec<Vec<String>>,
    pods_made: usize,
}

impl Operated {
    /// `"a1,a1 b1,c1"` is two shards, whose primaries are on a1 and b1.
    fn new(nodes: &str, settings: &str, layout: &str) -> Self {
        let resource = with_settings(ibm_cluster(3, 1), settings);
        let leader = Leader::new(nodes, std::slice::from_ref(&resource));
        let mut cluster = Self { leader, resource, shards: Vec::new(), pods_made: 0 };
        cluster.shards =
            layout.split(' ').map(|shard| shard.split(',').map(|node| cluster.start_pod(node)).collect()).collect();
        cluster.report();
        cluster
    }

    fn start_pod(&mut self, node: &str) -> String {
        self.pods_made += 1;
        let name = format!("pod-{}", self.pods_made);
        let pod = placed_by_us(node, &self.resource, &ibm_pod(&self.resource));
        self.leader.put(&merged(pod, &json!({"metadata": {"name": name}})));
        name
    }

    fn report(&self) {
        let members = self.shards.iter().flat_map(|pods| pods.iter().enumerate());
        let members =
            members.map(|(rank, pod)| (pod.as_str(), if rank == 0 { "primary" } else { "replica" }, json!("inSync")));
        report(&self.leader, REDIS, &reported_shards(&self.shards), members.collect());
    }

    /// The nodes that the operator's next pod would prefer.
    fn preferred_nodes(&self) -> Vec<String> {
        let rules = self.leader.webhook.admit(&ibm_pod(&self.resource)).rules();
        let hosts = &rules["preferredNodes"].as_array().unwrap().last().unwrap()["preference"]["matchExpressions"][0];
        hosts["values"].as_array().unwrap().iter().map(|host| text(host).trim_end_matches(".host").into()).collect()
    }

    fn fail_over(&mut self, primary: &str) {
        self.shards.iter_mut().find(|pods| pods[0] == primary).unwrap().swap(0, 1);
        self.report();
    }

    fn replace(&mut self, pod: &str) {
        self.leader.remove(&self.leader.pod(pod));
        let shard = self.shards.iter().position(|pods| pods[1] == pod).unwrap();
        self.shards[shard][1] = self.start_pod(&self.preferred_nodes()[0]);
        self.report();
    }

    /// Carries out each step at once. Returns `m` for each move and `f` for each failover, and the second of the last.
    fn run(&mut self, seconds: u64) -> (String, u64) {
        let (mut steps, mut last_second) = (String::new(), 0);
        for _ in 0..seconds {
            let known = self.leader.requests.len();
            let new_requests = self.leader.run(1).requests[known..].to_vec();
            for (second, request) in new_requests {
                match request.verb {
                    Verb::EvictPod => self.replace(&request.name),
                    Verb::FailOver => self.fail_over(&request.name),
                    _ => continue,
                }
                steps.push(if request.verb == Verb::EvictPod { 'm' } else { 'f' });
                last_second = second;
            }
        }
        (steps, last_second)
    }

    fn nodes_of(&self, ranks: &[usize]) -> String {
        let pods = self.shards.iter().flat_map(|pods| ranks.iter().map(|rank| self.leader.pod(&pods[*rank])));
        let mut nodes: Vec<_> = pods.map(|pod| text(&pod["spec"]["nodeName"]).to_owned()).collect();
        nodes.sort();
        nodes.join(" ")
    }
}

#[test]
fn pairs_are_parted_and_primaries_spread_step_upon_step_and_the_nodes_end_even() {
    for (nodes, layout, expected_steps) in [
        ("a1 a2 a3", "a1,a1 a2,a2 a3,a3", "mmm"),
        ("a1 a2 a3", "a1,a1 a2,a3 a3,a2", "mm"),
        ("a1 a2 a3", "a1,a2 a1,a2 a1,a2", "mffm"),
        ("a1 b1 c1", "a1,b1 a1,b1 a1,b1", "mffm"),
        ("a1 b1 c1", "a1,b1 a1,c1 b1,c1", "f"),
        ("a1 b1 c1", "a1,b1 a1,c1 c1,b1", "f"),
        ("a1 b1 c1", "a1,b1 b1,c1 c1,a1", ""),
    ] {
        let mut cluster = Operated::new(nodes, "", layout);
        let (steps, last_second) = cluster.run(200);
        let twice = nodes.split(' ').map(|node| format!("{node} {node}")).collect::<Vec<_>>().join(" ");
        assert_eq!(
            (&*steps, &*cluster.nodes_of(&[0]), cluster.nodes_of(&[0, 1])),
            (expected_steps, nodes, twice),
            "{layout}"
        );
        assert!(last_second < 2 * REPAIR_AFTER, "{layout}: a step waited, until {last_second}");
    }
}

#[test]
fn nodes_that_no_repair_made_uneven_are_left_alone() {
    assert_eq!(Operated::new("a1 a2 b1 b2 c1 c2", "", "a1,b1 b1,c1 c1,a1").run(200).0, "");
}

#[test]
fn piled_primaries_that_we_may_not_spread_are_reported() {
    for (settings, why) in [("repair=off", "audit lists the moves"), ("handover=off", "may not ask for a failover")] {
        let mut cluster = Operated::new("a1 b1 c1", settings, "a1,b1 a1,b1 a1,b1");
        assert_eq!(cluster.run(100).0, "", "{settings}");
        let event = cluster.leader.event("PrimariesPiled").unwrap();
        assert!(event.contains("zone a holds 3 of the 3 primaries") && event.contains(why), "{event}");
    }
    // No layout over two nodes would survive the loss of one.
    let mut on_two_nodes = Operated::new("a1 b1", "", "a1,b1 a1,b1 a1,b1");
    assert_eq!((&*on_two_nodes.run(100).0, on_two_nodes.leader.event("PrimariesPiled")), ("", None));
}

#[test]
fn repair_waits_while_the_operator_moves_data_to_a_new_shard() {
    assert_eq!(Operated::new("a1 a2 a3", "repair=on", "a1,a1 a2,a3 a3,a2 a1,a2").run(200).0, "");
}

#[test]
fn a_failover_that_is_undone_or_fails_is_tried_twice_and_no_more() {
    const PILED: &str = "a1,b1 a1,c1 b1,c1";
    let mut undone = Operated::new("a1 b1 c1", "", PILED);
    let piled = undone.shards.clone();
    for expected in ["f", "f", "", ""] {
        assert_eq!(undone.run(100).0, expected);
        undone.shards.clone_from(&piled);
        undone.report();
    }
    assert!(undone.leader.event("MoveDidNotHelp").unwrap().contains("undone twice"));

    for (outcome, event) in
        [(WriteOutcome::Unknown, "HandoverFailed"), (WriteOutcome::Refused("no".into()), "MoveRefused")]
    {
        let mut leader = Operated::new("a1 b1 c1", "", PILED).leader;
        leader.evictions = outcome;
        assert_eq!(leader.run(4000).made(Verb::FailOver).len(), 2, "{event}");
        assert!(leader.event(event).is_some() && leader.event("PrimaryMoved").is_none(), "{event}");
    }
}

#[test]
fn the_pods_of_a_shard_that_was_lost_whole_are_steered_apart_although_one_node_is_empty() {
    let mut cluster = Operated::new("a1 a2 a3", "", "a1,a2 a2,a1");
    assert_eq!(cluster.preferred_nodes().len(), 2);
    let pod = cluster.start_pod("a3");
    assert_ne!(cluster.preferred_nodes(), ["a3"], "{pod} is there");
}
