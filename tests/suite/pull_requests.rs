//! `plan` as the check of a change.

use std::fs;

use serde_json::{Value, json};

use crate::commands::{command, plan};
use crate::guard::leader::{placed, running};
use crate::support::manifests::*;
use crate::support::process::Ran;
use crate::support::{HOST, ZONE, text};

/// Against these objects on nodes of 4 CPUs, beside an unrelated workload that cannot be placed.
fn against(objects: &[Value], arguments: &str, change: &Value) -> Ran {
    let broken = with_settings(stateful_set("broken", 9, &template(&labels("app=broken"), "0")), "shard-by=none");
    let nodes = ["a1", "a2", "b1", "c1"].map(|name| node(name, 4));
    let all: Value = nodes.iter().chain(objects).cloned().chain([member(&broken, 0), broken]).collect();
    let dump = tempfile::NamedTempFile::new().unwrap();
    fs::write(&dump, all.to_string()).unwrap();
    command(format!("plan -f - --nodes {} {arguments}", dump.path().display()).trim(), change.to_string())
}

fn in_template(set: Value, spec: &Value) -> Value {
    merged(set, &json!({"spec": {"template": {"spec": spec}}}))
}

fn containers(image: &str, cpu: &str) -> Value {
    json!({"containers": [{"name": "db", "image": image, "resources": {"requests": {"cpu": cpu}}}]})
}

/// The exit code, then how many pods are added, removed and recreated, and how many are left with no node.
fn outcome(ran: &Ran) -> (i32, [usize; 4]) {
    let planned = ran.json();
    assert_eq!(planned["workloads"].as_array().unwrap().len(), 1, "only the workload in -f is judged");
    let changes = planned["workloads"][0]["before"]["changes"].as_array().unwrap();
    let count = |fate: &str| changes.iter().filter(|change| change["change"] == fate).count();
    let pending = planned["pods"].as_array().unwrap().iter().filter(|pod| pod["node"].is_null()).count();
    (ran.code, [count("added"), count("removed"), count("recreated"), pending])
}

#[test]
fn members_whose_template_changed_are_placed_again() {
    let cluster = placed(&postgres(3), "a1 b1 c1");
    let with = |spec: Value| in_template(postgres(3), &spec);
    for (row, (change, expected)) in [
        (postgres(3), (0, [0, 0, 0, 0])),
        (postgres(4), (0, [1, 0, 0, 0])),
        (postgres(5), (1, [2, 0, 0, 1])),
        (postgres(2), (0, [0, 1, 0, 0])),
        (with(containers("db:2", "1")), (0, [0, 0, 3, 0])),
        (with(containers("db", "4")), (0, [0, 0, 3, 0])),
        (with(containers("db", "64")), (1, [0, 0, 3, 3])),
        (with(json!({"nodeSelector": {ZONE: "a"}})), (1, [0, 0, 3, 1])),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(outcome(&against(&cluster, "-o json", &change)), expected, "row {row}");
    }
}

#[test]
fn a_change_shows_without_the_old_set_and_in_a_custom_resource() {
    let mut cluster = placed(&postgres(3), "a1 b1 c1");
    let resource = |instances: usize, cpu: &str| {
        let spec = json!({"numberOfInstances": instances, "resources": {"requests": {"cpu": cpu}}});
        custom("acid.zalan.do/v1", "postgresql", "orders", &spec)
    };
    for (change, expected) in [
        (resource(3, "1"), (0, [0, 0, 0, 0])),
        (resource(2, "1"), (0, [0, 1, 0, 0])),
        (resource(4, "1"), (0, [1, 0, 0, 0])),
        (resource(3, "64"), (1, [0, 0, 3, 3])),
    ] {
        assert_eq!(outcome(&against(&cluster, "-o json", &change)), expected, "{change}");
    }
    cluster.pop();
    assert_eq!(outcome(&against(&cluster, "-o json", &postgres(3))), (0, [0; 4]));
    assert_eq!(
        outcome(&against(&cluster, "-o json", &in_template(postgres(3), &containers("db", "64")))),
        (1, [0, 0, 3, 3])
    );
}

