//! The leader's decisions in process, over a cluster given as objects, on a virtual clock.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shardspread::{Offline, Request, Verb, WriteOutcome};

use crate::admission::webhook::{Webhook, on};
use crate::simulator::objects::waits_record;
use crate::support::manifests::{member, merged};
use crate::support::text;

pub const REPAIR_AFTER: u64 = 20;

pub struct Leader {
    pub webhook: Webhook,
    start: Instant,
    second: u64,
    /// What the API server answers to an eviction. The cluster stays as it is.
    pub evictions: WriteOutcome,
    /// Each with the second at which it was made.
    pub requests: Vec<(u64, Request)>,
    pub events: Vec<String>,
}

pub fn running(node: &str, pod: Value) -> Value {
    let uid = format!("00000000-0000-0000-0000-{:012x}", fastrand::u32(..));
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    merged(on(node, pod), &json!({"metadata": {"uid": uid}, "status": status}))
}

pub fn refused(pod: Value) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"});
    merged(pod, &json!({"status": {"phase": "Pending", "conditions": [condition]}}))
}

/// The set, and its pods on these nodes in order.
pub fn placed(set: &Value, nodes: &str) -> Vec<Value> {
    let pods = nodes.split(' ').enumerate().map(|(ordinal, node)| running(node, member(set, ordinal)));
    pods.chain([set.clone()]).collect()
}

impl Leader {
    pub fn new(nodes: &str, objects: &[Value]) -> Self {
        let metadata = json!({"name": "shop", "labels": {"shardspread.io/enabled": "true"}});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let leader = Self {
            webhook: Webhook::on(nodes, "", &[]),
            start: Instant::now(),
            second: 0,
            evictions: WriteOutcome::Done,
            requests: Vec::new(),
            events: Vec::new(),
        };
        [&namespace].into_iter().chain(objects).for_each(|object| leader.put(object));
        leader
    }

    pub fn put(&self, object: &Value) {
        observe(&self.webhook.0, object, false);
    }

    pub fn remove(&self, object: &Value) {
        observe(&self.webhook.0, object, true);
    }

    /// Decides once a second. Budgets and the record of waits are stored as they are written.
    pub fn run(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds {
            self.second += 1;
            let (now, made) = (self.start + Duration::from_secs(self.second), self.requests.len());
            self.events.extend(self.webhook.0.lead(now, Duration::from_secs(REPAIR_AFTER), |_, request| {
                self.requests.push((self.second, request.clone()));
                if request.verb == Verb::EvictPod { self.evictions.clone() } else { WriteOutcome::Done }
            }));
            for (_, Request { verb, name, body }) in &self.requests[made..] {
                match verb {
                    Verb::ApplyBudget => self.put(body),
                    Verb::DeleteBudget => self.remove(
                        &json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}}),
                    ),
                    Verb::PatchWaits => self.put(&merged(waits_record(&json!({})), body)),
                    Verb::PatchPod | Verb::EvictPod => {}
                }
            }
        }
        self
    }

    /// The second and the object's name of each such request.
    pub fn made(&self, verb: Verb) -> Vec<(u64, &str)> {
        let made = self.requests.iter().filter(|(_, request)| request.verb == verb);
        made.map(|(second, request)| (*second, request.name.as_str())).collect()
    }

    pub fn first_evicted(&self) -> Option<&str> {
        self.made(Verb::EvictPod).first().map(|(_, name)| *name)
    }

    pub fn event(&self, reason: &str) -> Option<&str> {
        self.events.iter().find_map(|event| event.strip_prefix(reason)?.strip_prefix(": "))
    }
}

fn observe(replica: &Offline, object: &Value, is_deleted: bool) {
    let json = merged(object.clone(), &json!({"metadata": {"namespace": "shop"}})).to_string();
    replica.observe(text(&object["apiVersion"]), text(&object["kind"]), &json, is_deleted).unwrap();
}
