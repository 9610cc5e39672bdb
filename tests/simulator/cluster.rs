//! What the API server holds, and the writes that it takes. Each change goes to the watches.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::Value;

use super::history::{Database, Disk, OwnRule, Workload};
use super::objects;
use super::promises::Expected;
use super::scheduler::selects;

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Drain {
    None,
    UnderWay,
    ThenRemove,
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

/// How a set's pods are divided into shards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Division {
    OrdinalMod(usize),
    /// `turns` is how often it has been paired anew.
    Redis {
        pods: usize,
        replicas: usize,
        turns: usize,
    },
}

#[derive(Clone)]
pub struct Set {
    pub name: String,
    pub database: Database,
    pub replicas: usize,
    pub disk: Disk,
    pub own_rule: OwnRule,
    pub is_ordered: bool,
    pub settings: BTreeMap<&'static str, &'static str>,
    pub generation: u64,
    pub revision: u64,
    pub turns: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    New,
    Refused,
    Starting,
    Ready,
    Terminating,
}

#[derive(Clone)]
pub struct Pod {
    pub name: String,
    pub set: usize,
    pub ordinal: usize,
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
    /// None if it missed the webhook.
    pub expected: Option<Expected>,
}

#[derive(Clone)]
pub struct Volume {
    pub key: &'static str,
    pub domain: String,
    /// For how long the webhook had been up, in all, when it was made.
    pub made_at: u64,
}

#[derive(Clone)]
pub struct Budget {
    pub object: Value,
    pub selector: LabelSelector,
    pub min_available: usize,
}

#[derive(Clone)]
pub struct Change {
    pub api_version: String,
    pub json: Rc<str>,
    pub is_deleted: bool,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub second: u64,
    pub nodes: BTreeMap<String, Node>,
    pub sets: Vec<Set>,
    pub pods: BTreeMap<String, Pod>,
    /// By the name of the pod. A claim has no volume until its pod is scheduled.
    pub claims: BTreeMap<String, Option<Volume>>,
    pub budgets: BTreeMap<String, Budget>,
    pub waits: Value,
    /// By pod: when a drain was last refused, and why.
    pub refusals: BTreeMap<String, (u64, String)>,
    /// By pod, until it is ready again: when our webhook let it go, and how its set was divided then.
    pub granted: BTreeMap<String, (u64, Division)>,
    /// Zones in which no node can be launched.
    pub dead_zones: BTreeSet<String>,
    /// By kind, as each has a watch of its own.
    pub changes: BTreeMap<String, Vec<Change>>,
    pub version: u64,
    pub log: Vec<String>,
}

impl Node {
    pub fn zone(&self) -> &str {
        &self.labels[ZONE]
    }
}

impl Volume {
    pub fn reaches(&self, node: &Node) -> bool {
        node.labels[self.key] == self.domain
    }
}

impl Division {
    pub fn shard(self, ordinal: usize) -> Option<usize> {
        match self {
            Self::OrdinalMod(shards) => Some(ordinal % shards),
            Self::Redis { pods, replicas, turns } => {
                let primaries = pods / (replicas + 1);
                let mut others: Vec<_> = (primaries..pods).collect();
                others.rotate_left(1);
                let as_replica =
                    others.iter().position(|other| *other == ordinal).map(|turn| (turn / replicas + turns) % primaries);
                if ordinal < primaries { Some(ordinal) } else { as_replica }
            }
        }
    }
}

impl Set {
    pub fn new(name: String, Workload { database, size, disk, own_rule, is_ordered, settings, .. }: Workload) -> Self {
        let settings_now = BTreeMap::new();
        let mut set = Self {
            name,
            database,
            replicas: 0,
            disk,
            own_rule,
            is_ordered,
            settings: settings_now,
            generation: 0,
            revision: 0,
            turns: 0,
        };
        [("shard-by", "ordinal-mod:2")].into_iter().chain(settings).for_each(|setting| set.configure(setting));
        set.scale(size);
        set.settings.extend(set.is_live().then_some(("membership", "live")));
        set
    }

    pub fn configure(&mut self, (name, value): (&'static str, &'static str)) {
        if name != "shard-by" || self.database == Database::Sharded {
            self.settings.insert(name, value);
        }
    }

    /// No shard gets more members than there can be zones.
    pub fn scale(&mut self, size: usize) {
        let replicas = match self.database {
            Database::Postgres => size + 1,
            Database::Sharded => 2 * size + 2,
            Database::Redis { is_live: false, .. } if self.replicas > 0 => return,
            Database::Redis { replicas, .. } => (3 + size / 3) * (replicas + 1),
        };
        if replicas != self.replicas {
            (self.replicas, self.generation) = (replicas, self.generation + 1);
            // The chart writes the list of peers into the template.
            self.revision += u64::from(matches!(self.database, Database::Redis { .. }));
        }
    }

    pub fn division(&self) -> Division {
        match self.database {
            Database::Postgres => Division::OrdinalMod(1),
            Database::Sharded => {
                Division::OrdinalMod(self.settings["shard-by"]["ordinal-mod:".len()..].parse().unwrap())
            }
            Database::Redis { replicas, .. } => Division::Redis { pods: self.replicas, replicas, turns: self.turns },
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.database, Database::Redis { is_live: true, .. })
    }

