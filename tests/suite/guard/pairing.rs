//! A pairing that is assumed, through a resize.

use serde_json::{Value, json};

use super::leader::{Leader, placed, running};
use crate::support::manifests::*;

const NODES: &str = "a1 b1 c1 a2 b2 c2";

/// Replaces these pods in turn, as a rollout does, and returns the shard that each is admitted to.
fn roll(leader: &Leader, set: &Value, ordinals: impl Iterator<Item = usize>) -> String {
    leader.put(set);
    let admit = |ordinal: usize| {
        leader.remove(&member(set, ordinal));
        let admitted = leader.webhook.admit(&member(set, ordinal));
        leader.put(&running(NODES.split(' ').cycle().nth(ordinal).unwrap(), admitted.pod.clone()));
        admitted.label("shard").to_owned()
    };
    ordinals.map(admit).collect()
}

#[test]
fn bitnamis_members_keep_their_shards_and_new_ones_form_more() {
    let created = json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z"}});
    let first: Vec<_> =
        placed(&bitnami_redis(6, 1), NODES).into_iter().map(|object| merged(object, &created)).collect();
    let mut leader = Leader::new(NODES, &first);
    assert_eq!(leader.run(1).event("PairingGuessed"), None);
    assert_eq!(roll(&leader, &bitnami_redis(8, 1), (0..8).rev()), "33102210");
    assert!(leader.run(1).event("PairingGuessed").unwrap().contains("once its servers can be asked"));
    assert_eq!(roll(&leader, &bitnami_redis(10, 1), (0..10).rev()), "4433102210");
    assert_eq!(roll(&Leader::new(NODES, &[]), &bitnami_redis(8, 1), 0..8), "01233012");
}

#[test]
fn ots_followers_keep_their_leaders() {
    let set = |role: &str, size| {
        stateful_set(&format!("cache-{role}"), size, &template(&labels("redis_setup_type=cluster,cluster=cache"), "1"))
    };
    let leader = Leader::new(NODES, &[set("follower", 6)]);
    assert_eq!(roll(&leader, &set("leader", 3), 0..3) + &roll(&leader, &set("follower", 6), 0..6), "012012012");
    assert_eq!(roll(&leader, &set("leader", 4), 3..4) + &roll(&leader, &set("follower", 8), 0..8), "301201223");
}

#[test]
fn a_namespace_that_asks_for_live_membership_means_only_its_redis_clusters() {
    let metadata =
        json!({"name": "shop", "labels": settings("enabled=true"), "annotations": settings("membership=live")});
    let leader = Leader::new(NODES, &[json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})]);
    for (set, is_live) in [(bitnami_redis(6, 1), true), (postgres(3), false)] {
        leader.put(&set);
        assert_eq!(leader.webhook.admit(&member(&set, 0)).pod.to_string().contains("DoNotSchedule"), !is_live);
    }
}
