//! The StatefulSet controller, the scheduler's loop, the kubelets and `kubectl drain`.

use std::rc::Rc;

use serde_json::Value;

use super::cluster::{Cluster, Drain, HOST, Phase, Pod, Volume, ZONE};
use super::history::Disk;
use super::objects;
use super::promises::{self, Broken, Expected};
use super::scheduler::{Attempt, Rules, score};
use super::world::{Act, World};

impl Pod {
    /// `object` is `own` after admission.
    pub fn new(cluster: &Cluster, set: usize, ordinal: usize, own: &Value, object: Value) -> Self {
        let spec = |pod: &Value| Rc::new(serde_json::from_value(pod["spec"].clone()).unwrap());
        Self {
            name: cluster.sets[set].pod_name(ordinal),
            set,
            ordinal,
            revision: cluster.sets[set].revision,
            uid: String::new(),
            version: 0,
            labels: serde_json::from_value(object["metadata"]["labels"].clone()).unwrap(),
            spec: spec(&object),
            own_spec: spec(own),
            object: object.into(),
            node: None,
            phase: Phase::New,
            expected: None,
        }
    }
}

impl Cluster {
    /// What a set's controller would do next.
    pub fn acts_of_set(&self, index: usize) -> Vec<Act> {
        let set = &self.sets[index];
        let pod = |ordinal: usize| self.pods.get(&set.pod_name(ordinal));
        let is_ready = |ordinal: &usize| pod(*ordinal).is_some_and(|pod| pod.phase == Phase::Ready);
        let create = |ordinal: usize| pod(ordinal).is_none().then_some(Act::Create { set: index, ordinal });
        let delete = |pod: &Pod| (pod.phase != Phase::Terminating).then(|| Act::Delete(pod.name.clone()));
        let mut extra: Vec<_> =
            self.pods.values().filter(|pod| pod.set == index && pod.ordinal >= set.replicas).collect();
        extra.sort_by_key(|pod| pod.ordinal);
        if set.is_ordered {
            if let Some(first) = (0..set.replicas).find(|ordinal| !is_ready(ordinal)) {
                return Vec::from_iter(create(first));
            } else if let Some(last) = extra.last() {
                return Vec::from_iter(delete(last));
            }
        }
        let is_outdated = |pod: &&Pod| pod.revision != set.revision;
        let next = (0..set.replicas)
            .rev()
            .find(|ordinal| !is_ready(ordinal) || pod(*ordinal).as_ref().is_some_and(is_outdated));
        let updated = next.and_then(pod).filter(is_outdated);
        (0..set.replicas).filter_map(create).chain(extra.into_iter().chain(updated).filter_map(delete)).collect()
    }

    pub fn acts_of_pod(&self, pod: &Pod) -> Option<Act> {
        let Some(node) = pod.node.as_ref().map(|node| &self.nodes[node]) else {
            let can_run = || !Attempt::new(self, pod, Rules::All).open_nodes().is_empty();
            return (pod.phase == Phase::New || can_run()).then(|| Act::Schedule(pod.name.clone()));
        };
        let is_due = self.refusals.get(&pod.name).is_none_or(|(at, _)| *at < self.second);
        if node.drain != Drain::None && pod.phase != Phase::Terminating && is_due {
            return Some(Act::Evict(pod.name.clone()));
        }
        (!node.is_down && pod.phase != Phase::Ready).then(|| Act::Kubelet(pod.name.clone()))
    }

    pub fn run_kubelet(&mut self, name: &str) {
        if self.pods[name].phase == Phase::Terminating {
            return self.remove_pod(name);
        }
        self.granted.remove(name);
        self.edit_pod(name, |pod| pod.phase = Phase::Ready);
    }
}

