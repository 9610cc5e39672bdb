//! Where a shard's size, settings and membership come from.

use serde_json::{Value, json};

use super::webhook::{Webhook, on, selects};
use crate::support::manifests::*;

#[test]
fn a_shard_is_as_large_as_anything_says() {
    let chi = |layout: Value| {
        merged(
            clickhouse_installation(1, 1),
            &json!({"spec": {"configuration": {"clusters": [{"name": "main", "layout": layout}]}}}),
        )
    };
    let host = |replica| member(&clickhouse_host(&clickhouse_installation(1, 1), 0, replica), 0);
    let bare = |name: &str, pairs: &str| with_settings(pod(name, &json!({})), pairs);
    let cnpg = pod("pg-9", &labels("cnpg.io/cluster=pg,cnpg.io/instanceName=pg-9"));
    let crunchy = pod(
        "h-a-x-0",
        &labels(&"@cluster=h,@data=postgres,@instance=h-a-x".replace('@', "postgres-operator.crunchydata.com/")),
    );
    let controller = |id: usize| {
        pod(
            &format!("k-c-{id}"),
            &labels("strimzi.io/cluster=k,strimzi.io/component-type=kafka,strimzi.io/controller-role=true"),
        )
    };
    let pod_set = custom(
        "core.strimzi.io/v1beta2",
        "StrimziPodSet",
        "k-c",
        &json!({"pods": (10..15).map(controller).collect::<Vec<_>>()}),
    );
    let component = labels("app.kubernetes.io/instance=k,apps.kubeblocks.io/component-name=pg");
    let instance_set = custom(
        "workloads.kubeblocks.io/v1",
        "InstanceSet",
        "k-pg",
        &json!({"replicas": 5, "template": template(&component, "1")}),
    );
    let instance = merged(
        pod("k-pg-0", &merged(component, &labels("workloads.kubeblocks.io/managed-by=InstanceSet"))),
        &owned_by(&instance_set),
    );
    let leaving =
        merged(on("a2", member(&postgres(3), 3)), &json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    let finished = merged(on("a2", member(&postgres(3), 3)), &json!({"status": {"phase": "Failed"}}));
    for (why, objects, pod, cap) in [
        ("its set", vec![postgres(5)], member(&postgres(5), 0), 2),
        ("both sets", zookeeper().to_vec(), member(&zookeeper()[1], 0), 2),
        ("its ordinal, with a stale set", vec![postgres(3)], member(&postgres(3), 3), 2),
        ("its ordinal, with no set", vec![], member(&postgres(3), 3), 2),
        (
            "ordinals that start late",
            vec![merged(postgres(3), &json!({"spec": {"ordinals": {"start": 7}}}))],
            member(&postgres(3), 9),
            1,
        ),
        ("its siblings", ["p", "q", "r"].map(|name| bare(name, "group=g")).to_vec(), bare("s", "group=G"), 2),
        ("a setting", vec![], bare("p", "group=g members=4"), 2),
        ("a lone set over a stale setting", vec![with_settings(store(1, 3), "members=5")], member(&store(1, 3), 0), 1),
        ("not a pod that is leaving", vec![postgres(3), leaving], member(&postgres(3), 0), 1),
        ("not a pod that has finished", vec![postgres(3), finished], member(&postgres(3), 0), 1),
        ("counts", vec![chi(json!({"shardsCount": 2, "replicasCount": 4}))], host(0), 2),
        (
            "a shard's own count",
            vec![chi(json!({"replicasCount": 2, "shards": [{"replicasCount": "4"}, {}]}))],
            host(0),
            2,
        ),
        ("a list of replicas", vec![chi(json!({"replicas": [{}, {}, {}, {}]}))], host(0), 2),
        ("its position, with nonsense", vec![chi(json!({"replicasCount": "many"}))], host(3), 2),
        (
            "instances, not serials",
            vec![custom("postgresql.cnpg.io/v1", "Cluster", "pg", &json!({"instances": 3}))],
            cnpg,
            1,
        ),
        (
            "all instance sets",
            vec![custom(
                "postgres-operator.crunchydata.com/v1beta1",
                "PostgresCluster",
                "h",
                &json!({"instances": [{"replicas": 3}, {}]}),
            )],
            crunchy,
            2,
        ),
        ("a StrimziPodSet", vec![pod_set], controller(10), 2),
        ("an InstanceSet", vec![instance_set], instance, 2),
    ] {
        assert_eq!(Webhook::new(&objects).admit(&pod).zone_cap(), cap, "{why}");
    }
}

#[test]
fn the_nearest_source_of_a_setting_wins() {
    let namespace = |pairs: &str| {
        with_settings(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": settings("enabled=true")}}),
            pairs,
        )
    };
    let cluster = custom("acid.zalan.do/v1", "postgresql", "orders", &json!({}));
    for winner in 1..=5 {
        let cap = |rank: usize| if rank >= winner { format!("max-per-node={rank}") } else { String::new() };
        let objects =
            [with_settings(postgres(3), &cap(2)), with_settings(cluster.clone(), &cap(3)), namespace(&cap(4))];
        let admitted = Webhook::on("a1 a2 a3", "defaults: {max-per-node: 5}", &objects)
            .admit(&with_settings(member(&postgres(3), 0), &cap(1)));
        assert_eq!(admitted.rules()["spread"][0]["maxSkew"], winner);
    }
    assert!(Webhook::new(&[namespace("enabled=true zone=required")]).admit(&pod("web", &json!({}))).patch.is_empty());
    assert!(Webhook::new(&[namespace("enabled=false")]).admit(&member(&postgres(3), 0)).patch.is_empty());
    let left_out = merged(namespace(""), &json!({"metadata": {"labels": null}}));
    assert!(Webhook::new(&[left_out]).admit(&member(&postgres(3), 0)).patch.is_empty());
}

#[test]
fn sets_of_one_group_are_one_workload_even_before_they_are_seen() {
    let set = |name: &str| {
        with_settings(stateful_set(name, 2, &template(&json!({"app": name}), "1")), "group=db shard-by=ordinal")
    };
    let main = Webhook::new(&[set("main")]).admit(&member(&set("main"), 1));
    let spare = |ordinal| Webhook::new(&[set("spare")]).admit(&member(&set("spare"), ordinal)).pod;
    let counted = &main.rules()["spread"][1]["labelSelector"];
    assert_eq!([0, 1].map(|ordinal| selects(counted, &spare(ordinal))), [false, true]);
}

#[test]
fn a_member_keeps_its_node_from_one_added_while_the_webhook_is_down() {
    let admitted = Webhook::new(&[store(2, 2)]).admit(&member(&store(2, 2), 0));
    assert_eq!([4, 5].map(|ordinal| admitted.repels(&member(&store(2, 3), ordinal))), [true, false]);
}

fn ibm(shards: &[&[&str]], pods: &[(&str, &str)]) -> Webhook {
    let shards: Vec<Vec<String>> = shards.iter().map(|pods| pods.iter().map(ToString::to_string).collect()).collect();
    let cluster = merged(ibm_cluster(2, 1), &ibm_status(&shards));
    let pods =
        pods.iter().map(|(name, node)| on(node, merged(ibm_pod(&cluster), &json!({"metadata": {"name": name}}))));
    Webhook::on("a1 b1 c1", "", &pods.chain([cluster.clone()]).collect::<Vec<_>>())
}

#[test]
fn an_ibm_pod_is_bound_only_when_its_shard_is_certain() {
    let all = [("p", "a1"), ("q", "b1"), ("r", "c1"), ("s", "a1")];
    for (why, webhook, shard, excluded) in [
        ("the first pod holds every slot", ibm(&[&["p"]], &all[..1]), "unassigned", ""),
        ("one gap", ibm(&[&["p", "q"], &["r"]], &all[..3]), "100", "c c1.host"),
        ("a gap that the status has yet to show", ibm(&[&["p", "q"], &["r", "s"]], &all[1..]), "0", "b b1.host"),
        ("two gaps", ibm(&[&["p"], &["r"]], &[all[0], all[2]]), "unassigned", ""),
        ("a rolling update's extra shard", ibm(&[&["p", "q"], &["r", "s"]], &all), "unassigned", ""),
    ] {
        let admitted = webhook.admit(&ibm_pod(&ibm_cluster(2, 1)));
        assert_eq!((admitted.label("shard"), admitted.excluded().as_str()), (shard, excluded), "{why}");
        assert_eq!(admitted.rules()["spread"].is_null(), shard == "unassigned", "{why}");
        assert!(admitted.rules()["antiAffinity"].is_null(), "{why}");
    }
}

#[test]
fn the_extra_shard_of_a_rolling_update_is_steered_apart() {
    let extra = ibm(&[&["p", "q"], &["r", "s"]], &[("p", "a1"), ("q", "b1"), ("r", "c1"), ("s", "a1")])
        .admit(&ibm_pod(&ibm_cluster(2, 1)));
    let rules = extra.rules();
    assert_eq!(rules["preferredNodes"][0]["preference"]["matchExpressions"][0]["values"], json!(["b", "c"]));
    let terms = rules["preferredAntiAffinity"].as_array().unwrap();
    assert_eq!(terms.iter().filter(|term| selects(&term["podAffinityTerm"]["labelSelector"], &extra.pod)).count(), 2);
}

#[test]
fn an_ibm_pod_is_never_made_to_wait() {
    let cluster = merged(ibm_cluster(1, 1), &ibm_status(&[vec!["p".into()]]));
    let primary = on("a1", merged(ibm_pod(&cluster), &json!({"metadata": {"name": "p"}})));
    let rules = Webhook::on("a1", "", &[cluster.clone(), primary]).admit(&ibm_pod(&cluster)).rules();
    assert_eq!(rules.as_object().unwrap().keys().collect::<Vec<_>>(), ["preferredAntiAffinity"]);
}

#[test]
fn room_is_counted_as_the_scheduler_counts_it() {
    let asks = |cpu: &str| json!({"name": cpu, "resources": {"requests": {"cpu": cpu}}});
    let sidecar = |cpu| merged(asks(cpu), &json!({"restartPolicy": "Always"}));
    // A node has 16 cores, and the member asks for one.
    for (spec, status, fits) in [
        (json!({"containers": [asks("8"), asks("7")]}), json!({}), true),
        (json!({"containers": [asks("8"), asks("7001m")]}), json!({}), false),
        (json!({"containers": [asks("8")], "initContainers": [asks("15")]}), json!({}), true),
        (json!({"containers": [asks("8")], "initContainers": [sidecar("7.5")]}), json!({}), false),
        (json!({"containers": [asks("1")], "initContainers": [sidecar("2"), asks("14")]}), json!({}), false),
        (json!({"containers": [asks("1")], "initContainers": [asks("14"), sidecar("2")]}), json!({}), true),
        (json!({"containers": [asks("15")], "overhead": {"cpu": "100m"}}), json!({}), false),
        (json!({"containers": [asks("1")], "resources": {"requests": {"cpu": "16"}}}), json!({}), false),
        (
            json!({"containers": [asks("1")]}),
            json!({"containerStatuses": [merged(asks("16"), &json!({"name": "1"}))]}),
            false,
        ),
        (json!({"containers": [asks("16")]}), json!({"phase": "Succeeded"}), true),
    ] {
        let other = merged(on("a1", pod("other", &json!({}))), &json!({"spec": spec, "status": status}));
        let admitted = Webhook::on("a1", "", &[other]).admit(&member(&postgres(1), 0));
        assert_eq!(admitted.warnings.is_empty(), fits, "{spec} {status}: {:?}", admitted.warnings);
    }
}

#[test]
fn a_zone_that_is_full_is_waited_for_and_one_whose_nodes_are_too_small_is_not() {
    let large = merged(member(&postgres(3), 0), &json!({"spec": template(&json!({}), "8")["spec"]}));
    let filler = merged(on("c1", pod("other", &json!({}))), &json!({"spec": template(&json!({}), "16")["spec"]}));
    for (zone_c, cap) in [(vec![node("c1", 16), filler], 1), (vec![node("c1", 7)], 2), (vec![node("c1", 8)], 1)] {
        assert_eq!(Webhook::on("a1 a2 b1 b2", "", &[zone_c, vec![postgres(3)]].concat()).admit(&large).zone_cap(), cap);
    }
}

#[test]
fn an_absent_members_volume_holds_its_zone_however_it_is_named() {
    let affinity = |key: &str, value: &str| json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]}}}});
    let set = with_volumes(postgres(3), "zonal");
    let bound = merged(claim("data-orders-1", "zonal"), &json!({"spec": {"volumeName": "pv"}}));
    let selected = merged(
        claim("data-orders-1", "zonal"),
        &json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "b2"}}}),
    );
    let leftover = merged(bound.clone(), &json!({"metadata": {"name": "data-orders-3"}}));
    let deleted = merged(bound.clone(), &json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    for (claim, volume, excluded) in [
        (&bound, affinity("disk.test/zone", "b"), "b"),
        (&bound, json!({"metadata": {"labels": {"failure-domain.beta.kubernetes.io/zone": "b"}}}), "b"),
        (&bound, json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "b__c"}}}), ""),
        (&bound, affinity("kubernetes.io/hostname", "b2.host"), "b b2.host"),
        (&bound, affinity("kubernetes.io/hostname", "gone"), ""),
        (&bound, json!({}), ""),
        (&selected, json!({}), "b b2.host"),
        (&leftover, affinity("disk.test/zone", "b"), ""),
        (&deleted, affinity("disk.test/zone", "b"), ""),
    ] {
        let volume =
            merged(volume, &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "pv"}}));
        assert_eq!(
            Webhook::new(&[set.clone(), claim.clone(), volume.clone()]).admit(&member(&set, 0)).excluded(),
            excluded,
            "{volume}"
        );
    }
}

#[test]
fn immediate_binding_is_warned_of_before_the_claim_is_seen() {
    for (mode, warnings) in [("Immediate", 1), ("WaitForFirstConsumer", 0)] {
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}, "volumeBindingMode": mode});
        let set = with_volumes(postgres(3), "disk");
        assert_eq!(Webhook::new(&[class, set.clone()]).admit(&member(&set, 0)).warnings.len(), warnings);
    }
}

#[test]
fn a_claim_holds_the_zone_for_an_instance_that_has_no_set() {
    let of = |instance: &str| labels(&format!("cnpg.io/cluster=pg,cnpg.io/instanceName={instance}"));
    let claim = merged(
        claim("pg-1", "zonal"),
        &json!({"metadata": {"labels": of("pg-1"), "annotations": {"volume.kubernetes.io/selected-node": "c1"}}}),
    );
    for (instances, excluded) in [(2, "c c1.host"), (1, "")] {
        let cluster = custom("postgresql.cnpg.io/v1", "Cluster", "pg", &json!({"instances": instances}));
        assert_eq!(Webhook::new(&[cluster, claim.clone()]).admit(&pod("pg-2", &of("pg-2"))).excluded(), excluded);
    }
}
