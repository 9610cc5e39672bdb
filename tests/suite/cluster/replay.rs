//! The simulator's scheduler against the real one: on sampled states, both must allow the same nodes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::simulator::cluster::{Cluster, HOST, Phase, Pod};
use crate::simulator::scheduler::{Attempt, Rules};
use crate::simulator::{objects, states};
use crate::support::kubelet::{DRIVER_NODE, HOLD};
use crate::support::manifests::{claim, merged};
use crate::support::trial::Trial;
use crate::support::{text, within};

const SAMPLES: usize = 16;
const FIRST_EVENTS: usize = 6;

fn open_nodes(cluster: &Cluster, pod: &Pod, rules: Rules) -> BTreeSet<String> {
    Attempt::new(cluster, pod, rules).open_nodes().iter().map(|node| node.name.clone()).collect()
}

/// States in which a rule of ours closes some node to a pod, once that pod is taken off its own.
fn samples() -> Vec<(Cluster, String)> {
    let sample = |(turn, mut cluster): (usize, Cluster)| {
        let is_telling =
            |pod: &&Pod| open_nodes(&cluster, pod, Rules::All) != open_nodes(&cluster, pod, Rules::NoWebhook);
        let name = cluster.pods.values().filter(is_telling).cycle().nth(turn)?.name.clone();
        cluster.pods.get_mut(&name)?.node = None;
        Some((cluster, name))
    };
    let states = (100..200).flat_map(|seed| states(seed).take(FIRST_EVENTS).skip(2).step_by(3));
    let samples: Vec<_> = states.enumerate().filter_map(sample).take(SAMPLES).collect();
    assert_eq!(samples.len(), SAMPLES);
    samples
}

/// The pod with nothing that would change it: no owner, no kubelet, and no claim that has yet to be bound.
fn held(cluster: &Cluster, pod: &Pod) -> Value {
    let metadata = json!({"namespace": null, "ownerReferences": null, "labels": pod.labels, "annotations": {HOLD: ""}});
    let mut object = merged(Value::clone(&pod.object), &json!({"metadata": metadata, "spec": {"nodeName": pod.node}}));
    if pod.node.is_some() || cluster.volume(&pod.name).is_none() {
        object["spec"]["volumes"] = Value::Null;
    }
    object
}

fn build(trial: &Trial, cluster: &Cluster, subject: &str) {
    for node in cluster.nodes.values() {
        trial.create(&merged(objects::node(node), &json!({"metadata": {"labels": {DRIVER_NODE: node.labels[HOST]}}})));
    }
    for pod in cluster.pods.values().filter(|pod| pod.node.is_some()) {
        trial.create(&held(cluster, pod));
        if pod.phase == Phase::Terminating {
            trial.api.call("DELETE", &trial.path(&format!("pods/{}", pod.name)), &json!({"gracePeriodSeconds": 600}));
        }
    }
    if let Some(mut volume) = cluster.volume(subject).cloned() {
        volume.key = if volume.key == HOST { DRIVER_NODE } else { volume.key };
        let spec = json!({
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "zonal",
            "csi": {"driver": "disk.test", "volumeHandle": trial.namespace},
        });
        let volume = trial.create(&merged(objects::volume(&trial.namespace, &volume), &json!({"spec": spec})));
        let bound = json!({"spec": {"volumeName": volume["metadata"]["name"]}});
        let claim = trial.create(&merged(claim(&format!("data-{subject}"), "zonal"), &bound));
        crate::support::until("the claim is bound", || {
            trial.api.get(&trial.path_of(&claim))["status"]["phase"] == "Bound"
        });
    }
    trial.catch_up();
}

/// Each node that the scheduler picks is cordoned, which changes no count, until it refuses the pod.
fn really_open(trial: &Trial, pod: &Value, expected: usize) -> BTreeSet<String> {
    let (name, mut open) = (text(&pod["metadata"]["name"]), BTreeSet::new());
    loop {
        trial.create(pod);
        // A refusal may come from a cache that still holds the last pod, so one that is not expected must last.
        let answer = within(15, || {
            let stored = trial.pod(name);
            let is_refused = stored["status"]["conditions"][0]["reason"] == "Unschedulable" && open.len() >= expected;
            let node = stored["spec"]["nodeName"].as_str().map(String::from);
            (node.is_some() || is_refused).then_some(node)
        });
        let Some(node) = answer.flatten() else { return open };
        trial.cordon(&node, true);
        trial.restart(name);
        open.insert(node);
        trial.catch_up();
    }
}

#[test]
fn the_real_scheduler_allows_the_nodes_that_the_model_does() {
    let (samples, mut trial) = (samples(), Trial::bare(&[]));
    for (round, (cluster, name)) in samples.iter().enumerate() {
        trial.reset(&format!("round-{round}"), false);
        build(&trial, cluster, name);
        let pod = &cluster.pods[name];
        let expected = open_nodes(cluster, pod, Rules::All);
        assert_eq!(
            really_open(&trial, &held(cluster, pod), expected.len()),
            expected,
            "sample {round}: {}",
            pod.object
        );
    }
}
