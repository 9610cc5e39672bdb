//! Members that vote and hold no data.

use serde_json::Value;
use shardspread::Verb;

use super::shapes::{Planned, in_zone, set, with_containers};
use crate::admission::webhook::{Webhook, selects};
use crate::guard::leader::{Leader, placed};
use crate::support::manifests::{member, with_settings};

fn postgres_ha(role: &str, replicas: usize) -> Value {
    set(&format!("pg-{role}"), replicas, &format!("~name=postgresql-ha,~instance=pg,~component=postgresql,role={role}"))
}

/// For each chart, the set of data members `db-data` and the set `db-arbiter`.
fn mongodbs(copies: usize) -> [[Value; 2]; 3] {
    [
        ("~name=mongodb,~instance=m", "mongodb", "arbiter"),
        ("~name=mongodb-sharded,~instance=m,shard=0", "shardsvr", "shardsvr-arbiter"),
        ("~name=percona-server-mongodb,~instance=m,~replset=rs0", "mongod", "arbiter"),
    ]
    .map(|(pairs, data, arbiter)| {
        let part = |name, size, component| set(name, size, &format!("{pairs},~component={component}"));
        [part("db-data", copies, data), part("db-arbiter", 1, arbiter)]
    })
}

#[test]
fn a_postgres_witness_is_no_copy_and_takes_no_copys_place() {
    let (data, witness) = (postgres_ha("data", 2), postgres_ha("witness", 1));
    for (what, zones, nodes, sets, expected) in [
        ("both copies in one zone", 2, 2, [in_zone("a", data.clone()), in_zone("b", witness.clone())], "at-risk 2+1"),
        ("two zones", 2, 2, [data.clone(), witness.clone()], "safe 2+1"),
        ("a witness that is pinned", 2, 2, [data.clone(), in_zone("b", witness.clone())], "safe 2+1"),
        ("no node to spare", 2, 1, [data.clone(), witness.clone()], "safe 2+1"),
        ("one copy", 3, 1, [postgres_ha("data", 1), witness.clone()], "at-risk 1+1"),
    ] {
        let planned = Planned::new(zones, nodes, &sets);
        assert_eq!(planned.summary(), expected, "{what}");
        assert!(planned.has_node_for_all(), "{what}");
    }
    let planned = Planned::new(3, 1, &[data, witness]);
    let mut zones: Vec<_> = planned.members().map(|member| member["zone"].to_string()).collect();
    zones.sort();
    zones.dedup();
    assert_eq!(zones.len(), 3, "the witness gets a zone of its own where there is one");
}

#[test]
fn the_hard_zone_rule_of_a_copy_counts_an_arbiter_only_where_that_keeps_the_copies_apart_too() {
    for (nodes, copies, cap, counts_arbiter) in [
        ("a1 a2 b1 b2", 2, 1, false),
        ("a1 a2 b1 b2 c1 c2", 2, 1, true),
        ("a1 a2 b1 b2 c1 c2", 3, 1, false),
        ("a1 a2 b1 b2 c1 c2", 4, 2, true),
    ] {
        for [data, arbiter] in mongodbs(copies) {
            let admitted = Webhook::on(nodes, "", &[data.clone(), arbiter.clone()]).admit(&member(&data, 0));
            let counted = &admitted.rules()["spread"][0]["labelSelector"];
            assert_eq!(admitted.zone_cap(), cap, "{copies} copies on {nodes}");
            assert!(selects(counted, &member(&data, 1)));
            assert_eq!(selects(counted, &member(&arbiter, 0)), counts_arbiter, "{copies} copies on {nodes}");
            assert!(admitted.repels(&member(&arbiter, 0)), "an arbiter never shares a copy's node");
        }
    }
}

#[test]
fn the_plan_parts_the_copies_beside_an_arbiter() {
    for [data, arbiter] in mongodbs(2) {
        for arbiter in [arbiter.clone(), in_zone("a", arbiter.clone()), in_zone("b", arbiter)] {
            let planned = Planned::new(2, 2, &[data.clone(), arbiter]);
            assert!(planned.has_node_for_all());
            assert_ne!(planned.member("db-data-0")["zone"], planned.member("db-data-1")["zone"]);
        }
    }
}

#[test]
fn no_copy_waits_for_a_zone_whose_only_node_has_the_arbiter() {
    let [[data, arbiter], ..] = mongodbs(2);
    let objects = [placed(&arbiter, "b1"), placed(&data, "a1")].concat();
    assert_eq!(Webhook::on("a1 a2 b1", "", &objects).admit(&member(&data, 1)).zone_cap(), 2);
}

#[test]
fn copies_in_one_zone_are_crowded_though_the_arbiter_is_in_another() {
    let [[data, arbiter], ..] = mongodbs(2);
    let [data, arbiter] = [data, arbiter].map(|set| with_settings(set, "repair=on"));
    let mut leader = Leader::new("a1 a2 b1 b2", &[placed(&data, "a1 a2"), placed(&arbiter, "b1")].concat());
    assert_eq!(leader.run(100).first_evicted(), Some("db-data-1"));
    assert!(leader.event("ShardCrowded").unwrap().contains("share zone a"));
}

#[test]
fn the_budget_of_a_postgres_keeps_a_copy_and_not_a_witness() {
    let (data, witness) = (postgres_ha("data", 2), postgres_ha("witness", 1));
    let mut leader = Leader::new("a1 b1 c1", &[placed(&data, "a1 b1"), placed(&witness, "c1")].concat());
    let requests = leader.run(3).requests.iter().filter(|(_, request)| request.verb == Verb::ApplyBudget);
    let specs: Vec<_> = requests.map(|(_, request)| &request.body["spec"]).collect();
    let [spec] = specs[..] else { panic!("{specs:?}") };
    assert_eq!(spec["minAvailable"], 1);
    assert_eq!([data, witness].map(|set| selects(&spec["selector"], &member(&set, 0))), [true, false]);
}

#[test]
fn members_that_vote_need_their_majority() {
    let kubeblocks = "workloads.kubeblocks.io/managed-by=InstanceSet,~instance=k,apps.kubeblocks.io/component-name=c";
    let sharded = format!("{kubeblocks},apps.kubeblocks.io/sharding-name=s");
    let mongodb =
        |component: &str, size| set(component, size, &format!("~name=mongodb,~instance=m,~component={component}"));
    // One of two zones holds two of the three members.
    for (what, sets, expected) in [
        ("KubeBlocks' Postgres", vec![with_containers(&["postgresql"], set("k", 3, kubeblocks))], "safe 3"),
        ("KubeBlocks' MongoDB", vec![with_containers(&["mongodb"], set("k", 3, kubeblocks))], "at-risk 3"),
        ("its shards", vec![with_containers(&["mongodb"], set("k", 3, &sharded))], "at-risk 3"),
        ("its Keeper", vec![set("k", 3, &format!("{kubeblocks},~component=clickhouse-keeper-1.0.0"))], "at-risk 3"),
        ("its Group Replication", vec![set("k", 3, &format!("{kubeblocks},~component=mysql-mgr-8.0"))], "at-risk 3"),
        ("a hidden MongoDB member", vec![mongodb("mongodb", 2), mongodb("hidden", 1)], "at-risk 3"),
    ] {
        assert_eq!(Planned::new(2, 2, &sets).summary(), expected, "{what}");
    }
}
