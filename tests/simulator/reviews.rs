//! A replica's review of an eviction, and the calls that it makes to the API server and to the database.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use shardspread::{
    ApiClient, DatabaseClient, LayoutQuestion, Offline, Pod, ReportedShards, ShardQuestion, SyncReport, Text, parse_pod,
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
struct ApiServer<'a> {
    cluster: &'a Cluster,
    leases: &'a Leases,
    written: Mutex<Vec<Value>>,
}

impl ApiServer<'_> {
    fn workload(&self, product_name: &str) -> &Workload {
        self.cluster.workloads.iter().find(|workload| workload.product_name() == product_name).unwrap()
    }
}

impl ApiClient for ApiServer<'_> {
    fn pods(&self, _: &str, names: &[Text]) -> impl Future<Output = anyhow::Result<Vec<Pod>>> + Send {
        let pods = names.iter().filter_map(|name| self.cluster.pods.get(name.as_str()));
        ready(Ok(pods.filter_map(|pod| parse_pod(&objects::stored_pod(pod)).unwrap()).collect()))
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
}

/// The `response` of a replica to the review of this `Eviction`, at the time `now`.
pub fn ask(
    product: &Offline,
    outside: &(impl ApiClient + DatabaseClient),
    eviction: &Value,
    now: Duration,
    repair_after: Duration,
) -> Value {
    let request = json!({
        "uid": "1", "namespace": NAMESPACE, "operation": "CREATE", "subResource": "eviction", "object": eviction,
    });
    let body = json!({"request": request}).to_string();
    product.set_time(now);
    let answer =
        RUNTIME.with(|runtime| runtime.block_on(product.review_eviction(body.as_bytes(), outside, repair_after)));
    let response = serde_json::from_slice::<Value>(&answer.unwrap()).unwrap()["response"].take();
    assert!((response["allowed"] == true) != (response["status"]["code"] == 429), "{response}");
    response
}

impl World {
    /// Either replica reviews an `Eviction`. Fails with the refusal.
    pub fn review_eviction(&mut self, eviction: &Value) -> Result<Review, String> {
        let pod = eviction["metadata"]["name"].as_str().unwrap();
        let replica = &self.replicas[self.rng.usize(..2)];
        let second = self.cluster.second;
        let mut review = Review {
            passage: Passage::WebhookDown,
            second,
            seen: replica.watches.seen(&self.cluster),
            was_running: self.cluster.is_running(pod),
        };
        if !self.is_webhook_up {
            return Ok(review);
        }
        let cache_age = replica.watches.believed_age(second);
        replica.product.set_cache_age(Duration::from_secs(cache_age));
        let api = ApiServer { cluster: &self.cluster, leases: &self.drains.leases, written: Mutex::default() };
        let response = ask(&replica.product, &api, eviction, Duration::from_secs(second), REPAIR_AFTER);
        let written = api.written.into_inner();
        for lease in &written {
            self.cluster.publish(Kind::Lease, lease);
        }
        if let Some(refusal) = response["status"]["message"].as_str() {
            return Err(refusal.into());
        }
        review.passage = if written.is_empty() { Passage::Ignored } else { Passage::Granted };
        Ok(review)
    }
}
