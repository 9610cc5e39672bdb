//! `/evict` in process, on a virtual clock. Races between replicas are tested on the real control plane.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use shardspread::{ApiClient, Offline};

use super::leader::{Leader, REPAIR_AFTER, placed, refused, running};
use crate::simulator::reviews::{Leases, ask};
use crate::support::manifests::*;
use crate::support::text;

const NODES: &str = "a1 a2 b1 b2 c1 c2";

/// What the review of an eviction asks of the API server.
#[derive(Default)]
struct Store {
    pods: BTreeMap<String, Value>,
    leases: Leases,
}

impl ApiClient for Store {
    async fn pod(&self, _: &str, name: &str) -> anyhow::Result<Option<Value>> {
        Ok(self.pods.get(name).cloned())
    }

    async fn lease(&self, name: &str) -> anyhow::Result<Option<Value>> {
        Ok(self.leases.get(name))
    }

    async fn swap_lease(&self, name: &str, lease: Value) -> anyhow::Result<Option<Value>> {
        Ok(self.leases.swap(name, lease))
    }
}

impl Store {
    /// A replica's refusal of a pod's eviction at this second, if it refuses.
    fn refusal(&self, replica: &Offline, pod: &str, second: u64) -> Option<String> {
        let response = ask(replica, self, pod, Duration::from_secs(second), Duration::from_secs(REPAIR_AFTER));
        assert!(response["warnings"].is_null(), "{response}");
        response["status"]["message"].as_str().map(Into::into)
    }
}

/// Each step is `SECOND POD OUTCOME`. `goes` and `stays` are both allowed, and only the first is then deleted.
/// Anything else is part of the refusal.
#[track_caller]
fn play(objects: &[Value], steps: &str) {
    let leader = Leader::new(NODES, objects);
    let pods = objects.iter().filter(|object| object["kind"] == "Pod");
    let mut store = Store {
        pods: pods.map(|pod| (text(&pod["metadata"]["name"]).into(), pod.clone())).collect(),
        ..Store::default()
    };
    for step in steps.split("; ") {
        let [second, pod, outcome] = step.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{step}") };
        let refusal = store.refusal(&leader.webhook.0, pod, second.parse().unwrap());
        match outcome {
            "goes" | "goes unseen" | "stays" => assert_eq!(refusal, None, "{step} of {steps}"),
            _ => assert!(refusal.as_ref().is_some_and(|why| why.contains(outcome)), "{step} of {steps}: {refusal:?}"),
        }
        let gone = outcome.starts_with("goes").then(|| store.pods.remove(pod)).flatten();
        gone.filter(|_| outcome == "goes").inspect(|pod| leader.remove(pod));
    }
}

fn with(mut objects: Vec<Value>, at: usize, change: &Value) -> Vec<Value> {
    json_patch::merge(&mut objects[at], change);
    objects
}

fn three() -> Vec<Value> {
    placed(&postgres(3), "a1 b1 c1")
}

#[test]
fn one_member_of_a_shard_goes_at_a_time() {
    let unready = json!({"status": {"conditions": []}});
    let dead = merged(node("a1", 16), &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let pending = refused(member(&postgres(3), 0));
    play(&three(), "0 orders-0 goes; 1 orders-1 orders-0 is absent; 600 orders-2 Try again once it is ready");
    play(&with(three(), 0, &unready), "0 orders-1 orders-0 is not ready; 0 orders-0 goes");
    play(&[three(), vec![dead]].concat(), "0 orders-1 orders-0 is on a node that is not ready; 0 orders-0 goes");
    play(&[three(), vec![pending]].concat(), "0 orders-1 orders-0 is pending; 0 orders-0 goes");
    play(&placed(&store(2, 2), "a1 b1 c1 a2"), "0 store-0 goes; 0 store-1 goes; 0 store-2 store-0; 0 store-3 store-1");
    play(&placed(&store(2, 1), "a1 b1"), "0 store-0 goes; 0 store-1 goes; 0 stranger goes");
}

#[test]
fn it_follows_the_budget_setting() {
    for off in ["budget=off", "enabled=false", "enabled=report", "shard-by=typo"] {
        play(&placed(&with_settings(postgres(3), off), "a1 b1 c1"), "0 orders-0 goes; 0 orders-1 goes");
    }
    for (switch, own, second) in [(true, "", "is absent"), (false, "", "goes"), (false, "budget=auto", "is absent")] {
        let cluster = custom("postgresql.cnpg.io/v1", "Cluster", "pg", &json!({"instances": 2, "enablePDB": switch}));
        let instance =
            |name, node| running(node, pod(name, &json!({"cnpg.io/cluster": "pg", "cnpg.io/instanceName": name})));
        let objects = [with_settings(cluster, own), instance("pg-1", "a1"), instance("pg-2", "b1")];
        play(&objects, &format!("0 pg-1 goes; 0 pg-2 {second}"));
    }
}

#[test]
fn a_grant_lapses_only_if_its_pod_has_stayed() {
    play(&three(), "0 orders-0 stays; 1 orders-1 orders-0 is being evicted; 5 orders-1 goes");
    play(&three(), "0 orders-0 stays; 1 orders-1 being evicted; 2 orders-0 goes");
    play(&three(), "0 orders-0 goes unseen; 1 orders-1 being evicted; 9 orders-1 being evicted");
}

#[test]
fn a_pod_that_something_else_holds_starves_no_sibling() {
    play(
        &three(),
        "0 orders-0 stays; 4 orders-0 stays; 8 orders-0 stays; 9 orders-1 being evicted; 12 orders-0 orders-1 has the next turn; 14 orders-1 goes",
    );
    play(
        &three(),
        "0 orders-0 stays; 4 orders-0 stays; 5 orders-1 being evicted; 8 orders-0 next turn; 18 orders-0 goes",
    );
    let status = json!({"status": {"observedGeneration": 1, "disruptionsAllowed": 0}});
    let theirs =
        merged(budget("primary", "statefulset.kubernetes.io/pod-name=orders-0", &json!({"minAvailable": 1})), &status);
    play(&[three(), vec![theirs]].concat(), "0 orders-0 stays; 0 orders-1 goes");
}

#[test]
fn members_that_will_never_come_hold_no_drain() {
    let resource = custom("acid.zalan.do/v1", "postgresql", "orders", &json!({"numberOfInstances": 5}));
    play(&[three(), vec![resource]].concat(), "0 orders-0 goes; 0 orders-1 orders-0 is absent");

    let plain = stateful_set("kv", 3, &template(&labels("app=kv"), "1"));
    let annotated = json!({"metadata": {"annotations": settings("shard-by=none")}});
    let canary = with(with(placed(&plain, "a1 b1 c1"), 2, &annotated), 3, &json!({"spec": {"template": annotated}}));
    play(&canary, "0 kv-2 goes");
    play(&canary, "0 kv-0 goes; 0 kv-2 kv-0 is absent");
}

#[test]
fn a_redis_cluster_keeps_most_of_its_primaries() {
    let nodes = "a1 b1 c1 a2 b2 c2";
    play(
        &placed(&bitnami_redis(6, 1), nodes),
        "0 cache-0 goes; 1 cache-5 cache-0 has just been evicted; 19 cache-1 in 2s; 20 cache-5 goes; 99 cache-4 cache-0 is absent",
    );
    play(&placed(&bitnami_redis(6, 1), nodes), "0 cache-0 stays; 1 cache-5 just been evicted; 5 cache-5 goes");
    play(&placed(&with_settings(bitnami_redis(6, 1), "quorum=none"), nodes), "0 cache-0 goes; 0 cache-1 goes");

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
