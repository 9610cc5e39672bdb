//! Evictions from a database that needs most of its primaries.

use serde_json::{Value, json};

use super::drain::{Drain, play};
use super::leader::{Leader, placed, refused, running};
use crate::simulator::objects::reported_shards;
use crate::support::manifests::*;

const NODES: &str = "a1 b1 c1 a2 b2 c2";

fn stated() -> Vec<Value> {
    placed(&with_settings(bitnami_redis(6, 1), "shard-by=list:0,4;1,5;2,3"), NODES)
}

#[test]
fn while_roles_are_unknown_one_shard_fails_over_at_a_time() {
    play(
        &stated(),
        "0 cache-0 goes; 1 cache-5 cache-0 has just been evicted; 19 cache-1 in 2s; 20 cache-5 goes; 99 cache-4 cache-0 is absent",
    );
    play(&stated(), "0 cache-0 stays; 34 cache-5 just been evicted; 35 cache-5 goes");
    let without_quorum = with_settings(bitnami_redis(6, 1), "shard-by=list:0,4;1,5;2,3 quorum=none");
    play(&placed(&without_quorum, NODES), "0 cache-0 goes; 0 cache-1 goes");
}

#[test]
fn a_primary_with_no_replica_counts_against_the_majority() {
    let uneven =
        placed(&with_settings(bitnami_redis(5, 1), "shard-by=list:0,3;1,4;2 quorum=primaries"), "a1 b1 c1 a2 b2");
    play(&uneven, "0 cache-2 goes; 1 cache-0 just been evicted; 99 cache-0 the primary of shard 2 is down");
    play(&uneven, "0 cache-0 goes; 1 cache-2 just been evicted; 20 cache-2 goes");

    let lone = placed(&bitnami_redis(3, 0), "a1 b1 c1");
    play(&lone, "0 cache-0 goes; 0 cache-1 must stay; 99 cache-2 must stay");
    let mut leader = Leader::new("a1 b1 c1", &lone);
    assert_eq!(leader.webhook.0.drain_waves().len(), 3);
    let minimums: Vec<_> =
        leader.run(1).requests.iter().filter_map(|(_, write)| write.body["spec"]["minAvailable"].as_u64()).collect();
    assert_eq!(minimums, [2]);
}

#[test]
fn an_assumed_pairing_lets_one_node_go_at_a_time() {
    let set = bitnami_redis(6, 1);
    let on_three_nodes = placed(&set, "a1 b1 c1 a1 b1 c1");
    let draining = |nodes: &str| {
        let cordoned = nodes.split(' ').map(|name| merged(node(name, 16), &json!({"spec": {"unschedulable": true}})));
        Drain::on("a1 b1 c1", &on_three_nodes.iter().cloned().chain(cordoned).collect::<Vec<_>>())
    };
    draining("a1 b1").play("0 cache-0 goes").put(&refused(member(&set, 0))).play(
        "19 cache-3 just been evicted; 99 cache-1 cache-0 is pending, and may be in the same shard; 999 cache-3 goes",
    );
    draining("a1 b1").play("0 cache-0 stays; 30 cache-1 cache-0 is being evicted, and may be in the same shard");
    draining("c1").play("0 cache-0 goes; 99 cache-3 cache-0 is absent, and may be in the same shard");
    draining("a1 b1").play("0 cache-0 goes").put(&running("c1", member(&set, 0))).play("20 cache-1 goes");

    let waves = |objects: &[Value]| Leader::new(NODES, objects).webhook.0.drain_waves().len();
    assert_eq!([waves(&placed(&set, NODES)), waves(&stated())], [6, 2]);
}

/// `"0,4 1,5"` is two shards, whose primaries are cache-0 and cache-1.
fn shards(ordinals: &str) -> Value {
    let names = |shard: &str| shard.split(',').map(|ordinal| format!("cache-{ordinal}")).collect();
    reported_shards(&ordinals.split(' ').map(names).collect::<Vec<_>>())
}

/// The leader stored the pairing of a new cluster at second 0, and the database now gives `answer`.
fn live(answer: Option<Value>) -> Drain {
    let record = json!({
        "version": 1, "namespace": "shop", "workload": "bitnami-redis-cluster.cache_redis-cluster", "askedAt": 0,
        "shards": shards("0,4 1,5 2,3"),
    });
    let metadata =
        json!({"name": "shardspread-layout-1", "annotations": {"shardspread.io/layout": record.to_string()}});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    let mut objects = placed(&with_settings(bitnami_redis(6, 1), "membership=live"), NODES);
    objects.push(lease);
    Drain { shards: answer, ..Drain::new(&objects) }
}

#[test]
fn the_database_is_asked_again_before_each_eviction() {
    live(Some(shards("0,4 1,5 2,3"))).play("0 cache-4 goes; 0 cache-5 goes; 0 cache-3 goes");
    live(Some(shards("4,0 5,1 3,2"))).play("0 cache-4 goes; 0 cache-5 most of its primaries; 0 cache-1 goes");
    live(Some(shards("0,3 1,5 2,4"))).play("0 cache-3 goes; 0 cache-0 cache-3 is absent");
    live(None).play("0 cache-4 goes; 0 cache-5 just been evicted");

    let mut with_failed_replica = shards("0,4 1,5 2,3");
    with_failed_replica[0]["failed"] = json!(["cache-4"]);
    live(Some(with_failed_replica)).play("0 cache-0 cache-4 is marked as failed; 0 cache-4 goes");
}

#[test]
fn repair_is_refused_a_member_that_has_become_the_primary() {
    let by_repair = json!({"metadata": {"annotations": settings("repair=true")}});
    for (answer, outcome) in
        [(Some("0,4 1,5 2,3"), "goes"), (Some("4,0 1,5 2,3"), "the primary"), (None, "the primary")]
    {
        Drain { eviction: by_repair.clone(), ..live(answer.map(shards)) }.play(&format!("0 cache-4 {outcome}"));
    }
}

#[test]
fn where_labels_give_the_roles_a_minority_of_primaries_may_go() {
    // Shard N is `sN-0`, its primary, and `sN-1`.
    let kubeblocks = |container: &str, shards: usize| -> Vec<Value> {
        let member = |(shard, (ordinal, role))| {
            let pairs = format!(
                "workloads.kubeblocks.io/managed-by=InstanceSet,@sharding-name=s,@component-name=s{shard},kubeblocks.io/role={role}"
            );
            let own = json!({"metadata": {"annotations": settings("members=2")}, "spec": {"containers": [{"name": container}]}});
            running(
                "a1",
                merged(pod(&format!("s{shard}-{ordinal}"), &labels(&pairs.replace('@', "apps.kubeblocks.io/"))), &own),
            )
        };
        (0..shards).flat_map(|shard| [(shard, (0, "primary")), (shard, (1, "secondary"))]).map(member).collect()
    };
    play(&kubeblocks("redis-cluster", 3), "0 s0-0 goes; 0 s1-0 most of its primaries; 0 s1-1 goes; 0 s2-1 goes");
    play(&kubeblocks("redis-cluster", 5), "0 s0-0 goes; 0 s1-0 goes; 0 s2-0 most of its primaries; 20 s2-0 goes");
    play(&kubeblocks("clickhouse", 3), "0 s0-0 goes; 0 s1-0 goes; 0 s2-0 goes");
}