#[test]
fn a_recreated_member_stays_with_its_volume() {
    let set = with_volumes(postgres(2), "zonal");
    let volumes = [zonal_volume("data-orders-0", "a"), zonal_volume("data-orders-1", "b")].concat();
    let change = in_template(set.clone(), &json!({"nodeSelector": {ZONE: "a"}}));
    assert_eq!(outcome(&against(&[placed(&set, "a1 b1"), volumes].concat(), "-o json", &change)), (1, [0, 0, 2, 1]));
}

#[test]
fn a_deployment_grows_beside_the_pods_that_it_has() {
    let sentinels =
        |replicas| with_settings(deployment("s", replicas, &template(&labels("app=s"), "1")), "shard-by=none");
    let own = |name: &str, node: &str| {
        let pod = pod(name, &labels("app=s,pod-template-hash=abc"));
        running(node, merged(pod, &owned_by(&custom("apps/v1", "ReplicaSet", "s-abc", &json!({})))))
    };
    let cluster = [own("s-abc-x", "a1"), own("s-abc-y", "b1"), sentinels(2)];
    let ran = against(&cluster, "-o json", &sentinels(3));
    assert_eq!(
        (outcome(&ran), text(&ran.json()["workloads"][0]["before"]["changes"][0]["to"])),
        ((0, [1, 0, 0, 0]), "c1")
    );
}

#[test]
fn markdown_shows_before_and_after_and_keeps_names_as_text() {
    let hostile = stateful_set("a|<b>`", 2, &template(&labels("app=x"), "1"));
    let change = json!([in_template(postgres(3), &json!({"nodeSelector": {ZONE: "a"}})), hostile]);
    insta::assert_snapshot!(against(&placed(&postgres(3), "a1 b1 c1"), "-o markdown", &change).out);
}

fn altinity(layout: &Value, templates: &Value) -> Value {
    let spec = json!({"configuration": {"clusters": [{"name": "m", "layout": layout, "templates": {"podTemplate": "all"}}]}, "templates": {"podTemplates": templates}});
    custom("clickhouse.altinity.com/v1", "ClickHouseInstallation", "db", &spec)
}

#[test]
fn node_rules_in_custom_resources_are_followed() {
    let in_zone = |name: &str| json!({"name": name, "zone": {"values": [name]}});
    let named = |name: &str| json!({"templates": {"podTemplate": name}});
    let valkey = |scheduling: Value| {
        custom(
            "valkey.io/v1alpha1",
            "ValkeyCluster",
            "db",
            &json!({"shards": 2, "replicas": 1, "scheduling": scheduling}),
        )
    };
    let cnpg = |affinity: Value| {
        custom("postgresql.cnpg.io/v1", "Cluster", "db", &json!({"instances": 2, "affinity": affinity}))
    };
    let in_b = json!({"nodeSelector": {ZONE: "b"}});
    // The zone of each pod in order, with `-` for none. Each zone has one node.
    for (resource, expected) in [
        (altinity(&json!({"replicas": [named("c"), named("a")]}), &json!([in_zone("a"), in_zone("c")])), "ca"),
        (
            altinity(
                &json!({"shards": [named("b"), {"replicas": [named("c")]}]}),
                &json!([in_zone("b"), in_zone("c")]),
            ),
            "bc",
        ),
        (altinity(&json!({"shardsCount": 2}), &json!([{"name": "all", "spec": in_b}])), "bb"),
        (
            altinity(
                &json!({"shardsCount": 2}),
                &json!([{"name": "all", "spec": in_b, "podDistribution": [{"type": "ClickHouseAntiAffinity"}]}]),
            ),
            "b-",
        ),
        (valkey(json!({"zone": {"pinning": {"zones": ["c", "a", "b"]}}})), "caab"),
        (valkey(in_b.clone()), "b-b-"),
        (cnpg(in_b.clone()), "b-"),
        (with_settings(cnpg(in_b.clone()), "node=off"), "bb"),
        (with_settings(cnpg(merged(in_b.clone(), &json!({"podAntiAffinityType": "required"}))), "node=off"), "b-"),
    ] {
        let planned = plan("-o json", resource.to_string()).json();
        let zones: String =
            planned["pods"].as_array().unwrap().iter().map(|pod| pod["zone"].as_str().unwrap_or("-")).collect();
        assert_eq!(zones, expected, "{resource}");
    }
}

