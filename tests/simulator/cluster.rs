//! What the API server holds, and the writes that it takes. Each change goes to the watches.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::checks::Reason;
use super::database::Member;
use super::excuses::Excuse;
use super::history::Disk;
use super::objects;
use super::placement_checks::Owed;
use super::reviews::Review;
use super::watches::{Change, Kind};
use super::workload::{Set, Workload};

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The seconds for which the pods of a deleted Node stay as they were.
const COLLECTED_AFTER: u64 = 60;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drain {
    None,
    UnderWay,
    ThenDelete,
}

#[derive(Clone)]
pub struct Node {
    pub name: String,
    pub labels: Labels,
    pub cores: i64,
    pub is_cordoned: bool,
    pub is_down: bool,
    pub drain: Drain,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    New,
    /// The scheduler has found no node for it.
    Refused,
    Starting,
    Ready,
    Terminating,
}

/// A pod's place, as indexes into the cluster's workloads and that workload's StatefulSets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub workload: usize,
    pub set: usize,
    pub ordinal: usize,
}

#[derive(Clone)]
pub struct Pod {
    pub name: String,
    pub slot: Slot,
    pub revision: u64,
    pub uid: String,
    pub version: u64,
    pub labels: Labels,
    /// As it was stored, after admission.
    pub object: Rc<Value>,
    pub spec: Rc<PodSpec>,
    /// As it would be with no webhook.
    pub own_spec: Rc<PodSpec>,
    pub node: Option<String>,
    pub phase: Phase,
    /// The second at which its kubelet, or the collector of orphaned pods, next acts on it.
    pub due_at: u64,
    /// None if it missed the webhook.
    pub owed: Option<Rc<Owed>>,
}

#[derive(Clone)]
pub struct Volume {
    pub key: &'static str,
    pub domain: String,
    /// The cluster's version once it was bound.
    pub version: u64,
    /// The leader's working time when it was made.
    pub made_at: u64,
}

#[derive(Clone)]
pub struct Budget {
    pub object: Value,
    pub selector: LabelSelector,
    pub min_available: usize,
}

#[derive(Clone)]
pub enum StopCause {
    /// An eviction, or a rollout's delete.
    Disruption(Rc<Review>),
    NodeDeleted,
    /// A person, a scale-down, or the outage of a node.
    Other,
}

/// The last time that a pod of some name stopped running.
#[derive(Clone)]
pub struct Stop {
    pub cause: StopCause,
    pub second: u64,
    /// The version of the first write after it stopped.
    pub version: u64,
    /// The version at which the pod stopped reading Ready. None while it still does, on a deleted Node.
    pub shown_at: Option<u64>,
}

/// The last time that a pod of some name was deleted from a node.
#[derive(Clone, Copy)]
pub struct Departure {
    pub second: u64,
    pub version: u64,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub second: u64,
    pub nodes: BTreeMap<String, Node>,
    pub workloads: Vec<Workload>,
    pub pods: BTreeMap<String, Pod>,
    /// By the name of the pod. A claim has no volume until its pod is scheduled.
    pub claims: BTreeMap<String, Option<Volume>>,
    /// The claims that are being deleted, by pod, each with the second at which `rebalance` had that checked.
    pub deleted_claims: BTreeMap<String, u64>,
    pub budgets: BTreeMap<String, Budget>,
    /// The data of the ConfigMap of ended waits.
    pub waits: Value,
    /// By the name of the pod.
    pub stops: BTreeMap<String, Stop>,
    /// By the name of the pod.
    pub departures: BTreeMap<String, Departure>,
    /// The pods that never become Ready, each as its name and its revision.
    pub crashing: BTreeSet<(String, u64)>,
    /// Zones in which no node can be launched.
    pub dead_zones: BTreeSet<String>,
    pub changes: BTreeMap<Kind, Vec<Change>>,
    pub version: u64,
    /// The second of the last write, not counting Leases that are only renewed.
    pub last_activity: u64,
    pub log: Vec<String>,
}

