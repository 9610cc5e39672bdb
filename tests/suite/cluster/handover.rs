//! Drains and rollouts of real Patroni and Redis servers, while a client writes.

use parking_lot::Mutex;
use serde_json::json;

use crate::support::engines::patroni::Patroni;
use crate::support::hosting::{Servers, host, hosted};
use crate::support::manifests::*;
use crate::support::redis::Redis;
use crate::support::trial::Trial;
use crate::support::{text, until};

fn node_of(trial: &Trial, pod: &str) -> String {
    trial.layout()[pod].clone().unwrap()
}

/// Waits until `drain-plan` says that we would hand over this many primaries.
fn await_primaries(trial: &Trial, count: usize) {
    until("every primary can be handed over", || {
        let plan = trial.shardspread("drain-plan -o json").json();
        let primaries = plan["primaries"].as_array().unwrap();
        let ours = primaries.iter().filter(|primary| text(&primary["reason"]).contains("shardspread hands over"));
        ours.count() == count && plan["blocked"] == json!([])
    });
}

fn a_primary_hands_over_under_its_operators_budget(program: &'static str) {
    let trial = Trial::with_timings(&["poll_interval=1s"]);
    trial.add_nodes("a1 b1");
    let patroni = Mutex::new(Patroni::new(program, &trial, 2));
    let client = patroni.lock().client();
    let primary_label = if program == "patroni3" { "spilo-role=master" } else { "spilo-role=primary" };
    trial.create(&budget("theirs", primary_label, &json!({"minAvailable": 1})));
    trial.create(&hosted(with_volumes(postgres(1), "zonal")));
    host(&trial, &patroni, 0, || {
        trial.expect(1, 0);
        patroni.lock().query(0, "create table numbers (n int)");
        trial.scale("orders", 2);
        await_primaries(&trial, 1);
        let harm = client.write_during(|| trial.drain_and_restore(&node_of(&trial, "orders-0")));
        assert_eq!((harm.lost, patroni.lock().primary()), (0, Some(1)), "{harm:?}");
        assert_eq!(
            trial.await_event("HandedOver"),
            "orders-0 must go, so it has handed the primary's role to orders-1"
        );

        await_primaries(&trial, 1);
        assert!(patroni.lock().call(1, "PATCH /config", r#"{"pause": true}"#));
        until("Patroni is paused", || trial.pod("orders-1")["metadata"]["annotations"].to_string().contains("pause"));
        trial.cordon(&node_of(&trial, "orders-1"), true);
        until("the budget has the last word", || {
            trial.evict("orders-1") == 429 && !trial.events("NoHandover").is_empty()
        });
        assert_eq!(
            trial.events("NoHandover"),
            ["a primary that must go cannot hand over its role, as Patroni is paused"]
        );
        assert_eq!(trial.install().sum("handovers_total{outcome=\"done\"}"), 1);
    });
}

#[test]
fn patroni_3() {
    a_primary_hands_over_under_its_operators_budget("patroni3");
}

#[test]
fn patroni_4() {
    a_primary_hands_over_under_its_operators_budget("patroni4");
}

fn with_redis(program: &'static str, work: impl FnOnce(&Trial, &Mutex<Redis>)) {
    let trial = Trial::new();
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    let redis = Redis::start(program, 6, Redis::SLOW_TO_FAIL_OVER, "");
    redis.create(6, 1);
    trial.create(&hosted(redis.set(6, 1)));
    let redis = Mutex::new(redis);
    host(&trial, &redis, 6, || {
        await_primaries(&trial, 3);
        work(&trial, &redis);
    });
}

#[test]
fn a_redis_cluster_with_no_persistence_rolls_and_loses_no_write() {
    with_redis("redis-server", |trial, redis| {
        let client = redis.lock().client();
        let harm = client.write_during(|| {
            trial.begin_rollout("cache");
            trial.await_rollout("cache");
        });
        assert_eq!((harm.lost, trial.install().sum("handovers_total{outcome=\"done\"}")), (0, 3), "{harm:?}");
    });
}

#[test]
fn a_valkey_primary_goes_only_from_a_node_that_is_leaving_and_at_once_if_we_may_not_hand_over() {
    with_redis("valkey-server", |trial, redis| {
        let refusal = trial.api.raw("POST", &trial.path("pods/cache-0/eviction"), eviction("cache-0").to_string());
        assert!(refusal.0 == 429 && refusal.1.contains("Cordon the node"), "{refusal:?}");
        assert_eq!(trial.try_evicting("cache-0").0, 201);

        let client = redis.lock().client();
        let harm = client.write_during(|| trial.drain_and_restore(&node_of(trial, "cache-0")));
        assert_eq!(harm.lost, 0, "{harm:?}");
        assert!(trial.await_event("HandedOver").starts_with("cache-0 must go"));

        trial.expect(6, 0);
        await_primaries(trial, 3);
        for server in 0..6 {
            assert_eq!(redis.lock().ask(server, "acl setuser default -cluster|failover"), "OK");
        }
        trial.drain_and_restore(&node_of(trial, "cache-1"));
        assert!(trial.await_event("NoHandover").ends_with("does not let shardspread ask for a switchover"));
    });
}
