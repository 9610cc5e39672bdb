//! CloudNativePG. Its `Cluster` is one shard, whose pods the operator makes directly and numbers from 1.

use serde_json::{Value, json};

use super::definition::{CustomResource, CustomResourceApi, DatabaseResource, OperatorDefinition, ResourceContent};
use super::fields::{count_or, list, text};
use super::sample::{ANTI_AFFINITY, REQUIRED, add_anti_affinity, append, grid_pods, pod_manifest, pod_spec};
use crate::model::{HOSTNAME, Shape};

pub static OPERATOR: OperatorDefinition = OperatorDefinition {
    reader_name: Some("cloudnative-pg"),
    resource: Some(CustomResource {
        api: CustomResourceApi { group: "postgresql.cnpg.io", versions: &["v1"], kind: "Cluster" },
        content: ResourceContent::Database(DatabaseResource {
            resource_name: |labels, _| labels.value("cnpg.io/cluster"),
            cluster_label: None,
            budget_switch: Some("/enablePDB"),
            shape: |spec, _| Ok(Shape::grid(1, count_or(spec, "/instances", 1)?)),
            sample_pods,
            unmodelled_rules: |_| Vec::new(),
        }),
    }),
    formula: None,
    is_recognised_by_script: false,
};

fn sample_pods(name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
    let spec = instance_spec(name, spec);
    grid_pods(shape, |slot| {
        let instance = format!("{name}-{}", slot.position + 1);
        let labels = json!({"cnpg.io/cluster": name, "cnpg.io/podRole": "instance", "cnpg.io/instanceName": instance});
        pod_manifest(&instance, &labels, &spec)
    })
}

fn instance_spec(name: &str, spec: &Value) -> Value {
    let affinity = spec.get("affinity").unwrap_or(&Value::Null);
    let mut pod = pod_spec(spec.get("resources"), Some(affinity));
    let copied = json!({
        "topologySpreadConstraints": spec.get("topologySpreadConstraints"), "schedulerName": spec.get("schedulerName"),
        "affinity": {"podAffinity": affinity.get("additionalPodAffinity")},
    });
    json_patch::merge(&mut pod, &copied);
    append(&mut pod, &ANTI_AFFINITY, list(affinity, &format!("/additionalPodAntiAffinity/{REQUIRED}")).to_vec());
    let is_anti_affinity_off = affinity.get("enablePodAntiAffinity") == Some(&Value::Bool(false));
    if text(affinity, "/podAntiAffinityType") == Some("required") && !is_anti_affinity_off {
        let topology_key = text(affinity, "/topologyKey").unwrap_or(HOSTNAME);
        add_anti_affinity(&mut pod, topology_key, &json!({"cnpg.io/cluster": name, "cnpg.io/podRole": "instance"}));
    }
    pod
}
