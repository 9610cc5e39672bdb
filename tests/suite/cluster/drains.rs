//! Evictions and drains beside operators' budgets, with the real `kubectl drain`.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::kubelet::HOLD;
use crate::support::manifests::*;
use crate::support::process::{run, tool};
use crate::support::trial::{Trial, crowding, ordinal_mod, together};
use crate::support::{text, until};

const GRANTS: &str = "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases?labelSelector=shardspread.io/record";

/// One of an operator's, which displaces ours and holds nobody.
fn loose_budget(trial: &Trial, selected: &str) {
    let theirs = trial.create(&budget("theirs", selected, &json!({"minAvailable": 0})));
    until("it is counted", || !trial.api.get(&trial.path_of(&theirs))["status"]["observedGeneration"].is_null());
}

fn await_only_their_budget(trial: &Trial, healthy: usize) {
    until(
        "theirs is the only budget",
        || matches!(&trial.api.list(&trial.path("poddisruptionbudgets"))[..], [only] if only["status"]["currentHealthy"] == healthy),
    );
    trial.catch_up();
}

#[test]
fn evictions_at_once_through_two_replicas_take_one_member_of_each_shard() {
    let trial = Trial::with_timings(&["grants_kept=35s", "held_rollout_renewal=15s"]);
    trial.add_nodes("a1 b1 c1");
    loose_budget(&trial, "app=store");
    trial.create(&store(8, 3));
    let layout = trial.expect(24, 0);
    await_only_their_budget(&trial, 24);

    let dry_body = merged(eviction("store-0"), &json!({"deleteOptions": {"dryRun": ["All"]}}));
    for (rest, body) in [("store-0/eviction", dry_body), ("store-8/eviction?dryRun=All", eviction("store-8"))] {
        trial.api.call("POST", &trial.path(&format!("pods/{rest}")), &body);
    }
    assert_eq!((trial.api.list(GRANTS).len(), trial.install().sum("evictions_total{outcome=\"granted\"}")), (0, 0));
    assert!(
        trial
            .shardspread("explain store-0")
            .ok()
            .contains("budget theirs, which alone lets 3 members go at once; the eviction webhook\n")
    );

    for node in &["a1", "b1", "c1"] {
        trial.cordon(node, true);
    }
    let mut answers: Vec<_> = thread::scope(|scope| {
        let asked: Vec<_> = layout.keys().map(|pod| scope.spawn(|| (ordinal_mod(8)(pod), trial.evict(pod)))).collect();
        asked.into_iter().map(|answer| answer.join().unwrap()).collect()
    });
    answers.sort();
    assert_eq!(answers.iter().map(|(_, code)| *code).collect::<Vec<_>>(), [201, 429, 429].repeat(8), "{answers:?}");
    assert_eq!(trial.install().sum("evictions_total{outcome=\"refused\"}"), 16);

    let held = trial.expect(16, 8).into_iter().find(|(_, node)| node.is_some()).unwrap().0;
    until("the hold is reported", || trial.evict(&held) == 429 && !trial.events("DrainHeld").is_empty());
    assert!(
        trial.await_event("DrainHeld").contains("is pending, and is in the same shard. Try again once it is ready")
    );
    assert!(trial.install().sum("drain_held_seconds") >= 2);
    until("the grants are swept away", || trial.api.list(GRANTS).is_empty());
}

#[test]
fn drains_at_once_never_take_two_of_five_zookeepers_though_a_replica_is_killed() {
    let mut trial = Trial::new();
    let old = ["a1", "a2", "b1", "b2", "c1", "c2"];
    trial.add_nodes(&old.join(" "));
    loose_budget(&trial, "app=zookeeper");
    let slow = json!({"spec": {"template": {"metadata": {"annotations": {HOLD: "yes"}}, "spec": {"terminationGracePeriodSeconds": 0}}}});
    for set in zookeeper() {
        trial.create(&merged(set, &slow));
    }
    // Only this makes a member ready, a second after it is bound, so no dip can go unseen.
    let mut bound_at = BTreeMap::new();
    let mut count_and_start = |trial: &Trial| {
        let (ready, starting): (Vec<Value>, _) =
            trial.pods().into_iter().partition(|pod| pod["status"]["phase"] == "Running");
        for pod in starting.into_iter().filter(|pod| !pod["spec"]["nodeName"].is_null()) {
            if bound_at.entry(pod["metadata"]["uid"].to_string()).or_insert_with(Instant::now).elapsed()
                > Duration::from_secs(1)
            {
                trial.set_ready(text(&pod["metadata"]["name"]), true);
            }
        }
        (ready.len(), ready.iter().filter(|pod| text(&pod["spec"]["nodeName"]).ends_with("new")).count())
    };
    until("all are ready", || count_and_start(&trial).0 == 5);
    await_only_their_budget(&trial, 5);

    trial.add_nodes(&old.map(|node| format!("{node}-new")).join(" "));
    for node in &old {
        trial.cordon(node, true);
    }
    let drains = old.map(|node| {
        let mut kubectl = trial.plane.as_admin(tool("kubectl"));
        thread::spawn(move || run(kubectl.args(["drain", node, "--timeout=150s"]), ""))
    });
    let mut fewest = 5;
    for moved in 1..=5 {
        until("another member has moved", || {
            let (ready, on_new_nodes) = count_and_start(&trial);
            fewest = fewest.min(ready);
            on_new_nodes >= moved
        });
        if moved == 2 {
            let (leader, (install, _)) = (trial.install().leader(), trial.install_mut());
            install.endpoints.lock().remove(leader);
            install.replicas.remove(leader);
        }
    }
    let said = drains.map(|drain| drain.join().unwrap()).map(|ran| (ran.err.clone(), ran.ok()).0).concat();
    assert!(said.contains("must stay for now"), "{said}");
    assert_eq!((fewest, crowding(&trial.layout(), together)), (4, (1, 2)));
}