/// The name and the hostname of a node both begin with its zone's one letter.
pub fn zone_of(node_or_zone: &str) -> &str {
    &node_or_zone[..1]
}

impl Node {
    pub fn zone(&self) -> &str {
        zone_of(&self.name)
    }
}

impl Volume {
    pub fn reaches(&self, node: &Node) -> bool {
        node.labels[self.key] == self.domain
    }

    pub fn zone(&self) -> &str {
        zone_of(&self.domain)
    }
}

impl Cluster {
    pub fn note(&mut self, line: &str) {
        self.log.push(format!("{:>5}s {line}", self.second));
    }

    fn add_change(&mut self, kind: Kind, name: &str, json: String, is_deleted: bool) {
        self.version += 1;
        if kind != Kind::Lease {
            self.last_activity = self.second;
        }
        let change =
            Change { name: name.into(), version: self.version, second: self.second, json: json.into(), is_deleted };
        self.changes.entry(kind).or_default().push(change);
    }

    pub fn publish(&mut self, kind: Kind, object: &Value) {
        self.add_change(kind, object["metadata"]["name"].as_str().unwrap(), object.to_string(), false);
    }

    pub fn publish_deletion(&mut self, kind: Kind, object: &Value) {
        self.add_change(kind, object["metadata"]["name"].as_str().unwrap(), object.to_string(), true);
    }

    pub fn new_uid(&mut self) -> String {
        self.version += 1;
        format!("00000000-0000-0000-0000-{:012x}", self.version)
    }

    pub fn set(&self, slot: Slot) -> &Set {
        &self.workloads[slot.workload].sets[slot.set]
    }

    pub fn workload_of(&self, pod: &Pod) -> &Workload {
        &self.workloads[pod.slot.workload]
    }

    pub fn pods_of_set(&self, workload: usize, set: usize) -> impl Iterator<Item = &Pod> {
        self.pods.values().filter(move |pod| pod.slot.workload == workload && pod.slot.set == set)
    }

    pub fn volume(&self, pod: &str) -> Option<&Volume> {
        self.claims.get(pod)?.as_ref()
    }

    /// The node of a pod that is bound, and not leaving.
    pub fn node_of(&self, pod: &str) -> Option<&Node> {
        self.nodes.get(self.pods.get(pod).filter(|pod| pod.phase != Phase::Terminating)?.node.as_ref()?)
    }

    /// Whether the pod has no node, and has its volume on this node's own disk.
    pub fn is_away_from_disk_on(&self, pod: &str, node: &Node) -> bool {
        self.node_of(pod).is_none() && self.volume(pod).is_some_and(|volume| volume.key == HOST && volume.reaches(node))
    }

