//! A replica's review of an eviction or a delete, and the calls that it makes to the API server and to the database.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use shardspread::{
    ApiClient, DatabaseClient, LayoutQuestion, Offline, Pod, ReportedShards, Route, ShardQuestion, SyncReport, Text,
    parse_pod,
};

use super::cluster::Cluster;
use super::objects::{self, NAMESPACE};
use super::replicas::{REPAIR_AFTER, RUNTIME};
use super::watches::{Kind, Seen};
use super::workload::Workload;
use super::world::World;

/// The Leases that hold grants.
#[derive(Default)]
pub struct Leases(Mutex<BTreeMap<String, Value>>);

impl Leases {
    pub fn get(&self, name: &str) -> Option<Value> {
        self.0.lock().get(name).cloned()
    }

    /// Changes every Lease, as a person or another release might.
    pub fn edit_all(&self, change: &Value) {
        let leases = self.0.lock().clone();
        for (name, mut lease) in leases {
            json_patch::merge(&mut lease, change);
            self.swap(&name, lease);
        }
    }

    /// Compare-and-swap. None if another write came first.
    pub fn swap(&self, name: &str, mut lease: Value) -> Option<Value> {
        let mut leases = self.0.lock();
        let current = leases.get(name).and_then(|stored| stored["metadata"]["resourceVersion"].as_str());
        if current != lease["metadata"]["resourceVersion"].as_str() {
            return None;
        }
        let next = current.map_or(0, |text| text.parse::<u64>().unwrap()) + 1;
        lease["metadata"]["resourceVersion"] = next.to_string().into();
        leases.insert(name.into(), lease.clone());
        Some(lease)
    }
}

/// The model's API server and databases during one review.
pub struct ApiServer<'a> {
    pub cluster: &'a Cluster,
    leases: &'a Leases,
    pub written: Mutex<Vec<Value>>,
    /// The switchovers that a database has agreed to, each as the old primary and the new one.
    pub switchovers: Mutex<Vec<(String, String)>>,
}

impl<'a> ApiServer<'a> {
    pub fn new(cluster: &'a Cluster, leases: &'a Leases) -> Self {
        Self { cluster, leases, written: Mutex::default(), switchovers: Mutex::default() }
    }

    fn workload(&self, product_name: &str) -> &Workload {
        self.cluster.workloads.iter().find(|workload| workload.product_name() == product_name).unwrap()
    }
}

impl ApiClient for ApiServer<'_> {
    fn pods(&self, _: &str, names: &[Text]) -> impl Future<Output = anyhow::Result<Vec<Pod>>> + Send {
        let pods = names.iter().filter_map(|name| self.cluster.pods.get(name.as_str()));
        ready(Ok(pods.filter_map(|pod| parse_pod(&objects::stored_pod(pod)).unwrap()).collect()))
    }

    fn node(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        ready(Ok(self.cluster.nodes.get(name).map(objects::node)))
    }

    fn stateful_set(&self, _: &str, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        let current = self.cluster.changes[&Kind::StatefulSet].iter().rfind(|change| change.name == name);
        ready(Ok(current.map(|change| serde_json::from_str(&change.json).unwrap())))
    }

    fn lease(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        ready(Ok(self.leases.get(name)))
    }

    fn swap_lease(&self, name: &str, lease: Value) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        let stored = self.leases.swap(name, lease);
        self.written.lock().extend(stored.clone());
        ready(Ok(stored))
    }
}

impl DatabaseClient for ApiServer<'_> {
    fn layout(&self, question: LayoutQuestion) -> impl Future<Output = ReportedShards> + Send {
        let database = &self.workload(&question.about.workload).database;
        ready(if database.has_majority_of_primaries() {
            serde_json::from_value(json!({"shards": objects::reported_shards(&database.layout())})).unwrap()
        } else {
            ReportedShards { shards: question.last_shards, fault: Some("no majority".into()) }
        })
    }

    fn sync(&self, question: ShardQuestion) -> impl Future<Output = SyncReport> + Send {
        let workload = self.workload(&question.about.workload);
        ready(question.answer(Duration::from_secs(self.cluster.second), |pod| workload.reply_of(pod)))
    }
}

