//! Rolling updates under the real StatefulSet controller, and the commands around an upgrade.

use serde_json::json;

use crate::support::manifests::*;
use crate::support::trial::Trial;
use crate::support::{text, until};

/// One ensemble of three sets, whose first member is down.
fn ensemble_with_one_down(timings: &[&str]) -> Trial {
    let trial = Trial::with_timings(timings);
    trial.add_nodes("a1 b1 c1");
    for name in ["zk-a", "zk-b", "zk-c"] {
        let set = stateful_set(name, 1, &template(&json!({"app": "zookeeper", "set": name}), "1"));
        trial.create(&with_volumes(set, "zonal"));
    }
    trial.expect(3, 0);
    trial.set_ready("zk-a-0", false);
    trial.catch_up();
    trial
}

#[test]
fn a_rollout_waits_for_its_sibling_and_is_woken() {
    let trial = ensemble_with_one_down(&["held_rollout_renewal=1s"]);
    let before = trial.uids();
    trial.begin_rollout("zk-b");
    assert!(trial.await_event("RolloutHeld").contains("zk-b-0 must stay for now: zk-a-0 is not ready"));
    // Each refusal doubles the controller's pause, which after twenty is longer than this test waits for anything.
    until("it has been refused often", || trial.install().sum("deletes_total{outcome=\"refused\"}") >= 20);
    assert_eq!(trial.uids(), before);
    trial.set_ready("zk-a-0", true);
    trial.await_rollout("zk-b");
}

#[test]
fn a_rollout_goes_on_if_waiting_does_not_help_or_as_its_event_advises() {
    let trial = ensemble_with_one_down(&["rollout_patience=3s"]);
    trial.begin_rollout("zk-b");
    trial.await_rollout("zk-b");
    assert!(trial.await_event("RolloutStoppedWaiting").contains("zk-b-0"));

    // The member that has the change is down now, so the next set waits with no limit.
    trial.set_ready("zk-b-0", false);
    trial.catch_up();
    trial.begin_rollout("zk-c");
    until("the alert's metric counts it", || trial.install().sum("rollouts_held_without_limit") == 1);
    let off = json!({"metadata": {"annotations": settings("guard-rollouts=off")}});
    trial.api.patch(&trial.path("statefulsets/zk-c"), &off);
    trial.await_rollout("zk-c");
    until("it no longer counts", || trial.install().sum("rollouts_held_without_limit") == 0);
}

#[test]
fn a_person_a_scale_down_and_the_garbage_collector_are_never_held() {
    let trial = ensemble_with_one_down(&[]);
    trial.restart("zk-b-0");
    trial.expect(3, 0);
    trial.scale("zk-b", 0);
    trial.api.delete(&trial.path("statefulsets/zk-c"));
    trial.expect(1, 0);
    assert_eq!(trial.install().sum("deletes_total{outcome=\"refused\"}"), 0);
    assert!(trial.install().sum("deletes_total{outcome=\"ignored\"}") >= 2);
}

#[test]
fn audit_waits_for_ready_members_and_a_new_answer() {
    let trial = ensemble_with_one_down(&["poll_interval=1s", "record_renewal=2s"]);
    let too_soon = trial.shardspread("audit --wait 1s");
    assert!(too_soon.code == 1 && too_soon.out.contains("has not settled: zk-a-0 is not ready"), "{}", too_soon.out);
    trial.set_ready("zk-a-0", true);
    trial.shardspread("audit --wait 0s").ok();

    // With an address the database is asked. Nothing listens there, and that is an answer too.
    trial.set_address("zk-a-0", &crate::support::engines::new_addresses(1)[0]);
    assert!(trial.shardspread("audit --wait 0s").out.contains("its database has given no new answer"));
    trial.shardspread("audit --wait 90s").ok();
}

#[test]
fn drain_plan_puts_the_primary_last_and_says_what_each_wave_costs() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    trial.create(&budget("theirs", "spilo-role=master", &json!({"minAvailable": 1})));
    trial.create(&postgres(3));
    trial.create(&stateful_set("alone", 1, &template(&labels("application=spilo,cluster-name=alone"), "1")));
    trial.create(&stateful_set("queue", 1, &template(&labels("app=queue"), "1")));
    let layout = trial.expect(5, 0);
    let primary = ["orders-0", "orders-1", "orders-2"].into_iter().find(|pod| layout[*pod].as_deref() == Some("a1"));
    for pod in ["orders-0", "orders-1", "orders-2"] {
        let role = if Some(pod) == primary { "master" } else { "replica" };
        trial.api.patch(&trial.path(&format!("pods/{pod}")), &json!({"metadata": {"labels": {"spilo-role": role}}}));
    }
    until("nothing is blocked", || trial.shardspread("drain-plan").code == 0);
    let plan = trial.shardspread("drain-plan -o json").json();
    assert_eq!((&plan["waves"][2], &plan["outages"][0]["pod"]), (&json!(["a1"]), &json!("alone-0")), "{plan:#}");
    assert!(
        text(&plan["primaries"][0]["reason"]).contains("theirs holds until you run `kubectl exec -n shop"),
        "{plan:#}"
    );
    assert!(text(&plan["notes"][0]).contains("the only pod of StatefulSet shop/queue"), "{plan:#}");

    trial.add_nodes("a2 a3 a4");
    let waves = trial.shardspread("drain-plan --max-nodes 2 -o json").json()["waves"].take();
    let sizes: Vec<_> = waves.as_array().unwrap().iter().map(|wave| wave.as_array().unwrap().len()).collect();
    assert_eq!((sizes, &waves[2][0]), (vec![2, 2, 2], &json!("a1")), "{waves}");
}
