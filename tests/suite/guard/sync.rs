//! Evictions beside members that are behind, in process.

use serde_json::{Value, json};

use super::drain::{Drain, play};
use super::leader::placed;
use crate::support::manifests::*;

/// One shard with a check of its own. Each character of `states` is a member: `s` in sync, `b` behind, `?` silent.
fn checked(states: &str, more_settings: &str) -> Drain {
    let set = with_settings(store(1, states.len()), &format!("sync-check=http:7070/synced {more_settings}"));
    let mut objects = placed(&set, &["a1", "b1", "c1", "a2", "b2"][..states.len()].join(" "));
    // Another budget displaces ours, so that only the webhook guards.
    objects.push(budget("theirs", "app=store", &json!({"minAvailable": 0})));
    let mut drain = Drain::new(&objects);
    for (ordinal, state) in states.char_indices().filter(|(_, state)| *state != '?') {
        drain.replies.insert(format!("store-{ordinal}"), (if state == 's' { 200 } else { 503 }, String::new()));
    }
    drain
}

#[test]
fn a_member_that_is_behind_is_no_copy_and_goes_only_if_enough_are_in_sync() {
    for (states, settings, steps) in [
        ("sss", "", "0 store-0 goes"),
        ("s??", "", "0 store-0 goes"),
        ("ssb", "", "0 store-0 store-2 is failing its sync check; 1 store-2 goes"),
        ("sbb", "", "0 store-0 once it is in sync; 1 store-1 goes; 2 store-2 store-1 is absent"),
        ("sbb", "", "0 store-1 stays; 1 store-2 store-1 is being evicted"),
        ("bbb", "", "0 store-0 is failing its sync check"),
        ("sbb", "quorum=members", "0 store-1 store-2 is failing"),
        ("sssbb", "quorum=members", "0 store-0 store-3 is failing; 1 store-4 goes"),
        ("ssb", "budget=off", "0 store-0 goes"),
    ] {
        checked(states, settings).play(steps);
    }
}

#[test]
fn the_only_member_in_sync_stays_even_if_its_probe_fails() {
    let unready = json!({"status": {"conditions": []}});
    checked("sb", "").edit("store-0", &unready).play("0 store-0 store-1 is failing its sync check");
    checked("ss", "").edit("store-0", &unready).play("0 store-0 goes");
    checked("bs", "").edit("store-0", &unready).play("0 store-0 goes");
}

#[test]
fn patronis_labels_and_annotation_hold_a_drain_with_no_connection() {
    let pair = |set: &Value, standby: &Value| {
        let mut objects = placed(set, "a1 b1");
        let status = json!({"state": "running", "role": "master", "xlog_location": 100 << 20}).to_string();
        let primary = json!({"metadata": {"labels": {"spilo-role": "master"}, "annotations": {"status": status}}});
        json_patch::merge(&mut objects[0], &primary);
        json_patch::merge(&mut objects[1], &json!({"metadata": standby}));
        objects
    };
    let standby = |state: &str, position: u64| {
        let status = json!({"state": state, "role": "replica", "xlog_location": position}).to_string();
        json!({"labels": {"spilo-role": "replica"}, "annotations": {"status": status}})
    };
    for (metadata, steps) in [
        (json!({}), "0 orders-0 orders-1 is without a Patroni role label; 1 orders-1 goes"),
        (standby("running", 99 << 20), "0 orders-0 goes"),
        (standby("starting", 99 << 20), "0 orders-0 orders-1 is not running its database"),
        (standby("running", 1 << 20), "0 orders-0 orders-1 is at least 83 MB behind"),
    ] {
        play(&pair(&postgres(2), &metadata), steps);
        play(&pair(&with_settings(postgres(2), "sync-check=off"), &metadata), "0 orders-0 goes");
    }
}