#[test]
fn as_shipped_a_redis_cluster_gets_thirty_seconds_to_fail_over() {
    let trial = Trial::with_flags(&[]);
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    loose_budget(&trial, "app.kubernetes.io/name=redis-cluster");
    trial.create(&with_settings(bitnami_redis(6, 1), "shard-by=list:0,4;1,5;2,3"));
    trial.expect(6, 0);
    await_only_their_budget(&trial, 6);

    let asked_at = Instant::now();
    assert_eq!(trial.evict("cache-0"), 201);
    let (status, why) = trial.api.raw("POST", &trial.path("pods/cache-1/eviction"), eviction("cache-1").to_string());
    assert!(status == 429 && why.contains("cache-0 has just been evicted"), "{status} {why}");
    until("a member of another shard may go", || trial.evict("cache-1") == 201);
    assert!(asked_at.elapsed() >= Duration::from_secs(30), "it went after {:?}", asked_at.elapsed());
}

#[test]
fn the_plan_of_a_drain_names_what_blocks_it_and_its_waves_can_be_drained() {
    let trial = Trial::new();
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(&with_volumes(postgres(3), "zonal"));
    trial.create(&store(4, 3));
    let layout = trial.expect(15, 0);
    let plan = |arguments: &str| trial.shardspread(format!("drain-plan -o json {arguments}").trim());
    let column = |entries: &Value, key: &str| {
        entries.as_array().unwrap().iter().map(|entry| text(&entry[key]).to_owned()).collect::<Vec<_>>()
    };
    until("nothing is blocked", || plan("").code == 0);
    let all = plan("").json();
    assert_eq!(
        (&all["waves"], column(&all["pending"], "pod").len()),
        (&json!([["a1", "a2"], ["b1", "b2"], ["c1", "c2"]]), 15)
    );
    assert_eq!(
        column(&all["pending"], "reason").iter().filter(|why| *why == "Pending until its node returns").count(),
        3
    );
    assert_eq!(plan("node/A1 b1").json()["pending"], json!([]));
    assert_eq!(plan("-l topology.kubernetes.io/zone=b").json()["waves"], json!([["b1", "b2"]]));
    assert_eq!([plan("d1").code, plan("-l pool=none").code], [2, 2]);

    for node in &["a1", "a2"] {
        trial.cordon(node, true);
    }
    run(trial.plane.as_admin(tool("kubectl")).args(["drain", "a1", "a2", "--timeout=60s"]), "").ok();
    let blocked = plan("b1 b2");
    assert_eq!(
        (blocked.code, column(&blocked.json()["blocked"], "pod").len(), &blocked.json()["waves"]),
        (1, 5, &json!([]))
    );
    assert!(column(&blocked.json()["blocked"], "reason").iter().all(|why| why.ends_with("and is in the same shard")));
    for node in &["a1", "a2"] {
        trial.cordon(node, false);
    }
    trial.expect(15, 0);

    trial.create(&budget("single", "app=store", &json!({"maxUnavailable": 1})));
    until("their budget sets the pace", || {
        plan("").json()["notes"] == json!(["Budget shop/single allows no fewer waves."])
    });
    trial.create(&budget("primary", "statefulset.kubernetes.io/pod-name=orders-0", &json!({"minAvailable": 1})));
    until("the primary is held", || {
        column(&plan("").json()["blocked"], "reason") == ["budget primary allows no eviction"]
    });
    assert_eq!(plan("").json()["blocked"][0]["pod"], *layout.keys().next().unwrap());
}

#[test]
fn a_node_that_holds_the_disks_of_two_members_is_blocked() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1");
    for ordinal in 0..2 {
        trial.bind_volume(&format!("data-orders-{ordinal}"), "local", "a1");
    }
    trial.create(&with_volumes(postgres(2), "local"));
    trial.expect(2, 0);
    until("the plan says why", || {
        trial
            .shardspread("drain-plan")
            .out
            .contains("a1  shop/orders-1  orders-0 cannot start again off this node, and both are in one shard")
    });
}

#[test]
fn a_node_that_holds_two_of_three_members_disks_is_drained_and_the_third_member_stays() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1");
    for (ordinal, node) in ["a1", "a1", "b1"].into_iter().enumerate() {
        trial.bind_volume(&format!("data-orders-{ordinal}"), "local", node);
    }
    trial.create(&with_volumes(postgres(3), "local"));
    trial.expect(3, 0);
    until("the plan has the node in a wave", || trial.shardspread("drain-plan -o json").json()["blocked"] == json!([]));
    trial.cordon("a1", true);
    for pod in ["orders-0", "orders-1"] {
        until(&format!("{pod} is evicted"), || trial.evict(pod) == 201);
    }
    // The StatefulSet makes no new orders-1 while orders-0 is Pending.
    trial.expect(1, 1);
    assert_eq!(trial.evict("orders-2"), 429);
    trial.cordon("a1", false);
    trial.expect(3, 0);
}
