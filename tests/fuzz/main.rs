//! One libFuzzer program for every target; `FUZZ_TARGET` picks one. See `run.sh`.

#![no_main]

use std::sync::LazyLock;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use shardspread::{Offline, RedisNodes, milli_units};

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
    let request = json!({"uid": "1", "kind": {"kind": "Pod"}, "namespace": "shop", "operation": "CREATE", "object": pod});
    admit(json!({"request": request}).to_string().as_bytes());
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match TARGET.as_str() {
        "review" => admit(bytes),
        "settings" => {
            let pairs = text.lines().filter_map(|line| line.split_once(' '));
            let annotations: Value = pairs.map(|(name, value)| (format!("shardspread.io/{name}"), value)).collect();
            admit_with(json!({"annotations": annotations}), json!({}));
        }
        "script" => {
            let (peers, script) = text.split_once('\n').unwrap_or_default();
            admit_with(json!({}), json!({"args": [script], "env": [{"name": "REDIS_NODES", "value": peers}]}));
        }
        "quantity" => assert!(milli_units(&text).is_none_or(|milli| milli >= 0)),
        "cluster-nodes" => drop(RedisNodes::parse(&text)),
        other => panic!("no target {other}"),
    }
});