/// How an eviction got past our webhook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    /// It was allowed, and a grant was stored.
    Granted,
    /// It was allowed as none of our business.
    Ignored,
    WebhookDown,
}

/// A review that did not refuse, with what the replica could have known.
pub struct Review {
    pub passage: Passage,
    pub second: u64,
    pub seen: Seen,
    pub was_running: bool,
    pub had_most_primaries: bool,
    /// The nodes that were Ready and not cordoned.
    pub open_nodes: Vec<String>,
    /// For a rollout's delete, the seconds since it was first refused. None for an eviction.
    pub rollout_held_for: Option<u64>,
    /// Whether `rebalance` asked in order to replace a volume, and the webhook says that it has checked that.
    pub allows_new_volume: bool,
}

/// The `request` of the review of this `Eviction`.
pub fn eviction_request(eviction: &Value) -> Value {
    json!({"uid": "1", "namespace": NAMESPACE, "operation": "CREATE", "subResource": "eviction", "object": eviction})
}

/// The `request` of the review of a delete by a StatefulSet's controller.
pub fn delete_request(pod: &str) -> Value {
    let user = json!({"username": "system:serviceaccount:kube-system:statefulset-controller"});
    json!({"uid": "1", "namespace": NAMESPACE, "operation": "DELETE", "name": pod, "userInfo": user})
}

/// The `response` of a replica to a review, at the time `now`.
pub fn ask(
    product: &Offline,
    outside: &(impl ApiClient + DatabaseClient),
    request: &Value,
    now: Duration,
    repair_after: Duration,
) -> Value {
    let route = if request["operation"] == "DELETE" { Route::Delete } else { Route::Evict };
    let body = json!({"request": request}).to_string();
    product.set_time(now);
    let answer = RUNTIME
        .with(|runtime| runtime.block_on(product.review_disruption(route, body.as_bytes(), outside, repair_after)));
    let response = serde_json::from_slice::<Value>(&answer.unwrap()).unwrap()["response"].take();
    assert!((response["allowed"] == true) != (response["status"]["code"] == 429), "{response}");
    response
}

impl World {
    /// Either replica reviews the eviction or the delete of a pod. Fails with the refusal.
    pub fn review_disruption(&mut self, pod: &str, request: &Value) -> Result<Review, String> {
        let replica = &self.replicas[self.rng.usize(..2)];
        let second = self.cluster.second;
        let open_nodes = self.cluster.nodes.values().filter(|node| !node.is_down && !node.is_cordoned);
        let mut review = Review {
            passage: Passage::WebhookDown,
            second,
            seen: replica.watches.seen(&self.cluster),
            was_running: self.cluster.is_running(pod),
            had_most_primaries: self.cluster.workload_of(&self.cluster.pods[pod]).database.has_majority_of_primaries(),
            open_nodes: open_nodes.map(|node| node.name.clone()).collect(),
            rollout_held_for: None,
            allows_new_volume: false,
        };
        if !self.is_webhook_up {
            return Ok(review);
        }
        let cache_age = replica.watches.believed_age(second);
        replica.product.set_cache_age(Duration::from_secs(cache_age));
        let api = ApiServer::new(&self.cluster, &self.drains.leases);
        let response = ask(&replica.product, &api, request, Duration::from_secs(second), REPAIR_AFTER);
        let written = api.written.into_inner();
        for lease in &written {
            self.cluster.publish(Kind::Lease, lease);
        }
        if let Some(refusal) = response["status"]["message"].as_str() {
            return Err(refusal.into());
        }
        let asks_for_new_volume = request["object"]["metadata"]["annotations"].to_string().contains("replaced");
        review.allows_new_volume =
            asks_for_new_volume && response["warnings"][0] == "shardspread: checked for rebalance";
        review.passage = if written.is_empty() { Passage::Ignored } else { Passage::Granted };
        Ok(review)
    }
}
