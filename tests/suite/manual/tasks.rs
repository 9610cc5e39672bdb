//! Each task page of the manual, followed from top to bottom on a real control plane.

use std::fs;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::page::Page;
use crate::support::engines::patroni::Patroni;
use crate::support::hosting::{host, hosted};
use crate::support::kubelet::HOLD;
use crate::support::manifests::*;
use crate::support::trial::{Trial, crowding, together};
use crate::support::until;

/// Gives the set's pods volumes at these nodes in order, so that a page can say where each pod runs.
fn pin(trial: &Trial, set: Value, class: &str, nodes: &str) -> Value {
    for (ordinal, node) in nodes.split(' ').enumerate() {
        trial.bind_volume(&format!("data-{}-{ordinal}", set["metadata"]["name"].as_str().unwrap()), class, node);
    }
    trial.catch_up();
    with_volumes(set, class)
}

/// Postgres with one member on each of a1, b1 and c1.
fn with_orders() -> Trial {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    trial.create(&pin(&trial, postgres(3), "zonal", "a1 b1 c1"));
    trial.expect(3, 0);
    until("the shard has its budget", || !trial.api.list(&trial.path("poddisruptionbudgets")).is_empty());
    trial
}

#[test]
fn a_cluster_is_adopted() {
    let (mut page, trial) = (Page::read("docs/adopt.md"), Trial::with_timings(&["poll_interval=1s"]));
    trial.label_namespace(&json!({"shardspread.io/enabled": null}));
    trial.add_nodes("a1 a2 b1");
    let patroni = Mutex::new(Patroni::new("patroni4", &trial, 2));
    trial.create(&hosted(pin(&trial, postgres(1), "local", "a1 a2")));
    host(&trial, &patroni, 0, || {
        trial.expect(1, 0);
        patroni.lock().query(0, "create table numbers (n int)");
        trial.scale("orders", 2);
        until("the standby streams", || patroni.lock().is_whole());
        until("it has its role label", || !trial.shardspread("audit").out.contains("behind:"));
        page.run(&trial, "audit -A", 1);
        page.run(&trial, "label namespace", 0);
        until("the members are asked", || trial.shardspread("audit").out.contains("confirmed for orders-0, orders-1"));
        page.run(&trial, "status", 0);
        page.run(&trial, "rebalance", 0);
        page.run(&trial, "--yes", 0);
        page.run(&trial, "audit", 0);
    });
    page.finish();
}

#[test]
fn nodes_are_upgraded() {
    let (mut page, trial) = (Page::read("docs/upgrade-nodes.md"), with_orders());
    let before = trial.uids();
    page.run(&trial, "drain-plan", 0);
    page.run(&trial, "audit -A --wait", 0);
    page.finish();
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
    assert!(trial.uids().iter().all(|uid| !before.contains(uid)), "a pod was not drained");
}

#[test]
fn a_stuck_drain_and_a_stuck_rollout_are_freed() {
    let (mut page, trial) = (Page::read("docs/stuck.md"), with_orders());
    trial.set_ready("orders-1", false);
    trial.catch_up();
    page.run(&trial, "kubectl drain", 1);
    page.run(&trial, "explain orders-1", 0);
    page.run(&trial, "budget=off", 0);
    trial.catch_up();
    page.run(&trial, "kubectl drain", 0);
    trial.cordon("a1", false);
    trial.set_ready("orders-1", true);
    trial.expect(3, 0);

    trial.add_nodes("a2 b2");
    for set in zookeeper() {
        trial.create(&set);
    }
    trial.expect(8, 0);
    trial.set_ready("zoo-0", false);
    trial.catch_up();
    let old_pod = trial.pod("pzoo-2")["metadata"]["uid"].take();
    page.run(&trial, "rollout restart", 0);
    trial.await_event("RolloutHeld");
    page.run(&trial, "get events", 0);
    assert_eq!(trial.pod("pzoo-2")["metadata"]["uid"], old_pod);
    page.run(&trial, "guard-rollouts=off", 0);
    until("the rollout goes on", || trial.pods().iter().all(|pod| pod["metadata"]["uid"] != old_pod));
    page.finish();
}

#[test]
fn a_zone_goes_down_and_comes_back() {
    let (mut page, trial) = (Page::read("docs/zone-down.md"), with_orders());
    let set_ready = |status: &str| {
        trial.api.patch(
            "/api/v1/nodes/c1/status",
            &json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}),
        );
    };
    // No node controller runs here, so the test does what that would do.
    set_ready("Unknown");
    trial.api.patch(
        "/api/v1/nodes/c1",
        &json!({"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}),
    );
    trial.api.patch(&trial.path("pods/orders-2"), &json!({"metadata": {"annotations": {HOLD: "no kubelet"}}}));
    trial.set_ready("orders-2", false);
    trial.api.call("DELETE", &trial.path("pods/orders-2"), &json!({}));
    assert!(trial.await_event("MemberStuck").starts_with("zone c is down, and orders-2 is stuck Terminating"));
    let workload = r#"namespace="shop",workload="zalando-postgres.orders""#;
    for series in
        [r#"zone_down{zone="c"}"#.into(), format!(r#"workload_findings{{{workload},finding="members_stuck"}}"#)]
    {
        until(&series, || trial.install().reports(&series));
    }
    page.run(&trial, "audit -A", 0);
    page.run(&trial, "explain orders-2", 0);
    page.run(&trial, "out-of-service", 0);
    trial.api.delete(&trial.path("pods/orders-2"));
    trial.expect(2, 1);
    page.run(&trial, "explain orders-2", 0);

    set_ready("True");
    let taints = json!([{"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"}]);
    trial.api.patch("/api/v1/nodes/c1", &json!({"spec": {"taints": taints}}));
    page.run(&trial, "out-of-service-", 0);
    page.run(&trial, "--wait", 0);
    page.finish();
    until("the zone is reported as up", || !trial.install().reports(r#"zone_down{zone="c"}"#));
}

#[test]
fn a_pull_request_is_checked_against_the_live_cluster() {
    let (mut page, trial) = (Page::read("docs/pull-requests.md"), with_orders());
    let manifests = page.folder.path().join("manifests");
    fs::create_dir(&manifests).unwrap();
    let write = |set: Value| fs::write(manifests.join("orders.json"), with_volumes(set, "zonal").to_string()).unwrap();
    write(postgres(1));
    page.run(&trial, "plan -n shop -f manifests/", 1);

    write(merged(postgres(3), &json!({"spec": {"replicas": null}})));
    let unchanged = trial.shardspread(&format!("plan -f {}", manifests.display())).ok();
    assert!(unchanged.contains("no pod changes") && !unchanged.contains("warning"), "{unchanged}");
    page.run(&trial, "--nodes cluster.json", 0);
    page.finish();
}

#[test]
fn a_database_with_no_preset_is_described() {
    let (mut page, trial) = (Page::read("docs/custom-database.md"), Trial::new());
    trial.add_nodes("a1 b1 c1");
    let ledger = stateful_set("ledger", 6, &template(&labels("app=ledger,release=books"), "1"));
    fs::write(page.folder.path().join("ledger.yaml"), ledger.to_string()).unwrap();
    trial.create(&pin(&trial, ledger, "zonal", "a1 a1 b1 b1 c1 c1"));
    trial.expect(6, 0);
    page.run(&trial, "audit -n shop", 0);
    page.run(&trial, "shard-by", 0);
    trial.outlast(crate::support::trial::REPAIR_AFTER);
    page.run(&trial, "explain ledger-0", 0);
    page.run(&trial, "sync-check", 0);
    page.run(&trial, "--config", 0);
    page.finish();
}
