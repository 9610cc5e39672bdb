//! Evictions in process, on a virtual clock, against a stand-in for the API server and the database.

use std::collections::BTreeMap;
use std::future::ready;
use std::time::Duration;

use serde_json::{Value, json};
use shardspread::{
    ApiClient, DatabaseClient, LayoutQuestion, Pod, ReportedShards, ShardQuestion, SyncReport, Text, parse_pod,
};

use super::leader::{Leader, REPAIR_AFTER};
use crate::simulator::reviews::{Leases, ask};
use crate::support::manifests::{eviction, merged};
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

impl Drain {
    pub fn new(objects: &[Value]) -> Self {
        Self::on(NODES, objects)
    }

    pub fn on(nodes: &str, objects: &[Value]) -> Self {
        let pods = objects.iter().filter(|object| object["kind"] == "Pod");
        Self {
            replica: Leader::new(nodes, objects),
            pods: pods.map(|pod| (text(&pod["metadata"]["name"]).into(), pod.clone())).collect(),
            leases: Leases::default(),
            is_api_server_down: false,
            shards: None,
            replies: BTreeMap::new(),
            now: Duration::ZERO,
            eviction: json!({}),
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

    /// Each step is `SECOND POD OUTCOME`. `goes` and `stays` are both allowed, and only the first is then deleted.
    /// After `goes unseen` the cache still has the pod. Anything else is part of the refusal.
    #[track_caller]
    pub fn play(&mut self, steps: &str) -> &mut Self {
        for step in steps.split("; ") {
            let [second, pod, outcome] = step.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{step}") };
            self.now = Duration::from_secs(second.parse().unwrap());
            let request = merged(eviction(pod), &self.eviction);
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
