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

#[derive(Clone, Copy, PartialEq)]
enum Fields {
    Keys,
    KeysAndValues,
}

pub struct Store(pub Api);

fn base64(key: &str) -> ByteString {
    ByteString(key.into())
}

impl Store {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.read(Fields::KeysAndValues))
    }

    /// The keys that the API server does not maintain by itself.
    fn read(&self, fields: Fields) -> BTreeMap<String, String> {
        // `0` is the character after `/`.
        let range = json!({"key": base64("/registry/"), "range_end": base64("/registry0"), "keys_only": fields == Fields::Keys});
        let answer = self.0.call("POST", "/v3/kv/range", &range);
        let mut values = BTreeMap::new();
        for pair in answer["kvs"].as_array().unwrap() {
            let key = String::from_utf8(serde_json::from_value::<ByteString>(pair["key"].clone()).unwrap().0).unwrap();
            if !SELF_MAINTAINED.iter().any(|prefix| key.starts_with(prefix)) {
                values.insert(key, text(&pair["value"]).to_owned());
            }
        }
        values
    }

    /// Repeats until nothing differs, since a write that was under way can land after the first round.
    pub fn restore(&self, wanted: &Snapshot) {
        until("etcd holds what it held before the first test", || {
            // A test's own objects are deleted unread, because etcd's gateway sends at most 4 MiB.
            let added = self.read(Fields::Keys).into_keys().filter(|key| !wanted.0.contains_key(key));
            let deletions: Vec<_> = added.map(|key| json!({"request_delete_range": {"key": base64(&key)}})).collect();
            self.write(&deletions);

            let found = self.snapshot();
            let changed = wanted.0.iter().filter(|(key, value)| found.0.get(*key) != Some(value));
            let puts: Vec<_> =
                changed.map(|(key, value)| json!({"request_put": {"key": base64(key), "value": value}})).collect();
            self.write(&puts);
            deletions.is_empty() && found.0 == wanted.0
        });
    }

    fn write(&self, operations: &[Value]) {
        for batch in operations.chunks(BATCH) {
            self.0.call("POST", "/v3/kv/txn", &json!({"success": batch}));
        }
    }
}