impl World {
    pub fn create(&mut self, set: usize, ordinal: usize) -> Result<(), Broken> {
        let (own, name) =
            (objects::new_pod(&self.cluster.sets[set], ordinal), self.cluster.sets[set].pod_name(ordinal));
        if self.cluster.sets[set].disk != Disk::None && !self.cluster.claims.contains_key(&name) {
            self.cluster.claims.insert(name.clone(), None);
            self.cluster.publish(&objects::claim(&name, None, false), false);
        }
        let (mut object, mut expected) = (own.clone(), None);
        if self.is_webhook_up {
            let replica = &mut self.replicas[self.rng.usize(..2)];
            // A replica reads a set that it has not seen, or that does not account for the pod.
            replica.deliver(&self.cluster, "StatefulSet", usize::MAX);
            // The promises are about the pairing that is known.
            if self.cluster.sets[set].is_live() {
                replica.deliver(&self.cluster, "Lease", usize::MAX);
            }
            object = replica.admit(&own)?;
            expected = Some(Expected::new(
                &self.cluster,
                set,
                ordinal,
                &replica.lagging_kinds(&self.cluster),
                self.autoscaler,
            ));
        }
        let mut pod =
            Pod { uid: self.cluster.new_uid(), expected, ..Pod::new(&self.cluster, set, ordinal, &own, object) };
        if let Some(fault) = self.fault {
            // Only the scheduler sees it, or else the leader would notice and mend what the old one did not.
            let mut faulty = Value::clone(&pod.object);
            fault.put_back(&self.cluster, &mut faulty);
            pod.spec = Rc::new(serde_json::from_value(faulty["spec"].take()).unwrap());
        }
        self.cluster.note(&format!("{name} is created with {}", describe(&pod)));
        self.cluster.put_pod(pod);
        self.cluster.publish_set(set);
        Ok(())
    }

    /// Steering is one score among several, so now and then another node wins.
    pub fn schedule(&mut self, name: &str) -> Result<(), Broken> {
        let (cluster, pod) = (&self.cluster, &self.cluster.pods[name]);
        let mut open = Attempt::new(cluster, pod, Rules::All).open_nodes();
        promises::check_attempt(cluster, pod, open.len())?;
        self.rng.shuffle(&mut open);
        let heeds_steering = self.rng.u8(..8) > 0;
        let Some(node) = open.into_iter().max_by_key(|node| if heeds_steering { score(node, &pod.spec) } else { 0 })
        else {
            self.cluster.note(&format!("{name} is refused"));
            self.cluster.edit_pod(name, |pod| pod.phase = Phase::Refused);
            return Ok(());
        };
        let (node, broken) = (node.clone(), promises::check_binding(cluster, pod, node, self.uptime));
        self.cluster.note(&format!("{name} is bound to {}", node.name));
        if let Some(None) = self.cluster.claims.get(name) {
            let key = if self.cluster.sets[self.cluster.pods[name].set].disk == Disk::Local { HOST } else { ZONE };
            let volume = Volume { key, domain: node.labels[key].clone(), made_at: self.uptime };
            self.cluster.publish(&objects::claim(name, Some(&node.name), false), false);
            self.cluster.publish(&objects::volume(name, &volume), false);
            self.cluster.publish(&objects::claim(name, Some(&node.name), true), false);
            self.cluster.claims.insert(name.into(), Some(volume));
        }
        self.cluster.edit_pod(name, |pod| (pod.node, pod.phase) = (Some(node.name), Phase::Starting));
        broken
    }
}

fn describe(pod: &Pod) -> String {
    let decision = pod.object["metadata"]["annotations"]["shardspread.io/decision"].as_str().unwrap_or_default();
    let Ok(decision) = serde_json::from_str::<Value>(decision) else { return "no rules".into() };
    let excluded = decision["rules"]["nodeRequirements"].as_array().into_iter().flatten();
    let excluded: Vec<_> = excluded.map(|rule| format!(", not in {}", rule["values"])).collect();
    format!("shard {}, {}{}", decision["shard"], decision["why"], excluded.concat()).replace('"', "")
}
