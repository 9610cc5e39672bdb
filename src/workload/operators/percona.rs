//! Percona's MongoDB operator.

use serde_json::{Value, json};

use super::definition::Unwatched;
use super::fields::{count_or, is_true, list, name_or, text};
use super::sample::{keep_apart, pod_spec, set};
use crate::model::HOSTNAME;

pub static MONGODB: Unwatched =
    Unwatched { group: "psmdb.percona.com", kind: "PerconaServerMongoDB", sets, copies_annotations: false };

/// The optional parts of a replica set: the field, the component, and the end of its StatefulSet's name.
const PARTS: [(&str, &str, &str); 3] =
    [("arbiter", "arbiter", "-arbiter"), ("nonvoting", "nonVoting", "-nv"), ("hidden", "hidden", "-hidden")];

fn sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let data = list(spec, "/replsets").iter().map(|part| (name_or(part, &"rs0"), "mongod", part));
    let config = spec.pointer("/sharding/configsvrReplSet").filter(|_| is_true(spec, "/sharding/enabled"));
    let mut sets = Vec::new();
    for (replset, component, main) in data.chain(config.map(|part| ("cfg".into(), "cfg", part))) {
        let optional = PARTS.iter().filter_map(|(field, component, suffix)| {
            Some((*component, *suffix, main.get(field).filter(|part| is_true(part, "/enabled"))?))
        });
        for (component, suffix, part) in [(component, "", main)].into_iter().chain(optional) {
            let labels = json!({
                "app.kubernetes.io/name": "percona-server-mongodb", "app.kubernetes.io/instance": name,
                "app.kubernetes.io/replset": replset, "app.kubernetes.io/component": component,
            });
            let (size, pod) = (count_or(part, "/size", 1)?, pod(part, &labels));
            sets.push(set(
                "StatefulSet",
                &format!("{name}-{replset}{suffix}"),
                size,
                &labels,
                part.get("annotations"),
                &pod,
            ));
        }
    }
    Ok(sets)
}

/// `advanced` takes the place of the default, which is a node for each pod of a StatefulSet.
fn pod(part: &Value, labels: &Value) -> Value {
    let (mut pod, advanced) = (pod_spec(part.get("resources"), Some(part)), part.pointer("/affinity/advanced"));
    json_patch::merge(&mut pod, &json!({"affinity": null}));
    json_patch::merge(&mut pod, &json!({"affinity": advanced}));
    let key = text(part, "/affinity/antiAffinityTopologyKey").unwrap_or(HOSTNAME);
    if advanced.is_none() && !key.eq_ignore_ascii_case("none") {
        keep_apart(&mut pod, key, labels);
    }
    pod
}