#[test]
fn a_bad_setting_fails_and_strict_also_fails_for_what_was_not_judged() {
    let near = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOST}]}}});
    let per_node = json!([{"name": "all", "podDistribution": [{"type": "MaxNumberPerNode", "number": 2}]}]);
    for (input, codes, says) in [
        (postgres(3), [0, 0], "1 safe"),
        (json!([]), [0, 1], "No database"),
        (with_settings(postgres(3), "zone=sometimes"), [1, 1], "is not valid"),
        (
            json!([postgres(3), with_settings(deployment("x", 2, &template(&labels("a=b"), "1")), "shardby=none")]),
            [1, 1],
            "did you mean",
        ),
        (
            merged(postgres(3), &json!({"metadata": {"annotations": {"shardspread/zone": "off"}}})),
            [1, 1],
            "shardspread/zone on the StatefulSet orders: no such setting; did you mean shardspread.io/zone?",
        ),
        (
            merged(postgres(3), &json!({"metadata": {"annotations": {"shardspread.com/zone": "off"}}})),
            [1, 1],
            "did you",
        ),
        (
            merged(postgres(3), &json!({"metadata": {"annotations": {"sharding.example.com/zone": "a"}}})),
            [0, 0],
            "1 safe",
        ),
        (in_template(postgres(3), &near), [0, 1], "1 unknown"),
        (altinity(&json!({"replicasCount": 2}), &per_node), [0, 1], "podDistribution MaxNumberPerNode"),
        (with_settings(postgres(3), "shard-by=label:partiton"), [1, 1], "it has no label partiton"),
    ] {
        let ran = ["", "--strict"].map(|flag| plan(flag, input.to_string()));
        assert!(ran.each_ref().map(|ran| ran.code) == codes && ran[1].out.contains(says), "{input}: {}", ran[1].out);
    }
}

#[test]
fn what_may_be_a_database_and_is_not_judged_is_listed() {
    let set = |name: &str, replicas| stateful_set(name, replicas, &template(&json!({"app": name}), "1"));
    let input = json!([
        set("ledger", 3),
        set("single", 1),
        with_settings(set("quiet", 2), "enabled=false"),
        deployment("web", 3, &template(&labels("app=web"), "1")),
        custom("mysql.oracle.com/v2", "InnoDBCluster", "shop", &json!({"instances": 3})),
        custom("cluster.x-k8s.io/v1beta1", "Cluster", "prod", &json!({})),
        postgres(2),
        set("graph-1", 1),
        set("graph-2", 1),
        custom("minio.min.io/v2", "Tenant", "blobs", &json!({"pools": [{"volumesPerServer": 2}]})),
        custom("networking.istio.io/v1", "Gateway", "door", &json!({"servers": [{"port": 80}]})),
        custom("batch/v1", "Job", "once", &json!({"template": {"spec": {"volumes": []}}})),
        merged(set("typo", 3), &json!({"kind": "Statefulset"})),
        merged(set("group", 3), &json!({"apiVersion": "v1"})),
        merged(set("bare", 3), &json!({"kind": null})),
    ]);
    let skipped = plan("-o json", input.to_string()).json()["skipped"].take();
    let names =
        skipped.as_array().unwrap().iter().map(|it| ["kind", "namespace", "name"].map(|key| text(&it[key])).join(" "));
    assert_eq!(
        names.collect::<Vec<_>>(),
        [
            "StatefulSet default graph-1",
            "StatefulSet default graph-2",
            "StatefulSet default ledger",
            "StatefulSet default quiet",
            "InnoDBCluster default shop",
            "Tenant default blobs",
            "Statefulset default typo",
            "StatefulSet default group",
            " default bare"
        ]
    );
    assert!(text(&skipped[7]["reason"]).ends_with("Did you mean apiVersion: apps/v1 and kind: StatefulSet?"));
    assert!(text(&skipped[0]["reason"]).contains("shardspread.io/shard-by=none"));
}

