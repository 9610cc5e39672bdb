//! Random pods on random clusters, through the real API server's validation.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::manifests::*;
use crate::support::trial::{Trial, catch_up};
use crate::support::{HOST, ZONE, text};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn some(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> Value) -> Value {
    let items: Vec<_> = (0..rng.usize(0..=most)).map(|_| make(rng)).collect();
    if items.is_empty() { Value::Null } else { items.into() }
}

fn node_term(rng: &mut Rng) -> Value {
    let requirement = |rng: &mut Rng| {
        let (key, value) = pick(rng, &[(ZONE, "a"), (ZONE, "b"), ("rack", "r1"), (HOST, "a0.host")]);
        json!({"key": key, "operator": pick(rng, &["In", "NotIn", "NotIn"]), "values": [value]})
    };
    let by_name = (rng.u8(..5) == 0).then(|| json!([{"key": "metadata.name", "operator": "NotIn", "values": ["b1"]}]));
    json!({"matchExpressions": some(rng, 2, requirement), "matchFields": by_name})
}

fn random_pod(rng: &mut Rng) -> Value {
    let selector = json!({"matchLabels": {"application": "spilo", "cluster-name": "orders"}});
    let pod_term = |rng: &mut Rng| json!({"topologyKey": pick(rng, &[HOST, ZONE]), "labelSelector": selector});
    let mut spreads =
        vec![(HOST, "DoNotSchedule"), (ZONE, "DoNotSchedule"), (ZONE, "ScheduleAnyway"), ("rack", "DoNotSchedule")];
    spreads.retain(|_| rng.u8(..4) == 0);
    let spreads: Vec<_> = spreads.iter().map(|(key, when)| json!({"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": 2, "labelSelector": selector})).collect();
    let terms = some(rng, 3, node_term);
    let required = (!terms.is_null()).then(|| json!({"nodeSelectorTerms": terms}));
    let nodes =
        json!({REQUIRED: required, PREFERRED: some(rng, 1, |rng| json!({"weight": 5, "preference": node_term(rng)}))});
    let pods = json!({REQUIRED: some(rng, 1, pod_term), PREFERRED: some(rng, 1, |rng| json!({"weight": 5, "podAffinityTerm": pod_term(rng)}))});
    let affinity = json!({"nodeAffinity": rng.bool().then_some(nodes), "podAntiAffinity": rng.bool().then_some(pods)});
    let long = format!("group={}", "g".repeat(200));
    let choices = [
        "node=balanced",
        "node=preferred",
        "node=off",
        "zone=required",
        "zone=preferred",
        "levels=rack",
        "levels=RACK=required,row",
        "zones=a,b,z",
        "max-per-node=1",
        "max-per-node=2",
        "mechanism=spread",
        "enabled=report",
        "shard-by=ordinal-mod:2",
        "shard-by=later",
        "shard-by=label:x",
        "members=7",
        &long,
        "zones=-",
        "group=_",
    ];
    let chosen: Vec<_> = (0..rng.usize(0..4)).map(|_| pick(rng, &choices)).collect();
    let own = json!({"spec": {"affinity": (rng.u8(..4) > 0).then_some(affinity), "topologySpreadConstraints": (!spreads.is_empty()).then_some(spreads)}});
    let pod = merged(
        merged(member(&postgres(3), rng.usize(2..5)), &own),
        &json!({"metadata": {"ownerReferences": null}, "spec": {"automountServiceAccountToken": false}}),
    );
    if chosen.is_empty() { pod } else { with_settings(pod, &chosen.join(" ")) }
}

fn allows(pod: &Value, node: &Value) -> bool {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let passes = |rule: &Value, value: &Value| list(&rule["values"]).contains(value) == (rule["operator"] == "In");
    let matches = |term: &Value| {
        *term != json!({})
            && list(&term["matchExpressions"])
                .iter()
                .all(|rule| passes(rule, &node["metadata"]["labels"][text(&rule["key"])]))
            && list(&term["matchFields"]).iter().all(|rule| passes(rule, &node["metadata"]["name"]))
    };
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        .as_array()
        .is_none_or(|terms| terms.iter().any(matches))
}

/// Whether every field and list item of `own` is still there, in its place.
fn keeps(patched: &Value, own: &Value) -> bool {
    match own {
        Value::Object(fields) => fields.iter().all(|(key, value)| keeps(&patched[key], value)),
        Value::Array(items) => items.iter().enumerate().all(|(at, item)| keeps(&patched[at], item)),
        scalar => patched == scalar,
    }
}

#[test]
fn a_patch_is_valid_idempotent_and_only_narrows() {
    let mut trial = Trial::new();
    let mut narrowed = 0;
    for seed in 0..6 {
        let rng = &mut Rng::with_seed(seed);
        trial.reset(&format!("seed-{seed}"), true);
        trial.label_namespace(&json!({"shardspread.io/on-failure": "fail"}));
        let names: Vec<_> = (0..rng.usize(2..8))
            .map(|index| format!("{}{index}", pick(rng, &["a", "a", "b", "b", "c", "x"])))
            .collect();
        let rack = |rng: &mut Rng| json!({"metadata": {"labels": {"rack": pick(rng, &[Some("r1"), Some("r2"), Some("r3"), None])}}});
        let nodes: Vec<_> = names.iter().map(|name| trial.create(&merged(node(name, 16), &rack(rng)))).collect();
        for ordinal in 0..2 {
            let sibling = json!({"metadata": {"ownerReferences": null}, "spec": {"nodeName": pick(rng, &names)}});
            trial.create(&merged(member(&postgres(3), ordinal), &sibling));
        }
        catch_up();
        let dry_run = |namespace: &str, pod: &Value| {
            trial.api.call("POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
        };
        for pod in (0..60).map(|_| random_pod(rng)) {
            let (own, patched) = (dry_run("default", &pod), dry_run(&trial.namespace, &pod));
            let parts = |pod: &Value| json!({"spec": pod["spec"], "metadata": {"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]}});
            assert!(!patched["metadata"]["annotations"]["shardspread.io/decision"].is_null(), "seed {seed}: {pod}");
            assert!(keeps(&patched, &merged(json!({}), &parts(&own))), "seed {seed}: {pod}");
            assert_eq!(
                parts(&dry_run(&trial.namespace, &merged(pod.clone(), &parts(&patched)))),
                parts(&patched),
                "seed {seed}"
            );
            assert!(nodes.iter().all(|node| allows(&own, node) || !allows(&patched, node)), "seed {seed}: {pod}");
            narrowed += usize::from(nodes.iter().any(|node| allows(&own, node) && !allows(&patched, node)));
        }
    }
    assert!(narrowed > 20, "only {narrowed} cases were given an exclusion");
}
