//! Percona's MongoDB operator. Each MongoDB replica set is one shard, and is made of up to four StatefulSets.

use serde_json::{Value, json};

use super::definition::UnwatchedResource;
use super::fields::{count_or, is_true, list, name_or, text};
use super::sample::{add_anti_affinity, pod_spec, set_manifest};
use crate::model::HOSTNAME;

pub static MONGODB: UnwatchedResource =
    UnwatchedResource { group: "psmdb.percona.com", kind: "PerconaServerMongoDB", sets, copies_annotations: false };

/// A StatefulSet that a replica set may have beside its main one.
struct OptionalSet {
    /// The field of the replica set that describes this set.
    field: &'static str,
    /// The value of its pods' `app.kubernetes.io/component` label.
    component: &'static str,
    name_suffix: &'static str,
}

const OPTIONAL_SETS: [OptionalSet; 3] = [
    OptionalSet { field: "arbiter", component: "arbiter", name_suffix: "-arbiter" },
    OptionalSet { field: "nonvoting", component: "nonVoting", name_suffix: "-nv" },
    OptionalSet { field: "hidden", component: "hidden", name_suffix: "-hidden" },
];

fn sets(name: &str, spec: &Value) -> Result<Vec<Value>, String> {
    let mut sets = Vec::new();
    for replset in list(spec, "/replsets") {
        sets.extend(sets_of_replset(name, &name_or(replset, &"rs0"), "mongod", replset)?);
    }
    if is_true(spec, "/sharding/enabled")
        && let Some(config_servers) = spec.pointer("/sharding/configsvrReplSet")
    {
        sets.extend(sets_of_replset(name, "cfg", "cfg", config_servers)?);
    }
    Ok(sets)
}

fn sets_of_replset(
    name: &str,
    replset_name: &str,
    main_component: &str,
    replset: &Value,
) -> Result<Vec<Value>, String> {
    let stateful_set = |component: &str, name_suffix: &str, section: &Value| -> Result<Value, String> {
        let labels = json!({
            "app.kubernetes.io/name": "percona-server-mongodb", "app.kubernetes.io/instance": name,
            "app.kubernetes.io/replset": replset_name, "app.kubernetes.io/component": component,
        });
        let set_name = format!("{name}-{replset_name}{name_suffix}");
        let size = count_or(section, "/size", 1)?;
        let pod = member_spec(section, &labels);
        Ok(set_manifest("StatefulSet", &set_name, size, &labels, section.get("annotations"), &pod))
    };
    let mut sets = vec![stateful_set(main_component, "", replset)?];
    for OptionalSet { field, component, name_suffix } in OPTIONAL_SETS {
        if let Some(section) = replset.get(field)
            && is_true(section, "/enabled")
        {
            sets.push(stateful_set(component, name_suffix, section)?);
        }
    }
    Ok(sets)
}

/// By default the operator keeps the pods of each StatefulSet on different nodes. `affinity.advanced` replaces that.
fn member_spec(section: &Value, labels: &Value) -> Value {
    let mut pod = pod_spec(section.get("resources"), Some(section));
    let advanced = section.pointer("/affinity/advanced");
    // `pod_spec` has copied the operator's own `affinity` field, which is not in Kubernetes' format. Remove it first.
    json_patch::merge(&mut pod, &json!({"affinity": null}));
    json_patch::merge(&mut pod, &json!({"affinity": advanced}));
    let topology_key = text(section, "/affinity/antiAffinityTopologyKey").unwrap_or(HOSTNAME);
    if advanced.is_none() && !topology_key.eq_ignore_ascii_case("none") {
        add_anti_affinity(&mut pod, topology_key, labels);
    }
    pod
}
