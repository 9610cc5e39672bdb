use serde_json::{Value, json};
use shardspread::{Verb, WriteOutcome};

use super::leader::{Leader, REPAIR_AFTER, placed, running};
use crate::admission::webhook::REQUIRED;
use crate::support::manifests::*;
use crate::support::{HOST, ZONE};

/// Postgres with two members in zone a, though zone c is free.
fn crowded(spec: &Value) -> Vec<Value> {
    let set = merged(with_settings(postgres(3), "repair=on"), &json!({"spec": {"template": {"spec": spec}}}));
    placed(&set, "a1 a2 b1")
}

fn leader(objects: &[Value]) -> Leader {
    Leader::new("a1 a2 b1 c1", objects)
}

fn anti_affinity(key: &str, pairs: &str) -> Value {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": labels(pairs)}});
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
}

#[test]
fn repair_evicts_only_a_member_that_is_sure_to_start_again() {
    let web = |spec: Value| running("c1", merged(pod("web", &labels("app=web")), &json!({"spec": spec})));
    let container = |more: Value| json!({"containers": [merged(json!({"name": "db"}), &more)]});
    let near_web = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
    for (what, spec, neighbour, is_evicted) in [
        ("nothing", json!({}), json!({}), true),
        ("anti-affinity that c1 meets", anti_affinity(HOST, "cluster-name=orders"), json!({}), true),
        ("its own anti-affinity", anti_affinity(HOST, "app=web"), json!({}), false),
        ("another pod's anti-affinity", json!({}), anti_affinity(ZONE, "application=spilo"), false),
        ("a full node", json!({}), container(json!({"resources": {"requests": {"cpu": "16"}}})), false),
        ("pod affinity", json!({"affinity": {"podAffinity": {REQUIRED: [near_web]}}}), json!({}), false),
        ("a host port", container(json!({"ports": [{"hostPort": 5432}]})), json!({}), false),
        ("a device", container(json!({"resources": {"limits": {"nvidia.com/gpu": "1"}}})), json!({}), false),
        ("another scheduler", json!({"schedulerName": "stork"}), json!({}), false),
        ("a hostPath", json!({"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}), json!({}), false),
        ("an emptyDir and no claim", json!({"volumes": [{"name": "data", "emptyDir": {}}]}), json!({}), false),
    ] {
        let mut leader = leader(&[crowded(&spec), vec![web(neighbour)]].concat());
        assert_eq!(leader.run(300).first_evicted().is_some(), is_evicted, "{what}");
        assert!(leader.event("ShardCrowded").is_some(), "{what}");
    }
}

#[test]
fn a_siblings_stored_term_counts_as_an_obstacle() {
    let mut objects = crowded(&json!({}));
    // A term over the whole region, as a pod may still carry from an older template.
    objects[2] = merged(objects[2].clone(), &json!({"spec": anti_affinity("region", "cluster-name=orders")}));
    for name in ["b1", "c1"] {
        objects.push(merged(node(name, 16), &json!({"metadata": {"labels": {"region": "east"}}})));
    }
    assert_eq!(leader(&objects).run(300).first_evicted(), None);
}

#[test]
fn repair_waits_for_a_statefulsets_rollout() {
    for (generation, status, is_evicted) in [
        (2, json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3}), true),
        (2, json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1}), false),
        (2, json!({"observedGeneration": 2, "replicas": 3}), false),
        (3, json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3}), false),
    ] {
        let mut objects = crowded(&json!({}));
        objects[3] = merged(objects[3].clone(), &json!({"metadata": {"generation": generation}, "status": status}));
        assert_eq!(leader(&objects).run(300).first_evicted().is_some(), is_evicted, "{generation} {status}");
    }
}

#[test]
fn an_eviction_with_no_answer_is_not_followed_by_another_while_it_could_still_happen() {
    let mut leader = leader(&crowded(&json!({})));
    leader.evictions = WriteOutcome::Unknown;
    let seconds: Vec<_> = leader.run(100).made(Verb::EvictPod).iter().map(|(second, _)| *second).collect();
    assert_eq!(seconds, [REPAIR_AFTER + 1, REPAIR_AFTER + 61]);
}

#[test]
fn an_eviction_that_a_budget_refuses_is_reported_and_tried_less_often() {
    let mut leader = leader(&crowded(&json!({})));
    leader.evictions = WriteOutcome::Refused("budget theirs needs 3".into());
    assert_eq!(leader.run(100).made(Verb::EvictPod).len(), 4);
    assert!(leader.event("MoveRefused").unwrap().ends_with("will be tried again: budget theirs needs 3"));
    assert_eq!(leader.event("MemberMoved"), None);
}

#[test]
fn an_owners_repair_off_outranks_the_copy_on_its_pods() {
    for (of_owner, is_evicted) in [("repair=on", true), ("", true), ("repair=off", false)] {
        let shards = [["p0", "r0"], ["p1", "r1"]].map(|pods| pods.map(String::from).to_vec());
        let cluster = merged(with_settings(ibm_cluster(2, 1), of_owner), &ibm_status(&shards));
        let pods = [("p0", "a1"), ("r0", "a2"), ("p1", "b1"), ("r1", "c1")].map(|(name, node)| {
            running(node, merged(with_settings(ibm_pod(&cluster), "repair=on"), &json!({"metadata": {"name": name}})))
        });
        let mut leader = leader(&[&pods[..], &[cluster]].concat());
        assert_eq!(leader.run(300).first_evicted(), is_evicted.then_some("r0"), "{of_owner}");
    }
}

#[test]
fn a_move_that_did_not_help_is_not_repeated() {
    let objects = crowded(&json!({}));
    let mut leader = leader(&objects);
    assert_eq!(leader.run(30).first_evicted(), Some("orders-1"));
    leader.put(&running("a2", member(&objects[3], 1)));
    assert_eq!(leader.run(300).made(Verb::EvictPod).len(), 1);
    assert!(leader.event("MoveDidNotHelp").is_some());
}
