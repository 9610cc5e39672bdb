//! What the leader moves, and what it must not.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::hosting::Servers;
use crate::support::manifests::*;
use crate::support::redis::Redis;
use crate::support::trial::{REPAIR_AFTER, Trial, crowding, together};
use crate::support::{text, until};

const REPAIRS: &str = "moves_total{cause=\"repair\"}";

/// An evicted pod keeps its uid until it has gone, so the leader's own count is asked.
#[track_caller]
fn expect_no_repair(trial: &Trial, why: &str) {
    trial.outlast(REPAIR_AFTER);
    assert_eq!(trial.install().sum(REPAIRS), 0, "{why}");
}

/// Puts a workload on nodes in one zone, and then adds two more zones.
fn crowd(trial: &Trial, set: &Value, pods: usize) {
    trial.add_nodes("a1 a2 a3");
    trial.create(set);
    trial.expect(pods, 0);
    trial.add_nodes("b1 c1");
}

#[test]
fn replicas_move_one_at_a_time_and_only_when_asked() {
    let trial = Trial::new();
    crowd(&trial, &postgres(3), 3);
    for (pod, role) in [("orders-0", "replica"), ("orders-1", "replica"), ("orders-2", "master")] {
        trial.api.patch(&trial.path(&format!("pods/{pod}")), &json!({"metadata": {"labels": {"spilo-role": role}}}));
    }
    let before = trial.uids();
    assert!(
        trial
            .await_event("ShardCrowded")
            .starts_with("orders-0, orders-1 and orders-2 share zone a; zones b and c are free")
    );
    expect_no_repair(&trial, "its members cannot be asked");
    assert_eq!((trial.uids(), trial.install().sum("violating_shards{level=\"zone\"}")), (before.clone(), 1));

    let set_ready = |status: &str| {
        trial.api.patch(
            &trial.path("pods/orders-2/status"),
            &json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
        )
    };
    set_ready("False");
    trial.catch_up();
    trial.api.patch(
        &trial.path("statefulsets/orders"),
        &json!({"metadata": {"annotations": settings("repair=on budget=off")}}),
    );
    expect_no_repair(&trial, "the shard is not ready");
    assert_eq!(trial.uids(), before);

    set_ready("True");
    until("the first move is on record", || trial.events("MemberMoved").len() == 1);
    until("the moved pod is replaced", || trial.uids().len() == 3 && trial.uids() != before);
    trial.expect(3, 0);
    trial.outlast(REPAIR_AFTER);
    assert_eq!(trial.install().sum(REPAIRS), 1, "until Patroni labels the new pod, that is still copying its data");
    for pod in ["orders-0", "orders-1"] {
        trial
            .api
            .patch(&trial.path(&format!("pods/{pod}")), &json!({"metadata": {"labels": {"spilo-role": "replica"}}}));
    }
    until("both moves are on record", || trial.events("MemberMoved").len() == 2);
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
    assert_eq!((trial.install().sum(REPAIRS), &trial.uids()[2]), (2, &before[2]));
}

#[test]
fn an_assumed_pairing_is_repaired_only_once_it_is_stated() {
    let trial = Trial::new();
    crowd(&trial, &with_settings(bitnami_redis(6, 1), "repair=on"), 6);
    assert!(trial.await_event("ShardCrowded").contains("assumed"));
    expect_no_repair(&trial, "the pairing is assumed");
    trial.api.patch(
        &trial.path("statefulsets/cache"),
        &json!({"metadata": {"annotations": settings("shard-by=list:0,4;1,5;2,3")}}),
    );
    until("each shard has had its move", || trial.install().sum(REPAIRS) == 3 && trial.shardspread("audit").code == 0);
}

#[test]
fn ibm_redis_is_untangled_from_its_status_but_not_from_nonsense() {
    let trial = Trial::new();
    trial.plane.define(&ibm_cluster(3, 1));
    trial.add_nodes("a1 a2 a3");
    let cluster = trial.create(&ibm_cluster(3, 1));
    let add =
        |placement: &Value| text(&trial.create(&merged(ibm_pod(&cluster), placement))["metadata"]["name"]).to_owned();
    let mut shards =
        ["a1", "a2", "a3"].map(|node| [(); 2].map(|()| add(&json!({"spec": {"nodeName": node}}))).to_vec());
    let publish = |status: &Value| trial.api.patch(&trial.path_of(&cluster), status);
    let label = |pod: &str| trial.pod(pod)["metadata"]["labels"]["shardspread.io/shard"].clone();
    publish(&ibm_status(&shards));
    until("labels show the real shards", || label(&shards[2][1]) == "200");

    let before = trial.uids();
    publish(&json!({"metadata": {"annotations": settings("repair=on")}, "status": {"cluster": {"nodes": "broken"}}}));
    assert!(trial.await_event("MembershipUnknown").contains("not a list of servers"));
    expect_no_repair(&trial, "the status makes no sense");
    assert_eq!((trial.uids(), label(&shards[2][1])), (before, json!("200")));

    publish(&ibm_status(&shards));
    until("no shard shares a node", || {
        let layout = trial.layout();
        if let Some(short) = shards.iter().position(|pods| !layout.contains_key(&pods[1])) {
            shards[short][1] = add(&json!({}));
            trial.expect(6, 0);
            publish(&ibm_status(&shards));
            return false;
        }
        shards.iter().all(|pods| layout[&pods[0]] != layout[&pods[1]])
    });
    assert_eq!(trial.install().sum(REPAIRS), 3);
}

