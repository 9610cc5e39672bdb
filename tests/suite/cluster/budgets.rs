//! Labels and disruption budgets, against the real disruption controller.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::install::CONFIGURATION;
use crate::support::kubelet::HOLD;
use crate::support::manifests::*;
use crate::support::trial::{Trial, crowding, together};
use crate::support::{pause, text, until};

fn ours(trial: &Trial) -> Vec<Value> {
    trial.api.list(&trial.path("poddisruptionbudgets?labelSelector=app.kubernetes.io/managed-by=shardspread"))
}

/// Waits for budgets with these minimums, each of which lets one member go.
#[track_caller]
fn await_budgets(trial: &Trial, minimums: &[u64]) {
    until(&format!("the budgets are {minimums:?}"), || {
        let budgets = ours(trial);
        let mut found: Vec<_> = budgets.iter().map(|budget| budget["spec"]["minAvailable"].as_u64().unwrap()).collect();
        found.sort_unstable();
        found == minimums && budgets.iter().all(|budget| budget["status"]["disruptionsAllowed"] == 1)
    });
}

#[test]
fn budgets_follow_the_workload_and_give_way_to_others() {
    let mut trial = Trial::new();
    trial.label_namespace(&json!({"shardspread.io/enabled": null}));
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(&store(2, 2));
    trial.expect(4, 0);
    trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
    await_budgets(&trial, &[1, 1]);
    assert_eq!(trial.pod("store-3")["metadata"]["labels"]["shardspread.io/shard"], "1");
    until("they are counted", || trial.install().sum("members_without_rules") == 4);
    trial.api.patch(&trial.path("pods/store-3"), &json!({"metadata": {"labels": {"shardspread.io/shard": "wrong"}}}));
    until("the label is true again", || trial.pod("store-3")["metadata"]["labels"]["shardspread.io/shard"] == "1");

    // With three pods, the second shard is a lone member.
    for (replicas, minimums) in [(5, &[1, 2][..]), (3, &[1]), (4, &[1, 1])] {
        trial.scale("store", replicas);
        await_budgets(&trial, minimums);
    }
    let theirs = trial.create(&custom(
        "policy/v1",
        "PodDisruptionBudget",
        "theirs",
        &json!({"maxUnavailable": 2, "selector": {"matchLabels": {"app": "store"}}}),
    ));
    await_budgets(&trial, &[]);
    assert!(trial.await_event("BudgetTooLoose").starts_with("budget theirs lets a drain take all of shard"));
    trial.api.delete(&trial.path_of(&theirs));
    await_budgets(&trial, &[1, 1]);
    for (value, minimums) in [(Value::Null, &[][..]), ("true".into(), &[1, 1])] {
        trial.label_namespace(&json!({"shardspread.io/enabled": value}));
        await_budgets(&trial, minimums);
    }
    trial.api.delete(&trial.path("statefulsets/store"));
    await_budgets(&trial, &[]);

    trial.create(&bitnami_redis(6, 1));
    await_budgets(&trial, &[5]);
    trial.install_mut().0.replicas.clear();
    trial.api.delete(CONFIGURATION);
    await_budgets(&trial, &[]);
}

#[test]
fn an_unready_member_can_go_and_the_others_then_cannot() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    trial.create(&store(1, 3));
    await_budgets(&trial, &[2]);
    ["a1", "b1", "c1"].iter().for_each(|node| trial.cordon(node, true));
    for pod in ["store-0", "store-1"] {
        trial.api.patch(
            &trial.path(&format!("pods/{pod}/status")),
            &json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
        );
    }
    until("the budget is spent", || ours(&trial)[0]["status"]["currentHealthy"] == 1);
    assert_eq!(["store-2", "store-0"].map(|pod| trial.evict(pod)), [429, 201]);
}

#[test]
fn concurrent_drains_never_take_two_of_five_zookeepers() {
    let trial = Trial::new();
    let old = ["a1", "a2", "b1", "b2", "c1", "c2"];
    trial.add_nodes(&old.join(" "));
    let slow = json!({"spec": {"template": {"metadata": {"annotations": {HOLD: "yes"}}, "spec": {"terminationGracePeriodSeconds": 0}}}});
    for set in zookeeper() {
        trial.create(&merged(set, &slow));
    }
    // Only this makes a member ready, a second after it is bound, so no dip can go unseen.
    let mut bound_at = BTreeMap::new();
    let mut count_and_start = || {
        let pods = trial.pods();
        let (ready, starting): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod["status"]["phase"] == "Running");
        for pod in starting.into_iter().filter(|pod| !pod["spec"]["nodeName"].is_null()) {
            if bound_at.entry(pod["metadata"]["uid"].to_string()).or_insert_with(Instant::now).elapsed()
                > Duration::from_secs(1)
            {
                let status = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
                let _ = trial.api.try_call(
                    "PATCH",
                    &trial.path(&format!("pods/{}/status", text(&pod["metadata"]["name"]))),
                    &status,
                );
            }
        }
        ready.len()
    };
    until("all are ready", || count_and_start() == 5);
    await_budgets(&trial, &[4]);

    trial.add_nodes(&old.map(|node| format!("{node}-new")).join(" "));
    old.iter().for_each(|node| trial.cordon(node, true));
    let drain = |node: &str| {
        until("the node is empty", || {
            let layout = trial.layout();
            let pods: Vec<_> =
                layout.iter().filter(|(_, on)| on.as_deref() == Some(node)).map(|(pod, _)| trial.evict(pod)).collect();
            pause(0.1);
            pods.is_empty()
        });
        trial.remove_node(node);
    };
    let mut fewest = 5;
    thread::scope(|scope| {
        let drains = old.map(|node| scope.spawn(move || drain(node)));
        until("the upgrade ends", || {
            let ready = count_and_start();
            fewest = fewest.min(ready);
            ready == 5 && drains.iter().all(thread::ScopedJoinHandle::is_finished)
        });
    });
    assert_eq!((fewest, crowding(&trial.layout(), together)), (4, (1, 2)));
}
