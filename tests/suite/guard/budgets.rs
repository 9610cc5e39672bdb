use serde_json::{Value, json};
use shardspread::Verb;

use super::leader::{Leader, REPAIR_AFTER, placed, refused, running};
use crate::support::manifests::*;

const NODES: &str = "a1 a2 b1 b2 c1 c2";

#[test]
fn a_budget_leaves_out_the_pods_that_have_budget_off() {
    for (first, second, expected) in [
        ("", "", Some(("[east-0,east-1,west-0,west-1]", 3))),
        ("budget=off", "", Some(("[west-0,west-1]", 1))),
        ("", "budget=off", Some(("[east-0,east-1]", 1))),
        ("budget=off", "budget=off", None),
    ] {
        let set = |name: &str, own: &str| {
            with_settings(stateful_set(name, 2, &template(&json!({"app": name}), "1")), &format!("group=db {own}"))
        };
        let budgets = written(&[placed(&set("east", first), "a1 b1"), placed(&set("west", second), "c1 a2")].concat());
        match (&budgets[..], expected) {
            ([(selector, minimum)], Some((pods, expected))) => assert!(selector.contains(pods) && *minimum == expected),
            (budgets, expected) => assert_eq!((budgets, expected), (&[][..], None), "{first}, {second}"),
        }
    }
}

#[test]
fn a_budget_does_not_count_on_a_member_that_has_no_node_to_wait_for() {
    for (size, pairs, minimum) in [(7, "", 5), (8, "", 5), (8, "quorum=members", 5), (11, "quorum=members", 10)] {
        let budgets = written(&placed(&with_settings(postgres(size), pairs), NODES));
        assert_eq!(budgets[0].1, minimum, "{size} members, {pairs}");
    }
}

#[test]
fn a_budget_lets_a_drain_take_a_second_member_with_a_local_volume_only_in_a_known_shard_that_can_spare_it() {
    for (pairs, minimum) in [("", 1), ("quorum=members", 2), ("shard-by=later", 2)] {
        let set = with_settings(with_volumes(postgres(3), "local"), pairs);
        let nodes = ["a1", "a1", "b1"].into_iter().enumerate();
        let mut objects: Vec<_> =
            nodes.flat_map(|(at, node)| local_volume(&format!("data-orders-{at}"), node)).collect();
        objects.extend(placed(&set, "a1 a1 b1"));
        objects.extend([refused(member(&set, 0)), merged(node("a1", 16), &json!({"spec": {"unschedulable": true}}))]);
        assert_eq!(written(&objects)[0].1, minimum, "{pairs}");
    }
}

#[test]
fn a_typo_in_shard_by_keeps_the_budgets_until_one_would_hold_every_drain() {
    for typo in ["shard-by=ordinal-mod:two", "shard-by=label:shrad", "shard-bye=ordinal-mod:2"] {
        let set = store(2, 2);
        let mut leader = Leader::new(NODES, std::slice::from_ref(&set));
        let pods: Vec<Value> = (["a1", "b1", "c1", "a2"].iter().enumerate())
            .map(|(ordinal, node)| running(node, leader.webhook.admit(&member(&set, ordinal)).pod))
            .collect();
        for pod in &pods {
            leader.put(pod);
        }
        assert_eq!(leader.run(5).made(Verb::ApplyBudget).len(), 2);

        leader.put(&with_settings(merged(set, &json!({"metadata": {"annotations": null}})), typo));
        assert_eq!(leader.run(300).made(Verb::DeleteBudget), [], "{typo}");
        assert_eq!(leader.made(Verb::PatchPod), [], "{typo}");

        leader.remove(&pods[0]);
        assert_eq!(leader.run(REPAIR_AFTER + 2).made(Verb::DeleteBudget).len(), 1, "{typo}");
    }
}

/// The selector, as text, and the minimum of each budget that was written.
fn written(objects: &[Value]) -> Vec<(String, u64)> {
    let mut leader = Leader::new(NODES, objects);
    let budgets = leader.run(1).requests.iter().filter(|(_, request)| request.verb == Verb::ApplyBudget);
    let summary = budgets.map(|(_, request)| {
        assert_eq!(request.body["metadata"]["labels"]["velero.io/exclude-from-backup"], "true");
        (
            request.body["spec"]["selector"].to_string().replace('"', ""),
            request.body["spec"]["minAvailable"].as_u64().unwrap(),
        )
    });
    summary.collect()
}

#[test]
fn a_budget_selects_its_shard_by_labels_that_the_pods_have_without_us() {
    let annotated = json!({"metadata": {"annotations": settings("shard-by=none")}});
    let plain = template(&labels("app=kv"), "1");
    let of_deployment = |name: &str, hash: &str, own: &Value| {
        let owner = owned_by(&custom("apps/v1", "ReplicaSet", &format!("kv-{hash}"), &json!({})));
        running("a1", merged(merged(pod(name, &json!({"app": "kv", "pod-template-hash": hash})), &owner), own))
    };
    let canary = vec![
        deployment("kv", 3, &merged(plain.clone(), &annotated)),
        of_deployment("kv-a", "new", &annotated),
        of_deployment("kv-b", "old", &json!({})),
        of_deployment("kv-c", "old", &json!({})),
    ];
    let look_alike = |name, pairs| {
        vec![running("a1", merged(pod(name, &labels(pairs)), &owned_by(&custom("batch/v1", "Job", name, &json!({})))))]
    };
    let leaving = merged(
        running("a1", member(&postgres(2), 0)),
        &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
    );
    let restarting = vec![postgres(2), leaving, budget("theirs", "application=spilo", &json!({"minAvailable": 1}))];
    let listed = with_settings(bitnami_redis(6, 1), "shard-by=list:0,3;1,2");
    for (objects, selector, minimums) in [
        (placed(&postgres(3), "a1 b1 c1"), "{matchLabels:{application:spilo,cluster-name:orders}}", &[2][..]),
        (
            [placed(&postgres(3), "a1 b1 c1"), look_alike("dump", "application=spilo,cluster-name=orders")].concat(),
            "[orders-0,orders-1,orders-2]",
            &[2],
        ),
        (placed(&bitnami_redis(6, 1), NODES), "[cache-0,cache-4]", &[1, 1, 1]),
        (placed(&listed, NODES), "[cache-0,cache-3]", &[1, 1]),
        (restarting, "", &[]),
        (canary.clone(), "{key:app,operator:In,values:[kv]}", &[2]),
        ([canary, look_alike("dump", "app=kv")].concat(), "", &[]),
    ] {
        let budgets = written(&objects);
        assert_eq!(budgets.iter().map(|(_, minimum)| *minimum).collect::<Vec<_>>(), minimums, "{budgets:?}");
        assert!(budgets.first().is_none_or(|(first, _)| first.contains(selector)), "{budgets:?}");
    }
}
