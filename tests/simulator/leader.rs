//! The leader's loop, and the API server's answers to its writes.
//!
//! As in the product, the leader decides only when its cache has changed or one of its timers has run out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shardspread::{Request, Verb, WriteOutcome};

use super::checks::{Broken, Check, Violation};
use super::cluster::{Budget, Cluster};
use super::objects::{self, NAMESPACE};
use super::polling::POLL_EVERY;
use super::replicas::REPAIR_AFTER;
use super::scheduler::selects;
use super::watches::{Kind, Seen};
use super::world::World;

/// The product neither writes nor polls from a cache that it believes to be older than this many seconds.
const OLDEST_CACHE_FOR_WRITES: u64 = 6;
/// With a cache older than this, it leaves the lead to another replica.
const OLDEST_CACHE_FOR_LEADING: u64 = 15;

#[derive(Default)]
pub struct Leadership {
    /// The index of the replica that leads.
    pub replica: usize,
    /// The seconds in which there was a leader with healthy watches, in order.
    worked_at: Vec<u64>,
    /// Before this second, no layout of a Redis Cluster can be stored.
    pub stalled_until: u64,
    /// How many changes the leader had been handed at its last decision, if that decision wrote nothing.
    idle_since_delivery: Option<usize>,
    /// The leader's Events so far, so that each is logged once.
    events: BTreeSet<String>,
}

impl Leadership {
    pub fn working_seconds(&self) -> u64 {
        self.worked_at.len() as u64
    }

    /// What `working_seconds` was at the end of this second.
    pub fn working_seconds_at(&self, second: u64) -> u64 {
        self.worked_at.partition_point(|worked| *worked <= second) as u64
    }

    pub fn is_stalled(&self, now: u64) -> bool {
        now < self.stalled_until
    }

    pub fn has_given_up_repair(&self) -> bool {
        self.events.iter().any(|event| event.starts_with("MoveDidNotHelp"))
    }
}

impl World {
    pub fn change_leader(&mut self) {
        self.replicas[self.leadership.replica].product.step_down();
        self.leadership.replica = 1 - self.leadership.replica;
        self.leadership.idle_since_delivery = None;
    }

    fn leaders_cache_age(&self) -> u64 {
        self.replicas[self.leadership.replica].watches.believed_age(self.cluster.second)
    }

    pub fn can_lead(&self) -> bool {
        self.is_webhook_up && self.leaders_cache_age() <= OLDEST_CACHE_FOR_WRITES
    }

    fn product_clock(&self) -> Instant {
        self.start + Duration::from_secs(self.cluster.second)
    }

    /// The leader's part in each second.
    pub fn tick_leader(&mut self) -> Result<(), Broken> {
        let now = self.cluster.second;
        if self.leaders_cache_age() > OLDEST_CACHE_FOR_LEADING {
            self.change_leader();
        }
        if !self.can_lead() {
            return Ok(());
        }
        if !self.replicas[self.leadership.replica].watches.has_trouble(now) {
            self.leadership.worked_at.push(now);
        }
        if now.is_multiple_of(POLL_EVERY) && !self.leadership.is_stalled(now) {
            self.cluster.poll_databases();
        }
        self.check_leader_wakes()?;
        self.lead()
    }

    /// Has the leader decide one second before it meant to wake. If that gives a write although nothing has changed,
    /// some timer ran out without waking it.
    fn check_leader_wakes(&mut self) -> Result<(), Broken> {
        let leader = &self.replicas[self.leadership.replica];
        let now = self.product_clock();
        let is_idle = self.leadership.idle_since_delivery == Some(leader.watches.deliveries());
        if !is_idle
            || !leader.product.is_decision_due(now + Duration::from_secs(1))
            || leader.product.is_decision_due(now)
        {
            return Ok(());
        }
        let overdue = self.decide()?.into_iter().next();
        let violation = overdue.map(|Request { verb, name, .. }| {
            Violation::unexplained(format!("{verb:?} of {name} was due, and no timer woke the leader for it"))
        });
        self.record(Check::LeaderWakesInTime, violation)
    }

    pub fn lead(&mut self) -> Result<(), Broken> {
        if self.can_lead() && self.replicas[self.leadership.replica].product.is_decision_due(self.product_clock()) {
            self.decide()?;
        }
        Ok(())
    }

