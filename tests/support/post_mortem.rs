//! Prints what the cluster looked like when a test failed. A race seldom shows twice, so the first failure must show enough.

use serde_json::Value;

use super::api::Api;
use super::text;

/// The most lines that are printed for each kind of object.
const MAX_LINES: usize = 40;

/// Prints when it is dropped by a failing test.
pub struct PostMortem(pub Api);

impl PostMortem {
    /// Prints these fields of the objects that changed last. A test may have stopped its API server, so errors are ignored.
    fn print(&self, kind: &str, fields: &[&str]) {
        let list = self.0.try_call("GET", &format!("/api/v1/{kind}"), &Value::Null).unwrap_or_default();
        let mut objects: Vec<_> = list["items"].as_array().into_iter().flatten().collect();
        objects.sort_by_key(|object| text(&object["metadata"]["resourceVersion"]).parse::<u64>().ok());
        eprintln!("--- {kind}: {}", fields.join(" "));
        for object in &objects[objects.len().saturating_sub(MAX_LINES)..] {
            let values = fields.iter().map(|field| object.pointer(field).unwrap_or(&Value::Null).to_string());
            eprintln!("{}", values.collect::<Vec<_>>().join(" "));
        }
    }
}

impl Drop for PostMortem {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print("pods", &["/metadata/name", "/spec/nodeName", "/status/phase", "/metadata/deletionTimestamp"]);
            self.print("persistentvolumeclaims", &["/metadata/name", "/spec/volumeName", "/metadata/annotations"]);
            self.print("persistentvolumes", &["/metadata/name", "/status/phase", "/spec/claimRef"]);
            self.print("events", &["/metadata/creationTimestamp", "/involvedObject/name", "/reason", "/message"]);
        }
    }
}
