//! Patroni, ZooKeeper and ClickHouse. Every pod is Ready throughout, as under those operators' own probes.

use super::{await_audit, await_held, await_let_go, await_words, run_set, start};
use crate::support::engines::clickhouse::ClickHouse;
use crate::support::engines::patroni::Patroni;
use crate::support::engines::zookeeper::{Peers, ZooKeeper};
use crate::support::manifests::*;
use crate::support::process::signal;
use crate::support::trial::Trial;

fn a_primary_stays_until_its_standby_is_in_sync(program: &'static str) {
    let trial = Trial::with_timings(&["poll_interval=1s"]);
    let mut patroni = Patroni::new(program, &trial, 2);
    run_set(&trial, &postgres(2), &patroni.addresses);
    patroni.start(0);
    await_audit(&trial, "at-risk: *in-sync behind");
    await_held(&trial, "orders-0", "orders-1 is not receiving changes");

    patroni.start(1);
    await_audit(&trial, "safe: *in-sync in-sync");
    await_let_go(&trial, "orders-0");

    let receiver = patroni.freeze_receiver(1);
    patroni.query(0, "create table ballast as select generate_series(1, 100000)");
    // No round of the leader's is awaited: the review asks for itself.
    let (status, why) = trial.try_evicting("orders-0");
    assert_eq!(status, 429, "{why}");
    await_held(&trial, "orders-0", " MB behind, and is in the same shard");
    await_audit(&trial, "at-risk: *in-sync behind");
    await_words(&trial, "get orders-1 in sync");
    assert!(trial.shardspread("drain-plan").out.contains(" MB behind"));
    await_let_go(&trial, "orders-1");

    signal(receiver, "CONT");
    await_let_go(&trial, "orders-0");
    patroni.stop(1);
    assert_eq!(trial.try_evicting("orders-0").0, 429);
}

#[test]
fn patroni_3() {
    a_primary_stays_until_its_standby_is_in_sync("patroni3");
}

#[test]
fn patroni_4() {
    a_primary_stays_until_its_standby_is_in_sync("patroni4");
}

#[test]
fn zookeeper_keeps_its_majority_while_a_member_runs_and_does_not_serve() {
    let mut zookeeper = ZooKeeper::new(3);
    zookeeper.start(0, Peers::Reachable);
    zookeeper.start(1, Peers::Reachable);
    zookeeper.start(2, Peers::Unreachable);
    let trial = start(&stateful_set("zoo", 3, &template(&labels("app=zookeeper"), "1")), &zookeeper.addresses, &[]);
    // Of two servers with the same data, the one with the higher ID leads.
    await_audit(&trial, "at-risk: in-sync *in-sync behind");
    await_held(&trial, "zoo-0", "zoo-2 is not serving in its ensemble");
    await_let_go(&trial, "zoo-2");

    zookeeper.start(2, Peers::Reachable);
    await_audit(&trial, "safe: in-sync *in-sync in-sync");
    await_let_go(&trial, "zoo-0");
}

#[test]
fn a_clickhouse_replica_is_no_copy_without_its_siblings_tables_and_inserts() {
    let clickhouse = ClickHouse::start(2);
    let chart_labels = labels("app.kubernetes.io/component=clickhouse,app.kubernetes.io/instance=events,shard=0");
    let set = with_volumes(stateful_set("events", 2, &template(&chart_labels, "1")), "zonal");
    let trial = start(&set, &clickhouse.addresses, &["table_difference_limit=5s"]);
    await_words(&trial, "no member lists a writable replicated table");

    clickhouse.create_table(0, "clicks");
    let (status, why) = trial.try_evicting("events-0");
    assert!(status == 429 && why.contains("events-1 is missing 1 of its siblings' tables (default.clicks)"), "{why}");
    // Waiting does not create a table, and the eviction keeps the volume. The replica is still no copy.
    await_let_go(&trial, "events-0");
    await_audit(&trial, "at-risk: in-sync behind");

    clickhouse.create_table(1, "clicks");
    await_audit(&trial, "safe: in-sync in-sync");
    clickhouse.run(1, "system stop fetches clicks");
    clickhouse.run(0, "insert into clicks values (1)");
    await_held(&trial, "events-0", " seconds behind");
    clickhouse.run(1, "system start fetches clicks");
    await_let_go(&trial, "events-0");
}
