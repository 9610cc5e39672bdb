//! When a primary is held for a switchover, and when the leader starts one, in process.

use serde_json::{Value, json};
use shardspread::{SwitchoverError, WhyImpossible};

use super::drain::Drain;
use super::leader::placed;
use crate::support::manifests::*;

/// Three Patroni members on a1, b1 and c1. `orders-0` is the primary, and a1 is cordoned.
fn patroni(set: &Value, more: &[Value]) -> Drain {
    let mut drain = Drain::new(&[&placed(set, "a1 b1 c1"), more].concat());
    drain.node_specs.insert("a1".into(), json!({"unschedulable": true}));
    promote(&mut drain, 0);
    drain
}

fn promote(drain: &mut Drain, primary: usize) -> &mut Drain {
    for ordinal in 0..3 {
        let (pod, role) = (format!("orders-{ordinal}"), if ordinal == primary { "master" } else { "replica" });
        let reply =
            json!({"state": "running", "role": role, "replication_state": "streaming", "xlog": {"location": 1}});
        drain.replies.insert(pod.clone(), (200, reply.to_string()));
        drain.edit(&pod, &json!({"metadata": {"labels": {"spilo-role": role}}}));
    }
    drain
}

fn spent_budget(selector: &str) -> Value {
    let status = json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 0}, "metadata": {"generation": 1}});
    merged(budget("theirs", selector, &json!({"minAvailable": 1})), &status)
}

const HELD: &str = "0 orders-0 is handing that role";

#[test]
fn a_primary_goes_once_a_sibling_has_its_role_and_its_siblings_wait_meanwhile() {
    let mut drain = patroni(&postgres(3), &[]);
    drain.play(&format!("0 leader idles; {HELD}; 0 orders-1 orders-0 is being evicted; 1 leader promote orders-1"));
    // The sibling that waits does not get the turn, or the two would hand the role back and forth.
    promote(&mut drain, 1).play("2 leader idles; 9 orders-1 orders-0 is being evicted; 10 orders-0 goes");
}

#[test]
fn a_switchover_is_tried_once_and_holds_the_primary_for_a_minute_at_most() {
    let impossible = SwitchoverError::Impossible(WhyImpossible::Paused);
    for (result, steps, event) in [
        (Err(impossible), "1 leader promote orders-1; 2 orders-0 goes", "NoHandover"),
        (
            Err(SwitchoverError::Unconfirmed),
            "1 leader promote orders-1; 30 orders-0 seemed to fail; 31 leader idles; 61 orders-0 goes",
            "HandoverFailed",
        ),
        // The database says yes, and the role stays where it is.
        (Ok(()), "1 leader promote orders-1; 30 orders-0 handing; 31 leader idles; 61 orders-0 goes", "HandedOver"),
        // No leader acts, or it comes only after the drain has stopped asking.
        (Ok(()), "31 leader idles; 40 orders-0 handing; 60 orders-0 goes", "NoHandover"),
    ] {
        let mut drain = patroni(&postgres(3), &[merged(node("a1", 16), &json!({"spec": {"unschedulable": true}}))]);
        drain.switchover = result;
        drain.play(HELD).play(steps);
        let events = drain.replica.webhook.0.take_admission_events();
        assert!(matches!(&events[..], [only] if only.starts_with(event)), "{steps}: {events:?}");
    }
}

#[test]
fn a_primary_that_is_still_shutting_down_stays_although_it_is_not_ready() {
    let set = merged(postgres(3), &json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}));
    let mut drain = patroni(&set, &[]);
    drain.switchover = Err(SwitchoverError::Unconfirmed);
    drain.play(HELD).play("1 leader promote orders-1").replies.remove("orders-0");
    drain.edit("orders-0", &json!({"status": {"conditions": []}}));
    drain.play("20 orders-0 seemed to fail; 21 roll:orders-0 seemed to fail");
    promote(&mut drain, 1).play("22 orders-0 goes");
}

