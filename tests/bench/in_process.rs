//! The largest sizes, with the index filled through the watch's own code but no API server.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shardspread::{Offline, Verb, WriteOutcome};

use crate::support::api::RUNTIME;
use crate::support::manifests::{
    claim, custom, deployment, labels, member, merged, node, owned_by, review, settings, stateful_set, store, template,
    with_volumes,
};
use crate::support::process::{run, shardspread};
use crate::support::{ZONE, text};
use crate::{Samples, judge, peak_mib};

const PAGE: usize = 250;

fn list(webhook: &Offline, count: usize, make: impl Fn(usize) -> Value) {
    let first = make(0);
    let pages = (0..count).step_by(PAGE).map(|start| {
        json!({"metadata": {}, "items": (start..count.min(start + PAGE)).map(&make).collect::<Vec<_>>()}).to_string()
    });
    webhook.relist(text(&first["apiVersion"]), text(&first["kind"]), pages).unwrap();
}

fn node_name(index: usize) -> String {
    format!("{}-node-{index:05}.compute.internal", ["a", "b", "c"][index % 3])
}

fn admit(webhook: &Offline, review: &str) -> String {
    let answer = String::from_utf8(RUNTIME.block_on(webhook.review(review.as_bytes())).unwrap()).unwrap();
    assert!(answer.contains("JSONPatch"), "{answer}");
    answer
}

/// For each node: two Postgres clusters of three with their volumes, and 24 other pods in
/// Deployments of ten. For each ten nodes, a namespace.
struct Scale(usize);

impl Scale {
    fn meta(&self, object: Value, group: usize, uid: usize) -> Value {
        let meta = json!({"namespace": format!("team-{}", group % (self.0 / 10)), "uid": format!("00000000-0000-4000-8000-{uid:012}")});
        merged(object, &json!({"metadata": meta}))
    }

    fn database(&self, index: usize) -> Value {
        let labels = labels(&format!(
            "application=spilo,cluster-name=database-{index},team=platform,controller-revision-hash=database-{index}-6b7c9d"
        ));
        self.meta(
            with_volumes(stateful_set(&format!("database-{index}"), 3, &template(&labels, "250m")), "zonal"),
            index,
            index,
        )
    }

    fn service(&self, index: usize) -> Value {
        let labels = labels(&format!(
            "app.kubernetes.io/name=service-{index},app.kubernetes.io/instance=service-{index},app.kubernetes.io/version=1.2.3"
        ));
        self.meta(deployment(&format!("service-{index}"), 10, &template(&labels, "100m")), index, index)
    }

    fn pod(&self, index: usize) -> Value {
        let (pod, group) = match index.checked_sub(self.0 * 6) {
            None => (member(&self.database(index / 3), index % 3), index / 3),
            Some(other) => {
                let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": format!("service-{}-5d8f7c9b6", other / 10), "uid": format!("{:036}", other / 10)}});
                let own = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("service-{}-5d8f7c9b6-{other:05}", other / 10), "labels": {"pod-template-hash": "5d8f7c9b6"}}});
                (merged(merged(self.service(other / 10)["spec"]["template"].take(), &own), &owned_by(&set)), other / 10)
            }
        };
        // Padded to the size of a real pod, most of which is skipped.
        let status = json!({"phase": "Running", "podIP": "127.0.0.9", "conditions": [{"type": "Ready", "status": "True"}], "message": "x".repeat(4000)});
        self.meta(
            merged(pod, &json!({"spec": {"nodeName": node_name(index % self.0)}, "status": status})),
            group,
            index,
        )
    }

    fn list_into(&self, webhook: &Offline) {
        let nodes = self.0;
        let extra: Value = (0..20).map(|number| (format!("cloud.example.com/label-{number}"), "some-value")).collect();
        list(webhook, nodes, |index| merged(node(&node_name(index), 64), &json!({"metadata": {"labels": extra}})));
        list(
            webhook,
            nodes / 10,
            |index| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{index}"), "labels": settings("enabled=true")}}),
        );
        list(webhook, nodes * 2, |index| self.database(index));
        list(webhook, nodes * 24 / 10, |index| self.service(index));
        list(webhook, nodes * 6, |index| {
            let claim = claim(&format!("data-database-{}-{}", index / 3, index % 3), "zonal");
            self.meta(merged(claim, &json!({"spec": {"volumeName": format!("pvc-{index:036}")}})), index / 3, index)
        });
        list(webhook, nodes * 6, |index| {
            let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [&node_name(index % nodes)[..1]]}]});
            custom(
                "v1",
                "PersistentVolume",
                &format!("pvc-{index:036}"),
                &json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}),
            )
        });
        list(webhook, nodes * 30, |index| self.pod(index));
    }
}

