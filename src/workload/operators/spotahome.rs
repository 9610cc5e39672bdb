//! Spotahome's Redis operator.

use serde_json::{Value, json};

use super::definition::Unwatched;
use super::fields::count_or;
use super::sample::{pod_spec, set};

pub static FAILOVER: Unwatched =
    Unwatched { group: "databases.spotahome.com", kind: "RedisFailover", sets, copies_annotations: false };

fn sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let of_component = |(component, kind, prefix): (&str, &str, &str)| {
        let part = spec.get(component).unwrap_or(&Value::Null);
        let labels = json!({
            "app.kubernetes.io/part-of": "redis-failover", "app.kubernetes.io/name": name, "app.kubernetes.io/component": component,
        });
        let (replicas, pod) = (count_or(part, "/replicas", 3)?, pod_spec(part.get("resources"), Some(part)));
        Ok(set(kind, &format!("{prefix}-{name}"), replicas, &labels, part.get("podAnnotations"), &pod))
    };
    [("redis", "StatefulSet", "rfr"), ("sentinel", "Deployment", "rfs")].into_iter().map(of_component).collect()
}
