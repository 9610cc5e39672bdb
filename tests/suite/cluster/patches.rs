//! Random pods on random clusters, through the real API server's validation.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

use crate::support::manifests::*;
use crate::support::trial::Trial;
use crate::support::{HOST, ZONE, sample, seeded, text};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const SETTINGS: [&str; 19] = [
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
    "group=LONG",
    "zones=-",
    "group=_",
];

/// A list, or null in place of an empty one.
fn some(item: impl Strategy<Value = Value>, most: usize) -> impl Strategy<Value = Value> {
    vec(item, 0..=most).prop_map(|items| if items.is_empty() { Value::Null } else { items.into() })
}

fn selector() -> Value {
    json!({"matchLabels": {"application": "spilo", "cluster-name": "orders"}})
}

fn node_term() -> impl Strategy<Value = Value> {
    let label = select(&[(ZONE, "a"), (ZONE, "b"), ("rack", "r1"), (HOST, "a0.host")][..]);
    let requirement = (label, select(&["In", "NotIn", "NotIn"][..]))
        .prop_map(|((key, value), operator)| json!({"key": key, "operator": operator, "values": [value]}));
    let by_name = option::weighted(0.2, Just(json!([{"key": "metadata.name", "operator": "NotIn", "values": ["b1"]}])));
    (some(requirement, 2), by_name)
        .prop_map(|(labels, fields)| json!({"matchExpressions": labels, "matchFields": fields}))
}

fn affinity() -> impl Strategy<Value = Value> {
    let pod_term =
        || select(&[HOST, ZONE][..]).prop_map(|key| json!({"topologyKey": key, "labelSelector": selector()}));
    let liked_nodes = some(node_term().prop_map(|term| json!({"weight": 5, "preference": term})), 1);
    let nodes = (some(node_term(), 3), liked_nodes).prop_map(|(terms, liked)| {
        json!({REQUIRED: (!terms.is_null()).then(|| json!({"nodeSelectorTerms": terms})), PREFERRED: liked})
    });
    let disliked_pods = some(pod_term().prop_map(|term| json!({"weight": 5, "podAffinityTerm": term})), 1);
    let pods = (some(pod_term(), 1), disliked_pods)
        .prop_map(|(terms, disliked)| json!({REQUIRED: terms, PREFERRED: disliked}));
    (option::of(nodes), option::of(pods))
        .prop_map(|(nodes, pods)| json!({"nodeAffinity": nodes, "podAntiAffinity": pods}))
}

fn any_pod() -> impl Strategy<Value = Value> {
    let spreads = [
        (HOST, "DoNotSchedule"),
        (ZONE, "DoNotSchedule"),
        (ZONE, "ScheduleAnyway"),
        ("rack", "DoNotSchedule"),
    ]
    .map(
        |(key, when)| json!({"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": 2, "labelSelector": selector()}),
    );
    let spreads = subsequence(spreads.to_vec(), 0..=2).prop_map(|spreads| Some(spreads).filter(|all| !all.is_empty()));
    let parts = (2..5_usize, option::weighted(0.75, affinity()), spreads, vec(select(&SETTINGS[..]), 0..4));
    parts.prop_map(|(ordinal, affinity, spreads, chosen)| {
        let spec =
            json!({"affinity": affinity, "topologySpreadConstraints": spreads, "automountServiceAccountToken": false});
        let pod = merged(member(&postgres(3), ordinal), &json!({"metadata": {"ownerReferences": null}, "spec": spec}));
        if chosen.is_empty() { pod } else { with_settings(pod, &chosen.join(" ").replace("LONG", &"g".repeat(200))) }
    })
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
    let narrowed = Cell::new(0);
    for seed in 0..6 {
        trial.reset(&format!("seed-{seed}"), true);
        trial.label_namespace(&json!({"shardspread.io/on-failure": (seed % 2 == 0).then_some("fail")}));
        let place =
            (select(&["a", "a", "b", "b", "c", "x"][..]), option::weighted(0.75, select(&["r1", "r2", "r3"][..])));
        let (places, siblings) = sample(seed, (vec(place, 2..8), [any::<Index>(), any::<Index>()]));
        let nodes = places.iter().enumerate().map(|(index, (zone, rack))| {
            trial.create(&merged(node(&format!("{zone}{index}"), 16), &json!({"metadata": {"labels": {"rack": rack}}})))
        });
        let nodes: Vec<_> = nodes.collect();
        for (ordinal, place) in siblings.iter().enumerate() {
            let name = text(&place.get(&nodes)["metadata"]["name"]);
            trial.bind_volume(&format!("data-orders-{ordinal}"), "local", name);
            let sibling = json!({"metadata": {"ownerReferences": null}, "spec": {"nodeName": name}});
            trial.create(&merged(member(&with_volumes(postgres(3), "local"), ordinal), &sibling));
        }
        trial.catch_up();
        let dry_run = |namespace: &str, pod: &Value| {
            trial.api.call("POST", &format!("/api/v1/namespaces/{namespace}/pods?dryRun=All"), pod)
        };
        let outcome = seeded(seed, 60).run(&any_pod(), |pod| {
            let (own, patched) = (dry_run("default", &pod), dry_run(&trial.namespace, &pod));
            let parts = |pod: &Value| json!({"spec": pod["spec"], "metadata": {"labels": pod["metadata"]["labels"], "annotations": pod["metadata"]["annotations"]}});
            prop_assert!(!patched["metadata"]["annotations"]["shardspread.io/decision"].is_null());
            prop_assert!(keeps(&patched, &merged(json!({}), &parts(&own))), "a field is lost");
            prop_assert_eq!(parts(&dry_run(&trial.namespace, &merged(pod.clone(), &parts(&patched)))), parts(&patched));
            prop_assert!(nodes.iter().all(|node| allows(&own, node) || !allows(&patched, node)));
            let is_narrowed = nodes.iter().any(|node| allows(&own, node) && !allows(&patched, node));
            narrowed.set(narrowed.get() + usize::from(is_narrowed));
            Ok(())
        });
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
    }
    assert!(narrowed.get() > 20, "only {narrowed:?} cases were given an exclusion");
}
