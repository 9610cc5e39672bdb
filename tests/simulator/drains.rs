//! Drains, and the three steps in which the API server takes an eviction: our review, the budgets, and the delete.
//!
//! Anything can happen between two steps. After our review, the API server may also wait for another webhook.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};
use shardspread::WriteOutcome;

use super::checks::Broken;
use super::cluster::{Budget, Drain, Phase, Pod, StopCause};
use super::reviews::{Leases, Review, eviction_request};
use super::scheduler::selects;
use super::world::{Act, Planned, World};

/// A drain asks again after a third of the time that it has waited, and at least this often. Real ones ask every few
/// seconds, which would make a held drain most of a run's work.
const LONGEST_PAUSE: u64 = 100;

/// Another validating webhook on evictions. It allows them all.
#[derive(Clone, Copy, Default)]
pub struct SlowWebhook {
    /// The most seconds that it takes.
    pub longest: u64,
    /// From this second it answers at once.
    pub until: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    BudgetCheck,
    Delete,
}

/// An eviction that our webhook has let pass.
struct InFlight {
    pod: String,
    preconditions: Value,
    review: Rc<Review>,
    next_step: Step,
    due_at: u64,
}

pub struct Refusal {
    pub why: String,
    first_at: u64,
    retry_at: u64,
}

#[derive(Default)]
pub struct Drains {
    pub leases: Leases,
    pub other_webhook: SlowWebhook,
    /// By pod, the last refusal of its eviction.
    pub refusals: BTreeMap<String, Refusal>,
    in_flight: Vec<InFlight>,
}

impl Drains {
    pub fn forget_refusals(&mut self, pod: &str) {
        self.refusals.remove(pod);
    }
}

impl World {
    pub fn acts_of_drains(&self) -> Vec<Planned> {
        let mut acts = Vec::new();
        for (index, eviction) in self.drains.in_flight.iter().enumerate() {
            acts.push(Planned { due_at: eviction.due_at, act: Act::ContinueEviction(index) });
        }
        for name in self.cluster.pods.keys() {
            let is_drained = self
                .cluster
                .node_of(name)
                .is_some_and(|node| node.drain != Drain::None || self.cluster.deleted_claims.contains_key(name));
            if is_drained && !self.drains.in_flight.iter().any(|eviction| eviction.pod == *name) {
                let due_at = self.drains.refusals.get(name).map_or(0, |refusal| refusal.retry_at);
                acts.push(Planned { due_at, act: Act::Evict(name.clone()) });
            }
        }
        acts
    }

    pub fn drain_pod(&mut self, pod: &str) {
        let preconditions = json!({"uid": self.cluster.pods[pod].uid});
        let eviction = json!({"metadata": {"name": pod}, "deleteOptions": {"preconditions": preconditions}});
        if let Err(why) = self.begin_eviction(pod, &eviction) {
            self.note_refusal(pod, why);
        }
    }

    /// The leader's evictions pass our own webhook too. It gets no answer to one that another webhook holds up.
    pub fn evict_for_leader(&mut self, pod: &str, eviction: &Value) -> Result<WriteOutcome, Broken> {
        self.cluster.note(&format!("the leader asks to evict {pod}"));
        if let Err(why) = self.begin_eviction(pod, eviction) {
            return Ok(WriteOutcome::Refused(why));
        }
        let index = self.drains.in_flight.len() - 1;
        self.check_repair_spares_primary(pod)?;
        if self.drains.in_flight[index].due_at > self.cluster.second {
            return Ok(WriteOutcome::Unknown);
        }
        let eviction = self.drains.in_flight.remove(index);
        if let Some(why) = self.budget_refusal(pod) {
            return Ok(WriteOutcome::Refused(why));
        }
        self.finish_eviction(&eviction)?;
        Ok(WriteOutcome::Done)
    }

    /// Fails with our webhook's refusal.
    pub fn begin_eviction(&mut self, pod: &str, eviction: &Value) -> Result<(), String> {
        let review = self.review_disruption(pod, &eviction_request(eviction))?;
        let now = self.cluster.second;
        let SlowWebhook { longest, until } = self.drains.other_webhook;
        let delay = if now < until { self.rng.u64(..=longest) } else { 0 };
        if delay > 0 {
            self.cluster.note(&format!("{pod} passes as {:?}, and another webhook takes {delay}s", review.passage));
        }
        self.drains.in_flight.push(InFlight {
            pod: pod.into(),
            preconditions: eviction["deleteOptions"]["preconditions"].clone(),
            review: review.into(),
            next_step: Step::BudgetCheck,
            due_at: now + delay,
        });
        Ok(())
    }

    pub fn continue_eviction(&mut self, index: usize) -> Result<(), Broken> {
        let mut eviction = self.drains.in_flight.remove(index);
        if !self.cluster.is_meant(&eviction.pod, &eviction.preconditions) {
            return Ok(());
        }
        if eviction.next_step == Step::Delete {
            return self.finish_eviction(&eviction);
        }
        if let Some(why) = self.budget_refusal(&eviction.pod) {
            self.note_refusal(&eviction.pod, why);
        } else {
            eviction.next_step = Step::Delete;
            self.drains.in_flight.push(eviction);
        }
        Ok(())
    }

    /// Why the budgets refuse a pod's eviction, if they do.
    fn budget_refusal(&self, name: &str) -> Option<String> {
        let cluster = &self.cluster;
        let pod = &cluster.pods[name];
        pod.node.as_ref()?;
        // A budget counts a pod as gone from the moment that it lets the pod go.
        let is_let_go = |pod: &Pod| {
            self.drains.in_flight.iter().any(|other| other.next_step == Step::Delete && other.pod == pod.name)
        };
        let healthy = |budget: &Budget| {
            let selected = cluster.pods.values().filter(|pod| selects(&budget.selector, &pod.labels));
            selected.filter(|pod| pod.phase == Phase::Ready && !is_let_go(pod)).count()
        };
        let budgets: Vec<_> =
            cluster.budgets.iter().filter(|(_, budget)| selects(&budget.selector, &pod.labels)).collect();
        match budgets[..] {
            [_, _, ..] => Some("it is under two budgets".into()),
            [(name, budget)] if pod.phase == Phase::Ready && healthy(budget) <= budget.min_available => {
                Some(format!("budget {name} needs {}", budget.min_available))
            }
            _ => None,
        }
    }

    fn finish_eviction(&mut self, InFlight { pod, review, .. }: &InFlight) -> Result<(), Broken> {
        self.drains.forget_refusals(pod);
        if self.cluster.pods[pod].phase == Phase::Terminating {
            return Ok(());
        }
        self.cluster.note(&format!("{pod} is evicted, as {:?} at {}s", review.passage, review.second));
        self.follow_eviction_by_rebalance(pod, review);
        self.disrupt(pod, StopCause::Disruption(review.clone()))
    }

    fn note_refusal(&mut self, pod: &str, why: String) {
        let now = self.cluster.second;
        let last = self.drains.refusals.get(pod);
        let first_at = last.map_or(now, |last| last.first_at);
        if last.is_none_or(|last| last.why != why) {
            self.cluster.note(&format!("a drain is refused {pod}: {why}"));
        }
        let retry_at = now + ((now - first_at) / 3).clamp(1, LONGEST_PAUSE);
        self.drains.refusals.insert(pod.into(), Refusal { why, first_at, retry_at });
    }
}
