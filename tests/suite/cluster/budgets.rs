//! Labels and disruption budgets, against the real disruption controller.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::simulator::scheduler::selects;
use crate::support::install::CONFIGURATION;
use crate::support::manifests::*;
use crate::support::trial::Trial;
use crate::support::{text, until};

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
    await_budgets(&trial, &[1, 1, 1]);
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
    for node in &["a1", "b1", "c1"] {
        trial.cordon(node, true);
    }
    for pod in &["store-0", "store-1"] {
        trial.set_ready(pod, false);
    }
    until("the budget is spent", || ours(&trial)[0]["status"]["currentHealthy"] == 1);
    assert_eq!(["store-2", "store-0"].map(|pod| trial.evict(pod)), [429, 201]);
}

#[test]
fn a_replacement_that_is_made_while_we_are_down_restores_its_budget() {
    let mut trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    trial.create(&store(2, 2));
    await_budgets(&trial, &[1, 1]);
    trial.install_mut().0.replicas.clear();
    assert_eq!(trial.evict("store-0"), 201);
    until("it is replaced", || {
        let pod = trial.api.try_call("GET", &trial.path("pods/store-0"), &Value::Null);
        pod.is_ok_and(|pod| {
            pod["metadata"]["labels"]["shardspread.io/shard"].is_null() && pod["status"]["phase"] == "Running"
        })
    });
    await_budgets(&trial, &[1, 1]);
}

/// Every change to a pod or a budget since a version, in the order in which etcd took them.
fn changes_since(trial: &Trial, version: &str) -> Vec<Value> {
    let watch = |kind| {
        trial.api.raw("GET", &trial.path(&format!("{kind}?watch=1&timeoutSeconds=1&resourceVersion={version}")), "").1
    };
    let lines = ["pods", "poddisruptionbudgets"].map(watch).concat();
    let mut changes: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    changes.sort_by_key(|change| text(&change["object"]["metadata"]["resourceVersion"]).parse::<u64>().unwrap());
    changes
}

#[test]
fn the_first_releases_one_budget_is_replaced_and_no_pod_is_ever_under_two() {
    let mut trial = Trial::bare(&[]);
    trial.add_nodes("a1 b1 c1");
    let ours_on_pods = "shardspread.io/workload=bitnami-redis-cluster.cache_redis-cluster";
    trial.create(&bitnami_redis(6, 1));
    for pod in trial.expect(6, 0).keys() {
        trial.api.patch(&trial.path(&format!("pods/{pod}")), &json!({"metadata": {"labels": labels(ours_on_pods)}}));
    }
    let old = budget(
        "shardspread-bitnami-redis-cluster-cache-redis-cluster-3aa751d0",
        ours_on_pods,
        &json!({"minAvailable": 5}),
    );
    let old =
        trial.create(&merged(old, &json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "shardspread"}}})));
    let mut objects: BTreeMap<_, _> =
        trial.pods().into_iter().chain([old.clone()]).map(|it| (it["metadata"]["name"].to_string(), it)).collect();
    // The quota has room for two of the three new budgets.
    let quota = trial.create(&custom(
        "v1",
        "ResourceQuota",
        "few",
        &json!({"hard": {"count/poddisruptionbudgets.policy": "2"}}),
    ));
    let status = json!({"hard": quota["spec"]["hard"], "used": {"count/poddisruptionbudgets.policy": "1"}});
    trial.api.patch(&format!("{}/status", trial.path_of(&quota)), &json!({"status": status}));
    trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
    trial.install_webhook(&["--repair-after=2s"]);
    assert!(trial.await_event("BudgetRefused").contains("quota"));
    trial.api.delete(&trial.path_of(&quota));
    await_budgets(&trial, &[1, 1, 1]);

    let changes = changes_since(&trial, text(&old["metadata"]["resourceVersion"]));
    assert!(changes.len() > 9, "{changes:?}");
    for change in changes {
        let name = change["object"]["metadata"]["name"].to_string();
        objects.insert(name.clone(), change["object"].clone());
        objects.retain(|known, _| *known != name || change["type"] != "DELETED");
        let (pods, budgets): (Vec<_>, Vec<_>) = objects.values().partition(|it| it["spec"]["selector"].is_null());
        for pod in pods {
            let labels = serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap();
            let over = budgets
                .iter()
                .filter(|it| selects(&serde_json::from_value(it["spec"]["selector"].clone()).unwrap(), &labels));
            assert!(over.count() <= 1, "{} after {change}", pod["metadata"]["name"]);
        }
    }
}
