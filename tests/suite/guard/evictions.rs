//! `/evict` in process, on a virtual clock. Races between replicas are tested on the real control plane.

use std::time::Duration;

use serde_json::{Value, json};

use super::drain::{Drain, play};
use super::leader::{placed, refused, running};
use crate::support::manifests::*;

/// The second at which the virtual clock starts.
const EPOCH: &str = "1970-01-01T00:00:00Z";

fn with(mut objects: Vec<Value>, at: usize, change: &Value) -> Vec<Value> {
    json_patch::merge(&mut objects[at], change);
    objects
}

fn unready() -> Value {
    json!({"status": {"conditions": []}})
}

fn three() -> Vec<Value> {
    placed(&postgres(3), "a1 b1 c1")
}

#[test]
fn one_member_of_a_shard_goes_at_a_time() {
    let dead = merged(node("a1", 16), &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let pending = refused(member(&postgres(3), 0));
    play(&three(), "0 orders-0 goes; 1 orders-1 orders-0 is absent; 600 orders-2 Try again once it is ready");
    play(&with(three(), 0, &unready()), "0 orders-1 orders-0 is not ready; 0 orders-0 goes");
    play(&[three(), vec![dead]].concat(), "0 orders-1 orders-0 is on a node that is not ready; 0 orders-0 goes");
    play(&[three(), vec![pending]].concat(), "0 orders-1 orders-0 is pending; 0 orders-0 goes");
    play(&placed(&store(2, 2), "a1 b1 c1 a2"), "0 store-0 goes; 0 store-1 goes; 0 store-2 store-0; 0 store-3 store-1");
    play(&placed(&store(2, 1), "a1 b1"), "0 store-0 goes; 0 store-1 goes; 0 stranger goes");
}

#[test]
fn it_follows_the_budget_setting() {
    for off in ["budget=off", "enabled=false", "enabled=report", "shard-by=typo"] {
        play(&placed(&with_settings(postgres(3), off), "a1 b1 c1"), "0 orders-0 goes; 0 orders-1 goes");
    }
    for (switch, own, second) in [(true, "", "is absent"), (false, "", "goes"), (false, "budget=auto", "is absent")] {
        let cluster = custom("postgresql.cnpg.io/v1", "Cluster", "pg", &json!({"instances": 2, "enablePDB": switch}));
        let instance =
            |name, node| running(node, pod(name, &json!({"cnpg.io/cluster": "pg", "cnpg.io/instanceName": name})));
        let objects = [with_settings(cluster, own), instance("pg-1", "a1"), instance("pg-2", "b1")];
        play(&objects, &format!("0 pg-1 goes; 0 pg-2 {second}"));
    }
}

#[test]
fn budget_off_on_one_pod_frees_only_that_pod() {
    let off = json!({"metadata": {"annotations": settings("budget=off")}});
    play(&with(with(three(), 0, &unready()), 1, &off), "0 orders-2 orders-0 is not ready; 0 orders-1 goes");
    play(&with(three(), 1, &off), "0 orders-1 stays; 0 orders-2 orders-1 is being evicted");
    let mut drain = Drain::new(&with(three(), 1, &off));
    drain.is_api_server_down = true;
    drain.play("0 orders-1 goes");
}

#[test]
fn the_cache_is_never_enough_to_allow_an_eviction() {
    play(&three(), "0 orders-0 goes unseen; 1 orders-1 being evicted; 35 orders-1 is absent; 900 orders-1 is absent");
    let mut drain = Drain::new(&three());
    json_patch::merge(drain.pods.get_mut("orders-0").unwrap(), &unready());
    drain.play("0 orders-1 orders-0 is not ready");

    // The cache shows a pod as not Ready, although it is back and a sibling has gone since.
    let mut drain = Drain::new(&with(three(), 0, &unready()));
    drain.pods.insert("orders-0".into(), running("a1", member(&postgres(3), 0)));
    drain.pods.remove("orders-1");
    drain.play("0 orders-0 orders-1 is absent");
}

#[test]
fn in_doubt_a_member_is_refused_and_any_other_pod_allowed() {
    let objects = [three(), vec![running("a1", pod("web", &json!({})))]].concat();
    let mut drain = Drain::new(&objects);
    drain.is_api_server_down = true;
    drain.play("0 orders-0 could not check its shard, as the API server is down; 0 web goes");

    let mut drain = Drain::new(&objects);
    drain.replica.webhook.0.set_cache_age(Duration::from_secs(11));
    drain.play("0 orders-0 cache is out of date; 0 web goes");
    // The way out works although the cache does not show it.
    let off = json!({"metadata": {"annotations": settings("budget=off")}});
    json_patch::merge(drain.pods.get_mut("orders-0").unwrap(), &off);
    drain.play("0 orders-0 goes");
}

#[test]
fn a_record_that_cannot_be_used_is_replaced() {
    let grants = |text: &str| json!({"metadata": {"annotations": {"shardspread.io/grants": text}}});
    let labelled = |value: Value| json!({"metadata": {"labels": {"shardspread.io/record": value}}});
    for (change, steps) in [
        (labelled(json!("layout")), "1 orders-1 being evicted; 40 orders-1 goes"),
        (labelled(Value::Null), "1 orders-1 being evicted; 40 orders-1 goes"),
        (grants("{"), "40 orders-1 goes"),
        (grants(r#"{"version": 2}"#), "40 orders-1 another release; 299 orders-1 another release; 300 orders-1 goes"),
    ] {
        let mut drain = Drain::new(&three());
        drain.play("0 orders-0 stays").leases.edit_all(&change);
        drain.play(steps);
    }
}

#[test]
fn a_grant_outlasts_any_other_webhook() {
    play(&three(), "0 orders-0 stays; 34 orders-1 orders-0 is being evicted; 35 orders-1 goes");
    play(&three(), "0 orders-0 stays; 20 orders-0 stays; 54 orders-1 being evicted; 55 orders-1 goes");
    play(&three(), "0 orders-0 stays; 1 orders-1 being evicted; 5 orders-0 goes");
}

#[test]
fn a_pod_that_something_else_holds_starves_no_sibling() {
    let waits = "0 orders-0 stays; 1 orders-1 being evicted; 6 orders-0 orders-1 has the next turn";
    play(&three(), &format!("{waits}; 21 orders-1 being evicted; 40 orders-0 next turn; 41 orders-1 goes"));
    // A sibling that stops asking loses its turn.
    play(&three(), &format!("{waits}; 30 orders-0 next turn; 31 orders-0 goes"));
}

#[test]
fn a_pod_that_a_budget_holds_is_refused_and_takes_no_grant() {
    let status = json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 0}});
    let over_first = |name| budget(name, "statefulset.kubernetes.io/pod-name=orders-0", &json!({"minAvailable": 1}));
    let spent = merged(over_first("primary"), &status);
    play(&[three(), vec![spent]].concat(), "0 orders-0 primary allows no eviction; 0 orders-1 goes");
    play(&[three(), vec![over_first("a"), over_first("b")]].concat(), "0 orders-0 a and b; 0 orders-1 goes");
}