#[test]
fn a_pod_can_wait_for_ever_for_a_zone_that_is_down_but_not_for_one_that_is_gone() {
    let trial = Trial::with_timings(&["shortest_default_wait=2s"]);
    trial.add_nodes("a1 a2 b1 b2 c1");
    trial.create(&with_settings(store(1, 3), "wait=forever"));
    let (waiting, _) = trial.expect(3, 0).into_iter().find(|(_, node)| node.as_deref() == Some("c1")).unwrap();
    trial.cordon("c1", true);
    trial.catch_up();
    trial.restart(&waiting);
    trial.expect(2, 1);
    let before = trial.uids();
    // A wait that ends takes `--repair-after`, and the pod is recreated within as long again.
    trial.outlast(REPAIR_AFTER * 2);
    assert_eq!((trial.uids(), trial.install().sum("waits_ended_total")), (before, 0));

    trial.remove_node("c1");
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 2));
    assert!(trial.await_event("StaleRules").contains(&waiting));
    assert_eq!(trial.install().sum("moves_total{cause=\"stale_rules\"}"), 1);
}

/// Six real servers behind pods that were all created before c1 came. Every primary is on a1.
fn primaries_on_one_node(settings: &str) -> (Trial, Redis) {
    let trial = Trial::new();
    trial.add_nodes("a1 b1");
    let redis = Redis::start("redis-server", 6, Redis::SLOW_TO_FAIL_OVER, "");
    redis.create(6, 1);
    trial.create(&with_settings(redis.set(6, 1), settings));
    let layout = trial.expect(6, 0);
    for server in (0..6).filter(|server| layout[&format!("cache-{server}")].as_deref() == Some("a1")) {
        if redis.primary_of(server) != server {
            redis.promote(server);
            redis.await_agreement(6);
        }
    }
    trial.add_nodes("c1");
    redis.stand_behind(&trial);
    (trial, redis)
}

#[test]
fn a_redis_clusters_primaries_are_spread_with_no_setting_and_no_lost_write() {
    let (trial, redis) = primaries_on_one_node("");
    let nodes_of = |is_wanted: &dyn Fn(usize) -> bool| {
        let layout = trial.layout();
        let nodes =
            (0..6).filter(|server| is_wanted(*server)).map(|server| layout.get(&format!("cache-{server}"))?.clone());
        nodes.flatten().sorted().join(" ")
    };
    let harm = redis.client().write_during(|| {
        until("each node has one primary and one replica", || {
            redis.stand_behind(&trial);
            nodes_of(&|server| redis.primary_of(server) == server) == "a1 b1 c1"
                && nodes_of(&|_| true) == "a1 a1 b1 b1 c1 c1"
        });
    });
    assert_eq!(harm.lost, 0, "{harm:?}");
    until("both failovers are on record", || trial.events("PrimaryMoved").len() == 2);
    assert_eq!((trial.install().sum(REPAIRS), trial.install().sum("repair_failovers_total")), (2, 2));
}

#[test]
fn piled_primaries_that_stay_are_in_an_event_a_metric_and_the_exit_status_of_audit() {
    let (trial, _redis) = primaries_on_one_node("repair=off");
    let pile = "zone a holds 3 of the 3 primaries";
    until("an Event names the pile", || trial.events("PrimariesPiled").iter().any(|event| event.contains(pile)));
    until("the metric counts it", || trial.install().sum("workloads_with_piled_primaries") == 1);
    let audit = trial.shardspread("audit");
    assert!(
        audit.code == 1 && audit.out.contains(pile) && audit.out.contains("1 with a placement to fix"),
        "{}",
        audit.out
    );
    assert_eq!(trial.install().sum("repair_failovers_total"), 0);
}

#[test]
fn audit_gives_no_command_for_a_pod_that_its_own_move_replaces() {
    let trial = Trial::new();
    trial.plane.define(&ibm_cluster(3, 1));
    trial.add_nodes("a1 b1 c1");
    let cluster = trial.create(&ibm_cluster(3, 1));
    let add = |node| {
        let pod = trial.create(&merged(ibm_pod(&cluster), &json!({"spec": {"nodeName": node}})));
        text(&pod["metadata"]["name"]).to_owned()
    };
    let shards = [(); 3].map(|()| ["a1", "b1"].map(add).to_vec());
    trial.api.patch(&trial.path_of(&cluster), &ibm_status(&shards));
    trial.expect(6, 0);
    let report = trial.shardspread("audit -o json").json()["workloads"][0].take();
    let moved = text(&report["moves"][0]["pod"]);
    assert_eq!(report["failovers"].as_array().unwrap().len(), 1, "{report}");
    assert_ne!(report["failovers"][0]["pod"], moved);
    assert!(trial.shardspread("audit").out.contains(&format!("the pod that replaces {moved}")));
}
