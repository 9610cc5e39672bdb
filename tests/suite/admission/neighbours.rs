//! Living with the pod's own rules, other webhooks, autoscalers and backups.

use serde_json::{Value, json};

use super::webhook::{REQUIRED, Webhook, on, selects};
use crate::support::manifests::*;
use crate::support::{HOST, ZONE};

fn term(key: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
}

fn with_terms(pod: Value, terms: &[Value]) -> Value {
    merged(pod, &json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}}))
}

fn terms(pod: &Value) -> &Value {
    &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
}

/// The sibling has a volume in its node's zone, which is then kept for it.
fn with_sibling_on(node: &str) -> Webhook {
    let [claim, volume] = zonal_volume("data-orders-0", &node[..1]);
    Webhook::new(&[postgres(3), volume, claim, on(node, member(&with_volumes(postgres(3), "zonal"), 0))])
}

#[test]
fn an_exclusion_goes_into_every_term_but_an_empty_one() {
    let admitted = with_sibling_on("a1")
        .admit(&with_terms(member(&postgres(3), 1), &[term(ZONE, "a"), json!({}), term(ZONE, "b"), term(ZONE, "c")]));
    let not_a = json!({"key": ZONE, "operator": "NotIn", "values": ["a"]});
    assert_eq!(
        [0, 1, 2, 3].map(|at| terms(&admitted.pod)[at]["matchExpressions"][1] == not_a),
        [true, false, true, true]
    );
    assert!(admitted.patch.iter().all(|operation| operation["op"] == "add"));
}

#[test]
fn a_term_that_another_webhook_adds_gets_the_exclusion_on_reinvocation() {
    let webhook = with_sibling_on("a1");
    let mut pod =
        webhook.admit(&with_terms(member(&postgres(3), 1), &[term(ZONE, "a"), term(ZONE, "b"), term(ZONE, "c")])).pod;
    pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        .as_array_mut()
        .unwrap()
        .push(term("pool", "db"));
    let again = webhook.admit(&pod);
    assert_eq!((again.patch.len(), &terms(&again.pod)[3]["matchExpressions"][1]["operator"]), (1, &json!("NotIn")));
}

#[test]
fn a_hard_spread_that_another_webhook_adds_takes_the_place_of_ours() {
    let webhook = Webhook::new(&[]);
    let mut pod = webhook.admit(&member(&postgres(3), 1)).pod;
    let theirs = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
    pod["spec"]["topologySpreadConstraints"].as_array_mut().unwrap().push(theirs.clone());
    let on_hosts = pod["spec"]["topologySpreadConstraints"][1].clone();
    assert_eq!(webhook.admit(&pod).pod["spec"]["topologySpreadConstraints"], json!([on_hosts, theirs]));
}

#[test]
fn a_restored_pod_ends_up_as_a_new_one_would() {
    for pod in [member(&postgres(3), 1), with_terms(member(&postgres(3), 1), &[term(ZONE, "a"), term(ZONE, "b")])] {
        let backup = with_sibling_on("a1").admit(&pod).pod;
        for webhook in [with_sibling_on("b1"), Webhook::new(&[postgres(3)])] {
            let (restored, new) = (webhook.admit(&backup), webhook.admit(&pod));
            assert_eq!((restored.rules(), terms(&restored.pod)), (new.rules(), terms(&new.pod)));
            assert!(webhook.admit(&restored.pod).patch.is_empty());
        }
    }
}

#[test]
fn a_decision_of_the_first_release_is_still_understood() {
    let stored: Value = serde_json::from_str(include_str!("../fixtures/pod-with-decision-v1.json")).unwrap();
    let freed = Webhook::new(&[]).admit(&with_settings(stored, "enabled=report")).pod;
    let own = json!([{"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "noisy"}}}]);
    assert_eq!(freed["spec"]["affinity"]["podAntiAffinity"][REQUIRED], own);
    assert_eq!((terms(&freed), &freed["spec"]["topologySpreadConstraints"]), (&Value::Null, &json!([])));
}

#[test]
fn a_rule_that_the_pod_already_had_never_becomes_ours() {
    let webhook = Webhook::new(&[]);
    let same = webhook.admit(&member(&postgres(3), 0)).rules()["antiAffinity"].clone();
    let admitted = webhook
        .admit(&merged(member(&postgres(3), 0), &json!({"spec": {"affinity": {"podAntiAffinity": {REQUIRED: same}}}})));
    let reported = webhook.admit(&with_settings(admitted.pod, "enabled=report"));
    assert_eq!(reported.pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED], same);
}

#[test]
fn pods_that_bypass_the_scheduler_get_no_rules() {
    let (webhook, pod) = (with_sibling_on("a1"), member(&postgres(3), 1));
    let pinned = webhook.admit(&on("a2", pod.clone()));
    assert_eq!((pinned.label("shard"), pinned.rules()), ("0", json!({})));
    let daemon = owned_by(&json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "d"}}));
    for change in [daemon, json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "x"}}})] {
        assert!(webhook.admit(&merged(pod.clone(), &change)).patch.is_empty());
    }
}

#[test]
fn karpenter_is_shown_no_host_name_for_a_volume_that_is_not_yet_bound() {
    let nodes = ["a1", "a2"]
        .map(|name| merged(node(name, 16), &json!({"metadata": {"labels": {"karpenter.sh/nodepool": "default"}}})));
    let set = with_volumes(postgres(2), "local");
    let held = merged(
        claim("data-orders-0", "local"),
        &json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "a1"}}}),
    );
    let admitted = Webhook::on("", "", &[&nodes[..], &[set.clone(), held]].concat()).admit(&member(&set, 1));
    let affinity = admitted.pod["spec"]["affinity"]["nodeAffinity"].to_string();
    assert!(affinity.contains(ZONE) && !affinity.contains(HOST), "{affinity}");
}

