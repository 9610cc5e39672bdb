//! Whatever arrives, the pod is allowed, and stays valid.

use serde_json::{Value, json};

use super::webhook::Webhook;
use crate::support::api::RUNTIME;
use crate::support::manifests::*;

#[test]
fn a_review_that_is_no_pod_creation_is_allowed_unchanged() {
    let webhook = Webhook::new(&[]);
    for change in [
        json!({"object": null}),
        json!({"object": "pod"}),
        json!({"object": {"spec": {"containers": 7}}}),
        json!({"object": {"spec": null}}),
        json!({"object": {"metadata": {"labels": ["a"]}}}),
        json!({"kind": {"kind": "Deployment"}}),
        json!({"operation": "UPDATE"}),
        json!({"subResource": "binding"}),
    ] {
        let response = webhook.answer(&merged(review("shop", &member(&postgres(3), 0)), &json!({"request": change})));
        assert!(response["patch"].is_null() && response["patchType"].is_null(), "{change}");
    }
}

#[test]
fn a_body_that_is_no_review_is_an_error() {
    let deep = format!("{{\"request\":{}", "[".repeat(100_000));
    for body in ["", "{}", "[]", "null", "{\"request\":{}}", "{\"request\":{\"uid\":7}}", "\u{0}", &deep] {
        assert!(RUNTIME.block_on(Webhook::new(&[]).0.review(body.as_bytes())).is_err(), "{body:.40}");
    }
}

#[test]
fn a_bad_setting_is_named_and_the_next_source_applies() {
    let webhook = Webhook::new(&[with_settings(postgres(5), "zone=required")]);
    let long = format!("group={}", "g".repeat(100_000));
    for bad in [
        "zone=maybe",
        "zoen=off",
        "levels=a/b/c",
        "levels=kubernetes.io/hostname",
        "levels=a,b,c,d,e",
        "zones=a;b",
        "max-per-node=0",
        "members=1e9",
        "group=a/b",
        "zone=\u{1b}[2J",
        &long,
    ] {
        let admitted = webhook.admit(&with_settings(member(&postgres(5), 0), bad));
        let name = format!("shardspread.io/{}", bad.split('=').next().unwrap());
        assert!(
            matches!(&admitted.warnings[..], [warning, ..] if warning.contains(&name) && !warning.contains('\u{1b}')),
            "{:?}",
            admitted.warnings
        );
        assert_eq!(
            (admitted.zone_cap(), admitted.label("workload")),
            (json!(1), "zalando-postgres.orders"),
            "{bad:.40}"
        );
    }
}

#[test]
fn a_pod_whose_shard_cannot_be_told_or_that_is_past_a_limit_gets_no_rules() {
    let plain = stateful_set("store", 6, &template(&labels("app=store"), "1"));
    let annotated = |pairs: &str| with_settings(member(&plain, 5), pairs);
    let values: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    let terms =
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "k", "operator": "NotIn", "values": values}]}]});
    let wide = merged(
        annotated("enabled=true"),
        &json!({"spec": {"affinity": {"nodeAffinity": {super::webhook::REQUIRED: terms}}}}),
    );
    let with_spec = |spec| merged(annotated("enabled=true"), &json!({"spec": spec}));
    let claims: Vec<_> = (0..65).map(|number| claim(&format!("c{number}"), "zonal")).collect();
    let volume = |claim: &Value| json!({"persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}});
    let volumes: Vec<_> = claims.iter().map(volume).collect();
    let many_claims = merged(store(5000, 2), &json!({"spec": {"volumeClaimTemplates": claims[..10]}}));
    for (objects, pod, cause) in [
        (vec![], annotated("shard-by=ordinal-mod:three"), "shard-by setting is not valid"),
        (vec![], annotated("shardby=ordinal zone=required"), "shard-by setting is not valid"),
        (vec![], annotated("shard-by=label:part"), "no label part"),
        (vec![], annotated("shard-by=list:0,1"), "not in the shard-by list"),
        (vec![], with_settings(pod("lone", &json!({})), "enabled=true"), "no owner"),
        (vec![], annotated("group=g shard-by=ordinal shards=20000 members=20000"), "more than 20000 slots"),
        (vec![], with_settings(member(&plain, 2_000_000_000), "enabled=true"), "more than 20000 slots"),
        (vec![postgres(2_000_000_000)], member(&postgres(1), 0), "more than 20000 slots"),
        (
            vec![clickhouse_installation(4_000_000_000, 4_000_000_000)],
            member(&clickhouse_host(&json!({}), 0, 0), 0),
            "more than 20000 slots",
        ),
        (vec![ibm_cluster(0, 2_000_000_000)], ibm_pod(&ibm_cluster(0, 0)), "more than 20000 slots"),
        (vec![], wide, "more than 2000 entries"),
        (vec![], with_spec(json!({"containers": vec![json!({}); 100_000]})), "over the limit on their size"),
        (vec![], with_spec(json!({"volumes": volumes})), "more than 64 claims"),
        (vec![many_claims.clone()], member(&many_claims, 0), "replicas times its claim templates"),
    ] {
        let admitted = Webhook::new(&objects).admit(&pod);
        assert_eq!(admitted.pod["spec"], pod["spec"], "{cause}");
        assert!(admitted.warnings.iter().any(|warning| warning.contains(cause)), "{cause}: {:?}", admitted.warnings);
    }
}

#[test]
fn a_workload_at_the_limit_still_gets_its_rules() {
    let set = store(10_000, 2);
    assert!(Webhook::new(std::slice::from_ref(&set)).admit(&member(&set, 9_999)).repels(&member(&set, 19_999)));
}

#[test]
fn a_pod_with_no_room_for_the_decision_is_only_marked_as_admitted() {
    let full = merged(member(&postgres(3), 0), &json!({"metadata": {"annotations": {"big": "x".repeat(262_000)}}}));
    let admitted = Webhook::new(&[]).admit(&full);
    assert_eq!((admitted.patch.len(), admitted.label("admitted")), (1, "true"));
    assert!(admitted.warnings[0].contains("no room for the decision"));
}
