//! Spotahome's Redis operator, which makes a StatefulSet for Redis and a Deployment for the sentinels.

use serde_json::{Value, json};

use super::definition::UnwatchedResource;
use super::fields::count_or;
use super::sample::{pod_spec, set_manifest};

pub static FAILOVER: UnwatchedResource =
    UnwatchedResource { group: "databases.spotahome.com", kind: "RedisFailover", sets, copies_annotations: false };

fn sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let set_for = |component: &str, kind: &str, name_prefix: &str| -> Result<Value, String> {
        let section = spec.get(component).unwrap_or(&Value::Null);
        let labels = json!({
            "app.kubernetes.io/part-of": "redis-failover", "app.kubernetes.io/name": name,
            "app.kubernetes.io/component": component,
        });
        let replicas = count_or(section, "/replicas", 3)?;
        let pod = pod_spec(section.get("resources"), Some(section));
        Ok(set_manifest(kind, &format!("{name_prefix}-{name}"), replicas, &labels, section.get("podAnnotations"), &pod))
    };
    Ok(vec![set_for("redis", "StatefulSet", "rfr")?, set_for("sentinel", "Deployment", "rfs")?])
}