    /// One decision. Its writes reach the API server before anything else happens, and are returned.
    fn decide(&mut self) -> Result<Vec<Request>, Broken> {
        let leader = &self.replicas[self.leadership.replica];
        let product = leader.product.clone();
        let seen = leader.watches.seen(&self.cluster);
        let deliveries = leader.watches.deliveries();
        product.set_time(Duration::from_secs(self.cluster.second));
        let mut requests = Vec::new();
        let mut broken = None;
        let events = product.lead(self.product_clock(), REPAIR_AFTER, |_, request| {
            requests.push(request.clone());
            self.take_write(request, &seen).unwrap_or_else(|found| {
                broken.get_or_insert(found);
                WriteOutcome::Unknown
            })
        });
        for event in events {
            if self.leadership.events.insert(event.clone()) {
                self.cluster.note(&event);
            }
        }
        if let Some(broken) = broken {
            return Err(broken);
        }
        self.leadership.idle_since_delivery = requests.is_empty().then_some(deliveries);
        if !requests.is_empty() {
            self.check_budgets()?;
        }
        Ok(requests)
    }

    /// `seen` is what the leader knew when it decided.
    fn take_write(&mut self, request: &Request, seen: &Seen) -> Result<WriteOutcome, Broken> {
        let Request { verb, name, body } = request;
        let cluster = &mut self.cluster;
        match verb {
            Verb::PatchPod if cluster.is_meant(name, &body["metadata"]) => cluster.edit_pod(name, |pod| {
                let mut labels = json!(pod.labels);
                json_patch::merge(&mut labels, &body["metadata"]["labels"]);
                pod.labels = serde_json::from_value(labels).unwrap();
            }),
            Verb::EvictPod if cluster.is_meant(name, &body["deleteOptions"]["preconditions"]) => {
                let (is_repair, workload) = (cluster.pods[name].node.is_some(), cluster.pods[name].slot.workload);
                if is_repair {
                    self.check_repair(name, seen)?;
                }
                let outcome = self.evict_for_leader(name, body)?;
                if is_repair && outcome == WriteOutcome::Done {
                    self.count_repair_step(workload)?;
                }
                return Ok(outcome);
            }
            Verb::FailOver => return self.fail_over_for_leader(request, seen),
            Verb::ApplyBudget => cluster.apply_budget(name, body),
            Verb::DeleteBudget
                if cluster.budgets.get(name).is_some_and(|old| old.object["metadata"]["uid"] == body["uid"]) =>
            {
                cluster.note(&format!("the leader deletes budget {name}"));
                let budget = cluster.budgets.remove(name).unwrap();
                cluster.publish_deletion(Kind::Budget, &budget.object);
            }
            Verb::PatchWaits => {
                json_patch::merge(&mut cluster.waits, &body["data"]);
                cluster.publish(Kind::Waits, &objects::waits_record(&cluster.waits));
            }
            Verb::PatchPod | Verb::EvictPod | Verb::DeleteBudget => return Ok(WriteOutcome::Superseded),
        }
        Ok(WriteOutcome::Done)
    }

    /// The API server refuses to evict a pod that is under two budgets.
    pub fn check_budgets(&mut self) -> Result<(), Broken> {
        let cluster = &self.cluster;
        let violation = cluster.pods.values().find_map(|pod| {
            let over = cluster.budgets.iter().filter(|(_, budget)| selects(&budget.selector, &pod.labels));
            let names: Vec<_> = over.map(|(name, _)| name).collect();
            (names.len() > 1).then(|| Violation::unexplained(format!("{} is under {names:?}", pod.name)))
        });
        self.record(Check::OneBudgetForEachPod, violation)
    }
}

impl Cluster {
    /// Whether the pod of this name has the uid, and any resource version, that a request states.
    pub fn is_meant(&self, name: &str, preconditions: &Value) -> bool {
        self.pods.get(name).is_some_and(|pod| {
            preconditions["uid"] == pod.uid
                && preconditions["resourceVersion"].as_str().is_none_or(|seen| seen == pod.version.to_string())
        })
    }

    fn apply_budget(&mut self, name: &str, body: &Value) {
        let old = self.budgets.get(name).map(|old| old.object.clone());
        let mut object = body.clone();
        object["metadata"]["namespace"] = NAMESPACE.into();
        object["metadata"]["uid"] = match &old {
            Some(old) => old["metadata"]["uid"].clone(),
            None => self.new_uid().into(),
        };
        // An apply that changes nothing makes no new version.
        if old.as_ref() == Some(&object) {
            return;
        }
        self.note(&format!("the leader applies budget {name}: {}", body["spec"]["selector"]));
        self.publish(Kind::Budget, &object);
        let selector = serde_json::from_value(body["spec"]["selector"].clone()).unwrap();
        let min_available = serde_json::from_value(body["spec"]["minAvailable"].clone()).unwrap();
        self.budgets.insert(name.into(), Budget { object, selector, min_available });
    }
}
