//! Pairings, against real Redis servers on loopback addresses of their own.

use std::collections::BTreeSet;

use serde_json::json;
use tempfile::TempDir;

use crate::support::manifests::*;
use crate::support::process::{Process, free_port, run, tool};
use crate::support::trial::Trial;
use crate::support::{text, until};

struct Redis {
    port: String,
    _servers: Vec<Process>,
    _folder: TempDir,
}

fn address(ordinal: usize) -> String {
    format!("127.0.97.{}", ordinal + 1)
}

impl Redis {
    /// As the chart's first pod does it: with the servers in ordinal order.
    fn create(nodes: usize, replicas: usize) -> Self {
        let (folder, port, bus) = (tempfile::tempdir().unwrap(), free_port().to_string(), free_port());
        let servers = (0..nodes).map(address).map(|ip| {
            let flags = format!(
                "--bind {ip} --bind-source-addr {ip} --port {port} --cluster-port {bus} --cluster-enabled yes --protected-mode no \
                 --cluster-config-file {ip}.conf --dbfilename {ip}.rdb --repl-diskless-sync-delay 0 --cluster-allow-replica-migration no"
            );
            Process::start(tool("redis-server").current_dir(&folder).args(flags.split_whitespace()), &folder.path().join("log"))
        });
        let redis = Self { _servers: servers.collect(), port, _folder: folder };
        until("the servers answer", || (0..nodes).all(|ordinal| redis.ask(ordinal, "ping") == "PONG"));
        let peers = (0..nodes).map(|ordinal| format!("{}:{}", address(ordinal), redis.port));
        run(
            tool("redis-cli").args(["--cluster", "create"]).args(peers).args([
                "--cluster-replicas",
                &replicas.to_string(),
                "--cluster-yes",
            ]),
            "",
        )
        .ok();
        redis
    }

    fn ask(&self, ordinal: usize, command: &str) -> String {
        run(tool("redis-cli").args(["-h", &address(ordinal), "-p", &self.port]).args(command.split(' ')), "")
            .out
            .trim()
            .into()
    }

    /// The ordinal of a server's primary, by its own account.
    fn primary_of(&self, ordinal: usize) -> usize {
        let role = self.ask(ordinal, "role");
        (0..64).find(|other| role.starts_with(&format!("slave\n{}\n", address(*other)))).unwrap_or(ordinal)
    }
}

#[test]
fn the_bitnami_formula_is_what_redis_cli_does() {
    for (nodes, replicas) in [(6, 1), (7, 1), (8, 1), (9, 2), (11, 2)] {
        let redis = Redis::create(nodes, replicas);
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
    let (trial, redis) = (Trial::bare(&[]), Redis::create(6, 1));
    trial.add_nodes("a1 b1 c1");
    for (ordinal, node) in ["a1", "b1", "c1", "a1", "b1", "c1"].iter().enumerate() {
        trial.create(&merged(
            member(&bitnami_redis(6, 1), ordinal),
            &json!({"metadata": {"ownerReferences": null}, "spec": {"nodeName": node}}),
        ));
        trial.api.patch(
            &trial.path(&format!("pods/cache-{ordinal}/status")),
            &json!({"status": {"podIP": address(ordinal)}}),
        );
    }
    trial.expect(6, 0);
    assert!(trial.shardspread("audit").ok().contains("pairing assumed"));

    for (replica, primary) in [(3, 0), (4, 2)] {
        until("it accepts", || {
            redis.ask(replica, &format!("cluster replicate {}", redis.ask(primary, "cluster myid"))) == "OK"
        });
    }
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