    pub fn is_primary(&self, ordinal: usize) -> bool {
        self.division().shard(ordinal) == Some(ordinal)
    }

    pub fn setting(&self, name: &str, default: &'static str) -> &'static str {
        self.settings.get(name).unwrap_or(&default)
    }

    pub fn pod_name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.name)
    }

    /// The names of the other members of a pod's shard.
    pub fn siblings(&self, ordinal: usize) -> Vec<String> {
        self.siblings_among(ordinal, self.replicas, self.division())
    }

    pub fn siblings_among(&self, ordinal: usize, pods: usize, division: Division) -> Vec<String> {
        let others = (0..pods).filter(|other| *other != ordinal && ordinal < pods);
        others
            .filter(|other| division.shard(*other) == division.shard(ordinal))
            .map(|other| self.pod_name(other))
            .collect()
    }
}

impl Cluster {
    pub fn note(&mut self, line: &str) {
        self.log.push(format!("{:>5}s {line}", self.second));
    }

    pub fn publish(&mut self, object: &Value, is_deleted: bool) {
        self.version += 1;
        let [kind, api_version] = ["kind", "apiVersion"].map(|field| object[field].as_str().unwrap().to_owned());
        let change = Change { api_version, json: object.to_string().into(), is_deleted };
        self.changes.entry(kind).or_default().push(change);
    }

    pub fn new_uid(&mut self) -> String {
        self.version += 1;
        format!("00000000-0000-0000-0000-{:012x}", self.version)
    }

    pub fn volume(&self, pod: &str) -> Option<&Volume> {
        self.claims.get(pod)?.as_ref()
    }

    /// The node of a pod that is bound, and not leaving.
    pub fn node_of(&self, pod: &str) -> Option<&Node> {
        self.nodes.get(self.pods.get(pod).filter(|pod| pod.phase != Phase::Terminating)?.node.as_ref()?)
    }

    pub fn is_ready(&self, pod: &str) -> bool {
        self.pods.get(pod).is_some_and(|pod| pod.phase == Phase::Ready)
    }

    pub fn pods_on(&self, node: &str) -> Vec<String> {
        let on_node = self.pods.values().filter(|pod| pod.node.as_deref() == Some(node));
        on_node.map(|pod| pod.name.clone()).collect()
    }

    pub fn put_node(&mut self, node: Node) {
        self.publish(&objects::node(&node), false);
        self.nodes.insert(node.name.clone(), node);
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        let mut node = self.nodes[name].clone();
        edit(&mut node);
        for pod in self.pods_on(name) {
            if node.is_down && self.is_ready(&pod) {
                self.edit_pod(&pod, |pod| pod.phase = Phase::Starting);
            }
        }
        self.put_node(node);
    }

    /// The last node stays, since the webhook itself runs on one.
    pub fn remove_node(&mut self, name: &str) {
        if self.nodes.len() == 1 {
            return self.edit_node(name, |node| node.drain = Drain::None);
        }
        let node = self.nodes.remove(name).unwrap();
        self.publish(&objects::node(&node), true);
        self.pods_on(name).iter().for_each(|pod| self.remove_pod(pod));
    }

    pub fn publish_set(&mut self, index: usize) {
        let (set, pods) = (&self.sets[index], || self.pods.values().filter(|pod| pod.set == index));
        let object =
            objects::stateful_set(set, pods().count(), pods().filter(|pod| pod.revision == set.revision).count());
        self.publish(&object, false);
    }

    /// The database is heard at once. Asking it is tested against real servers.
    pub fn publish_layout(&mut self, index: usize) {
        if self.sets[index].is_live() {
            self.publish(&objects::layout_record(&self.sets[index]), false);
        }
    }

    pub fn put_pod(&mut self, mut pod: Pod) {
        pod.version = self.version;
        self.publish(&objects::stored_pod(&pod), false);
        self.pods.insert(pod.name.clone(), pod);
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods.remove(name).unwrap();
        edit(&mut pod);
        self.put_pod(pod);
    }

    pub fn remove_pod(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.publish(&objects::stored_pod(&pod), true);
        self.publish_set(pod.set);
    }

    /// A pod that has a node stays until its kubelet has stopped it.
    pub fn delete_pod(&mut self, name: &str) {
        match self.pods[name].node {
            Some(_) => self.edit_pod(name, |pod| pod.phase = Phase::Terminating),
            None => self.remove_pod(name),
        }
    }

    /// Why the budgets refuse a pod's eviction, if they do.
    pub fn budget_refusal(&self, name: &str) -> Option<String> {
        let pod = &self.pods[name];
        pod.node.as_ref()?;
        let budgets: Vec<_> =
            self.budgets.iter().filter(|(_, budget)| selects(&budget.selector, &pod.labels)).collect();
        let healthy = |budget: &Budget| {
            self.pods.values().filter(|pod| pod.phase == Phase::Ready && selects(&budget.selector, &pod.labels)).count()
        };
        match budgets[..] {
            [_, _, ..] => Some("it is under two budgets".into()),
            [(name, budget)] if pod.phase == Phase::Ready && healthy(budget) <= budget.min_available => {
                Some(format!("budget {name} needs {}", budget.min_available))
            }
            _ => None,
        }
    }
}
