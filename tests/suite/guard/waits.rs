use std::time::Duration;

use serde_json::{Value, json};
use shardspread::Verb;

use super::leader::{Leader, REPAIR_AFTER, placed, refused, running};
use crate::admission::webhook::REQUIRED;
use crate::simulator::objects::waits_record;
use crate::support::manifests::*;
use crate::support::{HOST, ZONE};

fn cordoned(name: &str) -> Value {
    merged(node(name, 16), &json!({"spec": {"unschedulable": true}}))
}

/// Members run on a1 and b1, and the third is admitted and refused.
fn waiting(nodes: &str, others: &[Value], set: &Value) -> (Leader, Value) {
    let leader = Leader::new(nodes, &[&placed(set, "a1 b1"), others].concat());
    let pod = refused(leader.webhook.admit(&member(set, 2)).pod);
    leader.put(&pod);
    (leader, pod)
}

fn ended_at(leader: &Leader) -> Option<u64> {
    leader.made(Verb::PatchWaits).first().map(|(second, _)| second - 1)
}

#[test]
fn a_wait_lasts_as_long_as_the_setting_says() {
    let gpu = merged(node("c1", 16), &json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    let (known, guessed) = (("a1 a2 b1", cordoned("c1")), ("a1 b1", gpu));
    for ((nodes, third), pairs, has_volumes, expected) in [
        (&known, "", false, Some(REPAIR_AFTER)),
        (&known, "wait=AUTO", false, Some(REPAIR_AFTER)),
        (&known, "wait=soon", false, Some(REPAIR_AFTER)),
        (&known, "wait=2m", false, Some(120)),
        (&known, "wait=0s", false, Some(0)),
        (&known, "wait=forever", false, None),
        (&known, "zone=required wait=0s", false, None),
        (&known, "", true, None),
        (&known, "wait=45s", true, Some(45)),
        (&guessed, "", true, Some(REPAIR_AFTER)),
        (&guessed, "wait=forever", true, Some(REPAIR_AFTER)),
    ] {
        let set = with_settings(if has_volumes { with_volumes(postgres(3), "zonal") } else { postgres(3) }, pairs);
        let (mut leader, _) = waiting(nodes, std::slice::from_ref(third), &set);
        assert_eq!(ended_at(leader.run(400)), expected, "{pairs} on {nodes}, volumes: {has_volumes}");
        assert_eq!(leader.event("BadSetting").is_some(), pairs == "wait=soon");
        // A wait, ended or not, is no weakened promise. Only an admission can say that one is, so admit the next pod too.
        leader.webhook.admit(&member(&set, 2));
        let said = leader.webhook.0.take_admission_events();
        assert_eq!(said.iter().any(|event| event.starts_with("BadSetting")), pairs == "wait=soon", "{said:?}");
        assert!(!said.iter().any(|event| event.starts_with("PromiseWeakened")), "{pairs} on {nodes}: {said:?}");
        if expected.is_none() {
            assert_eq!(leader.first_evicted(), None);
        }
    }
}

#[test]
fn a_wait_is_announced_then_ended_and_its_record_goes_when_the_zone_is_back() {
    let set = with_settings(postgres(3), "wait=1m");
    let (mut leader, _) = waiting("a1 a2 b1", &[cordoned("c1")], &set);
    assert_eq!(
        leader.run(65).event("MemberWaiting").unwrap(),
        "orders-2 waits up to 60s for a node in zone c, to keep the database apart. To stop waiting and place it with a sibling, run: \
         kubectl -n shop annotate pod orders-2 shardspread.io/wait=0s --overwrite"
    );
    assert_eq!(
        leader.event("WaitEnded").unwrap(),
        "stopped waiting for a node in zone c, so orders-2 may be placed with another member of the database. \
         Once such a node exists, repair moves a member there if all are confirmed to be in sync"
    );
    assert_eq!(leader.first_evicted(), Some("orders-2"));
    let doubled = leader.webhook.admit(&member(&set, 2));
    assert_eq!(doubled.zone_cap(), 2);

    leader.put(&running("a2", doubled.pod));
    assert_eq!(leader.run(300).made(Verb::PatchWaits).len(), 1);
    leader.put(&node("c1", 16));
    assert_eq!(leader.run(1).made(Verb::PatchWaits).len(), 2);
    assert_eq!(leader.webhook.admit(&member(&set, 2)).zone_cap(), 1);
}

#[test]
fn wait_on_a_pending_pod_applies_at_once() {
    let (mut leader, pod) = waiting("a1 a2 b1", &[cordoned("c1")], &with_settings(postgres(3), "wait=forever"));
    leader.run(100).put(&with_settings(pod, "wait=0s"));
    assert_eq!(leader.run(3).made(Verb::EvictPod), [(103, "orders-2")]);
}

#[test]
fn a_record_that_cannot_be_read_costs_one_more_wait() {
    let wait = json!({"workload": "zalando-postgres.orders", "awaited": {"domain": ["zone", "c"]}, "shard": "0", "position": 2});
    let entry = |version: u32| json!({"version": version, "waits": [wait], "addedLater": true}).to_string();
    for (text, cap) in [(entry(1), 2), (entry(2), 1), ("{".into(), 1), (String::new(), 1), ("[]".into(), 1)] {
        let set = postgres(3);
        let (mut leader, _) = waiting("a1 a2 b1", &[cordoned("c1"), waits_record(&json!({"shop": text}))], &set);
        assert_eq!(leader.webhook.admit(&member(&set, 2)).zone_cap(), cap, "{text}");
        assert_eq!(leader.run(REPAIR_AFTER + 1).webhook.admit(&member(&set, 2)).zone_cap(), 2, "{text}");
    }
}

#[test]
fn a_wait_ends_for_the_pods_of_operators_that_recreate_them() {
    let pods = |owner: &Value, pairs: &str| {
        [0, 1, 2].map(|number| {
            let name = format!("db-{number}");
            merged(pod(&name, &labels(&pairs.replace('@', &name))), &owned_by(owner))
        })
    };
    let cnpg = "cnpg.io/cluster=db,cnpg.io/instanceName=@";
    let strimzi = "strimzi.io/component-type=kafka,strimzi.io/controller-role=true,strimzi.io/cluster=db";
    let blocks = "workloads.kubeblocks.io/managed-by=InstanceSet,apps.kubeblocks.io/component-name=pg,app.kubernetes.io/instance=db";
    let ibm = merged(ibm_cluster(1, 2), &ibm_status(&[vec!["db-0".into(), "db-1".into()]]));
    let instance_set = json!({"replicas": 3, "template": template(&labels(blocks), "1")});
    for (owner, pairs, is_recreated) in [
        (custom("postgresql.cnpg.io/v1", "Cluster", "db", &json!({"instances": 3})), cnpg, true),
        (
            custom(
                "core.strimzi.io/v1beta2",
                "StrimziPodSet",
                "db",
                &json!({"pods": pods(&json!({}), strimzi).map(|pod| merged(pod, &json!({"metadata": {"ownerReferences": null}})))}),
            ),
            strimzi,
            true,
        ),
        (custom("workloads.kubeblocks.io/v1", "InstanceSet", "db", &instance_set), blocks, true),
        (ibm, "redis-operator.k8s.io/cluster-name=cache", true),
        (custom("example.com/v1", "Database", "db", &json!({})), cnpg, false),
    ] {
        let [first, second, third] = pods(&owner, pairs);
        let mut leader = Leader::new("a1 a2 b1 c1", &[running("a1", first), running("b1", second)]);
        if is_recreated {
            leader.put(&owner);
        }
        leader.put(&refused(leader.webhook.admit(&third).pod));
        leader.put(&cordoned("c1"));
        assert_eq!(leader.run(60).first_evicted(), is_recreated.then_some("db-2"), "{}", owner["kind"]);
    }
}

#[test]
fn a_pod_that_holds_a_member_out_with_old_rules_is_named() {
    let set = with_settings(postgres(3), "node=preferred zone=off");
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"cluster-name": "orders"}}});
    let decision = json!({"version": 1, "workload": "zalando-postgres.orders", "rules": {"antiAffinity": [term]}});
    let old = json!({
        "metadata": {"annotations": {"shardspread.io/decision": decision.to_string()}},
        "spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}},
    });
    let old: Vec<_> = placed(&set, "a1 b1").into_iter().take(2).map(|pod| merged(pod, &old)).collect();
    let (mut leader, _) = waiting("a1 b1", &old, &set);
    assert!(leader.run(60).event("HeldByOldRules").unwrap().contains("/namespaces/shop/pods/orders-0/eviction"));
    assert_eq!(leader.first_evicted(), None);
}

