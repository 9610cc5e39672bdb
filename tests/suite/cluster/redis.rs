//! Pairings, against real Redis servers on loopback addresses of their own.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::manifests::*;
use crate::support::process::run;
use crate::support::redis::Redis;
use crate::support::trial::Trial;
use crate::support::{text, until};

fn created(nodes: usize, replicas: usize) -> Redis {
    let redis = Redis::start("redis-server", nodes, "", "");
    redis.create(nodes, replicas);
    redis
}

#[test]
fn the_bitnami_formula_is_what_redis_cli_does() {
    for (nodes, replicas) in [(6, 1), (7, 1), (8, 1), (9, 2), (11, 2)] {
        let redis = created(nodes, replicas);
        let arguments = ["plan", "-f", "-", "--zones", "1", "--nodes-per-zone", "4", "-o", "json"];
        let planned =
            run(crate::support::process::shardspread().args(arguments), bitnami_redis(nodes, replicas).to_string())
                .json();
        for ordinal in 0..nodes {
            assert_eq!(
                text(&planned["pods"][ordinal]["shard"]),
                redis.primary_of(ordinal).to_string(),
                "{ordinal} of {nodes}/{replicas}"
            );
        }
    }
}

#[test]
fn audit_reads_a_pairing_that_was_changed_by_hand() {
    let (trial, redis) = (Trial::bare(&[]), created(6, 1));
    trial.add_nodes("a1 b1 c1");
    for (ordinal, node) in ["a1", "b1", "c1", "a1", "b1", "c1"].iter().enumerate() {
        trial.create(&merged(
            member(&bitnami_redis(6, 1), ordinal),
            &json!({"metadata": {"ownerReferences": null}, "spec": {"nodeName": node}}),
        ));
    }
    trial.expect(6, 0);
    redis.stand_behind(&trial);
    assert!(trial.shardspread("audit").ok().contains("pairing assumed"));

    redis.replicate(3, 0);
    redis.replicate(4, 2);
    let file = trial.plane.file("nodes.txt");
    let audit = || trial.shardspread(&format!("audit -o json --redis-nodes {}", file.display()));
    until("the first server has heard", || {
        std::fs::write(&file, redis.ask(0, "cluster nodes")).unwrap();
        audit().json()["workloads"][0]["shardBy"] == "list:0,3;1,5;2,4"
    });
    let (code, real) = Some(audit()).map(|ran| (ran.code, ran.json()["workloads"][0].take())).unwrap();
    let crowded: BTreeSet<_> = real["violations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| (text(&found["shard"]), text(&found["domain"])))
        .collect();
    assert_eq!((code, text(&real["membership"]), crowded), (1, "stated", [("0", "a"), ("0", "a1")].into()));
    assert_eq!(real["moves"][0]["pod"], "cache-3");

    for pod in trial.layout().keys() {
        trial.api.patch(
            &trial.path(&format!("pods/{pod}")),
            &json!({"metadata": {"annotations": {"shardspread.io/shard-by": real["shardBy"]}}}),
        );
    }
    assert_eq!(trial.shardspread("audit -o json").json()["workloads"][0]["violations"], real["violations"]);
}
