//! One libFuzzer program for every target; `FUZZ_TARGET` picks one. See `run.sh`.

#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use shardspread::{ApiClient, DatabaseClient, LayoutQuestion, Offline, Pod, Poll, ReportedShards, Route, ShardQuestion, SyncReport, Text, WriteOutcome, check_failover_candidate, choose_candidate, milli_units, parse_pod};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET"));
static WEBHOOK: LazyLock<Offline> = LazyLock::new(|| Offline::new("", include_str!("cluster.yaml")).unwrap());
static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

/// The patch in the answer, if the body is a review. The answer must allow the pod.
fn patch_for(body: &[u8]) -> Option<json_patch::Patch> {
    let answer: Value = serde_json::from_slice(&RUNTIME.block_on(WEBHOOK.review(body)).ok()?).unwrap();
    assert_eq!(answer["response"]["allowed"], true);
    let patch: Option<ByteString> = serde_json::from_value(answer["response"]["patch"].clone()).unwrap();
    Some(serde_json::from_slice(&patch?.0).unwrap())
}

/// A patch applies, and leaves nothing for a second pass to do.
fn admit(body: &[u8]) {
    let Some(patch) = patch_for(body) else { return };
    // A body that is not read the same way twice, such as one with a key repeated, proves nothing.
    let Ok(mut review) = serde_json::from_slice::<Value>(body) else { return };
    if patch_for(review.to_string().as_bytes()).as_ref() == Some(&patch) {
        json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
        assert_eq!(patch_for(review.to_string().as_bytes()), None);
    }
}

fn admit_with(metadata: Value, container: Value) {
    let mut pod = json!({"metadata": {"name": "db-1", "labels": {"statefulset.kubernetes.io/pod-name": "db-1"}}, "spec": {"containers": [container]}});
    json_patch::merge(&mut pod["metadata"], &metadata);
    admit_pod(&pod);
}

fn admit_pod(pod: &Value) {
    let request =
        json!({"uid": "1", "kind": {"kind": "Pod"}, "namespace": "shop", "operation": "CREATE", "object": pod});
    admit(json!({"request": request}).to_string().as_bytes());
}

/// The lines are objects, and the last is a pod. It is admitted beside the others, then stored, and the leader decides.
fn admit_beside(text: &str) {
    let Ok(objects) = text.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>() else { return };
    let Some((pod, others)) = objects.split_last() else { return };
    let observe = |object: &Value, is_deleted| {
        let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
        drop(WEBHOOK.observe(version, kind, &object.to_string(), is_deleted));
    };
    for object in others.iter() {
        observe(object, false);
    }
    admit_pod(pod);
    observe(pod, false);
    WEBHOOK.lead(Instant::now(), Duration::ZERO, |_, _| WriteOutcome::Done);
    WEBHOOK.step_down();
    for object in objects.iter() {
        observe(object, true);
    }
}

/// Each paragraph is one round's `CLUSTER NODES`. Pod `db-N` gives the ID on line N. No pod ends in two shards.
fn poll(text: &str) {
    let pods: Vec<_> = (0..6).map(|n| Arc::new(Pod { name: format!("db-{n}").into(), ..Pod::default() })).collect();
    let mut layout = ReportedShards::default();
    for reply in text.split("\n\n") {
        let mut poll = Poll::new(&layout.shards, &pods);
        for (pod, line) in pods.iter().zip(reply.lines()) {
            poll.record_id_reply(&pod.name, Ok(line.split(' ').next().unwrap_or_default().into()));
            poll.record_nodes_reply(&pod.name, Ok(reply.into()));
        }
        layout = poll.finish();
        let places = |pod: &Arc<Pod>| {
            layout.shards.iter().flat_map(|shard| &shard.pods).filter(|name| **name == pod.name).count()
        };
        assert!(pods.iter().all(|pod| places(pod) <= 1), "{layout:?}");
    }
}

/// An API server that has this Lease under any name, and has two pods running.
#[derive(Default)]
struct Stored {
    lease: Option<Value>,
    /// The pods' `sync-check`.
    engine: String,
    /// The HTTP status and the text of each pod's reply, by its ordinal.
    replies: Vec<(u16, String)>,
}

fn running_pod(name: &Text, engine: &str) -> Option<Pod> {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let uid = format!("00000000-0000-0000-0000-00000000000{}", if *name == *"bills-0" { 1 } else { 2 });
    let labels = json!({"application": "spilo", "cluster-name": "bills"});
    let metadata = json!({"name": name, "uid": uid, "labels": labels, "annotations": {"shardspread.io/sync-check": engine}});
    parse_pod(&json!({"metadata": metadata, "spec": {"nodeName": "a1"}, "status": status}).to_string()).unwrap()
}