#[test]
fn three_sentinels_in_two_zones_are_at_risk_and_no_layout_helps() {
    let redis =
        stateful_set("r", 3, &template(&labels("app.kubernetes.io/name=redis,app.kubernetes.io/component=node"), "1"));
    let with_sentinels =
        in_template(redis.clone(), &json!({"containers": [{"name": "redis"}, {"name": "redis-sentinel"}]}));
    let ran = [redis, with_sentinels]
        .map(|set| command("plan -f - --zones 2 --nodes-per-zone 2 --fail-on at-risk", set.to_string()));
    assert!(ran[0].code == 0 && ran[1].code == 1 && ran[1].out.contains("none in 2 zones"), "{}", ran[1].out);
}

#[test]
fn a_rollout_that_would_take_a_database_down_fails_unless_it_is_guarded() {
    let sets = |names: &str, replicas, pairs: &str, strategy: &Value, image: &str| -> Vec<Value> {
        let set = |name| {
            let set = stateful_set(name, replicas, &template(&json!({"app": "zookeeper", "set": name}), "1"));
            let set = merged(with_settings(set, pairs), &json!({"spec": {"updateStrategy": strategy}}));
            in_template(set, &containers(image, "1"))
        };
        names.split(' ').map(set).collect()
    };
    let (unguarded, usual) = ("guard-rollouts=off", json!({}));
    for (names, changed, pairs, strategy, expected) in [
        ("a b c", "a b c", "", &usual, None),
        ("a b c", "a b c", unguarded, &usual, Some("loses every copy")),
        ("a b c", "a b", unguarded, &usual, Some("loses its majority")),
        ("a b c", "a", unguarded, &usual, None),
        ("a b c", "a b c", unguarded, &json!({"type": "OnDelete"}), None),
        ("a", "a", unguarded, &usual, None),
        ("a", "a", unguarded, &json!({"rollingUpdate": {"maxUnavailable": "50%"}}), Some("loses its majority")),
    ] {
        let replicas = if names == "a" { 3 } else { 1 };
        let running = sets(names, replicas, pairs, strategy, "db");
        let nodes = |set: &Value| {
            if replicas == 3 { "a1 b1 c1".into() } else { format!("{}1", text(&set["metadata"]["name"])) }
        };
        let cluster: Vec<_> = running.iter().flat_map(|set| placed(set, &nodes(set))).collect();
        let ran = against(&cluster, "-o json", &json!(sets(changed, replicas, pairs, strategy, "db:2")));
        let said = ran.json()["unsafeRollouts"].to_string();
        assert_eq!(ran.code, i32::from(expected.is_some()), "{changed} of {names}, {pairs}: {}", ran.out);
        assert!(said.contains(expected.unwrap_or("[]")), "{changed} of {names}, {pairs}: {said}");
    }
}

fn namespace(pairs: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": settings(pairs)}})
}

