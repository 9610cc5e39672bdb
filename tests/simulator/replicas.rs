//! Two real replicas. Each of their watches lags on its own, by at most a second of the clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use shardspread::{Offline, Request, Verb, WriteOutcome};
use tokio::runtime::{Builder, Runtime};

use super::cluster::{Budget, Cluster};
use super::objects::{self, NAMESPACE};
use super::promises::{self, Broken, Promise};
use super::world::World;

pub const REPAIR_AFTER: Duration = Duration::from_secs(20);

thread_local! {
    pub static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
}

/// A fault of an earlier release, put back into each admitted pod to show that the simulator finds it.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Anti-affinity selects every sibling, and so binds the pods that come later.
    TwoWayAntiAffinity,
    /// The place of a sibling's volume is kept only while that sibling does not run.
    RunningVolumesUnseen,
}

pub struct Replica {
    pub product: Offline,
    /// By kind, how many changes its watch has delivered.
    seen: BTreeMap<String, usize>,
}

impl Replica {
    pub fn new() -> Self {
        Self { product: Offline::new("", "").unwrap(), seen: BTreeMap::new() }
    }

    pub fn lagging_kinds(&self, cluster: &Cluster) -> Vec<String> {
        let lagging = cluster.changes.iter().filter(|(kind, all)| self.seen.get(*kind) != Some(&all.len()));
        lagging.map(|(kind, _)| kind.clone()).collect()
    }

    pub fn deliver(&mut self, cluster: &Cluster, kind: &str, most: usize) {
        let seen = self.seen.entry(kind.into()).or_default();
        for change in cluster.changes[kind][*seen..].iter().take(most) {
            self.product.observe(&change.api_version, kind, &change.json, change.is_deleted).unwrap();
            *seen += 1;
        }
    }

    pub fn catch_up(&mut self, cluster: &Cluster) {
        self.lagging_kinds(cluster).iter().for_each(|kind| self.deliver(cluster, kind, usize::MAX));
    }

    pub fn step_down(&self) {
        self.product.step_down();
    }

    /// The pod as the API server would store it.
    pub fn admit(&self, pod: &Value) -> Result<Value, Broken> {
        let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
        let request = json!({"uid": "1", "kind": kind, "operation": "CREATE", "namespace": NAMESPACE, "object": pod});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let answer = RUNTIME.with(|runtime| runtime.block_on(self.product.review(review.to_string().as_bytes())));
        let response = serde_json::from_slice::<Value>(&answer.unwrap()).unwrap()["response"].take();
        Promise::NoPodIsHarmed.check(response["allowed"] == true, || format!("a pod was refused: {response}"))?;
        let mut admitted = pod.clone();
        if let Some(patch) = serde_json::from_value::<Option<ByteString>>(response["patch"].clone()).unwrap() {
            let applied =
                json_patch::patch(&mut admitted, &serde_json::from_slice::<json_patch::Patch>(&patch.0).unwrap());
            Promise::NoPodIsHarmed.check(applied.is_ok(), || format!("a patch does not apply: {applied:?}"))?;
        }
        promises::check_patch(pod, &admitted)?;
        Ok(admitted)
    }
}

impl Fault {
    pub fn put_back(self, cluster: &Cluster, pod: &mut Value) {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let path = match self {
            Self::TwoWayAntiAffinity => format!("podAntiAffinity/{REQUIRED}/0/labelSelector/matchExpressions"),
            Self::RunningVolumesUnseen => format!("nodeAffinity/{REQUIRED}/nodeSelectorTerms/0/matchExpressions"),
        };
        let Some(Value::Array(rules)) = pod.pointer_mut(&format!("/spec/affinity/{path}")) else { return };
        let running = || cluster.pods.keys().filter(|pod| cluster.node_of(pod).is_some());
        let is_in_use =
            |domain: &Value| running().filter_map(|pod| cluster.volume(pod)).any(|volume| *domain == volume.domain);
        match self {
            Self::TwoWayAntiAffinity => rules.retain(|rule| rule["operator"] != "DoesNotExist"),
            Self::RunningVolumesUnseen => {
                rules
                    .iter_mut()
                    .for_each(|rule| rule["values"].as_array_mut().unwrap().retain(|domain| !is_in_use(domain)));
            }
        }
    }
}

