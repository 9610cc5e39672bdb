//! Evictions in process, on a virtual clock, against a stand-in for the API server and the database.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use shardspread::{
    ApiClient, DatabaseClient, LayoutQuestion, Pod, ReportedShards, ShardQuestion, SwitchoverClient, SwitchoverError,
    SwitchoverRequest, SyncReport, Text, parse_pod,
};

use super::leader::{Leader, REPAIR_AFTER};
use crate::simulator::replicas::RUNTIME;
use crate::simulator::reviews::{Leases, ask, delete_request, eviction_request};
use crate::support::manifests::{eviction, merged, node};
use crate::support::text;

const NODES: &str = "a1 a2 b1 b2 c1 c2";

/// One replica, and what is true outside its cache.
pub struct Drain {
    pub replica: Leader,
    /// By name, as the API server has them.
    pub pods: BTreeMap<String, Value>,
    pub leases: Leases,
    pub is_api_server_down: bool,
    /// What the database says of its shards. None if it does not answer.
    pub shards: Option<Value>,
    /// By pod, the HTTP status and the text with which it says whether it is in sync. Other pods do not answer.
    pub replies: BTreeMap<String, (u16, String)>,
    pub now: Duration,
    /// Merged into each `Eviction`.
    pub eviction: Value,
    /// Merged into the `request` of each review.
    pub request: Value,
    /// By name, as the API server has them.
    pub sets: BTreeMap<String, Value>,
    /// By name, the `spec` of each node that has one. The replica's cache never shows these.
    pub node_specs: BTreeMap<String, Value>,
    /// What the database answers to a switchover.
    pub switchover: Result<(), SwitchoverError>,
    /// The first candidate of each switchover that was asked for.
    pub candidates: Mutex<Vec<String>>,
}

impl ApiClient for Drain {
    fn pods(&self, _: &str, names: &[Text]) -> impl Future<Output = anyhow::Result<Vec<Pod>>> + Send {
        let found = names.iter().filter_map(|name| parse_pod(&self.pods.get(name.as_str())?.to_string()).unwrap());
        ready(if self.is_api_server_down {
            Err(anyhow::anyhow!("the API server is down"))
        } else {
            Ok(found.collect())
        })
    }

    fn node(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        ready(Ok(Some(merged(node(name, 16), &json!({"spec": self.node_specs.get(name)})))))
    }

    fn stateful_set(&self, _: &str, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        ready(Ok(self.sets.get(name).cloned()))
    }

    fn lease(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        ready(Ok(self.leases.get(name)))
    }

    fn swap_lease(&self, name: &str, lease: Value) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send {
        ready(Ok(self.leases.swap(name, lease)))
    }
}

impl DatabaseClient for Drain {
    fn layout(&self, question: LayoutQuestion) -> impl Future<Output = ReportedShards> + Send {
        ready(match &self.shards {
            Some(shards) => serde_json::from_value(json!({"shards": shards})).unwrap(),
            None => ReportedShards { shards: question.last_shards, fault: Some("it does not answer".into()) },
        })
    }

    fn sync(&self, question: ShardQuestion) -> impl Future<Output = SyncReport> + Send {
        ready(question.answer(self.now, |pod| self.replies.get(pod).cloned()))
    }
}

impl SwitchoverClient for Drain {
    fn switch_over(&self, request: &SwitchoverRequest) -> impl Future<Output = Result<Text, SwitchoverError>> + Send {
        let candidate = request.candidates[0].name.clone();
        self.candidates.lock().push(candidate.to_string());
        ready(self.switchover.map(|()| candidate))
    }
}

fn by_name(objects: &[Value], kind: &str) -> BTreeMap<String, Value> {
    let of_kind = objects.iter().filter(|object| object["kind"] == kind);
    of_kind.map(|object| (text(&object["metadata"]["name"]).into(), object.clone())).collect()
}

impl Drain {
    pub fn new(objects: &[Value]) -> Self {
        Self::on(NODES, objects)
    }

    pub fn on(nodes: &str, objects: &[Value]) -> Self {
        Self {
            replica: Leader::new(nodes, objects),
            pods: by_name(objects, "Pod"),
            leases: Leases::default(),
            is_api_server_down: false,
            shards: None,
            replies: BTreeMap::new(),
            now: Duration::ZERO,
            eviction: json!({}),
            request: json!({}),
            sets: by_name(objects, "StatefulSet"),
            node_specs: BTreeMap::new(),
            switchover: Ok(()),
            candidates: Mutex::default(),
        }
    }

    /// Stores a pod, and shows it to the replica's cache.
    pub fn put(&mut self, pod: &Value) -> &mut Self {
        self.pods.insert(text(&pod["metadata"]["name"]).into(), pod.clone());
        self.replica.put(pod);
        self
    }

    /// Changes a pod, and shows that to the replica's cache.
    pub fn edit(&mut self, pod: &str, change: &Value) -> &mut Self {
        self.put(&merged(self.pods[pod].clone(), change))
    }

    /// The leader follows up the refusals so far. Returns the candidates that it asks the database to promote, and then
    /// the pods whose label it changes, as in `promote orders-1, wake orders-2`.
    pub fn follow_up(&mut self, second: u64) -> String {
        self.now = Duration::from_secs(second);
        let replica = &self.replica.webhook.0;
        replica.set_time(self.now);
        let woken =
            RUNTIME.with(|runtime| runtime.block_on(replica.follow_up(self, Duration::from_secs(REPAIR_AFTER))));
        let promoted = std::mem::take(&mut *self.candidates.lock()).into_iter().map(|pod| format!("promote {pod}"));
        promoted.chain(woken.unwrap().iter().map(|pod| format!("wake {pod}"))).collect::<Vec<_>>().join(", ")
    }

    /// Each step is `SECOND POD OUTCOME`. `goes` and `stays` are both allowed, and only the first is then deleted.
    /// After `goes unseen` the cache still has the pod. Anything else is part of the refusal.
    /// `roll:POD` is a delete by the pod's StatefulSet. `SECOND leader DEEDS` is a `follow_up`, or `idles`.
    #[track_caller]
    pub fn play(&mut self, steps: &str) -> &mut Self {
        for step in steps.split("; ") {
            let [second, pod, outcome] = step.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{step}") };
            self.now = Duration::from_secs(second.parse().unwrap());
            if pod == "leader" {
                assert_eq!(self.follow_up(self.now.as_secs()), outcome.replace("idles", ""), "{step} of {steps}");
                continue;
            }
            let (pod, request) = match pod.strip_prefix("roll:") {
                Some(pod) => (pod, delete_request(pod)),
                None => (pod, eviction_request(&merged(eviction(pod), &self.eviction))),
            };
            let request = merged(request, &self.request);
            let response = ask(&self.replica.webhook.0, self, &request, self.now, Duration::from_secs(REPAIR_AFTER));
            let refusal = response["status"]["message"].as_str();
            match outcome {
                "goes" | "goes unseen" | "stays" => assert_eq!(refusal, None, "{step} of {steps}"),
                _ => assert!(refusal.is_some_and(|why| why.contains(outcome)), "{step} of {steps}: {refusal:?}"),
            }
            if outcome.starts_with("goes")
                && let Some(gone) = self.pods.remove(pod)
                && outcome == "goes"
            {
                self.replica.remove(&gone);
            }
        }
        self
    }
}

#[track_caller]
pub fn play(objects: &[Value], steps: &str) {
    Drain::new(objects).play(steps);
}