#[test]
fn a_change_fails_for_what_it_makes_worse_and_for_nothing_else() {
    let on_template =
        |set: Value, pairs| merged(set, &json!({"spec": {"template": {"metadata": {"annotations": settings(pairs)}}}}));
    let ledger = |replicas| stateful_set("ledger", replicas, &template(&labels("app=ledger"), "1"));
    let new_image = |set| in_template(set, &containers("db:2", "1"));
    let mut apart = placed(&postgres(3), "a1 b1 c1");
    for (pod, role) in apart.iter_mut().zip(["replica", "replica", "master"]) {
        pod["metadata"]["labels"]["spilo-role"] = role.into();
    }
    apart.push(namespace("enabled=true"));
    let pinned = with_volumes(postgres(2), "zonal");
    let volumes = [zonal_volume("data-orders-0", "a"), zonal_volume("data-orders-1", "a")].concat();
    let crowded = [placed(&pinned, "a1 a2"), volumes].concat();
    let by_owner = placed(&with_settings(ledger(2), "shard-by=none"), "a1 b1");
    let by_template = placed(&on_template(ledger(2), "shard-by=none quorum=members"), "a1 b1");
    let without_replicas = merged(postgres(3), &json!({"spec": {"replicas": null}}));
    for (cluster, change, expected) in [
        (&apart, new_image(postgres(3)), ""),
        (&apart, postgres(4), ""),
        (&apart, new_image(without_replicas), ""),
        (&apart, with_settings(postgres(3), "group=renamed"), ""),
        (&apart, postgres(2), "orders-2 would be removed while it is a primary"),
        (&apart, postgres(1), "its health falls from safe to at-risk"),
        (&apart, postgres(0), "it would have no member left"),
        (&apart, postgres(5), "a member would have no node"),
        (&apart, with_settings(postgres(3), "zone=preferred"), "setting zone would be weakened"),
        (&apart, with_settings(postgres(3), "budget=off"), "setting budget"),
        (&apart, on_template(postgres(3), "sync-check=off"), "setting sync-check"),
        (&apart, with_settings(postgres(3), "enabled=report"), "setting enabled"),
        (&apart, with_settings(postgres(3), "enabled=false"), "enabled would be false"),
        (&apart, with_settings(namespace("enabled=true"), "handover=off"), "setting handover"),
        (&apart, namespace("other=label"), "would lose the label"),
        (&crowded, new_image(pinned.clone()), ""),
        (&crowded, merged(pinned, &json!({"spec": {"replicas": 1}})), "the loss of one node would now take it down"),
        (&by_owner, ledger(2), "StatefulSet ledger would lose the labels or settings"),
        (&by_template, ledger(2), "StatefulSet ledger would lose the labels or settings"),
        (&by_template, on_template(ledger(2), "shard-by=none"), "setting quorum"),
    ] {
        let ran = against(cluster, "-o json", &change);
        let failures = ran.json()["failures"].to_string();
        assert!(ran.code == i32::from(!expected.is_empty()) && failures.contains(expected), "{change}: {failures}");
    }
}

#[test]
fn what_makes_a_plan_a_guess_is_said() {
    let class = |name: &str, mode: &str| json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}, "volumeBindingMode": mode});
    let classes = vec![class("eager", "Immediate"), class("zonal", "WaitForFirstConsumer")];
    let shared_claim = merged(claim("files", "eager"), &json!({"spec": {"volumeName": "nfs"}}));
    let with_nfs = [classes.clone(), vec![shared_claim, custom("v1", "PersistentVolume", "nfs", &json!({}))]].concat();
    let cnpg = |class| {
        custom("postgresql.cnpg.io/v1", "Cluster", "db", &json!({"instances": 3, "storage": {"storageClass": class}}))
    };
    for (cluster, change, health, warning) in [
        (&classes, with_volumes(postgres(3), "zonal"), "safe", None),
        (&classes, with_volumes(postgres(3), "eager"), "unknown", Some("storage class eager binds Immediate")),
        (&classes, cnpg("eager"), "unknown", Some("storage class eager binds Immediate")),
        (&classes, cnpg("zonal"), "safe", None),
        (&with_nfs, with_volumes(postgres(3), "eager"), "safe", None),
        (&vec![namespace("enabled=true")], postgres(3), "safe", None),
        (&vec![namespace("other=label")], postgres(3), "safe", Some("namespace default lacks the label")),
        (&classes, merged(postgres(3), &json!({"spec": {"replicas": null}})), "at-risk", Some("its size is not known")),
    ] {
        let ran = against(cluster, "", &change);
        assert!(ran.code == 0 && ran.out.contains(&format!("1 workload: 1 {health}.")), "{}", ran.out);
        assert!(warning.map_or(!ran.out.contains("warning"), |words| ran.out.contains(words)), "{}", ran.out);
    }
}