#[test]
fn under_karpenter_a_host_is_named_only_while_nothing_else_keeps_it_for_its_local_volume() {
    for (node_names, is_sibling_running, setting, expected) in [
        ("a1 a2", false, "", "a1.host"),
        ("a1 a2", true, "", ""),
        ("a1 b1", false, "", "a"),
        ("a1 a2", false, "steer=zone", ""),
    ] {
        let of_pool = json!({"metadata": {"labels": {"karpenter.sh/nodepool": "default"}}});
        let mut objects: Vec<_> = node_names.split(' ').map(|name| merged(node(name, 16), &of_pool)).collect();
        let set = with_settings(with_volumes(postgres(2), "local"), setting);
        objects.extend(local_volume("data-orders-0", "a1").into_iter().chain([set.clone()]));
        objects.extend(is_sibling_running.then(|| on("a1", member(&set, 0))));
        let excluded = Webhook::on("", "", &objects).admit(&member(&set, 1)).excluded();
        assert_eq!(excluded, expected, "{node_names}, running: {is_sibling_running}, {setting}");
    }
}

#[test]
fn with_no_node_to_plan_for_a_member_still_prefers_to_be_apart() {
    for (setting, expected) in [("node=balanced", json!(HOST)), ("node=off", json!(null))] {
        let set = with_settings(postgres(3), setting);
        let rules = Webhook::on("", "", std::slice::from_ref(&set)).admit(&member(&set, 2)).rules();
        assert_eq!(rules["preferredAntiAffinity"][0]["podAffinityTerm"]["topologyKey"], expected, "{setting}: {rules}");
    }
}

#[test]
fn steer_and_the_platform_decide_what_node_affinity_may_name() {
    let class = "cloud.google.com/compute-class=db";
    for (prefix, node_labels, setting, expected) in [
        ("", "", "steer=auto", (true, true, "a1.host")),
        ("", "", "steer=Zone", (true, false, "")),
        ("", "", "steer=off", (false, false, "a1.host")),
        ("gk3-", "", "steer=auto", (true, false, "")),
        ("gk3-", "", "steer=off", (false, false, "")),
        ("", class, "steer=auto", (true, false, "")),
    ] {
        let named = |name| json!({"metadata": {"name": format!("{prefix}{name}"), "labels": labels(node_labels)}});
        let nodes = ["a1", "a2"].map(|name| merged(node(name, 16), &named(name)));
        let set = with_settings(with_volumes(postgres(2), "local"), setting);
        let selected =
            json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": format!("{prefix}a1")}}});
        let objects = [&nodes[..], &[set.clone(), merged(claim("data-orders-0", "local"), &selected)]].concat();
        let admitted = Webhook::on("", "", &objects).admit(&member(&set, 1));
        let preferred = admitted.rules()["preferredNodes"].to_string();
        let found = (preferred.contains(ZONE), preferred.contains(HOST), &*admitted.excluded());
        assert_eq!(found, expected, "{prefix} {node_labels} {setting}");
        assert!(admitted.repels(&member(&set, 0)), "the hard rules stay");
    }
}

#[test]
fn the_older_zone_label_is_used_where_only_it_exists() {
    let legacy = "failure-domain.beta.kubernetes.io/zone";
    let nodes =
        ["a", "b"].map(|zone| merged(node(&format!("x{zone}"), 16), &json!({"metadata": {"labels": {legacy: zone}}})));
    assert_eq!(Webhook::on("", "", &nodes).admit(&member(&postgres(2), 0)).rules()["spread"][0]["topologyKey"], legacy);
}

fn of_revision(deployment: &Value, hash: &str) -> Value {
    let name = format!("{}-{hash}", deployment["metadata"]["name"].as_str().unwrap());
    let own = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": format!("{name}-"), "labels": {"pod-template-hash": hash}}});
    merged(
        merged(deployment["spec"]["template"].clone(), &own),
        &owned_by(&json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}})),
    )
}

#[test]
fn a_deployment_keeps_from_its_own_revision_and_from_other_deployments_only() {
    let make =
        |name: &str, pairs: &str| with_settings(deployment(name, 1, &template(&json!({"app": name}), "1")), pairs);
    let lone = make("one", "enabled=true");
    let admitted = Webhook::new(std::slice::from_ref(&lone)).admit(&of_revision(&lone, "old"));
    assert_eq!(["old", "new"].map(|hash| admitted.repels(&of_revision(&lone, hash))), [true, false]);

    let (one, two) = (make("one", "group=g"), make("two", "group=g"));
    let running = |set: &Value, hash: &str, node: &str| {
        on(
            node,
            merged(
                Webhook::new(std::slice::from_ref(set)).admit(&of_revision(set, hash)).pod,
                &json!({"metadata": {"name": hash}}),
            ),
        )
    };
    let (old, other) = (running(&one, "old", "a1"), running(&two, "other", "b1"));
    let new = Webhook::new(&[one.clone(), two, old.clone(), other.clone()]).admit(&of_revision(&one, "new"));
    let on_node = &new.rules()["spread"][1];
    assert_eq!(
        (&on_node["topologyKey"], [&old, &other].map(|pod| selects(&on_node["labelSelector"], pod))),
        (&json!(HOST), [false, true])
    );
}

#[test]
fn labels_that_a_set_selects_on_are_not_changed() {
    let set = stateful_set(
        "orders",
        3,
        &template(&labels("application=spilo,cluster-name=orders,shardspread.io/shard=mine"), "1"),
    );
    let admitted = Webhook::new(std::slice::from_ref(&set)).admit(&member(&set, 0));
    assert_eq!((admitted.label("shard"), admitted.warnings.len()), ("mine", 1));
}
