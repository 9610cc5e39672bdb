//! The cluster, the replicas and the clock, and the order in which things happen to them.

use std::collections::BTreeSet;
use std::time::Instant;

use fastrand::Rng;
use serde_json::json;

use super::autoscaler::CORES;
use super::cluster::{Cluster, Drain, Set};
use super::drains::Store;
use super::history::{Autoscaler, Disk, Event, History, Then, ZONES};
use super::objects;
use super::promises::{self, Broken, Promise};
use super::replicas::{Fault, Replica};

/// Longer than any wait that ends, and than the longest pause between two recreations of a pod.
const QUIET: u64 = 600;
/// A cluster that takes more steps than this to come to rest never will.
const RESTLESS: u64 = 5000;

#[derive(Debug, PartialEq)]
pub enum Act {
    Create { set: usize, ordinal: usize },
    Delete(String),
    Schedule(String),
    Kubelet(String),
    Evict(String),
    RemoveNode(String),
    Launch(&'static str),
    Deliver { replica: usize, kind: String },
    Lead,
    Wait { seconds: u64 },
}

pub struct World {
    pub cluster: Cluster,
    pub replicas: [Replica; 2],
    pub store: Store,
    pub leader: usize,
    pub is_webhook_up: bool,
    /// The seconds for which the webhook has been up.
    pub uptime: u64,
    pub autoscaler: Autoscaler,
    pub nodes_made: usize,
    pub fault: Option<Fault>,
    pub rng: Rng,
    pub start: Instant,
    pub steps: u64,
    /// The leader's Events so far, so that each is logged once.
    pub events: BTreeSet<String>,
}

impl World {
    pub fn new(history: &History, fault: Option<Fault>) -> Self {
        let mut world = Self {
            cluster: Cluster { waits: json!({}), ..Cluster::default() },
            replicas: [Replica::new(), Replica::new()],
            store: Store::default(),
            leader: 0,
            is_webhook_up: true,
            uptime: 0,
            autoscaler: history.autoscaler,
            nodes_made: 0,
            fault,
            rng: Rng::with_seed(0),
            start: Instant::now(),
            steps: 0,
            events: BTreeSet::new(),
        };
        world.cluster.publish(&objects::namespace(), false);
        if history.autoscaler == Autoscaler::Karpenter {
            world.cluster.publish(&objects::node_pool(), false);
        }
        history.nodes.iter().for_each(|(zone, cores)| world.add_node(ZONES[*zone], *cores));
        for (index, (workload, name)) in history.workloads.iter().zip(["red", "green", "blue"]).enumerate() {
            let mut set = Set::new(name.into(), workload.clone());
            // Under Karpenter no host may be named, so a local volume's node cannot be kept for it.
            if history.autoscaler == Autoscaler::Karpenter && set.disk == Disk::Local {
                set.disk = Disk::Zonal;
            }
            if workload.has_own_budget {
                let budget = objects::own_budget(&set);
                world.cluster.publish(&budget.object, false);
                world.cluster.budgets.insert(name.into(), budget);
            }
            world.cluster.sets.push(set);
            world.cluster.publish_set(index);
            world.cluster.publish_layout(index);
        }
        world.catch_up();
        world
    }

    pub fn happen(&mut self, event: &Event) -> Result<(), Broken> {
        self.steps += 1;
        let pick =
            |names: Vec<&String>, number: usize| names.get(number % names.len().max(1)).map(|name| (*name).clone());
        let cluster = &mut self.cluster;
        match *event {
            Event::Nothing => {}
            Event::Restart { pod } => {
                if let Some(pod) = pick(cluster.pods.keys().collect(), pod) {
                    cluster.note(&format!("{pod} is restarted"));
                    cluster.delete_pod(&pod);
                }
            }
            Event::Scale { set, size } => cluster.edit_set(set, event, |set| set.scale(size)),
            Event::RollOut { set } => {
                cluster.edit_set(set, event, |set| {
                    (set.revision, set.generation) = (set.revision + 1, set.generation + 1);
                });
            }
            Event::PairAnew { set } => cluster.edit_set(set, event, |set| set.turns += usize::from(set.is_live())),
            Event::Configure { set, setting } => cluster.edit_set(set, event, |set| set.configure(setting)),
            Event::Cordon { node }
            | Event::Drain { node }
            | Event::Consolidate { node }
            | Event::LoseNode { node }
            | Event::LoseZone { node }
            | Event::RemoveNode { node }
            | Event::Restore { node } => {
                if let Some(node) = pick(cluster.nodes.keys().collect(), node) {
                    cluster.note(&format!("{event:?}, which is {node}"));
                    cluster.befall(&node, event);
                }
            }
            Event::DrainAll => {
                cluster.note("every node is drained");
                for node in cluster.nodes.keys().cloned().collect::<Vec<_>>() {
                    cluster.befall(&node, &Event::Drain { node: 0 });
                }
            }
            Event::AddNode { zone } => self.add_node(ZONES[zone], CORES),
            Event::StopWebhook | Event::StartWebhook => {
                cluster.note(&format!("{event:?}"));
                let was_up = std::mem::replace(&mut self.is_webhook_up, matches!(event, Event::StartWebhook));
                if !was_up {
                    self.replicas[self.leader].step_down();
                    self.catch_up();
                }
            }
            Event::ChangeLeader => {
                cluster.note("the leader changes");
                self.replicas[self.leader].step_down();
                self.leader = 1 - self.leader;
            }
            Event::LoseRecord => {
                cluster.note("the record of waits is lost");
                cluster.waits = json!({});
                cluster.publish(&objects::waits_record(&json!({})), true);
            }
        }
        promises::check_always(&self.cluster)
    }