#[test]
fn a_pending_member_that_missed_the_webhook_is_labelled_once() {
    let set = postgres(3);
    let admitted = |leader: &Leader, ordinal| leader.webhook.admit(&member(&set, ordinal)).pod;
    let mut leader = Leader::new("a1 b1", std::slice::from_ref(&set));
    leader.put(&running("a1", admitted(&leader, 0)));
    leader.put(&running("b1", admitted(&leader, 1)));
    leader.put(&refused(member(&set, 2)));
    assert_eq!(leader.run(60).made(Verb::PatchPod), [(1, "orders-2")]);
    assert_eq!(leader.pod("orders-2")["metadata"]["labels"]["shardspread.io/workload"], "zalando-postgres.orders");
}

#[test]
fn a_declared_zone_that_the_pod_rules_out_is_not_waited_for() {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["c"]}]});
    let affinity = json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}});
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "two-zones"},
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["a", "b"]}]}],
    });
    let set = with_settings(postgres(3), "zones=a,b,c");
    for (set, cap) in [
        (set.clone(), 1),
        (merged(set.clone(), &json!({"spec": {"template": {"spec": affinity}}})), 2),
        (with_volumes(set, "two-zones"), 2),
    ] {
        let (leader, _) = waiting("a1 a2 b1", std::slice::from_ref(&class), &set);
        assert_eq!(leader.webhook.admit(&member(&set, 2)).zone_cap(), cap);
    }
}

