//! Which deletes are held, for how long, and when the leader wakes their controller, in process.

use serde_json::{Value, json};

use super::drain::Drain;
use super::leader::placed;
use crate::support::manifests::*;

/// Three sets of one pod each form one database, and each has just got a new template. `change` is merged into `b`.
fn rolling(has_volumes: bool, change: &Value) -> Drain {
    let mut objects = Vec::new();
    for (name, node) in [("a", "a1"), ("b", "b1"), ("c", "c1")] {
        let set =
            with_settings(stateful_set(name, 1, &template(&labels("app=db"), "1")), "group=db sync-check=http:1/");
        let set = merged(set, &json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}));
        let set = if name == "b" { merged(set, change) } else { set };
        objects.extend(placed(&if has_volumes { with_volumes(set, "zonal") } else { set }, node));
    }
    Drain::new(&objects)
}

fn unready() -> Value {
    json!({"status": {"conditions": []}})
}

fn with_one_down(change: &Value) -> Drain {
    let mut drain = rolling(true, change);
    drain.edit("a-0", &unready());
    drain
}

#[test]
fn sets_that_roll_together_go_one_at_a_time_and_are_woken() {
    let mut drain = rolling(true, &json!({}));
    let first = drain.pods["a-0"].clone();
    drain.play("0 roll:a-0 stays; 0 roll:b-0 a rollout is replacing a-0; 0 c-0 a rollout is replacing a-0");
    drain.play("1 roll:a-0 goes; 2 roll:b-0 a-0 is absent; 3 leader idles");
    drain.put(&merged(first, &json!({"metadata": {"uid": "00000000-0000-0000-0000-ffffffffffff"}})));
    drain.play("4 leader wake b-0; 5 roll:b-0 goes; 6 leader idles");
}

#[test]
fn only_a_step_of_a_guarded_rolling_update_is_held() {
    let user = |name: &str| json!({"userInfo": {"username": name}});
    let shared = user("system:kube-controller-manager");
    let marked = json!({"oldObject": {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}});
    let annotated = |pairs| json!({"metadata": {"annotations": settings(pairs)}});
    let (none, at_rest) = (json!({}), json!({"status": {"observedGeneration": 2}}));
    let operators = owned_by(&custom("example.com/v1", "Database", "db", &none));
    for (set, request, is_held) in [
        (&none, &none, true),
        (&none, &shared, true),
        (&at_rest, &none, true),
        (&at_rest, &shared, false),
        (&none, &user("alice"), false),
        (&none, &user("system:node:b1"), false),
        (&none, &merged(shared.clone(), &json!({"options": {"propagationPolicy": "Background"}})), false),
        (&none, &merged(shared.clone(), &marked), false),
        (&json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}), &shared, false),
        (&json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}), &none, false),
        (&annotated("guard-rollouts=OFF"), &none, false),
        (&annotated("budget=off"), &none, false),
        (&operators, &none, false),
    ] {
        let mut drain = with_one_down(set);
        drain.request = request.clone();
        drain.play(if is_held { "0 roll:b-0 a-0 is not ready" } else { "0 roll:b-0 goes" });
    }
    with_one_down(&none).play("0 roll:a-0 goes");

    let mut scaled_down_unseen = with_one_down(&none);
    scaled_down_unseen.sets.get_mut("b").unwrap()["spec"]["replicas"] = 0.into();
    scaled_down_unseen.play("0 roll:b-0 goes");
}

#[test]
fn an_operators_rollout_is_held_only_if_its_preset_says_that_it_waits() {
    let altinity = "clickhouse.altinity.com/app=chop,clickhouse.altinity.com/shard=0";
    for (pairs, is_owned, outcome) in [("kind=ZookeeperMember", true, "db-0 is not ready"), (altinity, false, "goes")] {
        let set = with_volumes(stateful_set("db", 3, &template(&labels(pairs), "1")), "zonal");
        let owner =
            if is_owned { owned_by(&custom("example.com/v1", "Database", "db", &json!({}))) } else { json!({}) };
        let mut drain = Drain::new(&placed(&merged(set, &owner), "a1 b1 c1"));
        drain.edit("db-0", &unready()).play(&format!("0 db-2 db-0 is not ready; 0 roll:db-2 {outcome}"));
    }
}

#[test]
fn after_five_minutes_with_no_progress_one_pod_passes() {
    let mut drain = with_one_down(&json!({}));
    drain.play("0 roll:b-0 not ready; 0 roll:c-0 not ready; 59 leader idles; 60 leader wake b-0, wake c-0");
    drain.play("290 roll:b-0 not ready; 290 roll:c-0 not ready; 300 leader wake b-0, wake c-0");
    drain.play("300 roll:b-0 stays; 300 roll:b-0 stays; 340 roll:c-0 a-0 is not ready");
    let events = drain.replica.webhook.0.take_admission_events().join("\n");
    assert!(
        events.starts_with("RolloutHeld: the rollout is waiting. b-0 must stay for now: a-0 is not ready"),
        "{events}"
    );
    assert!(events.contains("guard-rollouts=off") && events.contains("RolloutStoppedWaiting"), "{events}");
}

#[test]
fn progress_starts_the_five_minutes_again_and_a_crash_loop_does_not() {
    let mut drain = with_one_down(&json!({}));
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    drain.replies.insert("a-0".into(), (503, String::new()));
    drain.play("0 roll:b-0 not ready").edit("a-0", &ready).play("200 roll:b-0 failing its sync check");
    drain.edit("a-0", &unready()).play("350 roll:b-0 not ready");
    drain.edit("a-0", &ready).play("499 roll:b-0 failing its sync check; 500 roll:b-0 goes");
}

#[test]
fn an_old_hold_does_not_shorten_the_wait_for_a_sibling_that_is_drained_later() {
    let mut drain = with_one_down(&json!({}));
    drain.play("0 roll:b-0 not ready; 240 roll:b-0 not ready");
    drain.edit("a-0", &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}));
    drain.play("350 a-0 goes; 360 roll:b-0 a-0 is absent");
}

#[test]
fn a_delete_that_cannot_be_checked_is_refused_with_an_event() {
    let mut drain = rolling(true, &json!({}));
    drain.is_api_server_down = true;
    drain.play("0 roll:b-0 could not check its shard");
    assert!(drain.replica.webhook.0.take_admission_events().concat().contains("could not be checked, as the API"));
}

#[test]
fn two_holds_have_no_limit() {
    let for_long = |why: &str| [0, 290, 580].map(|second| format!("{second} roll:b-0 {why}")).join("; ");

    let mut bad_change = with_one_down(&json!({}));
    let revisions = json!({"status": {"currentRevision": "old", "updateRevision": "new"}});
    bad_change.replica.put(&merged(bad_change.sets["a"].clone(), &revisions));
    bad_change.edit("a-0", &json!({"metadata": {"labels": {"controller-revision-hash": "new"}}}));
    bad_change.play(&for_long("a-0 is not ready, and already has the change"));
    assert!(bad_change.replica.webhook.0.take_admission_events().concat().contains("RolloutStuck"));

    rolling(true, &json!({})).play("0 roll:a-0 goes").play(&for_long("a-0 is absent, and already has the change"));

    let mut in_memory = rolling(false, &json!({}));
    in_memory.edit("a-0", &unready()).edit("c-0", &unready()).play(&for_long("the only copy that is in sync"));
}
