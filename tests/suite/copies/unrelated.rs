//! Pods that have the same labels, and hold different data.

use super::shapes::{Planned, set, with_containers};
use crate::admission::webhook::Webhook;
use crate::support::manifests::{member, with_settings};

const REDIS: &str = "~name=redis,~component=cache";
const RELEASE: &str = "~name=redis,~instance=r";
const MASTER: &str = "~name=redis,~instance=r,~component=master";
const REPLICA: &str = "~name=redis,~instance=r,~component=replica";

#[test]
fn only_copies_of_each_other_form_a_shard_and_all_pods_get_a_node() {
    let citus = |application: &str| {
        let group = |(group, size)| {
            set(&format!("ledger-{group}"), size, &format!("{application},cluster-name=ledger,citus-group={group}"))
        };
        [(0, 3), (1, 2), (2, 2)].map(group).to_vec()
    };
    let with_sentinel = |name| with_containers(&["redis", "sentinel"], set(name, 1, RELEASE));
    #[rustfmt::skip]
    let rows = [
        ("Citus under Patroni", citus("application=patroni"), "safe 3+2+2"),
        ("Citus under Spilo", citus("application=spilo"), "safe 3+2+2"),
        ("Citus in Timescale's chart", citus("~component=timescaledb"), "safe 3+2+2"),
        ("Redis with no instance label", vec![set("carts", 1, REDIS), set("mail", 1, REDIS)], "at-risk 1, at-risk 1"),
        ("the same, replicated", vec![set("carts", 3, REDIS), set("mail", 3, REDIS)], "at-risk 3, at-risk 3"),
        ("one Redis named by its roles", vec![set("kv-master", 1, REDIS), set("kv-slave", 2, REDIS)], "at-risk 3"),
        ("two Redis sets of one release", vec![set("carts", 3, RELEASE), set("mail", 3, RELEASE)], "at-risk 3+3"),
        ("sentinels in a set for each zone", ["kv-a", "kv-b", "kv-c"].map(with_sentinel).to_vec(), "safe 3"),
        ("several masters", vec![set("r-master", 4, MASTER)], "at-risk 1+1+1+1"),
        ("several masters with replicas", vec![set("r-master", 2, MASTER), set("r-replicas", 2, REPLICA)], "at-risk 1+1+1+1"),
        ("masters with no instance label", ["carts-master", "mail-master"].map(|name| set(name, 1, "~name=redis,~component=master")).to_vec(), "at-risk 1, at-risk 1"),
        ("Postgres with no instance label", ["a-primary", "b-primary"].map(|name| set(name, 1, "~name=postgresql,~component=primary")).to_vec(), "at-risk 1, at-risk 1"),
        ("redis-ha with no release label", ["a", "b"].map(|name| set(name, 3, "app=redis-ha")).to_vec(), "safe 3, safe 3"),
        ("two whole ensembles", ["kafka-zk", "solr-zk"].map(|name| set(name, 3, "app=zookeeper")).to_vec(), "safe 3+3"),
        ("two etcds with no instance label", ["a", "b"].map(|name| set(name, 3, "~component=etcd")).to_vec(), "safe 3+3"),
        ("one ensemble in three sets", ["zk1", "zk2", "zk3"].map(|name| set(name, 1, "app=zookeeper")).to_vec(), "safe 3"),
        ("lone ZooKeepers of three products", ["a", "b", "c"].map(|name| set(name, 1, &format!("app=zookeeper,~part-of={name}"))).to_vec(), "at-risk 1, at-risk 1, at-risk 1"),
        ("ClickHouse with a set for each shard", ["ch-s0", "ch-s1"].map(|name| set(name, 2, "~name=clickhouse,~instance=c")).to_vec(), "unknown 4"),
        ("sets that are stated to be copies", ["east", "west"].map(|name| with_settings(set(name, 1, RELEASE), "group=kv")).to_vec(), "at-risk 2"),
        ("sets that are each one shard", ["carts", "mail"].map(|name| with_settings(set(name, 2, RELEASE), "shard-by=none")).to_vec(), "at-risk 2+2"),
        ("Citus groups that are each one shard", citus("application=patroni").into_iter().map(|set| with_settings(set, "shard-by=none")).collect(), "safe 3+2+2"),
    ];
    for (what, sets, expected) in rows {
        let planned = Planned::new(3, 1, &sets);
        assert_eq!(planned.summary(), expected, "{what}");
        assert!(planned.has_node_for_all(), "{what}");
    }
}

#[test]
fn a_pod_keeps_from_its_own_set_and_not_from_an_unrelated_one() {
    for pairs in [REDIS, RELEASE, "app=zookeeper"] {
        let sets = [set("carts", 3, pairs), set("mail", 3, pairs)];
        let admitted = Webhook::new(&sets).admit(&member(&sets[0], 0));
        assert_eq!(sets.each_ref().map(|set| admitted.repels(&member(set, 1))), [true, false], "{pairs}");
    }
}

#[test]
fn the_report_says_why_pods_were_not_taken_for_copies() {
    let warning = |sets: &[_]| Planned::new(3, 1, sets).0["workloads"][0]["warnings"][0].to_string();
    assert!(warning(&[set("a", 2, RELEASE), set("b", 2, RELEASE)]).contains("several StatefulSets"));
    assert!(warning(&[set("r-master", 2, MASTER)]).contains("several primaries"));
}
