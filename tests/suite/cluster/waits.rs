//! Zones that have no node yet, and waits that end.

use std::time::Duration;

use serde_json::json;

use crate::support::manifests::*;
use crate::support::trial::{Trial, crowding, together};
use crate::support::{ZONE, until};

const RECORD: &str = "/api/v1/namespaces/shardspread/configmaps/shardspread-waits";

#[test]
fn a_member_waits_for_each_zone_that_a_node_pool_offers() {
    let mut trial = Trial::bare(&[]);
    let class = json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "main"}});
    let reference = json!({"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "main"}});
    let pool = merged(node_pool("db", ""), &json!({"spec": {"template": {"spec": reference}}}));
    trial.plane.define(&class);
    trial.plane.define(&pool);
    trial.create(&merged(class, &json!({"status": {"subnets": [{"zone": "a"}, {"zone": "b"}, {"zone": "c"}]}})));
    trial.create(&pool);
    let broken = trial.create(&merged(node_pool("broken", ""), &json!({"spec": {"template": "none"}})));
    trial.install_webhook(&["--repair-after=2s"]);
    trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
    trial.api.patch(&trial.path_of(&broken), &json!({"metadata": {"labels": {"edited": "yes"}}}));
    trial.add_nodes("a1 a2 a3");

    trial.create(&with_volumes(postgres(3), "zonal"));
    trial.expect(1, 1);
    let is_announced = |note: &String| note.contains("with no limit for a node in zone b or a node in zone c");
    until("the wait is announced", || trial.events("MemberWaiting").iter().any(is_announced));
    assert_eq!((trial.install().sum("members_waiting"), trial.events("PromiseWeakened").len()), (1, 0));
    let zones = trial.shardspread("audit -o json").json()["workloads"][0]["zones"].take();
    assert_eq!(zones[2], json!({"name": "c", "why": "offered by NodePool db"}));
    assert!(trial.shardspread("explain orders-1").ok().contains("offered by NodePool db"));

    trial.add_nodes("b1 c1");
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
    for replica in &trial.install().replicas {
        assert_eq!(replica.process.log().lines().filter(|line| line.contains("broken")).count(), 1);
    }
}

#[test]
fn a_member_doubles_up_when_its_wait_ends_and_is_moved_back() {
    let trial = Trial::new();
    trial.add_nodes("a1 a2 b1 b2 c1");
    let record = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shardspread-waits"}, "data": {"shop": "{"}});
    trial.api.create("shardspread", &record);
    trial.create(&with_settings(store(1, 3), "repair=on"));
    let (waiting, _) = trial.expect(3, 0).into_iter().find(|(_, node)| node.as_deref() == Some("c1")).unwrap();
    trial.cordon("c1", true);
    trial.catch_up();
    trial.restart(&waiting);
    trial.expect(2, 1);
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 2));
    assert!(trial.await_event("WaitEnded").ends_with("repair moves a member there"));
    assert_eq!(trial.install().sum("waits_ended_total"), 1);

    // The record serves both replicas, so no later pod waits again. One that did would have to be recreated.
    let recreations = || {
        trial.install().await_leader(Duration::ZERO);
        trial.install().sum("moves_total{cause=\"stale_rules\"}")
    };
    let before = recreations();
    for _ in 0..4 {
        trial.restart(&waiting);
        trial.expect(3, 0);
    }
    assert_eq!((recreations(), trial.install().sum("waits_ended_total")), (before, 1));
    trial.cordon("c1", false);
    until("the record goes", || trial.api.get(RECORD)["data"]["shop"].is_null());
    trial.await_event("MemberMoved");
    until("the shard is apart", || crowding(&trial.expect(3, 0), together) == (1, 1));
}

#[test]
fn nodes_with_an_empty_or_false_zone_are_in_none() {
    let trial = Trial::new();
    trial.add_nodes("a1 a2 b1 b2");
    for (name, zone) in [("x1", ""), ("x2", "0")] {
        trial.create(&merged(node(name, 256), &json!({"metadata": {"labels": {ZONE: zone}}})));
    }
    trial.catch_up();
    trial.create(&store(1, 4));
    assert!(trial.expect(4, 0).values().flatten().all(|node| !node.starts_with('x')));
}