impl DatabaseClient for Stored {
    async fn layout(&self, question: LayoutQuestion) -> ReportedShards {
        ReportedShards { shards: question.last_shards, fault: None }
    }

    /// Of a server's own words, a report may keep only plain table names.
    async fn sync(&self, question: ShardQuestion) -> SyncReport {
        let report = question.answer(Duration::ZERO, |pod| self.replies.get(usize::from(pod != "bills-0")).cloned());
        let stored = json!(report).to_string();
        assert!(stored.len() < 2000 && !stored.contains(['\\', ' ', '<']), "{stored}");
        assert_eq!(serde_json::from_str::<SyncReport>(&stored).unwrap(), report);
        report
    }
}

impl ApiClient for Stored {
    async fn pods(&self, _: &str, names: &[Text]) -> anyhow::Result<Vec<Pod>> {
        // A fuzzed review or Lease can name anything, and a real API server has only pods with valid names.
        let existing = names.iter().filter(|name| matches!(name.as_str(), "bills-0" | "bills-1"));
        Ok(existing.filter_map(|name| running_pod(name, &self.engine)).collect())
    }

    async fn node(&self, _: &str) -> anyhow::Result<Option<Value>> {
        Ok(None)
    }

    async fn stateful_set(&self, _: &str, name: &str) -> anyhow::Result<Option<Value>> {
        Ok(Some(json!({"metadata": {"name": name}, "spec": {"replicas": 2}})))
    }

    async fn lease(&self, _: &str) -> anyhow::Result<Option<Value>> {
        Ok(self.lease.clone())
    }

    async fn swap_lease(&self, _: &str, lease: Value) -> anyhow::Result<Option<Value>> {
        let version = "/metadata/resourceVersion";
        Ok(self.lease.as_ref().is_none_or(|stored| stored.pointer(version) == lease.pointer(version)).then_some(lease))
    }
}

/// A review, and on a second line a Lease. The answer allows the eviction, or asks for it again later.
fn evict(text: &str) {
    let (review, lease) = text.split_once('\n').unwrap_or((text, ""));
    review_eviction(review, &Stored { lease: serde_json::from_str(lease).ok(), ..Stored::default() });
}

/// The replies of two members, each after its HTTP status and a space, with a line of `---` between them.
fn evict_by_replies(engine: &str, text: &str) {
    let replies = text.split("\n---\n").filter_map(|reply| reply.split_once(' '));
    let replies = replies.map(|(status, text)| (status.parse().unwrap_or(200), text.to_owned())).collect();
    let eviction = json!({"metadata": {"name": "bills-0"}});
    let request = json!({"uid": "1", "namespace": "shop", "operation": "CREATE", "subResource": "eviction", "object": eviction});
    review_eviction(&json!({"request": request}).to_string(), &Stored { lease: None, engine: engine.into(), replies });
}

fn review_eviction(review: &str, api: &Stored) {
    let minute = Duration::from_secs(60);
    WEBHOOK.set_time(minute);
    for route in [Route::Evict, Route::Delete] {
        let Ok(answer) = RUNTIME.block_on(WEBHOOK.review_disruption(route, review.as_bytes(), api, minute)) else { return };
        let response = serde_json::from_slice::<Value>(&answer).unwrap()["response"].take();
        assert!((response["allowed"] == true) != (response["status"]["code"] == 429), "{response}");
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "review" => admit(bytes),
        "settings" => {
            assert!(text.split_whitespace().filter_map(milli_units).all(|milli| milli >= 0));
            let pairs = text.lines().filter_map(|line| line.split_once(' '));
            let annotations: Value = pairs.map(|(name, value)| (format!("shardspread.io/{name}"), value)).collect();
            admit_with(json!({"annotations": annotations}), json!({}));
        }
        "script" => {
            let (peers, script) = text.split_once('\n').unwrap_or_default();
            admit_with(json!({}), json!({"args": [script], "env": [{"name": "REDIS_NODES", "value": peers}]}));
        }
        "custom-resource" => admit_beside(&text),
        "redis-reply" => poll(&text),
        "eviction" => evict(&text),
        engine @ ("patroni" | "cloudnative-pg" | "zookeeper" | "clickhouse" | "redis") => evict_by_replies(engine, &text),
        "switchover" => {
            let [primary, candidate] = ["db-0", "db-1"].map(|name| Arc::new(Pod { name: name.into(), ..Pod::default() }));
            // A name may be spelt with escapes.
            assert!(choose_candidate(200, &text, &primary, &[candidate]).is_err() || text.contains("db-1") || text.contains('\\'));
            assert!(check_failover_candidate(&text, "a").is_err() || text.contains("myself"));
        }
        "patroni-annotation" => admit_with(json!({"annotations": {"status": text}}), json!({})),
        other => panic!("no target {other}"),
    }
});