/// One decision for every namespace. Returns how many budgets it made, which are stored as a watch would.
fn lead(webhook: &Offline) -> usize {
    let mut made = 0;
    webhook.lead(Instant::now(), Duration::from_mins(5), |namespace, request| {
        if request.verb == Verb::ApplyBudget {
            let stored =
                json!({"metadata": {"namespace": namespace, "uid": format!("00000000-0000-4000-8000-{made:012}")}});
            let budget = merged(request.body.clone(), &stored).to_string();
            webhook.observe("policy/v1", "PodDisruptionBudget", &budget, false).unwrap();
            made += 1;
        }
        WriteOutcome::Done
    });
    made
}

pub fn memory() {
    let (webhook, scale) = (Offline::new("", "").unwrap(), Scale(5000));
    for pass in ["list", "relist"] {
        scale.list_into(&webhook);
        admit(&webhook, &review("team-0", &member(&scale.database(0), 0)).to_string());
        assert_eq!(lead(&webhook), if pass == "list" { 10_000 } else { 0 });
        judge(
            &format!("peak MiB after the {pass} of 5,000 nodes and 150,000 pods, as leader"),
            peak_mib(std::process::id()),
            128.0,
        );
    }
}

pub fn drain_plan() {
    let (webhook, mut samples) = (Offline::new("", "").unwrap(), Samples::default());
    Scale(5000).list_into(&webhook);
    for _ in 0..3 {
        assert_eq!(samples.time(|| webhook.drain_waves()).iter().map(Vec::len).sum::<usize>(), 5000);
    }
    println!("  {} waves", webhook.drain_waves().len());
    judge("seconds for 5,000 nodes and 150,000 pods", samples.percentile(100) / 1000.0, 2.0);
}

pub fn scale() {
    let mut sizes = [500, 5000].map(|nodes| (Scale(nodes), Offline::new("", "").unwrap(), Samples::default()));
    for (scale, webhook, _) in &sizes {
        scale.list_into(webhook);
    }
    // In turn, so that noise hits both alike, and each time for another workload.
    for round in 0..10_000 {
        for (scale, webhook, samples) in &mut sizes {
            let set = scale.database(round * 7 % (scale.0 * 2));
            let review = review(text(&set["metadata"]["namespace"]), &member(&set, round % 3)).to_string();
            samples.time(|| admit(webhook, &review));
        }
    }
    for (scale, _, samples) in &sizes {
        samples.print(&format!("a member's review at {} nodes", scale.0));
    }
    judge("large / small", sizes[1].2.median() / sizes[0].2.median(), 2.0);
}

/// The first review on a fresh index: it builds the topology, seats the workload and plans it.
fn cold(name: &str, set: &Value, nodes: usize, make: impl Fn(usize) -> Value) -> f64 {
    let mut samples = Samples::default();
    let started = Instant::now();
    while samples.0.len() < 5 || started.elapsed().as_secs() < 2 {
        let webhook =
            Offline::new("", &merged(set.clone(), &json!({"metadata": {"namespace": "shop"}})).to_string()).unwrap();
        list(&webhook, nodes, &make);
        let review = review("shop", &member(set, 0)).to_string();
        assert!(!samples.time(|| admit(&webhook, &review)).contains("warnings"));
    }
    samples.print(name);
    samples.median()
}

pub fn plan() {
    let even = |index| node(&node_name(index), 64);
    let small = cold("500 shards of 3 on 1,000 nodes", &store(500, 3), 1000, even);
    let large = cold("5,000 shards of 3 on 1,000 nodes", &store(5000, 3), 1000, even);
    let uneven = |index: usize| {
        node(&format!("{}{index}", ["a", "a", "b", "c"][index % 4]), 2 + u32::from(index.is_multiple_of(7)))
    };
    cold("500 of 3 on 1,000 full nodes, uneven zones", &store(500, 3), 1000, uneven);
    cold("10 of 3 on 24 full nodes, uneven zones", &store(10, 3), 24, uneven);
    judge("ms for 500 shards", small, 50.0);
    judge("ten times the shards", large / small, 15.0);
}

/// The binary, which admits each member in turn and schedules it.
pub fn plan_command() {
    let [small, large] = [(500, 100), (5000, 1000)].map(|(shards, nodes)| {
        let (mut samples, arguments) =
            (Samples::default(), format!("plan -f - --zones 3 --nodes-per-zone {nodes} -o json"));
        for _ in 0..3 {
            samples.time(|| run(shardspread().args(arguments.split(' ')), store(shards, 3).to_string())).ok();
        }
        samples.print(&format!("{} members on {} nodes", shards * 3, nodes * 3));
        samples.median()
    });
    judge("ten times both", large / small, 20.0);
}
