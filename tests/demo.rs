//! `make demo`: four databases on a real scheduler, without and then with the webhook; and a drain of a real Redis Cluster.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

mod support;

use parking_lot::Mutex;
use serde_json::json;
use support::hosting::{Harm, Servers, host, hosted};
use support::manifests::{
    budget, clickhouse_host, clickhouse_installation, ibm_cluster, ibm_pod, ibm_status, postgres, zookeeper,
};
use support::process::shardspread;
use support::redis::Redis;
use support::trial::Trial;

fn clickhouse(trial: &Trial) {
    let installation = trial.create(&clickhouse_installation(3, 2));
    for (count, (shard, replica)) in (1..).zip((0..2).flat_map(|replica| (0..3).map(move |shard| (shard, replica)))) {
        trial.create(&clickhouse_host(&installation, shard, replica));
        trial.settle(count);
    }
}

/// Its operator makes identical pods one by one, and pairs them by their zones once all run.
fn redis(trial: &Trial) {
    let cluster = trial.create(&ibm_cluster(3, 1));
    for count in 1..=6 {
        trial.create(&ibm_pod(&cluster));
        trial.settle(count);
    }
    // Each zone has one node. If each has two pods, this puts one primary in each, and its replica in the next.
    let mut pods: Vec<_> = trial.layout().into_iter().collect();
    pods.sort_by(|(_, a), (_, b)| a.cmp(b));
    let shards = [[0, 3], [2, 5], [4, 1]].map(|pair| pair.map(|position| pods[position].0.clone()).to_vec());
    trial.api.patch(&trial.path_of(&cluster), &ibm_status(&shards));
}

fn ensemble(trial: &Trial) {
    for set in zookeeper() {
        trial.create(&set);
    }
    trial.settle(5);
}

fn orders(trial: &Trial) {
    trial.create(&postgres(3));
    trial.settle(3);
}

/// Six real servers that keep nothing on disk. Each node is drained as soon as the pods are Ready again, as in a managed
/// upgrade.
fn drain_while_writing(trial: &Trial) -> Harm {
    const NODES: [&str; 3] = ["a1", "b1", "c1"];
    trial.add_nodes(&NODES.join(" "));
    let redis = Redis::start("redis-server", 6, "", "");
    redis.create(6, 1);
    trial.create(&hosted(redis.set(6, 1)));
    let client = redis.client();
    host(trial, &Mutex::new(redis), 6, || {
        trial.expect(6, 0);
        client.write_during(|| {
            for node in NODES {
                trial.drain_and_restore(node);
                trial.expect(6, 0);
            }
        })
    })
}

fn show_drains() {
    let plain = || {
        let trial = Trial::bare(&[]);
        trial.create(&budget("plain", "app.kubernetes.io/name=redis-cluster", &json!({"maxUnavailable": 1})));
        trial
    };
    for (guard, start) in [("only a PodDisruptionBudget", plain as fn() -> Trial), ("shardspread", Trial::new)] {
        println!("=== Draining every node of a Redis Cluster while a client writes, with {guard}");
        let Harm { acknowledged, lost, longest_pause } = drain_while_writing(&start());
        println!(
            "{lost} of {acknowledged} acknowledged writes were lost. The longest pause was {longest_pause:.1?}.\n"
        );
    }
}

fn main() {
    println!("Starting etcd, kube-apiserver, kube-scheduler, kube-controller-manager and two webhook replicas.");
    println!("Nodes are simulated. Some are larger than others, so the scheduler favours them.\n");
    let mut trial = Trial::new();
    trial.plane.define(&clickhouse_installation(3, 2));
    trial.plane.define(&ibm_cluster(3, 1));
    let databases = [
        ("clickhouse", "a1*256 b1*8 c1*8", clickhouse as fn(&Trial)),
        ("redis", "a1*256 b1*4 c1*4", redis),
        ("zookeeper", "a1*256 a2*256 a3*256 b1*2 b2*2 c1*2 c2*2", ensemble),
        ("postgres", "a1*256 a2*256 b1*2 c1*2", orders),
    ];
    for (name, nodes, deploy) in databases {
        for (word, opt_in) in [("without", false), ("with", true)] {
            trial.reset(&format!("{name}-{word}"), opt_in);
            trial.add_nodes(nodes);
            deploy(&trial);
            println!("=== {name}, {word} shardspread");
            let audit = trial.plane.as_admin(shardspread()).args(["audit", "-n", &trial.namespace]).status().unwrap();
            assert!(audit.success() || (!opt_in && audit.code() == Some(1)), "the audit of {name} failed");
            println!();
        }
    }
    drop(trial);
    show_drains();
}
