//! The cluster, the replicas and the clock, and the order in which things happen to them.

use std::time::Instant;

use fastrand::Rng;
use serde_json::json;

use super::checks::{Broken, Check, Violation};
use super::cluster::{Cluster, Drain, Slot};
use super::counts::Counts;
use super::drains::Drains;
use super::history::{Autoscaler, History, Then, ZONES};
use super::leader::Leadership;
use super::objects;
use super::rebalances::Rebalances;
use super::repairs::RepairSteps;
use super::replicas::{Fault, Replica};
use super::rollouts::Rollouts;
use super::watches::Kind;
use super::workload::Workload;

/// The cluster is at rest after this many seconds with no write. It is longer than any wait that ends, than any
/// start, and than the longest catch-up and a drain's longest pause between two tries together.
const QUIET: u64 = 200;
/// While a pod has no node, the leader may also pause for up to 512 seconds between two recreations of it.
/// A rollout that is held may go on after 300.
const QUIET_WITH_PENDING_PODS: u64 = 600;
/// A cluster that takes more steps than this to come to rest never will.
const RESTLESS: u64 = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    Create(Slot),
    /// A StatefulSet deletes a pod that is beyond its size.
    ScaleAway(String),
    /// A StatefulSet deletes a pod that has an old template.
    Roll(String),
    Schedule(String),
    Kubelet(String),
    /// A pod whose Node has been deleted is removed.
    Collect(String),
    /// A drain asks for a pod's eviction, and our webhook reviews it.
    Evict(String),
    /// The API server takes the next step of the eviction at this index of those in flight.
    ContinueEviction(usize),
    /// A run of `rebalance` looks at this workload.
    Rebalance(usize),
    /// It deletes the claim of this pod.
    DeleteClaim(String),
    DeleteNode(String),
    Launch(&'static str),
    Deliver {
        replica: usize,
        kind: Kind,
    },
    Lead,
    /// Seconds pass until this one, or until something is written.
    WaitUntil(u64),
}

/// An act, and the second from which it can happen.
#[derive(Clone)]
pub struct Planned {
    pub due_at: u64,
    pub act: Act,
}

pub struct World {
    pub cluster: Cluster,
    pub replicas: [Replica; 2],
    pub is_webhook_up: bool,
    pub leadership: Leadership,
    pub drains: Drains,
    pub rollouts: Rollouts,
    pub rebalances: Rebalances,
    pub repair_steps: RepairSteps,
    pub autoscaler: Autoscaler,
    pub nodes_made: usize,
    pub fault: Option<Fault>,
    pub rng: Rng,
    /// What the product's clock reads at second 0.
    pub start: Instant,
    pub steps: u64,
    pub counts: Counts,
    /// What the controllers would do next, and the version of the cluster for which that was worked out.
    controller_acts: Option<(u64, Vec<Planned>)>,
}

impl World {
    pub fn new(history: &History, fault: Option<Fault>) -> Self {
        let mut world = Self {
            cluster: Cluster { waits: json!({}), ..Cluster::default() },
            replicas: [Replica::new(), Replica::new()],
            is_webhook_up: true,
            leadership: Leadership::default(),
            drains: Drains::default(),
            rollouts: Rollouts::default(),
            rebalances: Rebalances::default(),
            repair_steps: RepairSteps::new(),
            autoscaler: history.autoscaler,
            nodes_made: 0,
            fault,
            rng: Rng::with_seed(history.order.into()),
            start: Instant::now(),
            steps: 0,
            counts: Counts::default(),
            controller_acts: None,
        };
        world.cluster.publish(Kind::Namespace, &objects::namespace());
        if history.autoscaler == Autoscaler::Karpenter {
            world.cluster.publish(Kind::NodePool, &objects::node_pool());
        }
        for node in &history.nodes {
            world.add_node(ZONES[node.zone], node.cores);
        }
        for (index, (spec, name)) in history.workloads.iter().zip(["red", "green", "blue"]).enumerate() {
            let workload = Workload::new(name, spec);
            if spec.has_own_budget {
                let budget = objects::own_budget(&workload);
                world.cluster.publish(Kind::Budget, &budget.object);
                world.cluster.budgets.insert(name.into(), budget);
            }
            world.cluster.workloads.push(workload);
            world.cluster.publish_sets(index);
        }
        world.cluster.poll_databases();
        world.deliver_due_changes();
        world
    }

    pub fn go_on(&mut self, then: Then) -> Result<(), Broken> {
        match then {
            Then::Settle => self.settle(),
            Then::Race { steps } => self.race(steps),
            Then::Run { seconds } => self.run_for(seconds),
        }
    }

    /// Here a healthy watch also lags, by up to a second.
    fn race(&mut self, steps: u16) -> Result<(), Broken> {
        for _ in 0..steps {
            let now = self.cluster.second;
            let due = self.planned_acts().into_iter().filter(|planned| planned.due_at <= now);
            let mut acts: Vec<_> = due.map(|planned| planned.act).collect();
            for (replica, own) in self.replicas.iter().enumerate() {
                acts.extend(
                    own.watches.due_kinds(&self.cluster).into_iter().map(|kind| Act::Deliver { replica, kind }),
                );
            }
            acts.extend([Act::Lead, Act::WaitUntil(now + 1)]);
            let act = acts.swap_remove(self.rng.usize(..acts.len()));
            self.act(act)?;
        }
        Ok(())
    }