impl World {
    /// One turn of the leader. Its writes reach the API server before anything else happens.
    pub fn lead(&mut self) -> Result<(), Broken> {
        let now: Instant = self.start + Duration::from_secs(self.cluster.second);
        let (leader, cluster, mut broken) = (&self.replicas[self.leader], &mut self.cluster, Ok(()));
        let is_current = leader.lagging_kinds(cluster).is_empty();
        let before = (is_current && cluster.sets.iter().any(|set| set.setting("repair", "off") == "on"))
            .then(|| cluster.without_past());
        let mut moved = Vec::new();
        let events = leader.product.lead(now, REPAIR_AFTER, |_, request| {
            let is_scheduled = cluster.pods.get(&request.name).is_some_and(|pod| pod.node.is_some());
            let outcome = cluster.take(request);
            if request.verb == Verb::EvictPod && outcome == WriteOutcome::Done && is_scheduled {
                moved.push(request.name.clone());
            }
            outcome
        });
        for pod in moved.iter().filter(|_| is_current) {
            broken = broken.and_then(|()| promises::check_move(before.as_ref(), leader, pod));
        }
        for event in events {
            if self.events.insert(event.clone()) {
                self.cluster.note(&event);
            }
        }
        broken
    }
}

impl Cluster {
    /// Takes one of the leader's writes, as the API server would.
    fn take(&mut self, Request { verb, name, body }: &Request) -> WriteOutcome {
        let is_meant = |meant: &Value| {
            self.pods.get(name).is_some_and(|pod| {
                meant["uid"] == pod.uid
                    && meant["resourceVersion"].as_str().is_none_or(|seen| seen == pod.version.to_string())
            })
        };
        match verb {
            Verb::PatchPod if is_meant(&body["metadata"]) => self.edit_pod(name, |pod| {
                let mut labels = json!(pod.labels);
                json_patch::merge(&mut labels, &body["metadata"]["labels"]);
                pod.labels = serde_json::from_value(labels).unwrap();
            }),
            Verb::EvictPod if is_meant(&body["deleteOptions"]["preconditions"]) => {
                if let Some(why) = self.budget_refusal(name) {
                    return WriteOutcome::Refused(why);
                }
                self.note(&format!("the leader evicts {name}"));
                self.delete_pod(name);
            }
            Verb::ApplyBudget => {
                let uid = self.budgets.get(name).map(|old| old.object["metadata"]["uid"].clone());
                let mut object = body.clone();
                object["metadata"]["uid"] = uid.unwrap_or_else(|| self.new_uid().into());
                object["metadata"]["namespace"] = NAMESPACE.into();
                self.publish(&object, false);
                let selector = serde_json::from_value(body["spec"]["selector"].clone()).unwrap();
                let min_available = serde_json::from_value(body["spec"]["minAvailable"].clone()).unwrap();
                self.budgets.insert(name.clone(), Budget { object, selector, min_available });
            }
            Verb::DeleteBudget
                if self.budgets.get(name).is_some_and(|old| old.object["metadata"]["uid"] == body["uid"]) =>
            {
                let budget = self.budgets.remove(name).unwrap();
                self.publish(&budget.object, true);
            }
            Verb::PatchWaits => {
                json_patch::merge(&mut self.waits, &body["data"]);
                self.publish(&objects::waits_record(&self.waits), false);
            }
            Verb::PatchPod | Verb::EvictPod | Verb::DeleteBudget => return WriteOutcome::Superseded,
        }
        WriteOutcome::Done
    }

    /// A copy of the objects alone.
    pub fn without_past(&self) -> Self {
        let Self { nodes, sets, pods, claims, .. } = self;
        Self { nodes: nodes.clone(), sets: sets.clone(), pods: pods.clone(), claims: claims.clone(), ..Self::default() }
    }
}