#[test]
fn a_sibling_that_is_about_to_stop_does_not_count_and_may_go_first() {
    let noticed = |name| {
        let taint = json!({"key": "aws-node-termination-handler/spot-itn", "effect": "NoSchedule"});
        merged(node(name, 16), &json!({"spec": {"taints": [taint]}}))
    };
    play(&placed(&postgres(3), "x9 b1 c1"), "0 orders-1 on a node that no longer exists; 0 orders-0 goes");
    play(&[three(), vec![noticed("a1")]].concat(), "0 orders-1 orders-0 is on a spot node; 0 orders-0 goes");
    play(
        &[placed(&postgres(2), "a1 b1"), vec![noticed("a1"), noticed("b1")]].concat(),
        "0 orders-0 goes; 0 orders-1 orders-0 is absent",
    );

    let deleting = merged(claim("data-orders-0", "zonal"), &json!({"metadata": {"deletionTimestamp": EPOCH}}));
    play(
        &[placed(&with_volumes(postgres(3), "zonal"), "a1 b1 c1"), vec![deleting]].concat(),
        "0 orders-1 claim is being deleted; 0 orders-0 goes",
    );
}

#[test]
fn a_member_counts_only_after_its_min_ready_seconds() {
    let slow = |size| merged(postgres(size), &json!({"spec": {"minReadySeconds": 300}}));
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "1970-01-01T00:01:00Z"});
    let just_back = json!({"status": {"conditions": [ready]}});
    let pair = with(placed(&slow(2), "a1 b1"), 1, &just_back);
    play(&pair, "359 orders-0 orders-1 is not yet ready for its minReadySeconds; 360 orders-0 goes");
    play(&pair, "61 orders-1 goes");
    play(&with(pair, 0, &just_back), "61 orders-1 minReadySeconds");
    play(
        &with(with(placed(&slow(3), "a1 b1 c1"), 1, &just_back), 2, &just_back),
        "61 orders-1 goes; 61 orders-2 absent",
    );
}

#[test]
fn a_member_that_has_no_node_to_wait_for_holds_no_drain() {
    let short = |set: &Value, others: &[Value]| {
        let pending = refused(member(set, 3));
        Drain::on("a1 b1 c1", &[&placed(set, "a1 b1 c1")[..], &[pending], others].concat())
    };
    short(&postgres(4), &[]).play("0 orders-0 goes; 0 orders-1 must stay; 900 orders-1 must stay");
    short(&postgres(4), &[node("a2", 16)]).play("0 orders-0 orders-3 is pending");
    short(&with_settings(postgres(4), "quorum=members"), &[]).play("0 orders-0 orders-3 is pending");
    short(&with_settings(postgres(4), "zone=required"), &[node("a2", 16)]).play("0 orders-0 goes");
    short(&with_volumes(postgres(4), "zonal"), &zonal_volume("data-orders-3", "a")).play("0 orders-0 is pending");
    Drain::on("a1", &placed(&postgres(2), "a1")).play("0 orders-0 orders-1 is absent");

    // An autoscaler has removed the drained node, and has yet to add another.
    let mut drain = Drain::on("a1 b1 c1", &three());
    drain.play("0 orders-0 goes").replica.remove(&node("a1", 16));
    drain.play("299 orders-1 orders-0 was evicted; 300 orders-1 goes");
}

