//! Reads and rewrites an API server's keys directly in etcd, to empty a cluster for the next test.
//!
//! Deleting through the API would need every kind by name, and would wait for finalizers and webhooks. The API server
//! learns of these changes from its own watches, like any others.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::api::Api;
use super::{text, until};

/// The API server keeps rewriting these by itself.
const SELF_MAINTAINED: [&str; 4] = [
    "/registry/leases/kube-system/apiserver-",
    "/registry/configmaps/kube-system/kube-apiserver-",
    "/registry/flowschemas/",
    "/registry/prioritylevelconfigurations/",
];
/// etcd takes at most 128 operations in one transaction.
const BATCH: usize = 100;

/// Each key with its value, in base64.
pub struct Snapshot(BTreeMap<String, String>);

pub struct Store(pub Api);

fn base64(key: &str) -> ByteString {
    ByteString(key.into())
}

impl Store {
    pub fn snapshot(&self) -> Snapshot {
        // `0` is the character after `/`.
        let range = json!({"key": base64("/registry/"), "range_end": base64("/registry0")});
        let answer = self.0.call("POST", "/v3/kv/range", &range);
        let mut values = BTreeMap::new();
        for pair in answer["kvs"].as_array().unwrap() {
            let key = String::from_utf8(serde_json::from_value::<ByteString>(pair["key"].clone()).unwrap().0).unwrap();
            if !SELF_MAINTAINED.iter().any(|prefix| key.starts_with(prefix)) {
                values.insert(key, text(&pair["value"]).to_owned());
            }
        }
        Snapshot(values)
    }

    /// Repeats until nothing differs, since a write that was under way can land after the first round.
    pub fn restore(&self, wanted: &Snapshot) {
        until("etcd holds what it held before the first test", || {
            let changes = changes(&self.snapshot(), wanted);
            for batch in changes.chunks(BATCH) {
                self.0.call("POST", "/v3/kv/txn", &json!({"success": batch}));
            }
            changes.is_empty()
        });
    }
}

fn changes(found: &Snapshot, wanted: &Snapshot) -> Vec<Value> {
    let mut changes = Vec::new();
    for key in found.0.keys() {
        if !wanted.0.contains_key(key) {
            changes.push(json!({"request_delete_range": {"key": base64(key)}}));
        }
    }
    for (key, value) in &wanted.0 {
        if found.0.get(key) != Some(value) {
            changes.push(json!({"request_put": {"key": base64(key), "value": value}}));
        }
    }
    changes
}
