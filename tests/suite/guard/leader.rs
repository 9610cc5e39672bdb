//! The leader's decisions in process, over a cluster given as objects, on a virtual clock.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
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
    pub repair_after: Duration,
    /// By name, as the API server would hold them, so that a patch can be applied.
    pods: RefCell<BTreeMap<String, Value>>,
    /// What comes of an eviction or a failover. The cluster stays as it is.
    pub evictions: WriteOutcome,
    /// Each with the second at which it was made.
    pub requests: Vec<(u64, Request)>,
    pub events: Vec<String>,
}

/// The pod with a uid. Without one, the product takes it for a pod that is still being admitted.
fn stored(pod: Value) -> Value {
    static LAST_UID: AtomicU64 = AtomicU64::new(0);
    let uid = format!("00000000-0000-0000-0000-{:012x}", LAST_UID.fetch_add(1, Ordering::Relaxed) + 1);
    merged(pod, &json!({"metadata": {"uid": uid}}))
}

pub fn running(node: &str, pod: Value) -> Value {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    merged(stored(on(node, pod)), &json!({"status": status}))
}

pub fn refused(pod: Value) -> Value {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no node"});
    merged(stored(pod), &json!({"status": {"phase": "Pending", "conditions": [condition]}}))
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
            repair_after: Duration::from_secs(REPAIR_AFTER),
            pods: RefCell::default(),
            evictions: WriteOutcome::Done,
            requests: Vec::new(),
            events: Vec::new(),
        };
        for object in [&namespace].into_iter().chain(objects) {
            leader.put(object);
        }
        leader
    }

    pub fn put(&self, object: &Value) {
        if object["kind"] == "Pod" {
            self.pods.borrow_mut().insert(text(&object["metadata"]["name"]).into(), object.clone());
        }
        observe(&self.webhook.0, object, false);
    }

    pub fn remove(&self, object: &Value) {
        if object["kind"] == "Pod" {
            self.pods.borrow_mut().remove(text(&object["metadata"]["name"]));
        }
        observe(&self.webhook.0, object, true);
    }

    /// The pod as it is stored, with the leader's patches.
    pub fn pod(&self, name: &str) -> Value {
        self.pods.borrow()[name].clone()
    }

    fn patch_pod(&self, name: &str, patch: &Value) {
        let pod = self.pod(name);
        assert_eq!(
            patch["metadata"]["uid"], pod["metadata"]["uid"],
            "the API server would refuse this patch of {name}"
        );
        self.put(&merged(pod, patch));
    }

    /// Decides once a second. Labels, budgets and the record of waits are stored as they are written.
    pub fn run(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds {
            self.second += 1;
            let (now, made) = (self.start + Duration::from_secs(self.second), self.requests.len());
            self.events.extend(self.webhook.0.lead(now, self.repair_after, |_, request| {
                self.requests.push((self.second, request.clone()));
                if matches!(request.verb, Verb::EvictPod | Verb::FailOver) {
                    self.evictions.clone()
                } else {
                    WriteOutcome::Done
                }
            }));
            for (_, Request { verb, name, body }) in &self.requests[made..] {
                match verb {
                    Verb::ApplyBudget => self.put(body),
                    Verb::DeleteBudget => self.remove(
                        &json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}}),
                    ),
                    Verb::PatchWaits => self.put(&merged(waits_record(&json!({})), body)),
                    Verb::PatchPod => self.patch_pod(name, body),
                    Verb::EvictPod | Verb::FailOver => {}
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