#[test]
fn a_sibling_that_can_only_return_to_the_drained_node_is_not_awaited_while_the_database_serves_without_both() {
    let on_local_volumes = |set: Value, nodes: &str, spec_of_a1: Value| {
        let volumes =
            nodes.split(' ').enumerate().flat_map(|(at, node)| local_volume(&format!("data-orders-{at}"), node));
        let a1 = merged(node("a1", 16), &json!({"spec": spec_of_a1}));
        Drain::new(&[placed(&with_volumes(set, "local"), nodes), volumes.chain([a1]).collect()].concat())
    };
    let drained = |set, nodes| on_local_volumes(set, nodes, json!({"unschedulable": true}));
    drained(postgres(3), "a1 a1 b1")
        .play("0 orders-0 goes; 1 orders-2 is absent; 1 orders-1 goes; 2 orders-2 is absent; 900 orders-2 is absent");
    drained(postgres(3), "a1 a1 b1").play("0 orders-0 goes; 1 roll:orders-1 orders-0 is absent");
    drained(postgres(3), "a1 a1 b1").play("0 orders-0 goes").edit("orders-2", &unready()).play("1 orders-1 Try again");
    for (set, nodes) in [
        (postgres(2), "a1 a1"),
        (postgres(3), "a1 a1 a1"),
        (with_settings(postgres(3), "quorum=members"), "a1 a1 b1"),
        (with_settings(postgres(5), "quorum=members"), "a1 a1 a1 b1 c1"),
    ] {
        drained(set, nodes).play("0 orders-0 goes; 900 orders-1 Waiting will not help");
    }
    // No drain is under way on a node that is open, or only short of disk.
    for spec in [json!({}), json!({"taints": [{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]})] {
        on_local_volumes(postgres(3), "a1 a1 b1", spec).play("0 orders-0 goes; 1 orders-1 orders-0 is absent");
    }
}

#[test]
fn one_sibling_of_an_evicted_member_is_kept_though_it_is_not_ready() {
    let created = json!({"metadata": {"creationTimestamp": EPOCH}});
    let after_eviction = || {
        let mut drain = Drain::new(&with(with(three(), 1, &created), 2, &created));
        drain.play("0 orders-0 goes").edit("orders-1", &unready()).edit("orders-2", &unready());
        drain
    };
    after_eviction()
        .play("1 orders-1 goes; 1 orders-2 only running copy; 299 orders-2 only running; 300 orders-2 goes");
    after_eviction().play("1 orders-1 stays; 1 orders-2 only running copy");
    let back = running("a2", member(&postgres(3), 0));
    after_eviction().put(&merged(back.clone(), &unready())).play("1 orders-1 goes; 1 orders-2 only; 1 orders-0 goes");
    after_eviction().put(&back).play("1 orders-1 goes; 1 orders-2 goes");

    let all_unready = (0..3).fold(three(), |objects, at| with(with(objects, at, &unready()), at, &created));
    play(&all_unready, "0 orders-0 goes; 0 orders-1 goes; 0 orders-2 goes");
}

#[test]
fn a_grant_holds_the_others_while_their_set_is_deleted() {
    for size in [2, 3] {
        let orphan =
            |ordinal| merged(member(&postgres(size), ordinal), &json!({"metadata": {"ownerReferences": null}}));
        let pods: Vec<_> = (0..size).map(|ordinal| running(["a1", "b1", "c1"][ordinal], orphan(ordinal))).collect();
        play(&pods, "0 orders-1 goes; 1 orders-0 orders-1 was evicted; 299 orders-0 was evicted; 300 orders-0 goes");
    }
}

#[test]
fn members_that_will_never_come_hold_no_drain() {
    let resource = custom("acid.zalan.do/v1", "postgresql", "orders", &json!({"numberOfInstances": 5}));
    play(&[three(), vec![resource]].concat(), "0 orders-0 goes; 0 orders-1 orders-0 is absent");

    let plain = stateful_set("kv", 3, &template(&labels("app=kv"), "1"));
    let annotated = json!({"metadata": {"annotations": settings("shard-by=none")}});
    let canary = with(with(placed(&plain, "a1 b1 c1"), 2, &annotated), 3, &json!({"spec": {"template": annotated}}));
    play(&canary, "0 kv-2 goes");
    play(&canary, "0 kv-0 goes; 0 kv-2 kv-0 is absent");
}
