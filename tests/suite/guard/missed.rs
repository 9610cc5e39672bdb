//! Which pods count as created without a review.

use serde_json::{Value, json};

use super::leader::{Leader, refused, running};
use crate::support::manifests::*;

fn created(second: u8, pod: Value) -> Value {
    running("a1", merged(pod, &json!({"metadata": {"creationTimestamp": format!("2026-01-01T00:00:{second:02}Z")}})))
}

#[test]
fn only_a_member_that_is_new_and_unmarked_under_a_settled_leader_counts() {
    let (set, plain) = (postgres(3), stateful_set("plain", 1, &template(&labels("app=plain"), "1")));
    let marked = merged(member(&set, 1), &json!({"metadata": {"labels": settings("admitted=true")}}));
    for (case, leading_for, change, counts) in [
        ("new", 15, created(9, member(&set, 1)), true),
        ("new in the same second as the last", 15, created(5, member(&set, 1)), true),
        ("the leader has just begun", 1, created(9, member(&set, 1)), false),
        ("it was reviewed", 15, created(9, marked), false),
        ("switched off", 15, created(9, with_settings(member(&set, 1), "enabled=false")), false),
        ("no member", 15, created(9, pod("web", &json!({}))), false),
        ("an old pod has become a member", 15, with_settings(plain.clone(), "enabled=true"), false),
    ] {
        let before = [set.clone(), plain.clone(), created(5, member(&set, 0)), created(5, member(&plain, 0))];
        let mut leader = Leader::new("a1 b1 c1", &before);
        leader.run(leading_for).put(&change);
        let said = leader.run(20).events.iter().filter(|event| event.starts_with("WebhookMissed")).count();
        assert_eq!(said, usize::from(counts), "{case}");
    }
}

#[test]
fn a_missed_member_is_recreated_while_it_is_still_pending() {
    let set = postgres(3);
    let reviewed = Leader::new("a1 b1 c1", std::slice::from_ref(&set)).webhook.admit(&member(&set, 0)).pod;
    let unowned = merged(member(&set, 0), &json!({"metadata": {"ownerReferences": null}}));
    for (case, pod, is_recreated) in [
        ("Pending", refused(member(&set, 0)), true),
        ("running", running("a1", member(&set, 0)), false),
        ("reviewed", refused(reviewed), false),
        ("only reported", refused(with_settings(member(&set, 0), "enabled=report")), false),
        ("nothing would replace it", refused(unowned), false),
    ] {
        let mut leader = Leader::new("a1 b1 c1", &[set.clone(), pod]);
        assert_eq!(leader.run(1).first_evicted().is_some(), is_recreated, "{case}");
    }
}

#[test]
fn an_on_failure_label_that_has_no_effect_is_reported() {
    for (value, is_reported) in [("fail", false), ("Fail", false), ("Ignore", false), ("closed", true), ("fAil", true)]
    {
        let labels = settings(&format!("enabled=true on-failure={value}"));
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": labels}});
        assert_eq!(Leader::new("a1", &[namespace]).run(1).event("BadSetting").is_some(), is_reported, "{value}");
    }
}
