//! The leader in a zone outage: its first minutes, and its full size.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use shardspread::Verb;

use super::leader::{Leader, REPAIR_AFTER, placed, refused, running};
use crate::support::manifests::*;

fn silent(name: &str) -> Value {
    merged(node(name, 16), &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}))
}

fn terminating(pod: Value) -> Value {
    merged(pod, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
}

#[test]
fn a_dead_zone_and_its_stuck_pod_are_named_and_nothing_is_forced() {
    let mut leader = Leader::new("a1 b1 c1 c2", &placed(&postgres(3), "a1 b1 c1"));
    leader.put(&silent("c1"));
    assert_eq!(leader.run(40).event("ZoneDown"), None);
    leader.put(&silent("c2"));
    let event = leader.run(40).event("ZoneDown").unwrap();
    assert!(event.starts_with("zone c is down, and orders-2 is on node c1, which is not Ready."), "{event}");
    assert_eq!(leader.event("MemberStuck"), None);

    leader.put(&with_settings(terminating(leader.pod("orders-2")), "wait=0s"));
    let event = leader.run(40).event("MemberStuck").unwrap();
    assert!(event.contains("orders-2 is stuck Terminating on node c1") && event.ends_with("explain orders-2 -n shop"));
    assert_eq!(leader.first_evicted(), None);
}

#[test]
fn a_budget_is_too_loose_only_if_it_lets_a_whole_shard_at_rest_go() {
    let spent = json!({"observedGeneration": 1, "disruptionsAllowed": 0});
    for (spec, status, has_stuck_pod, is_too_loose) in [
        (json!({"maxUnavailable": 3}), Value::Null, false, true),
        (json!({"maxUnavailable": 3}), spent, false, false),
        (json!({}), Value::Null, false, false),
        (json!({"maxUnavailable": 2}), Value::Null, true, false),
    ] {
        let spec = merged(spec, &json!({"selector": {"matchLabels": {"application": "spilo"}}}));
        let budget = merged(custom("policy/v1", "PodDisruptionBudget", "theirs", &spec), &json!({"status": status}));
        let mut leader = Leader::new("a1 b1 c1", &[placed(&postgres(3), "a1 b1 c1"), vec![budget]].concat());
        if has_stuck_pod {
            leader.put(&terminating(leader.pod("orders-2")));
        }
        assert_eq!(leader.run(40).event("BudgetTooLoose").is_some(), is_too_loose, "{spec} {status}");
    }
}

/// Nodes that have room for any number of pods, of which c1 is down.
fn without_zone_c() -> Leader {
    let roomy = |node| merged(node, &json!({"status": {"allocatable": null}}));
    Leader::new("", &[node("a1", 1), node("a2", 1), node("b1", 1), node("b2", 1), silent("c1")].map(roomy))
}

#[test]
fn the_waits_of_many_workloads_end_together() {
    const WORKLOADS: usize = 130;
    let mut leader = without_zone_c();
    for number in 0..WORKLOADS {
        let set = stateful_set(&format!("db{number}"), 3, &template(&labels(&format!("app=db{number}")), "0"));
        let set = with_settings(set, "wait=2s");
        for object in placed(&set, "a1 b1") {
            leader.put(&object);
        }
        leader.put(&refused(leader.webhook.admit(&member(&set, 2)).pod));
    }
    assert_eq!(leader.run(6).made(Verb::EvictPod).len(), WORKLOADS);
    assert_eq!(leader.made(Verb::PatchWaits).len(), 1);
}

#[test]
fn freeing_one_pod_leaves_the_other_shards_waiting() {
    let set = with_settings(store(3, 3), "wait=forever");
    let mut leader = without_zone_c();
    for object in placed(&set, "a1 a1 a1 b1 b1 b1") {
        leader.put(&object);
    }
    for ordinal in 6..9 {
        leader.put(&refused(leader.webhook.admit(&member(&set, ordinal)).pod));
    }
    let evicted = |leader: &mut Leader| -> BTreeSet<String> {
        leader.run(6).made(Verb::EvictPod).into_iter().map(|(_, pod)| pod.into()).collect()
    };
    leader.put(&with_settings(leader.pod("store-8"), "wait=0s"));
    assert_eq!(evicted(&mut leader), ["store-8".into()].into());
    leader.put(&with_settings(leader.pod("store-6"), "wait=0s"));
    assert_eq!(evicted(&mut leader), ["store-6".into(), "store-8".into()].into());

    // The pods that replace them have no annotation.
    let are_freed = [6, 7, 8].map(|ordinal| {
        let rules = leader.webhook.admit(&member(&set, ordinal)).pod["metadata"]["annotations"].to_string();
        rules.contains("stopped waiting for a node in zone c")
    });
    assert_eq!(are_freed, [true, false, true]);
}

#[test]
fn pending_pods_that_one_decision_passes_over_get_their_turn_and_keep_their_timers() {
    // Each Pending pod of so large a workload costs a hundredth of what one decision may spend.
    const SHARDS: usize = 5400;
    const WAITING: usize = 110;
    let set = with_settings(store(SHARDS, 3), "wait=forever");
    let mut leader = without_zone_c();
    leader.put(&set);
    let siblings = |shard| [running("a1", member(&set, shard)), running("b1", member(&set, SHARDS + shard))];
    for pod in siblings(0) {
        leader.put(&pod);
    }
    let admitted = leader.webhook.admit(&member(&set, 2 * SHARDS)).pod;
    leader.put(&refused(admitted));
    // These come first by name, so the first decision does not reach the pod that waits.
    for ordinal in 10_000..10_000 + WAITING {
        leader.put(&refused(member(&set, ordinal)));
    }
    leader.put(&with_settings(leader.pod(&format!("store-{}", 2 * SHARDS)), "wait=3s"));
    leader.run(6);
    assert_eq!(leader.made(Verb::PatchWaits).len(), 1);
}

#[test]
fn a_pod_whose_volume_is_made_where_its_rules_do_not_let_it_is_recreated_at_once() {
    let set = with_volumes(postgres(3), "eager");
    let mut leader = Leader::new("a1 a2 b1 c1", &placed(&set, "a1 b1"));
    leader.put(&refused(leader.webhook.admit(&member(&set, 2)).pod));
    for object in zonal_volume("data-orders-2", "a") {
        leader.put(&object);
    }
    let evictions = leader.run(REPAIR_AFTER).made(Verb::EvictPod);
    assert_eq!(evictions.first(), Some(&(2, "orders-2")));
    assert!(leader.event("StaleRules").unwrap().ends_with("the place where its volume was made"));
}