#[test]
fn the_role_is_not_passed_back_or_tried_again_while_the_old_primary_lingers() {
    let mut drain = patroni(&postgres(3), &[]);
    promote(drain.play(HELD).play("1 leader promote orders-1"), 1).play("50 orders-1 orders-0 is being evicted");

    let mut drain = patroni(&postgres(3), &[]);
    drain.switchover = Err(SwitchoverError::Unconfirmed);
    drain.play(HELD).play("1 leader promote orders-1; 61 orders-0 stays; 160 orders-0 stays; 260 orders-0 stays");
}

#[test]
fn a_primary_that_has_its_role_back_hands_it_over_again_in_a_rollout() {
    let set = merged(postgres(3), &json!({"metadata": {"generation": 2}, "status": {"observedGeneration": 1}}));
    patroni(&set, &[])
        .play(HELD)
        .play("1 leader promote orders-1; 70 roll:orders-0 handing; 71 leader promote orders-1, wake orders-0");
}

#[test]
fn nothing_is_switched_over_unless_the_api_server_shows_that_the_node_is_leaving() {
    let taint = |key: &str| json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
    let handed_over = "0 orders-0 handing; 1 leader promote orders-1";
    for (spec, steps) in [
        (json!({}), "0 orders-0 goes; 1 leader idles"),
        (taint("DeletionCandidateOfClusterAutoscaler"), "0 orders-0 goes"),
        (taint("ToBeDeletedByClusterAutoscaler"), handed_over),
        (taint("karpenter.sh/disrupted"), handed_over),
    ] {
        let mut drain = patroni(&postgres(3), &[]);
        drain.node_specs.insert("a1".into(), spec);
        drain.play(steps);
    }
    let mut uncordoned = patroni(&postgres(3), &[]);
    uncordoned.play(HELD).node_specs.clear();
    uncordoned.play("1 leader idles");
}

#[test]
fn a_dry_run_a_setting_or_a_silent_database_leaves_the_eviction_as_it_was() {
    let mut dry_run = patroni(&postgres(3), &[]);
    dry_run.request = json!({"dryRun": true});
    dry_run.play("0 orders-0 stays; 1 leader idles");
    patroni(&with_settings(postgres(3), "handover=Off"), &[]).play("0 orders-0 goes");
    let mut silent = patroni(&postgres(3), &[]);
    silent.replies.clear();
    silent.play("0 orders-0 goes");
}

#[test]
fn the_leader_asks_again_and_prefers_a_candidate_whose_node_stays() {
    let cordoned = merged(node("b1", 16), &json!({"spec": {"unschedulable": true}}));
    patroni(&postgres(3), &[cordoned]).play(HELD).play("1 leader promote orders-2");

    let mut drain = patroni(&postgres(3), &[]);
    drain.play(HELD).replies.insert("orders-2".into(), (503, json!({"state": "starting"}).to_string()));
    drain.play("1 leader idles");
    promote(&mut drain, 2).play("2 leader idles; 3 orders-0 goes");
}

#[test]
fn only_a_budget_that_selects_the_primary_by_its_role_leads_to_a_switchover() {
    let mut drain = patroni(&postgres(3), &[spent_budget("spilo-role=master")]);
    drain.switchover = Err(SwitchoverError::Unconfirmed);
    drain.play(HELD).play("1 leader promote orders-1; 61 orders-0 theirs allows no eviction");
    drain.play("160 orders-0 theirs allows; 260 orders-0 theirs allows; 360 orders-0 theirs allows; 361 leader idles");
    // A drain that comes back after two minutes is a new one.
    drain.play("480 orders-0 handing; 481 leader promote orders-1");
    promote(&mut drain, 1).play("482 orders-0 goes");

    patroni(&postgres(3), &[spent_budget("application=spilo")]).play("0 orders-0 theirs allows; 1 leader idles");
}

#[test]
fn zalandos_operator_gets_the_first_minute() {
    let resource = custom("acid.zalan.do/v1", "postgresql", "orders", &json!({"numberOfInstances": 3}));
    let waiting = "0 orders-0 its operator gets; 1 leader idles; 55 orders-0 its operator gets; 59 leader idles";
    patroni(&postgres(3), std::slice::from_ref(&resource)).play(waiting).play("60 leader promote orders-1");
    let mut drain = patroni(&postgres(3), &[resource]);
    promote(drain.play(waiting), 2).play("60 leader idles; 61 orders-0 goes");
}
