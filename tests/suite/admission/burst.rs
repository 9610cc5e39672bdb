//! Members that are created at once, before the cache has any of them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::webhook::Webhook;
use crate::support::api::RUNTIME;
use crate::support::manifests::{member, merged, review, store, with_settings, with_volumes, zonal_volume};

#[test]
fn members_that_arrive_together_are_steered_evenly_and_each_keeps_its_own_rules() {
    let nodes: Vec<_> = (0..30).map(|index| format!("{}{index}", ["a", "b", "c"][index % 3])).collect();
    let set = store(20, 3);
    let webhook = Webhook::on(&nodes.join(" "), "", std::slice::from_ref(&set));
    let reviews: Vec<_> = (0..60).map(|ordinal| review("shop", &member(&set, ordinal)).to_string()).collect();
    let answers = RUNTIME.block_on(join_all(reviews.iter().map(|review| webhook.0.review(review.as_bytes()))));

    let mut members_by_host = BTreeMap::<_, Vec<_>>::new();
    for (ordinal, answer) in answers.into_iter().enumerate() {
        let patch = serde_json::from_slice::<Value>(&answer.unwrap()).unwrap()["response"]["patch"].take();
        let patch: json_patch::Patch =
            serde_json::from_slice(&serde_json::from_value::<ByteString>(patch).unwrap().0).unwrap();
        let mut pod = member(&set, ordinal);
        json_patch::patch(&mut pod, &patch).unwrap();
        assert_eq!(pod["metadata"]["labels"]["shardspread.io/shard"], (ordinal % 20).to_string());
        let preferred = &pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"];
        let host = preferred[1]["preference"]["matchExpressions"][0]["values"].to_string();
        members_by_host.entry(host).or_default().push(ordinal % 20);
    }
    let is_even_and_apart = |shards: &Vec<usize>| matches!(shards[..], [one, other] if one != other);
    assert!(members_by_host.values().all(is_even_and_apart), "{members_by_host:?}");
}

#[test]
fn bare_pods_that_have_not_seen_each_other_are_steered_apart_by_their_ordinals() {
    for shard_by in ["ordinal-mod:2", "ordinal-div:3"] {
        let webhook = Webhook::new(&[]);
        let steered = |ordinal| {
            let pod = merged(member(&store(2, 3), ordinal), &json!({"metadata": {"ownerReferences": null}}));
            let pod = with_settings(pod, &format!("group=store shard-by={shard_by} shards=2 members=3"));
            webhook.admit(&pod).rules()["preferredNodes"][1]["preference"].to_string()
        };
        let hosts: BTreeSet<_> = (0..6).map(steered).collect();
        assert_eq!(hosts.len(), 6, "{shard_by}: {hosts:?}");
    }
}

#[test]
fn a_review_of_a_pod_that_will_never_exist_changes_no_other_pods_rules() {
    let set = with_volumes(store(12, 3), "zonal");
    let objects = [&[set.clone()][..], &zonal_volume("anothers", "a")].concat();
    let webhook = Webhook::on("a1 a2 b1 b2 c1 c2", "", &objects);
    let others_claim =
        json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "anothers"}}]}});
    let real = review("shop", &member(&set, 11)).to_string();
    let alone = RUNTIME.block_on(webhook.0.review(real.as_bytes())).unwrap();
    for (case, forged) in [
        ("beyond the set's size", member(&set, 1199)),
        ("a sibling with another volume", merged(member(&set, 23), &others_claim)),
        ("the same name with another volume", merged(member(&set, 11), &others_claim)),
    ] {
        // The first review takes the workload's turn, so that the other three wait together.
        let [first, forged] = [member(&set, 0), forged].map(|pod| review("shop", &pod).to_string());
        let reviews = [&first, &forged, &real, &forged].map(|review| webhook.0.review(review.as_bytes()));
        let answers = RUNTIME.block_on(join_all(reviews));
        assert_eq!(String::from_utf8_lossy(answers[2].as_ref().unwrap()), String::from_utf8_lossy(&alone), "{case}");
    }
}