#[test]
fn every_refusal_of_a_file_names_its_line() {
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n";
    let set =
        "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db, annotations: {shardspread.io/shard-by: none}}\n";
    let many = merged(postgres(3), &json!({"spec": {"replicas": "many"}}));
    for (file, expected) in [
        (format!("{set}{service}"), "line 4: this document has a second apiVersion"),
        (format!("{service}---\n{set}spec: {{replicas: many}}\n"), "line 5: StatefulSet \"db\": invalid type"),
        (format!("{service}---\n# big\n{set}spec: {{replicas: 30000}}\n"), "line 6: StatefulSet db: it has more than"),
        (format!("{service}---\napiVersion: apps/v1\nkind: Deployment\n"), "line 5: a Deployment has no name"),
        (format!("{service}---\nsome words\n"), "line 5"),
        (format!("{service}spec: [\n"), "line 4"),
        (format!("{{\"items\": [\n{},\n\n{many}]}}", postgres(2)), "line 4: StatefulSet \"orders\": invalid type"),
    ] {
        let ran = plan("", &file);
        assert!(
            ran.code == 2 && ran.err.contains("standard input: ") && ran.err.contains(expected),
            "{file}: {}",
            ran.err
        );
    }
}

#[test]
fn a_keeper_whose_resource_names_a_shard_is_one_ensemble() {
    let layout = json!({"shards": [{"name": "only", "replicas": [{"name": "x"}, {"name": "y"}, {"name": "z"}]}]});
    let spec = json!({"configuration": {"clusters": [{"name": "main", "layout": layout}]}});
    let keeper = custom("clickhouse-keeper.altinity.com/v1", "ClickHouseKeeperInstallation", "votes", &spec);
    assert!(plan("", keeper.to_string()).ok().contains("safe  3 members"));
}

#[test]
fn a_zone_counts_while_its_taints_are_temporary_or_a_node_pool_offers_it() {
    let pool = |spec: Value| custom("karpenter.sh/v1", "NodePool", "general", &json!({"template": {"spec": spec}}));
    let generation = |operator| {
        let zones = json!({"key": ZONE, "operator": "In", "values": ["c"]});
        pool(
            json!({"requirements": [zones, {"key": "karpenter.k8s.aws/instance-generation", "operator": operator, "values": ["5"]}]}),
        )
    };
    let tainted = |key: &str, value: &str| {
        let taints = json!([{"key": key, "value": value, "effect": "NoSchedule"}]);
        merged(
            node("c1", 4),
            &json!({"metadata": {"labels": {"karpenter.sh/nodepool": "general"}}, "spec": {"taints": taints}}),
        )
    };
    let starting = pool(
        json!({"startupTaints": [{"key": "example.com/starting"}], "taints": [{"key": "gpu", "effect": "NoSchedule"}]}),
    );
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, "temporary-taints: [example.com/patching]").unwrap();
    for (zone_c, counts) in [
        (vec![generation("Gte")], true),
        (vec![generation("Lte")], true),
        (vec![tainted("eks.amazonaws.com/nodegroup", "unschedulable")], true),
        (vec![tainted("eks.amazonaws.com/nodegroup", "batch")], false),
        (vec![tainted("remediator.kubernetes.azure.com/unschedulable", "")], true),
        (vec![tainted("node.cluster.x-k8s.io/uninitialized", "")], true),
        (vec![tainted("example.com/patching", "")], true),
        (vec![tainted("example.com/starting", ""), starting], true),
        (vec![tainted("example.com/starting", "")], false),
    ] {
        let dump = tempfile::NamedTempFile::new().unwrap();
        fs::write(&dump, json!([node("a1", 4), node("a2", 4), node("b1", 4), zone_c]).to_string()).unwrap();
        let arguments =
            format!("plan -f - -o json --nodes {} --config {}", dump.path().display(), config.path().display());
        let zones = command(&arguments, postgres(3).to_string()).json()["workloads"][0]["zones"].take();
        assert_eq!(zones.as_array().unwrap().len() == 3, counts, "{zone_c:?}: {zones}");
    }
}
