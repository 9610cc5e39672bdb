//! A whole upgrade of real Postgres and Redis, node by node, while a client writes.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;

use crate::judge;
use crate::support::engines::patroni::Patroni;
use crate::support::hosting::{Client, Harm, Servers, host, hosted};
use crate::support::manifests::{budget, postgres, with_volumes};
use crate::support::redis::Redis;
use crate::support::trial::Trial;
use crate::support::until;

const NODES: [&str; 3] = ["a1", "b1", "c1"];

#[derive(Clone, Copy, PartialEq)]
enum Guard {
    Shardspread,
    PlainBudget,
}

fn trial_with(guard: Guard, selector: &str) -> Trial {
    let trial = if guard == Guard::Shardspread { Trial::with_flags(&[]) } else { Trial::bare(&[]) };
    if guard == Guard::PlainBudget {
        trial.create(&budget("plain", selector, &json!({"maxUnavailable": 1})));
    }
    trial.add_nodes(&NODES.join(" "));
    trial
}

/// As a managed upgrade does, it goes on to the next node as soon as the pods are Ready.
fn upgrade_nodes(trial: &Trial, client: &Client, pods: usize) -> Harm {
    client.write_during(|| {
        for node in NODES {
            trial.drain_and_restore(node);
            trial.expect(pods, 0);
        }
    })
}

fn report(database: &str, guard: Guard, harm: &Harm, by_hand: Option<Duration>) {
    let guard = if guard == Guard::Shardspread { "shardspread" } else { "a plain budget" };
    let Harm { acknowledged, lost, longest_pause } = harm;
    println!("  {database} under {guard}: {lost} of {acknowledged} writes lost, longest pause {longest_pause:.2?}");
    if let Some(by_hand) = by_hand {
        println!("  {database}, three switchovers by hand: longest pause {by_hand:.2?}");
        judge("writes lost", u32::try_from(*lost).unwrap().into(), 0.0);
        judge("longest pause / that by hand", longest_pause.div_duration_f64(by_hand), 1.2);
    }
}

fn of_postgres(guard: Guard) {
    let trial = trial_with(guard, "application=spilo");
    let patroni = Mutex::new(Patroni::new("patroni4", &trial, 3));
    let client = patroni.lock().client();
    trial.create(&hosted(with_volumes(postgres(1), "zonal")));
    host(&trial, &patroni, 0, || {
        trial.expect(1, 0);
        patroni.lock().query(0, "create table numbers (n int)");
        trial.scale("orders", 3);
        let await_whole = || until("every standby streams", || patroni.lock().is_whole());
        await_whole();
        let switch_over_thrice = || {
            for primary in 0..3 {
                let body = json!({"leader": format!("orders-{primary}"), "candidate": format!("orders-{}", (primary + 1) % 3)});
                until("it switches over", || patroni.lock().call(primary, "POST /switchover", &body.to_string()));
                await_whole();
            }
        };
        let by_hand = (guard == Guard::Shardspread).then(|| client.write_during(switch_over_thrice).longest_pause);
        report("Postgres", guard, &upgrade_nodes(&trial, &client, 3), by_hand);
    });
}

fn of_redis(guard: Guard) {
    let trial = trial_with(guard, "app.kubernetes.io/name=redis-cluster");
    let redis = Redis::start("redis-server", 6, "", "");
    redis.create(6, 1);
    trial.create(&hosted(redis.set(6, 1)));
    let client = redis.client();
    let redis = Mutex::new(redis);
    host(&trial, &redis, 6, || {
        trial.expect(6, 0);
        let switch_over_thrice = || {
            for replica in 3..6 {
                redis.lock().promote(replica);
                redis.lock().await_agreement(6);
            }
        };
        let by_hand = (guard == Guard::Shardspread).then(|| client.write_during(switch_over_thrice).longest_pause);
        report("Redis with no persistence", guard, &upgrade_nodes(&trial, &client, 6), by_hand);
    });
}

pub fn upgrade() {
    for measure in [of_postgres, of_redis] {
        measure(Guard::PlainBudget);
        measure(Guard::Shardspread);
    }
}