#[test]
fn a_new_leader_does_not_start_a_wait_again() {
    let set = postgres(3);
    let (mut leader, pod) = waiting("a1 a2 b1", &[cordoned("c1")], &set);
    let condition = json!({"lastTransitionTime": "1970-01-01T00:00:00Z"});
    let condition = merged(pod["status"]["conditions"][0].clone(), &condition);
    leader.put(&merged(pod, &json!({"status": {"conditions": [condition]}})));
    leader.webhook.0.set_time(Duration::from_secs(7));
    assert_eq!(ended_at(leader.run(60)), Some(REPAIR_AFTER - 7));
}

#[test]
fn a_zone_that_is_lost_as_a_gate_is_lifted_is_not_awaited_by_the_next_pod() {
    let set = with_volumes(postgres(3), "zonal");
    let selector = json!({"spec": {"nodeSelector": {"pool": "db"}}});
    let mut objects = vec![set.clone()];
    objects.extend(
        ["a7", "a8", "b7"].map(|name| merged(node(name, 16), &json!({"metadata": {"labels": {"pool": "db"}}}))),
    );
    for (ordinal, node) in [(0, "a7"), (1, "b7")] {
        objects.push(running(node, merged(member(&set, ordinal), &selector)));
    }
    let mut leader = Leader::new("a1 b1 c1", &objects);
    let gated = merged(member(&set, 2), &json!({"spec": {"schedulingGates": [{"name": "example.com/queue"}]}}));
    let first = leader.webhook.admit(&gated);
    assert_eq!(first.zone_cap(), 1);

    let pod = refused(first.pod);
    leader.put(&pod);
    assert_eq!((ended_at(leader.run(60)), leader.first_evicted()), (None, None), "it is still gated");
    leader.put(&merged(merged(pod, &selector), &json!({"spec": {"schedulingGates": null}})));
    assert_eq!(leader.run(3).first_evicted(), Some("orders-2"));
    assert!(leader.event("WaitEnded").unwrap().contains("a node in zone c, which orders-2 cannot use"));
    assert_eq!(leader.webhook.admit(&gated).zone_cap(), 2);
}

#[test]
fn a_short_repair_after_still_leaves_an_autoscaler_time_to_look_before_a_volume_is_made() {
    let gpu = merged(node("c1", 16), &json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}));
    for (set, expected) in [(postgres(3), 10), (with_volumes(postgres(3), "zonal"), 15)] {
        let (mut leader, _) = waiting("a1 b1", std::slice::from_ref(&gpu), &set);
        leader.repair_after = Duration::from_secs(2);
        assert_eq!(ended_at(leader.run(30)), Some(expected));
    }
}

#[test]
fn a_pod_that_karpenter_ignores_is_recreated_once_it_need_not_name_a_host() {
    let set = with_volumes(postgres(2), "local");
    let sibling_returns = running("a1", member(&set, 0));
    for change in [sibling_returns, with_settings(set.clone(), "steer=zone")] {
        let objects =
            [&local_volume("data-orders-0", "a1")[..], &[set.clone(), cordoned("a1"), node_pool("main", "a")]];
        let mut leader = Leader::new("a1", &objects.concat());
        leader.put(&refused(leader.webhook.admit(&member(&set, 1)).pod));
        assert_eq!(leader.run(40).first_evicted(), None);
        assert!(leader.events.iter().any(|event| event.contains("Karpenter launches no node")), "{:?}", leader.events);
        leader.put(&change);
        assert_eq!(leader.run(5).first_evicted(), Some("orders-1"));
    }
}