    fn run_for(&mut self, seconds: u64) -> Result<(), Broken> {
        let end = self.cluster.second + seconds;
        self.run_until(|_| end)
    }

    /// Runs until nothing has been written for long, and then checks each Pending member.
    pub fn settle(&mut self) -> Result<(), Broken> {
        self.cluster.last_activity = self.cluster.second;
        self.run_until(Self::at_rest_from)?;
        if self.is_webhook_up { self.check_waits() } else { Ok(()) }
    }

    /// The second from which the cluster is at rest, unless something is written before it.
    pub fn at_rest_from(&self) -> u64 {
        let has_pending_pod = self.cluster.pods.values().any(|pod| pod.node.is_none());
        self.cluster.last_activity
            + if has_pending_pod || self.has_held_rollout() { QUIET_WITH_PENDING_PODS } else { QUIET }
    }

    /// Takes acts as they fall due, up to the second that `end` gives. That is asked again after each step.
    pub fn run_until(&mut self, end: impl Fn(&Self) -> u64) -> Result<(), Broken> {
        for _ in 0..RESTLESS {
            self.deliver_due_changes();
            let now = self.cluster.second;
            let end = end(self);
            if now >= end {
                return self.record(Check::ComesToRest, None);
            }
            let (mut due, later): (Vec<_>, Vec<_>) =
                self.planned_acts().into_iter().partition(|planned| planned.due_at <= now);
            let act = match due.len() {
                0 => Act::WaitUntil(later.iter().map(|planned| planned.due_at).fold(end, u64::min)),
                count => due.swap_remove(self.rng.usize(..count)).act,
            };
            self.act(act)?;
        }
        self.record(Check::ComesToRest, Some(Violation::unexplained("the cluster keeps changing".into())))
    }

    fn planned_acts(&mut self) -> Vec<Planned> {
        let version = self.cluster.version;
        if self.controller_acts.as_ref().is_none_or(|(known, _)| *known != version) {
            self.controller_acts = Some((version, self.acts_of_controllers()));
        }
        let mut acts = self.controller_acts.as_ref().unwrap().1.clone();
        for planned in &mut acts {
            if let Act::Roll(pod) = &planned.act {
                planned.due_at = self.next_try_to_roll(pod);
            }
        }
        acts.extend(self.acts_of_drains());
        acts.extend(self.acts_of_rebalances());
        acts
    }

    fn acts_of_controllers(&self) -> Vec<Planned> {
        let cluster = &self.cluster;
        let mut at_once = self.launches();
        for (index, workload) in cluster.workloads.iter().enumerate() {
            at_once.extend((0..workload.sets.len()).flat_map(|set| cluster.acts_of_set(index, set)));
        }
        for node in cluster.nodes.values() {
            if node.drain == Drain::ThenDelete && cluster.pods_on(&node.name).is_empty() {
                at_once.push(Act::DeleteNode(node.name.clone()));
            }
        }
        let at_once = at_once.into_iter().map(|act| Planned { due_at: 0, act });
        at_once.chain(cluster.pods.values().filter_map(|pod| cluster.act_on_pod(pod))).collect()
    }

    pub fn deliver_due_changes(&mut self) {
        for replica in &mut self.replicas {
            for kind in replica.watches.due_kinds(&self.cluster) {
                replica.deliver(&self.cluster, kind, usize::MAX);
            }
        }
    }

    fn act(&mut self, act: Act) -> Result<(), Broken> {
        self.steps += 1;
        match act {
            Act::Create(slot) => self.create(slot)?,
            Act::ScaleAway(pod) => self.cluster.delete_by_hand(&pod, "is scaled away"),
            Act::Roll(pod) => self.roll(&pod)?,
            Act::Schedule(pod) => self.schedule(&pod)?,
            Act::Kubelet(pod) => {
                self.check_before_pod_goes(&pod)?;
                self.cluster.run_kubelet(&pod);
            }
            Act::Rebalance(workload) => self.look_for_rebalance(workload),
            Act::DeleteClaim(pod) => self.delete_claim(&pod)?,
            Act::Collect(pod) => self.cluster.remove_pod(&pod),
            Act::Evict(pod) => self.drain_pod(&pod),
            Act::ContinueEviction(index) => self.continue_eviction(index)?,
            Act::DeleteNode(node) => self.cluster.delete_node(&node),
            Act::Launch(zone) => self.launch(zone),
            Act::Deliver { replica, kind } => self.replicas[replica].deliver(&self.cluster, kind, self.rng.usize(1..4)),
            Act::Lead => self.lead()?,
            Act::WaitUntil(end) => {
                let version = self.cluster.version;
                while self.cluster.second < end && self.cluster.version == version {
                    self.tick()?;
                    if self.can_lead() && self.follow_up_refusals()? {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// One second passes.
    fn tick(&mut self) -> Result<(), Broken> {
        self.cluster.second += 1;
        let now = self.cluster.second;
        // What a troubled watch holds back is yet to happen, as far as the product can tell.
        if self.replicas.iter().any(|replica| replica.watches.has_trouble(now)) || self.leadership.is_stalled(now) {
            self.cluster.last_activity = now;
        }
        self.deliver_due_changes();
        for workload in 0..self.cluster.workloads.len() {
            for succession in self.cluster.workloads[workload].database.advance(now) {
                self.check_succession(workload, &succession)?;
            }
        }
        self.tick_leader()
    }
}
