//! Members whose own rules, preferences and operators bear on the plan.

use serde_json::{Value, json};

use super::webhook::{Admitted, REQUIRED, Webhook, on};
use crate::support::manifests::*;
use crate::support::{HOST, ZONE, repository, text};

fn with_spec(set: Value, spec: &Value) -> Value {
    merged(set, &json!({"spec": {"template": {"spec": spec}}}))
}

fn changed(nodes: &str, change: &Value) -> Vec<Value> {
    nodes.split(' ').map(|name| merged(node(name, 16), change)).collect()
}

fn steered_host(admitted: &Admitted) -> Option<String> {
    let rules = admitted.rules();
    let mut all = rules["preferredNodes"].as_array()?.iter().map(|term| &term["preference"]["matchExpressions"][0]);
    all.find(|rule| rule["key"] == HOST).map(|rule| text(&rule["values"][0]).replace(".host", ""))
}

fn cap(admitted: &Admitted, key: &str) -> Option<u64> {
    admitted.rules()["spread"].as_array()?.iter().find(|spread| spread["topologyKey"] == key)?["maxSkew"].as_u64()
}

#[test]
fn steering_stays_among_the_nodes_that_the_pod_prefers() {
    let preference = |operator: &str| {
        let rule = json!({"key": "pool", "operator": operator, "values": ["db"]});
        let preferred = json!([{"weight": 1, "preference": {"matchExpressions": [rule]}}]);
        json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}}})
    };
    let in_pool = json!({"metadata": {"labels": {"pool": "db"}}});
    let shunned = json!({"spec": {"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}});
    for (spec, nodes, change, expected) in [
        (preference("In"), "a2 b2 c2", &in_pool, "a2 b2 c2"),
        (preference("NotIn"), "a2 b1 c2", &in_pool, "a1 b2 c1"),
        (json!({}), "a1 b1 c1", &shunned, "a2 b2 c2"),
        (json!({}), "a2 b2 c2", &shunned, "a1 b1 c1"),
    ] {
        let set = with_spec(postgres(3), &spec);
        let webhook = Webhook::new(&[changed(nodes, change), vec![set.clone()]].concat());
        let mut hosts: Vec<_> = (0..3).filter_map(|at| steered_host(&webhook.admit(&member(&set, at)))).collect();
        hosts.sort();
        assert_eq!(hosts.join(" "), expected);
    }
}

#[test]
fn a_slot_with_nodes_of_its_own_neither_loosens_nor_tightens_the_others() {
    let set = |name: &str, size: usize, spec: &Value| {
        with_spec(with_settings(stateful_set(name, size, &template(&json!({"app": name}), "1")), "group=db"), spec)
    };
    let tolerates = json!({"nodeSelector": {ZONE: "w"}, "tolerations": [{"key": "witness", "operator": "Exists"}]});
    let (data, arbiter) = (set("data", 4, &json!({})), set("arbiter", 1, &tolerates));
    let witness = changed("w1", &json!({"spec": {"taints": [{"key": "witness", "effect": "NoSchedule"}]}}));
    let webhook = Webhook::on("a1 a2 a3 b1 b2 b3", "", &[witness, vec![data.clone(), arbiter.clone()]].concat());
    assert_eq!(cap(&webhook.admit(&member(&data, 0)), ZONE), Some(2));
    assert_eq!(webhook.admit(&member(&arbiter, 0)).warnings, [""; 0]);

    let (primary, replicas) =
        (set("primary", 1, &json!({"nodeSelector": {HOST: "a1.host"}})), set("replica", 2, &json!({})));
    let webhook = Webhook::new(&[primary.clone(), replicas.clone()]);
    assert_eq!(webhook.admit(&member(&primary, 0)).warnings, [""; 0]);
    let replica = webhook.admit(&member(&replicas, 0));
    assert_eq!((cap(&replica, ZONE), replica.excluded().as_str()), (Some(1), "a"));
}

#[test]
fn max_per_node_ranks_below_the_promises() {
    let grouped = |name: &str| {
        let template = template(&json!({"app": name, "pod-template-hash": "h1"}), "1");
        let set = merged(deployment(name, 1, &template), &json!({"kind": "ReplicaSet"}));
        with_settings(set, "group=db max-per-node=3")
    };
    let sets = [grouped("east"), grouped("west")];
    let pod = merged(
        merged(sets[0]["spec"]["template"].clone(), &owned_by(&sets[0])),
        &json!({"metadata": {"generateName": "east-"}}),
    );
    assert_eq!(cap(&Webhook::new(&sets).admit(&pod), HOST), Some(1));

    let cluster = with_settings(ibm_cluster(3, 1), "max-per-node=1");
    let admitted = Webhook::on("a1 b1 c1", "", std::slice::from_ref(&cluster)).admit(&ibm_pod(&cluster));
    assert_eq!(admitted.rules()["spread"], Value::Null);
}

#[test]
fn an_operator_that_adds_before_it_removes_needs_no_spare_node() {
    let pairs = "common.k8s.elastic.co/type=elasticsearch,elasticsearch.k8s.elastic.co/node-master=true,elasticsearch.k8s.elastic.co/cluster-name=logs";
    for (nodes, own, expected) in [("a1 b1 c1", "", 2), ("a1 b1 c1 a2 b2 c2", "", 1), ("a1 b1 c1", "node=required", 1)]
    {
        let [old, new] =
            ["old", "new"].map(|name| with_settings(stateful_set(name, 3, &template(&labels(pairs), "1")), own));
        let mut objects: Vec<_> =
            ["a1", "b1", "c1"].iter().enumerate().map(|(at, node)| on(node, member(&old, at))).collect();
        objects.extend([old, new.clone()]);
        let admitted = Webhook::on(nodes, "", &objects).admit(&member(&new, 0));
        assert_eq!(cap(&admitted, HOST), Some(expected), "{own} on {nodes}");
        assert_eq!(admitted.warnings.iter().any(|text| text.contains("may share a node")), expected == 2);
    }
}

#[test]
fn the_decision_says_what_was_not_modelled() {
    let term = json!({"topologyKey": ZONE, "labelSelector": {}});
    let set =
        with_spec(postgres(3), &json!({"schedulerName": "stork", "affinity": {"podAffinity": {REQUIRED: [term]}}}));
    let pod = Webhook::new(std::slice::from_ref(&set)).admit(&member(&set, 0)).pod;
    let decision = text(&pod["metadata"]["annotations"]["shardspread.io/decision"]);
    assert!(decision.contains("the plan does not model its required pod affinity, another scheduler"), "{decision}");
}

#[test]
fn strimzis_controllers_are_counted_by_their_set_and_not_their_numbers() {
    let pods = [3, 4, 5].map(|id| {
        let pairs = "strimzi.io/component-type=kafka,strimzi.io/controller-role=true,strimzi.io/cluster=bus";
        pod(&format!("bus-pool-{id}"), &labels(&format!("{pairs},statefulset.kubernetes.io/pod-name=bus-pool-{id}")))
    });
    let set = custom("core.strimzi.io/v1beta2", "StrimziPodSet", "bus-pool", &json!({"pods": pods}));
    let pod = merged(pods[2].clone(), &owned_by(&set));
    assert_eq!(cap(&Webhook::new(&[set]).admit(&pod), ZONE), Some(1));
}

#[test]
fn the_labels_that_a_statefulset_gives_each_pod_can_name_its_shard() {
    let set = |name: &str| {
        let set = stateful_set(name, 3, &template(&json!({"app": name}), "1"));
        with_settings(set, "group=db shard-by=label:apps.kubernetes.io/pod-index")
    };
    let pod = merged(member(&set("east"), 2), &json!({"metadata": {"labels": {"apps.kubernetes.io/pod-index": "2"}}}));
    let admitted = Webhook::new(&[set("east"), set("west"), on("b1", member(&set("west"), 2))]).admit(&pod);
    assert_eq!((admitted.label("shard"), admitted.excluded().as_str()), ("2", "b b1.host"));
}

#[test]
fn a_member_can_go_to_a_volume_that_is_reserved_for_its_claim() {
    let set = with_volumes(postgres(2), "zonal");
    let to_claim = |change: Value| merged(json!({"namespace": "shop", "name": "data-orders-1"}), &change);
    let unbound_claim = claim("data-orders-1", "zonal");
    let rows = [
        ("reserved", to_claim(json!({})), None, "a2"),
        ("reserved, and the claim exists", to_claim(json!({"uid": ""})), Some(unbound_claim), "a2"),
        ("released by a deleted claim", to_claim(json!({"uid": "1"})), None, "b1"),
        ("reserved for another claim", to_claim(json!({"name": "data-orders-10"})), None, "b1"),
        ("reserved in another namespace", to_claim(json!({"namespace": "other"})), None, "b1"),
    ];
    for (case, claim_ref, claim, host) in rows {
        let [_, volume] = zonal_volume("old", "a");
        let volume = merged(volume, &json!({"spec": {"claimRef": claim_ref}}));
        let mut objects = vec![set.clone(), on("a1", member(&set, 0)), volume];
        objects.extend(claim);
        let admitted = Webhook::on("a1 a2 b1", "", &objects).admit(&member(&set, 1));
        let has_zone_rule = cap(&admitted, ZONE).is_some();
        assert_eq!((steered_host(&admitted).as_deref(), has_zone_rule), (Some(host), host == "b1"), "{case}");
    }
}

#[test]
fn of_two_default_classes_the_newest_counts() {
    let class = |name: &str, mode: &str, year: u32| {
        let annotations = json!({"storageclass.kubernetes.io/is-default-class": "true"});
        let metadata =
            json!({"name": name, "annotations": annotations, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "volumeBindingMode": mode})
    };
    let mut set = with_volumes(postgres(3), "");
    set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = Value::Null;
    for (year, warnings) in [(2020, 0), (2026, 1)] {
        let objects = [class("eager", "Immediate", year), class("lazy", "WaitForFirstConsumer", 2024), set.clone()];
        assert_eq!(Webhook::new(&objects).admit(&member(&set, 0)).warnings.len(), warnings, "{year}");
    }
}

#[test]
fn a_pod_with_anti_affinity_in_place_of_a_spread_sees_a_sibling_that_has_the_spread() {
    let [capped, plain] = [with_settings(store(2, 2), "max-per-node=2"), store(2, 3)];
    let older = Webhook::new(std::slice::from_ref(&capped)).admit(&member(&capped, 0));
    let newer = |set: &Value| Webhook::new(std::slice::from_ref(set)).admit(&member(set, 2)).pod;
    let (resharded, relaxed) =
        (with_settings(plain.clone(), "shard-by=ordinal-mod:3"), with_settings(plain.clone(), "node=preferred"));
    assert_eq!([plain, resharded, relaxed].map(|set| older.repels(&newer(&set))), [true, false, false]);
}

#[test]
fn the_manual_shows_a_spec_that_is_really_injected() {
    let manual = std::fs::read_to_string(repository("docs/placement.md")).unwrap();
    let shown = manual.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap().replace("[c2]", "[c2.host]");
    let set = with_volumes(postgres(3), "zonal");
    let volumes = [zonal_volume("data-orders-0", "a"), zonal_volume("data-orders-1", "b")].concat();
    let pod = Webhook::new(&[volumes, vec![set.clone()]].concat()).admit(&member(&set, 2)).pod;
    let injected = merged(pod["spec"].clone(), &json!({"containers": null, "volumes": null}));
    assert_eq!(serde_saphyr::from_str::<Value>(&shown).unwrap(), injected);
}

#[test]
fn karpenters_own_objects_are_read_as_it_writes_them() {
    let requirements = |zones: &[&str]| {
        let of_provider = json!({"key": "karpenter.kwok.sh/instance-cpu", "operator": "In", "values": ["4"]});
        let in_zones = (!zones.is_empty()).then(|| json!({"key": ZONE, "operator": "In", "values": zones}));
        [of_provider].into_iter().chain(in_zones).collect::<Value>()
    };
    let joining = json!({
        "metadata": {"labels": {"karpenter.sh/nodepool": "general"}},
        "spec": {"taints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]},
    });
    // The class of this provider says nothing of zones, so with no requirement they are guessed.
    for (zones, expected) in [(&["a", "b", "c"][..], 1), (&["a", "b"], 2), (&[], 1)] {
        let class = json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"});
        let spec = json!({"requirements": requirements(zones), "nodeClassRef": class, "expireAfter": "720h"});
        let pool = custom("karpenter.sh/v1", "NodePool", "general", &json!({"template": {"spec": spec}}));
        let objects = [changed("b1", &joining), vec![pool, postgres(3)]].concat();
        let admitted = Webhook::on("a1 a2 a3", "", &objects).admit(&member(&postgres(3), 0));
        assert_eq!((cap(&admitted, ZONE), steered_host(&admitted)), (Some(expected), None), "{zones:?}");
    }
}