    /// What the API server says of the pod.
    pub fn is_ready(&self, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|pod| pod.phase == Phase::Ready)
    }

    /// Whether the pod's process runs. A pod on a deleted Node reads Ready and does not.
    pub fn is_running(&self, pod: &str) -> bool {
        self.is_ready(pod) && self.node_of(pod).is_some()
    }

    /// None for a pod that a scale-down has taken out of its database.
    pub fn member(&self, pod: &Pod) -> Option<&Member> {
        self.workload_of(pod).database.member(&pod.name)
    }

    pub fn pods_on(&self, node: &str) -> Vec<String> {
        let on_node = self.pods.values().filter(|pod| pod.node.as_deref() == Some(node));
        on_node.map(|pod| pod.name.clone()).collect()
    }

    pub fn put_node(&mut self, node: Node) {
        self.publish(Kind::Node, &objects::node(&node));
        self.nodes.insert(node.name.clone(), node);
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let mut node = self.nodes[name].clone();
        edit(&mut node);
        for pod in self.pods_on(name) {
            if node.is_down && self.is_ready(&pod) {
                self.crash(&pod);
            }
        }
        self.put_node(node);
    }

    /// The pod's process stops, and the pod stays.
    pub fn crash(&mut self, pod: &str) {
        self.stop_member(pod, StopCause::Other, Some(Reason::Excused(Excuse::NotADisruption)));
        self.edit_pod(pod, |pod| pod.phase = Phase::Starting);
    }

    /// The last node stays, since the webhook itself runs on one.
    pub fn delete_node(&mut self, name: &str) {
        if self.nodes.len() == 1 {
            return self.edit_node(name, |node| node.drain = Drain::None);
        }
        for pod in self.pods_on(name) {
            self.stop_member(&pod, StopCause::NodeDeleted, Some(Reason::Excused(Excuse::NotADisruption)));
            self.pods.get_mut(&pod).unwrap().due_at = self.second + COLLECTED_AFTER;
        }
        let node = self.nodes.remove(name).unwrap();
        self.publish_deletion(Kind::Node, &objects::node(&node));
    }

    pub fn set_object(&self, workload: usize, set: usize) -> Value {
        let revision = self.workloads[workload].sets[set].revision;
        let pods = self.pods_of_set(workload, set).count();
        let updated = self.pods_of_set(workload, set).filter(|pod| pod.revision == revision).count();
        objects::stateful_set(&self.workloads[workload], &self.workloads[workload].sets[set], pods, updated)
    }

    pub fn publish_set(&mut self, workload: usize, set: usize) {
        self.publish(Kind::StatefulSet, &self.set_object(workload, set));
    }

    fn publish_pod(&mut self, pod: &Pod, is_deleted: bool) {
        self.add_change(Kind::Pod, &pod.name, objects::stored_pod(pod), is_deleted);
        if (is_deleted || pod.phase != Phase::Ready)
            && let Some(stop) = self.stops.get_mut(&pod.name)
        {
            stop.shown_at.get_or_insert(self.version);
        }
    }

    pub fn put_pod(&mut self, mut pod: Pod) {
        pod.version = self.version;
        self.publish_pod(&pod, false);
        self.pods.insert(pod.name.clone(), pod);
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods.remove(name).unwrap();
        edit(&mut pod);
        self.put_pod(pod);
    }

    pub fn remove_pod(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.publish_pod(&pod, true);
        self.publish_set(pod.slot.workload, pod.slot.set);
        self.remove_claim_if_unused(name);
    }

    /// Stops the process in a pod, if it runs. `blame` is as for `Database::stop`.
    fn stop_member(&mut self, name: &str, cause: StopCause, blame: Option<Reason>) {
        if !self.is_running(name) {
            return;
        }
        self.stops.insert(name.into(), Stop { cause, second: self.second, version: self.version + 1, shown_at: None });
        let workload = &mut self.workloads[self.pods[name].slot.workload];
        workload.database.stop(name, self.second, blame);
        if workload.disk == Disk::None {
            workload.database.wipe(name);
        }
    }

    /// A pod that has a node stays until its kubelet has cleaned up, which takes a second.
    pub fn delete_pod(&mut self, name: &str, cause: StopCause, blame: Option<Reason>) {
        self.stop_member(name, cause, blame);
        if self.pods[name].node.is_none() {
            return self.remove_pod(name);
        }
        if self.pods[name].phase != Phase::Terminating {
            self.departures.insert(name.into(), Departure { second: self.second, version: self.version + 1 });
        }
        let due_at = if self.node_of(name).is_some() { self.second + 1 } else { self.pods[name].due_at };
        self.edit_pod(name, |pod| {
            pod.phase = Phase::Terminating;
            pod.due_at = due_at;
        });
    }

    /// A copy of what the scheduler reads.
    pub fn without_past(&self) -> Self {
        Self { nodes: self.nodes.clone(), pods: self.pods.clone(), claims: self.claims.clone(), ..Self::default() }
    }
}