    pub fn go_on(&mut self, then: &Then) -> Result<(), Broken> {
        let Then::Race { steps, seed } = *then else { return self.settle() };
        self.rng = Rng::with_seed(seed.into());
        for _ in 0..steps {
            let mut acts = self.acts_of_kubernetes();
            for (replica, own) in self.replicas.iter().enumerate() {
                acts.extend(own.lagging_kinds(&self.cluster).into_iter().map(|kind| Act::Deliver { replica, kind }));
            }
            acts.extend([Act::Lead, Act::Wait { seconds: 1 }]);
            let act = acts.swap_remove(self.rng.usize(..acts.len()));
            self.act(act)?;
        }
        Ok(())
    }

    /// Runs until nothing has changed for long.
    pub fn settle(&mut self) -> Result<(), Broken> {
        let (first_step, mut quiet) = (self.steps, 0);
        while quiet < QUIET {
            let (version, mut acts) = (self.cluster.version, self.acts_of_kubernetes());
            let act = match acts.len() {
                0 => Act::Wait { seconds: quiet.max(1) },
                count => acts.swap_remove(self.rng.usize(..count)),
            };
            quiet += if let Act::Wait { seconds } = act { seconds } else { 0 };
            self.catch_up();
            self.act(act)?;
            quiet = if self.cluster.version == version { quiet } else { 0 };
            Promise::ComesToRest.check(self.steps < first_step + RESTLESS, || "the cluster keeps changing".into())?;
        }
        if self.is_webhook_up { promises::check_at_rest(&self.cluster) } else { Ok(()) }
    }

    fn acts_of_kubernetes(&self) -> Vec<Act> {
        let cluster = &self.cluster;
        let emptied = cluster
            .nodes
            .values()
            .filter(|node| node.drain == Drain::ThenRemove && cluster.pods_on(&node.name).is_empty());
        (0..cluster.sets.len())
            .flat_map(|set| cluster.acts_of_set(set))
            .chain(cluster.pods.values().filter_map(|pod| cluster.acts_of_pod(pod)))
            .chain(emptied.map(|node| Act::RemoveNode(node.name.clone())))
            .chain(self.launches())
            .collect()
    }

    fn catch_up(&mut self) {
        self.replicas.iter_mut().for_each(|replica| replica.catch_up(&self.cluster));
    }

    fn act(&mut self, act: Act) -> Result<(), Broken> {
        self.steps += 1;
        match act {
            Act::Create { set, ordinal } => self.create(set, ordinal)?,
            Act::Delete(pod) => {
                self.cluster.note(&format!("its set deletes {pod}"));
                self.cluster.delete_pod(&pod);
            }
            Act::Schedule(pod) => self.schedule(&pod)?,
            Act::Kubelet(pod) => self.cluster.run_kubelet(&pod),
            Act::Evict(pod) => self.evict(&pod)?,
            Act::RemoveNode(node) => self.cluster.remove_node(&node),
            Act::Launch(zone) => self.add_node(zone, CORES),
            Act::Deliver { replica, kind } => {
                self.replicas[replica].deliver(&self.cluster, &kind, self.rng.usize(1..4));
            }
            Act::Lead if self.is_webhook_up => self.lead()?,
            Act::Lead => {}
            Act::Wait { seconds } => {
                self.cluster.second += seconds;
                self.catch_up();
                if self.is_webhook_up {
                    self.uptime += seconds;
                    self.lead()?;
                }
            }
        }
        promises::check_always(&self.cluster)
    }
}

impl Cluster {
    fn edit_set(&mut self, number: usize, event: &Event, edit: impl FnOnce(&mut Set)) {
        let index = number % self.sets.len();
        edit(&mut self.sets[index]);
        self.note(&format!("{event:?}: {} has {} pods", self.sets[index].name, self.sets[index].replicas));
        self.publish_set(index);
        self.publish_layout(index);
    }

    pub fn befall(&mut self, name: &str, event: &Event) {
        let zone = self.nodes[name].zone().to_owned();
        let in_zone: Vec<_> =
            self.nodes.values().filter(|node| node.zone() == zone).map(|node| node.name.clone()).collect();
        let mut cordon =
            |is_cordoned, drain| self.edit_node(name, |node| (node.is_cordoned, node.drain) = (is_cordoned, drain));
        match event {
            Event::Cordon { .. } => cordon(true, Drain::None),
            Event::Drain { .. } => cordon(true, Drain::UnderWay),
            Event::Consolidate { .. } => cordon(true, Drain::ThenRemove),
            Event::Restore { .. } => {
                cordon(false, Drain::None);
                in_zone.iter().for_each(|name| self.edit_node(name, |node| node.is_down = false));
                self.dead_zones.remove(&zone);
            }
            Event::LoseNode { .. } => self.edit_node(name, |node| node.is_down = true),
            Event::LoseZone { .. } => {
                in_zone.iter().for_each(|name| self.edit_node(name, |node| node.is_down = true));
                self.dead_zones.insert(zone);
            }
            _ => self.remove_node(name),
        }
    }
}
